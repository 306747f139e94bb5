//! The types that hoist's crates share. Nothing here knows a recipe language or a file format.

mod binary;
pub mod clock;
mod compression;
mod content;
mod dependency;
mod distribution;
mod error;
mod event;
mod module;
mod package;
pub mod paths;
pub mod text;
mod tree;

pub use binary::{Binary, BinaryKind, VersionNeed};
pub use compression::{Codec, Compression};
pub use content::{Content, Window};
pub use dependency::{Dependency, Relation, Sense, compare_versions};
pub use distribution::Distribution;
pub use error::{Diagnostic, Error, ErrorKind, Location, Result};
pub use event::{Event, INTERRUPTED, Observer, Phase, Reporter, Task, check_interrupt};
pub use module::{Module, ModuleName, Origin, Variable};
pub use package::{
    ChangelogEntry, DebControl, Dialect, Field, Hook, NO_MAINTAINER, Package, PolicyModule, Script, SourceListing,
    Translation, Trigger, TriggerScope,
};
pub use tree::{Analysis, Entry, FileFlags, Kind, Tree};
