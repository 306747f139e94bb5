//! rpm's query format, the language of `--queryformat`.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Write;

use hoist_model::{Result, bad_input};

use super::header::{Header, Value};
use super::query_values::{Formatter, look_up};
use super::tag::{self, Tag};

const NESTING_LIMIT: usize = 64;

pub struct QueryFormat(Vec<Item>);

enum Item {
    Text(String),
    Tag(Field),
    /// Repeated for each element of the lists in it.
    Each(Vec<Item>),
    IfPresent {
        tag: Tag,
        then: Vec<Item>,
        otherwise: Vec<Item>,
    },
}

struct Field {
    tag: Tag,
    /// Negative to align left.
    width: isize,
    /// `%{=TAG}`: the first element, in every round.
    is_fixed: bool,
    /// `%{#TAG}`
    is_count: bool,
    formatter: Formatter,
}

impl QueryFormat {
    pub fn parse(format: &str) -> Result<Self> {
        let items = Parser { rest: format, depth: 0 }.items(None);
        items.map(Self).map_err(|problem| bad_input!("incorrect format: {problem}"))
    }

    pub fn render(&self, header: &Header) -> Result<String> {
        let mut renderer = Renderer { header, values: HashMap::new(), output: String::new() };
        renderer.items(&self.0, 0)?;
        Ok(renderer.output)
    }
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, prefix: &str) -> Result<(), String> {
        self.eat(prefix).then_some(()).ok_or_else(|| format!("expected {prefix} at \"{}\"", self.rest))
    }

    fn until(&mut self, end: char) -> Result<&'a str, String> {
        let before;
        (before, self.rest) = self.rest.split_once(end).ok_or_else(|| format!("missing {end} after %"))?;
        Ok(before)
    }

    fn items(&mut self, end: Option<char>) -> Result<Vec<Item>, String> {
        self.depth += 1;
        if self.depth > NESTING_LIMIT {
            return Err(format!("it nests more than {NESTING_LIMIT} deep"));
        }
        let mut items = Vec::new();
        loop {
            let item = match self.next_char() {
                next if next == end => break,
                None => return Err(format!("{} expected at the end", end.unwrap_or_default())),
                Some('[') => Item::Each(self.items(Some(']'))?),
                Some(stray @ (']' | '}')) => return Err(format!("unexpected {stray}")),
                Some('%') if self.eat("%") => Item::Text("%".into()),
                Some('%') if self.eat("|") => self.conditional()?,
                Some('%') => Item::Tag(self.field()?),
                Some('\\') => Item::Text(unescape(self.next_char().ok_or("it ends in a backslash")?).into()),
                Some(plain) => Item::Text(plain.into()),
            };
            items.push(item);
        }
        self.depth -= 1;
        Ok(items)
    }

    fn next_char(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    fn conditional(&mut self) -> Result<Item, String> {
        let tag = named_tag(self.until('?')?)?;
        self.expect("{")?;
        let then = self.items(Some('}'))?;
        let otherwise = if self.eat(":{") { self.items(Some('}'))? } else { Vec::new() };
        self.expect("|")?;
        Ok(Item::IfPresent { tag, then, otherwise })
    }

    fn field(&mut self) -> Result<Field, String> {
        let width = match self.until('{')? {
            "" => 0,
            width => width.parse::<i16>().map_err(|_| format!("invalid field width {width}"))?.into(),
        };
        let (is_fixed, is_count) = (self.eat("="), self.eat("#"));
        let inside = self.until('}')?;
        let (name, formatter) = inside.split_once(':').unwrap_or((inside, "string"));
        let is_count = is_count || formatter == "arraysize";
        let formatter = Formatter::named(if is_count { "string" } else { formatter })
            .ok_or_else(|| format!("unknown format \"{formatter}\""))?;
        Ok(Field { tag: named_tag(name)?, width, is_fixed, is_count, formatter })
    }
}

fn named_tag(name: &str) -> Result<Tag, String> {
    tag::from_name(name).ok_or_else(|| format!("unknown tag: \"{name}\""))
}

fn unescape(letter: char) -> char {
    match letter {
        'a' => '\x07',
        'b' => '\x08',
        'f' => '\x0c',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'v' => '\x0b',
        other => other,
    }
}

struct Renderer<'a> {
    header: &'a Header,
    /// Some tags are computed lists, which must not be computed again for each element.
    values: HashMap<Tag, Option<Cow<'a, Value>>>,
    output: String,
}

impl Renderer<'_> {
    fn value(&mut self, tag: Tag) -> Option<&Value> {
        self.values.entry(tag).or_insert_with(|| look_up(self.header, tag)).as_deref()
    }

    fn items(&mut self, items: &[Item], round: usize) -> Result<()> {
        for item in items {
            match item {
                Item::Text(text) => self.output.push_str(text),
                Item::Tag(field) => self.field(field, round),
                Item::IfPresent { tag, then, otherwise } => {
                    let is_present = self.value(*tag).is_some();
                    self.items(if is_present { then } else { otherwise }, round)?;
                }
                Item::Each(inner) => {
                    for round in 0..self.rounds(inner)? {
                        self.items(inner, round)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn rounds(&mut self, items: &[Item]) -> Result<usize> {
        let mut rounds = 0;
        for item in items {
            let Item::Tag(Field { tag, is_fixed: false, is_count: false, .. }) = item else { continue };
            let (length, is_list) = match self.value(*tag) {
                None => continue,
                Some(Value::Text(_) | Value::Translated(_) | Value::Binary(_)) => (1, false),
                Some(list) => (list.count(), true),
            };
            if is_list && rounds > 1 && length != rounds {
                return Err(bad_input!("incorrect format: array iterator used with different sized arrays"));
            }
            rounds = rounds.max(length);
        }
        Ok(rounds)
    }

    fn field(&mut self, field: &Field, round: usize) {
        let text = match self.value(field.tag) {
            Some(value) if field.is_count => Some(value.count().to_string()),
            Some(value) => {
                let is_single = field.is_fixed || matches!(value, Value::Text(_) | Value::Translated(_));
                field.formatter.format(value, if is_single { 0 } else { round })
            }
            None => None,
        };
        let (text, width) = (text.as_deref().unwrap_or("(none)"), field.width.unsigned_abs());
        let _ =
            if field.width < 0 { write!(self.output, "{text:<width$}") } else { write!(self.output, "{text:>width$}") };
    }
}
