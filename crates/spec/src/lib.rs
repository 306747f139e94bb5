//! The RPM macro language and spec parser, after rpm 4.20. Nothing here builds or runs anything by itself.

mod dependency;
mod file_rule;
pub mod glob;
mod host;
mod lua;
mod macros;
mod parse;
mod spec;
mod words;

pub use dependency::{Requirement, check_characters, parse_dependencies};
pub use file_rule::{Attributes, FileRule};
pub use host::{Access, Host, Output};
pub use macros::{Macros, undefined_names};
pub use parse::{EXPANDED_NOTE, ParseOptions, TEXT_TAGS, blame, check_name, is_structure, qualifier_sense};
pub use spec::{FileList, Line, Source, SourceKind, Spec, Stage, Step, Subpackage};
pub use words::{parse_options, shell_quote, split_words};
