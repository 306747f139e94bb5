//! The one error type: what went wrong, where, and what to do about it.

use std::{fmt, io, ops::Deref, path::Path, sync::Arc};

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Decides the exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    BadInput,
    Failed,
    Interrupted,
}

/// A line of a file, counted from 1.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Location {
    pub file: Arc<Path>,
    pub line: usize,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file.display(), self.line)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diagnostic {
    pub kind: ErrorKind,
    pub message: String,
    pub location: Option<Location>,
    /// Evidence, such as the end of a log.
    pub notes: Vec<String>,
    /// The remedy.
    pub help: Option<String>,
    /// What the tool that a drop-in stands for would exit with, where it has a status for this.
    pub tool_status: Option<u8>,
}

/// A [`Diagnostic`], boxed to keep `Result` small. Warnings use it too.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error(Box<Diagnostic>);

/// An error in what the user gave, with `format!`'s arguments.
#[macro_export]
macro_rules! bad_input {
    ($($argument:tt)*) => { $crate::Error::new($crate::ErrorKind::BadInput, format!($($argument)*)) };
}

/// A failed build or check, with `format!`'s arguments.
#[macro_export]
macro_rules! failed {
    ($($argument:tt)*) => { $crate::Error::new($crate::ErrorKind::Failed, format!($($argument)*)) };
}

impl Error {
    pub fn new(kind: ErrorKind, message: String) -> Self {
        Self(Box::new(Diagnostic { kind, message, location: None, notes: Vec::new(), help: None, tool_status: None }))
    }

    /// Points at a line, unless the error already points at a more exact one.
    pub fn at(mut self, location: &Location) -> Self {
        self.0.location.get_or_insert_with(|| location.clone());
        self
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.0.notes.push(note.into());
        self
    }

    /// Gives the remedy, unless the error already has one from nearer its cause.
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.0.help.get_or_insert_with(|| help.into());
        self
    }

    /// Replaces the remedy with one from a caller that knows the real cause.
    pub fn better_help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Blames the user's input for an error that looked like any other failure.
    pub fn in_input(mut self) -> Self {
        if self.kind == ErrorKind::Failed {
            self.0.kind = ErrorKind::BadInput;
        }
        self
    }

    pub fn tool_status(mut self, status: u8) -> Self {
        self.0.tool_status.get_or_insert(status);
        self
    }

    pub fn disk_full(self) -> Self {
        self.better_help("the disk is full: free some space (`hoist cache clear` may do), or move HOIST_CACHE or -o")
    }
}

impl Deref for Error {
    type Target = Diagnostic;

    fn deref(&self) -> &Diagnostic {
        &self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(location) = &self.location {
            write!(f, "{location}: ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => failed!("{error}").disk_full(),
            _ => failed!("{error}"),
        })
    }
}

/// Lets an error pass whole through `Read` and `Write`.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        io::Error::other(error)
    }
}
