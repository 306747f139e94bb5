//! POSIX extended regular expressions, in which rpm's filters are written.

use hoist_model::{Result, bad_input};
use hoist_spec::Macros;
use regex::bytes::{Regex, RegexBuilder};

/// `None` if the macro is undefined or empty.
pub fn from_macro(macros: &Macros, name: &str) -> Result<Option<Regex>> {
    let pattern = macros.value(name)?;
    if pattern.is_empty() {
        return Ok(None);
    }
    compile(&pattern).map(Some).map_err(|_| {
        bad_input!("%{name} is not a valid regular expression: {pattern}")
            .help(r"in a definition, write \\( for a plain parenthesis")
    })
}

fn compile(pattern: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(&translate(pattern)).unicode(false).build()
}

/// Rewrites what POSIX takes literally and the regex crate does not.
fn translate(pattern: &str) -> String {
    let (mut translated, mut rest, mut depth) = (String::new(), pattern, 0usize);
    while let Some(next) = rest.chars().next() {
        rest = &rest[next.len_utf8()..];
        match next {
            '\\' => {
                let escaped = rest.chars().next().unwrap_or('\\');
                rest = rest.get(escaped.len_utf8()..).unwrap_or_default();
                translated += &if "wWsSbB<>".contains(escaped) {
                    format!("\\{escaped}")
                } else {
                    regex::escape(&escaped.to_string())
                };
            }
            '[' => rest = translate_set(rest, &mut translated),
            '{' if !rest.starts_with(|first: char| first.is_ascii_digit()) => translated += r"\{",
            ')' if depth == 0 => translated += r"\)",
            _ => {
                depth = (depth + usize::from(next == '(')).saturating_sub(usize::from(next == ')'));
                translated.push(next);
            }
        }
    }
    translated
}

/// In a set, a backslash is itself, and so is a `]` that comes first.
fn translate_set<'a>(mut rest: &'a str, translated: &mut String) -> &'a str {
    translated.push('[');
    if let Some(after) = rest.strip_prefix('^') {
        translated.push('^');
        rest = after;
    }
    let mut is_first = true;
    while let Some(next) = rest.chars().next() {
        let length = rest.strip_prefix("[:").and_then(|class| class.find(":]")).map_or(next.len_utf8(), |end| end + 4);
        let member;
        (member, rest) = rest.split_at(length);
        if matches!(member, "\\" | "[" | "&" | "~" | "^") || member == "]" && is_first {
            translated.push('\\');
        }
        translated.push_str(member);
        if member == "]" && !is_first {
            break;
        }
        is_first = false;
    }
    rest
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    #[test]
    fn matches_as_grep_does() {
        let lines = ["libfoo.so.1()(64bit)", "perl(Foo::Bar) >= 1", r"a\b", "x]y", "a{b", "/usr/lib64/x.so", "d)"];
        for pattern in [
            r"^lib(foo|bar)\.so.*$",
            r"^perl\(Foo",
            r"[\.]b",
            "[]]y",
            "a{b",
            r"\/lib[[:digit:]]{2}\/",
            "d)",
            "[^a-z(]$",
        ] {
            let mut grep = Command::new("grep")
                .args(["-E", pattern])
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
            grep.stdin.take().unwrap().write_all(lines.join("\n").as_bytes()).unwrap();
            let expected = String::from_utf8(grep.wait_with_output().unwrap().stdout).unwrap();
            let regex = super::compile(pattern).unwrap();
            let matched: Vec<_> = lines.into_iter().filter(|line| regex.is_match(line.as_bytes())).collect();
            assert!(!matched.is_empty(), "{pattern}");
            assert_eq!(matched, expected.lines().collect::<Vec<_>>(), "{pattern}");
        }
    }
}
