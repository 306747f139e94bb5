//! Command-line syntax, as macro calls and section headers use it.

pub use hoist_model::paths::shell_quote;
use hoist_model::{Result, bad_input};

/// Splits at white space. Quotes and backslashes work as in a shell.
pub fn split_words(text: &str) -> Result<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), String::new(), None);
    let mut chars = text.chars();
    while let Some(next) = chars.next() {
        match (next, quote) {
            _ if Some(next) == quote => quote = None,
            ('\\', _) => {
                let escaped = chars.next().ok_or_else(|| bad_input!("a backslash ends `{}`", text.trim()))?;
                word.extend(quote.filter(|&quote| quote != escaped).map(|_| '\\'));
                word.push(escaped);
            }
            ('"' | '\'', None) => quote = Some(next),
            (_, None) if next.is_ascii_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(next),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    Ok(words)
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub flags: Vec<(char, Option<String>)>,
    pub operands: Vec<String>,
}

impl Options {
    pub fn has(&self, letter: char) -> bool {
        self.flags.iter().any(|flag| flag.0 == letter)
    }

    pub fn values(&self, letter: char) -> impl Iterator<Item = &str> {
        self.flags.iter().filter(move |flag| flag.0 == letter).filter_map(|flag| flag.1.as_deref())
    }

    pub fn value(&self, letter: char) -> Option<&str> {
        self.values(letter).last()
    }
}

/// Reads `words` as GNU getopt does for the option string `accepted`. An option string of `-` turns options off.
pub fn parse_options(owner: &str, accepted: &str, words: &[String]) -> Result<Options> {
    let mut options = Options::default();
    let mut words = words.iter();
    while let Some(word) = words.next().filter(|word| *word != "--" || accepted == "-") {
        let Some(mut letters) = word.strip_prefix('-').filter(|rest| !rest.is_empty() && accepted != "-") else {
            options.operands.push(word.clone());
            if accepted.starts_with('+') {
                break;
            }
            continue;
        };
        while let Some(letter) = letters.chars().next() {
            letters = &letters[letter.len_utf8()..];
            let Some((_, after)) = accepted.split_once(letter).filter(|_| letter != ':') else {
                return Err(bad_input!("%{owner} has no option -{letter}")
                    .help(format!("its options are ({accepted}); put -- before an argument that starts with a dash")));
            };
            let value = if !after.starts_with(':') || after.starts_with("::") && letters.is_empty() {
                None
            } else if letters.is_empty() {
                Some(words.next().ok_or_else(|| bad_input!("option -{letter} of %{owner} needs a value"))?.clone())
            } else {
                Some(std::mem::take(&mut letters).to_owned())
            };
            options.flags.push((letter, value));
        }
    }
    options.operands.extend(words.cloned());
    Ok(options)
}
