//! Version keys, and the parts of a version.

use hoist_model::{Result, bad_input};
use regex::Regex;

const MOST_VERSIONS: usize = 10_000;
const MOST_BRACES: usize = 32;

/// Splits a key at `;` and blanks, and expands braces as bash does.
pub fn expand(key: &str) -> Result<Vec<String>> {
    let too_many = || bad_input!("this key stands for over {MOST_VERSIONS} versions, which is the limit");
    let mut pending: Vec<String> =
        key.split([';', ' ', '\t']).filter(|word| !word.is_empty()).rev().map(String::from).collect();
    let mut done = Vec::new();
    while let Some(word) = pending.pop() {
        if word.matches('{').count() > MOST_BRACES || pending.len() + done.len() > MOST_VERSIONS {
            return Err(too_many());
        }
        let Some(start) = word.find('{') else {
            done.push(word);
            continue;
        };
        let (mut depth, mut cuts) = (0, vec![start]);
        for (index, next) in word.char_indices().skip_while(|pair| pair.0 < start) {
            depth += i32::from(next == '{') - i32::from(next == '}');
            cuts.extend((depth == 0 || depth == 1 && next == ',').then_some(index));
            if depth == 0 {
                break;
            }
        }
        let parts: Vec<_> = cuts.array_windows().map(|&[from, to]| word[from + 1..to].to_owned()).collect();
        let choices = match &parts[..] {
            _ if depth != 0 => None,
            [one] => range(one),
            _ => Some(parts),
        };
        let choices = choices.ok_or_else(|| {
            bad_input!("the braces in `{word}` hold no list and no range")
                .help("write {1,2} or {1..3}, with no blank inside")
        })?;
        pending.extend(
            choices
                .iter()
                .rev()
                .map(|choice| format!("{}{choice}{}", &word[..start], &word[cuts[cuts.len() - 1] + 1..])),
        );
    }
    Ok(done)
}

/// `1..3`, `01..10..3` or `a..c`.
fn range(text: &str) -> Option<Vec<String>> {
    let (from, to, step) = match Vec::from_iter(text.split(".."))[..] {
        [from, to] => (from, to, 1),
        [from, to, step] => (from, to, step.parse::<isize>().ok()?.unsigned_abs().max(1)),
        _ => return None,
    };
    let letter =
        |end: &str| (end.len() == 1 && end.as_bytes()[0].is_ascii_alphabetic()).then(|| u32::from(end.as_bytes()[0]));
    let letters = letter(from).zip(letter(to));
    let (first, last) = letters.or_else(|| Some((from.parse().ok()?, to.parse().ok()?)))?;
    let width =
        if [from, to].iter().any(|end| end.len() > 1 && end.starts_with('0')) { from.len().max(to.len()) } else { 0 };
    let values = (0..=first.abs_diff(last))
        .step_by(step)
        .take(MOST_VERSIONS + 2)
        .map(|away| if first < last { first + away } else { first - away });
    Some(
        values
            .map(|value| if letters.is_some() { char::from(value as u8).into() } else { format!("{value:0width$}") })
            .collect(),
    )
}

/// `V` and its parts, by their variables' names.
pub fn parts(version: &str) -> [(&'static str, String); 6] {
    let plain = version.split('_').next().unwrap_or_default();
    let (package, release) = plain.split_once('-').unwrap_or((plain, ""));
    let mut numbers = package.splitn(3, '.');
    let [major, minor, patch] = [(); 3].map(|()| numbers.next().unwrap_or_default());
    [
        ("V", version),
        ("V_PKG", package),
        ("V_RELEASE", release),
        ("V_MAJOR", major),
        ("V_MINOR", minor),
        ("V_PATCHLVL", patch),
    ]
    .map(|(name, value)| (name, value.to_owned()))
}

/// Which versions the user asked for.
#[derive(Clone)]
pub enum Wanted {
    All,
    /// With or without its suffix.
    Exactly(String),
    Matching(Regex),
}

impl Wanted {
    /// Only a mark that no version has makes it a pattern, so `1.2` is not 11.2.
    pub fn new(text: &str) -> Result<Self> {
        if !text.contains(['^', '$', '*', '?', '[', '(', '|', '\\']) {
            return Ok(Self::Exactly(text.into()));
        }
        extended_regex(text).map(Self::Matching)
    }
}

pub fn extended_regex(text: &str) -> Result<Regex> {
    // A class such as \d needs Unicode tables otherwise, and POSIX lets a star come first.
    let plain = text.replace(r"\d", "[0-9]").replace(r"\w", "[[:word:]]");
    Regex::new(plain.trim_start_matches('*')).map_err(|_| {
        bad_input!("`{text}` is not a regular expression").help("check its brackets; `.*` stands for any text")
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn braces_expand_as_in_bash(key in r"1(\.[0-9]|\{[0-9]{1,2}\.\.[0-9]\}|\{[a-c]\.\.[a-c]\}|\{[0-9],(x|\{7,8\})?\}){0,3}") {
            let theirs = std::process::Command::new("bash").args(["-c", &format!("echo {key}")]).output().unwrap().stdout;
            let theirs = String::from_utf8(theirs).unwrap();
            prop_assume!(theirs.split(' ').count() < MOST_VERSIONS / 2);
            prop_assert_eq!(expand(&key).unwrap().join(" "), theirs.trim());
        }
    }

    #[test]
    fn a_key_is_split_and_bounded() {
        assert_eq!(expand("1.10;2.0 3,4").unwrap(), ["1.10", "2.0", "3,4"]);
        assert!(expand(&"{1..999}".repeat(9)).is_err() && expand("1.{2").is_err());
        assert_eq!(parts("1.2.3.4-5_x").map(|pair| pair.1), ["1.2.3.4-5_x", "1.2.3.4", "5", "1", "2", "3.4"]);
    }
}
