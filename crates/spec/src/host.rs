//! All that a spec can reach of the world while it is read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hoist_model::{Reporter, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Reads a symlink itself.
    ReadLink,
    Write,
}

pub struct Output {
    pub stdout: Vec<u8>,
    pub status: i32,
}

pub trait Host {
    fn reporter(&self) -> &Reporter;

    /// Runs a command with `sh -c`.
    fn shell(&self, command: &str, stdin: &[u8]) -> Result<Output>;

    /// Where this process finds a path that the spec names, if the spec may have it.
    fn resolve(&self, path: &Path, access: Access) -> Result<PathBuf>;

    /// The user's own file, if the spec reads a copy of it at `path`. Messages name that one.
    fn original(&self, _path: &Path) -> Option<PathBuf> {
        None
    }

    fn environment(&self) -> BTreeMap<String, String>;

    fn set_variable(&self, name: &str, value: Option<&str>);

    /// How many jobs a build may run at once.
    fn cpus(&self) -> usize;
}
