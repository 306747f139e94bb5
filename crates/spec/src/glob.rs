//! Shell patterns as `%files` uses them: `*`, `?`, `[...]`, `{a,b}` and backslashes.

use hoist_model::{Result, bad_input};

const MOST_ALTERNATIVES: usize = 100_000;

/// Lists the names in a directory that start with a prefix and pass a test.
pub type List<'a> = &'a mut dyn FnMut(&str, &str, &dyn Fn(&str) -> bool) -> Result<Vec<String>>;

/// The paths that `pattern` stands for. Parts without wildcards are taken on trust, so some may not exist.
pub fn candidates(pattern: &str, list: List) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for alternative in expand_braces(pattern)? {
        let mut paths = vec![if alternative.starts_with('/') { String::new() } else { ".".to_owned() }];
        for part in alternative.split('/').filter(|part| !part.is_empty()).map(Pattern::new) {
            let mut deeper = Vec::new();
            for directory in &paths {
                let names = if part.tokens.is_empty() {
                    vec![part.prefix.clone()]
                } else {
                    list(if directory.is_empty() { "/" } else { directory }, &part.prefix, &|name| part.matches(name))?
                };
                deeper.extend(names.iter().map(|name| format!("{directory}/{name}")));
            }
            paths = deeper;
        }
        found.extend(paths.into_iter().map(|path| if path.is_empty() { "/".to_owned() } else { path }));
    }
    Ok(found)
}

/// Whether `text` fits a pattern in which `/` is like any other character.
pub fn matches(pattern: &str, text: &str) -> bool {
    let pattern = Pattern::new(pattern);
    if pattern.tokens.is_empty() { pattern.prefix == text } else { pattern.matches(text) }
}

/// A pattern that matches only `text`.
pub fn escape(text: &str) -> String {
    text.chars().flat_map(|next| "\\?*[]{}".contains(next).then_some('\\').into_iter().chain([next])).collect()
}

/// The pattern taken as a plain name.
pub fn unescape(pattern: &str) -> String {
    let (mut plain, mut rest) = (String::with_capacity(pattern.len()), pattern);
    while let Some((before, after)) = rest.split_once('\\') {
        let mut chars = after.chars();
        plain.push_str(before);
        plain.push(chars.next().unwrap_or('\\'));
        rest = chars.as_str();
    }
    plain + rest
}

fn expand_braces(pattern: &str) -> Result<Vec<String>> {
    let (mut pending, mut done) = (vec![pattern.to_owned()], Vec::new());
    while let Some(pattern) = pending.pop() {
        let Some(marks) = first_group(&pattern) else {
            done.push(pattern);
            continue;
        };
        let (before, after) = (&pattern[..marks[0]], &pattern[marks[marks.len() - 1] + 1..]);
        pending.extend(marks.windows(2).rev().map(|pair| format!("{before}{}{after}", &pattern[pair[0] + 1..pair[1]])));
        if pending.len() + done.len() > MOST_ALTERNATIVES {
            return Err(bad_input!("a pattern's braces give more than {MOST_ALTERNATIVES} alternatives"));
        }
    }
    Ok(done)
}

/// The offsets of the first `{`, of its commas, and of its `}`.
fn first_group(pattern: &str) -> Option<Vec<usize>> {
    let (mut marks, mut depth) = (Vec::new(), 0);
    let mut bytes = pattern.bytes().enumerate();
    while let Some((offset, byte)) = bytes.next() {
        match (byte, depth) {
            (b'\\', _) => drop(bytes.next()),
            (b'{', 0) | (b',' | b'}', 1) => marks.push(offset),
            _ => {}
        }
        match byte {
            b'{' => depth += 1,
            b'}' if depth == 1 => return Some(marks),
            b'}' if depth > 1 => depth -= 1,
            _ => {}
        }
    }
    None
}

enum Token {
    Char(char),
    AnyChar,
    AnyRun,
    Set { negated: bool, members: Vec<Member> },
}

enum Member {
    Range(char, char),
    Class(fn(char) -> bool),
}

/// One component of a path. Its plain start and end are kept apart, since they reject most names quickly.
struct Pattern {
    prefix: String,
    tokens: Vec<Token>,
    suffix: String,
}

impl Pattern {
    fn new(pattern: &str) -> Self {
        let mut tokens = Vec::new();
        let mut chars = pattern.chars();
        while let Some(next) = chars.next() {
            tokens.push(match next {
                '\\' => Token::Char(chars.next().unwrap_or(next)),
                '?' => Token::AnyChar,
                '*' => Token::AnyRun,
                '[' => parse_set(chars.as_str()).map_or(Token::Char(next), |(set, rest)| {
                    chars = rest.chars();
                    set
                }),
                _ => Token::Char(next),
            });
        }
        let plain = |token: &Token| if let Token::Char(plain) = token { Some(*plain) } else { None };
        let prefix: String = tokens.iter().map_while(plain).collect();
        tokens.drain(..prefix.chars().count());
        let suffix_length = tokens.iter().rev().map_while(plain).count();
        let suffix = tokens.split_off(tokens.len() - suffix_length).iter().filter_map(plain).collect();
        Self { prefix, tokens, suffix }
    }

    fn matches(&self, name: &str) -> bool {
        let Some(mut rest) = name.strip_prefix(&self.prefix).and_then(|rest| rest.strip_suffix(&self.suffix)) else {
            return false;
        };
        // A wildcard does not match a leading dot.
        if self.prefix.is_empty() && name.starts_with('.') {
            return false;
        }
        let (mut position, mut last_run) = (0, None);
        loop {
            let mut chars = rest.chars();
            match (self.tokens.get(position), chars.next()) {
                (None, None) => return true,
                (Some(Token::AnyRun), _) => last_run = Some((position, rest)),
                (Some(token), Some(next)) if token.accepts(next) => rest = chars.as_str(),
                // Let the latest `*` take one more character.
                _ => {
                    let Some((run, taken_to)) = last_run.filter(|run| !run.1.is_empty()) else { return false };
                    (position, rest) = (run, &taken_to[taken_to.ceil_char_boundary(1)..]);
                    last_run = Some((position, rest));
                }
            }
            position += 1;
        }
    }
}

impl Token {
    fn accepts(&self, next: char) -> bool {
        match self {
            Self::Char(expected) => *expected == next,
            Self::AnyChar | Self::AnyRun => true,
            Self::Set { negated, members } => {
                let has = |member: &Member| match member {
                    Member::Range(first, last) => (*first..=*last).contains(&next),
                    Member::Class(test) => test(next),
                };
                members.iter().any(has) != *negated
            }
        }
    }
}

/// Reads what follows a `[`. `None` if it is never closed.
fn parse_set(text: &str) -> Option<(Token, &str)> {
    fn next_char(rest: &mut &str) -> Option<char> {
        let mut chars = rest.strip_prefix('\\').unwrap_or(rest).chars();
        let next = chars.next();
        *rest = chars.as_str();
        next
    }
    let negated = text.starts_with(['!', '^']);
    let (mut rest, mut members) = (&text[usize::from(negated)..], Vec::new());
    while members.is_empty() || !rest.starts_with(']') {
        if let Some((name, after)) = rest.strip_prefix("[:").and_then(|class| class.split_once(":]")) {
            members.push(Member::Class(match name {
                "alpha" => char::is_alphabetic,
                "alnum" => char::is_alphanumeric,
                "lower" => char::is_lowercase,
                "upper" => char::is_uppercase,
                "space" | "blank" => char::is_whitespace,
                "digit" => |next| next.is_ascii_digit(),
                "xdigit" => |next| next.is_ascii_hexdigit(),
                "punct" => |next| next.is_ascii_punctuation(),
                "print" | "graph" => |next| !next.is_control(),
                _ => return None,
            }));
            rest = after;
            continue;
        }
        let first = next_char(&mut rest)?;
        let last = match rest.strip_prefix('-').filter(|after| !after.starts_with(']')) {
            Some(after) => {
                rest = after;
                next_char(&mut rest)?
            }
            None => first,
        };
        members.push(Member::Range(first, last));
    }
    Some((Token::Set { negated, members }, &rest[1..]))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn braces_nest_and_keep_their_order() {
        assert_eq!(expand_braces("a{b,c{d,}}e\\{f,g}").unwrap(), ["abe\\{f,g}", "acde\\{f,g}", "ace\\{f,g}"]);
        assert!(expand_braces(&"{a,b}".repeat(40)).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn matches_as_the_shell_does(pattern in r"([ab1*?]|\[!?[ab]\]|\[a-c\]|\[\[:digit:\]\]){1,4}", name in "[abc1]{1,4}") {
            let script = format!("case {name} in {pattern}) exit 0;; esac; exit 1");
            let expected = Command::new("sh").args(["-c", &script]).status().unwrap().success();
            prop_assert_eq!(Pattern::new(&pattern).matches(&name), expected);
        }

        #[test]
        fn an_escaped_name_stands_for_itself(name in r"[a\\?*\[\]{},é]{1,8}") {
            let found = candidates(&format!("/{}", escape(&name)), &mut |_, _, _| Ok(Vec::new())).unwrap();
            prop_assert_eq!(found, [format!("/{name}")]);
            prop_assert_eq!(unescape(&escape(&name)), name);
        }
    }
}
