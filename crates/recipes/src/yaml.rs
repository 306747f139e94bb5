//! YAML as a tree whose nodes know their lines. Scalars stay text, so that the version 1.10 is not the number 1.1.

use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use hoist_model::{Error, Location, Result, bad_input, text};
use saphyr_parser::{Event, Parser, ScalarStyle};

const DEEPEST: usize = 100;
const MOST_MERGED: usize = 1_000_000;

#[derive(Debug)]
enum Value {
    Scalar { text: String, is_quoted: bool },
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

/// An alias shares its anchor's value, so no file grows by being read.
#[derive(Clone, Debug)]
pub struct Node {
    value: Rc<Value>,
    pub location: Location,
    /// Whether it, or something in it, is there to be named elsewhere.
    pub holds_anchor: bool,
    depth: usize,
}

/// The valid word that a wrong one is likely to stand for, or else all of them.
pub fn suggest<'a>(wrong: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let valid = Vec::from_iter(valid);
    let distance = |word: &&&str| strsim::damerau_levenshtein(&wrong.to_lowercase(), &word.to_lowercase());
    match valid.iter().min_by_key(distance) {
        Some(near) if distance(&near) <= 1.max(near.len() / 3) => format!("did you mean `{near}`?"),
        Some(near) if valid.len() > 1 => format!("the nearest is `{near}`; choose from {}", valid.join(", ")),
        _ => format!("choose from {}", valid.join(", ")),
    }
}

impl Node {
    /// The file's first document.
    pub fn read(path: &Path) -> Result<Self> {
        let (text, file) = (text::read(path)?, std::sync::Arc::<Path>::from(path));
        let at = |line: usize| Location { file: file.clone(), line: line.max(1) };
        let (mut open, mut anchors, mut merged) =
            (Vec::<(Location, usize, Vec<Node>)>::new(), HashMap::<usize, Node>::new(), 0);
        for event in Parser::new_from_str(&text) {
            let (event, span) = event.map_err(|error| {
                bad_input!("this is not YAML: {}", error.info())
                    .at(&at(error.marker().line()))
                    .help("check the indentation and the quotes here")
            })?;
            let here = at(span.start.line());
            let node = |value, location, anchor: usize, inside: &[Node]| {
                let (holds_anchor, depth) = (
                    anchor > 0 || inside.iter().any(|node| node.holds_anchor),
                    inside.iter().map(|node| node.depth + 1).max().unwrap_or(0),
                );
                (Self { value: Rc::new(value), location, holds_anchor, depth }, anchor)
            };
            let (node, anchor) = match event {
                Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) if open.len() < DEEPEST => {
                    open.push((here, anchor, Vec::new()));
                    continue;
                }
                Event::SequenceStart(..) | Event::MappingStart(..) => return Err(too_large(&here)),
                Event::Scalar(text, style, anchor, tag) => node(
                    Value::Scalar { text: text.into(), is_quoted: style != ScalarStyle::Plain || tag.is_some() },
                    here,
                    anchor,
                    &[],
                ),
                Event::Alias(anchor) => (
                    anchors
                        .get(&anchor)
                        .cloned()
                        .ok_or_else(|| bad_input!("this alias lies inside its own anchor").at(&here))?,
                    0,
                ),
                Event::SequenceEnd | Event::MappingEnd => {
                    let Some((location, anchor, items)) = open.pop() else { continue };
                    let value = if event == Event::SequenceEnd {
                        Value::List(items.clone())
                    } else {
                        Value::Map(pairs(&items, &mut merged)?)
                    };
                    node(value, location, anchor, &items)
                }
                _ => continue,
            };
            if node.depth > DEEPEST {
                return Err(too_large(&node.location));
            }
            anchors.extend((anchor > 0).then(|| (anchor, node.clone())));
            match open.last_mut() {
                Some((_, _, items)) => items.push(node),
                None => return Ok(node),
            }
        }
        Err(bad_input!("the file is empty").at(&at(1)))
    }

    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        bad_input!("{message}").at(&self.location)
    }

    pub fn is_null(&self) -> bool {
        matches!(&*self.value, Value::Scalar { text, is_quoted: false } if ["", "~", "null", "Null", "NULL"].contains(&text.as_str()))
    }

    /// Any scalar, as it is written.
    pub fn text(&self) -> Result<&str> {
        match &*self.value {
            Value::Scalar { .. } if self.is_null() => Ok(""),
            Value::Scalar { text, .. } => Ok(text),
            _ => Err(self
                .error("a single value belongs here")
                .help("if it holds a colon or a bracket, put it in quotes")),
        }
    }

    /// A scalar that YAML takes for a string.
    pub fn string(&self) -> Result<&str> {
        let text = self.text()?;
        let is_number = text.parse::<f64>().is_ok() && text.contains(|next: char| next.is_ascii_digit());
        match &*self.value {
            Value::Scalar { is_quoted: false, .. } if is_number => {
                Err(self.error(format!("{text} is a number, and a string belongs here")).help("put it in quotes"))
            }
            _ => Ok(text),
        }
    }

    /// One of `words`, in any letter case.
    pub fn word<'a>(&self, what: &str, words: &[&'a str]) -> Result<&'a str> {
        let text = self.text()?;
        let found = words.iter().copied().find(|word| word.eq_ignore_ascii_case(text));
        found.ok_or_else(|| self.error(format!("`{text}` is not {what}")).help(suggest(text, words.iter().copied())))
    }

    pub fn list(&self) -> Result<&[Self]> {
        match &*self.value {
            Value::List(items) => Ok(items),
            _ if self.is_null() => Ok(&[]),
            _ => Err(self.error("a list belongs here").help("write it as [one, two], or with a dash before each item")),
        }
    }

    pub fn texts(&self) -> Result<Vec<String>> {
        self.list()?.iter().filter(|item| !item.is_null()).map(|item| item.text().map(String::from)).collect()
    }

    pub fn map(&self) -> Result<&[(Self, Self)]> {
        match &*self.value {
            Value::Map(pairs) => Ok(pairs),
            Value::List(items) if items.is_empty() => Ok(&[]),
            _ if self.is_null() => Ok(&[]),
            _ => Err(self
                .error("keys with values belong here")
                .help("write them as `key: value`, and check the indentation")),
        }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.map()
            .ok()?
            .iter()
            .rfind(|pair| pair.0.text().is_ok_and(|own| own.eq_ignore_ascii_case(key)))
            .map(|pair| &pair.1)
    }
}

fn too_large(location: &Location) -> Error {
    bad_input!("this is nested over {DEEPEST} deep, or merges over {MOST_MERGED} keys, the limits for YAML")
        .at(location)
}

/// The keys of `<<` go in its place, unless the map has them itself.
fn pairs(items: &[Node], merged: &mut usize) -> Result<Vec<(Node, Node)>> {
    let (own, mut pairs) = (items.as_chunks::<2>().0, Vec::new());
    let mut names = std::collections::HashSet::<&str>::from_iter(own.iter().filter_map(|[key, _]| key.text().ok()));
    for [key, value] in own {
        if key.text().ok() != Some("<<") {
            pairs.push((key.clone(), value.clone()));
            continue;
        }
        for source in value.list().unwrap_or(std::slice::from_ref(value)) {
            *merged += source.map()?.len();
            if *merged > MOST_MERGED {
                return Err(too_large(&key.location));
            }
            pairs.extend(
                source.map()?.iter().filter(|pair| pair.0.text().is_ok_and(|name| names.insert(name))).cloned(),
            );
        }
    }
    Ok(pairs)
}
