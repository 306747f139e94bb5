//! What a pkg-config file provides and requires.

use std::collections::HashMap;

use hoist_model::{Entry, Relation, Result, text};

/// Above any real value, and it stops variables that double each other.
const LONGEST_VALUE: usize = 1 << 20;

pub fn dependencies(path: &str, entry: &Entry, relation: Relation) -> Result<Vec<String>> {
    let Some(name) = path.rsplit('/').next().and_then(|name| name.strip_suffix(".pc")) else { return Ok(Vec::new()) };
    let text = entry.content().map_or(Ok(String::new()), |content| text::read(&content.path))?;
    let fields = fields(&text);
    let field = |key: &str| fields.get(key).map_or("", String::as_str);
    if relation != Relation::Provides {
        let needs = modules(field("requires")).into_iter().chain(modules(field("requires.private")));
        return Ok(["/usr/bin/pkg-config".to_owned()].into_iter().chain(needs).collect());
    }
    let version = field("version").split_ascii_whitespace().next().map(|version| format!(" = {version}"));
    let own = format!("pkgconfig({name}){}", version.unwrap_or_default());
    Ok([own].into_iter().chain(modules(field("provides"))).collect())
}

/// The `Key: value` lines by their keys in lower case, with the `name=value` variables put in.
fn fields(text: &str) -> HashMap<String, String> {
    let (mut variables, mut fields) = (HashMap::<String, String>::new(), HashMap::new());
    for line in text.replace("\\\n", "").lines() {
        let line = line.split('#').next().unwrap_or_default();
        let Some(mark) = line.find([':', '=']) else { continue };
        let mut parts = line[mark + 1..].trim().split("${");
        let mut value = parts.next().unwrap_or_default().to_owned();
        for (variable, rest) in parts.filter_map(|part| part.split_once('}')) {
            value.extend(variables.get(variable).filter(|_| value.len() < LONGEST_VALUE).map(String::as_str));
            value.push_str(rest);
        }
        match line.as_bytes()[mark] {
            b'=' => variables.insert(line[..mark].trim().to_owned(), value),
            _ => fields.insert(line[..mark].trim().to_ascii_lowercase(), value),
        };
    }
    fields
}

/// Reads a list such as `a >= 1.2, b c<3`.
fn modules(list: &str) -> Vec<String> {
    let is_operator = |next: char| "<>=!".contains(next);
    let mut words = Vec::new();
    for mut word in list.split([',', ' ', '\t']) {
        while let Some(first) = word.chars().next() {
            let token;
            (token, word) =
                word.split_at(word.find(|next| is_operator(next) != is_operator(first)).unwrap_or(word.len()));
            words.push(token);
        }
    }
    let (mut found, mut words) = (Vec::new(), words.into_iter().peekable());
    while let Some(name) = words.next() {
        let bound = words.next_if(|word| word.starts_with(is_operator)).zip(words.peek().copied());
        if bound.is_some() {
            words.next();
        }
        // rpm has no "not equal".
        let bound = bound.filter(|bound| bound.0 != "!=").map(|(operator, version)| format!(" {operator} {version}"));
        found.push(format!("pkgconfig({name}){}", bound.unwrap_or_default()));
    }
    found
}
