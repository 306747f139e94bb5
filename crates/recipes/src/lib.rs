//! Front ends: each turns one kind of recipe into packages. None knows an output format.

/// A constant expression, compiled at its first use. Its classes are ASCII's, which need no tables.
macro_rules! regex {
    ($text:expr) => {{
        static COMPILED: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
            let classes = [(r"\w", "[[:word:]]"), (r"\d", "[0-9]"), (r"\s", "[[:space:]]"), (r"\b", r"(?-u:\b)")];
            let text = classes.into_iter().fold($text.to_owned(), |text, (short, long)| text.replace(short, long));
            regex::Regex::new(&text).expect("it is constant")
        });
        &*COMPILED
    }};
}

pub mod block;
pub mod bump;
mod distributions;
pub mod download;
pub mod found;
pub mod helpers;
mod linking;
pub mod modules;
pub mod outline;
pub mod prefix;
pub mod reissue;
pub mod spack;
pub mod spec;
mod yaml;

pub use distributions::Distributions;
