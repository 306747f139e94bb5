//! The front end for Spack's recipes. Python reads and runs them; all else is here.

mod build;
mod condition;
mod extract;
mod graph;
mod host;
mod lock;
mod outline;
mod preferences;
mod problem;
pub(crate) mod python;
mod recipe;
mod repository;
mod resolve;
mod rules;
mod sources;
mod spec;
mod translate;
mod url;
pub(crate) mod version;

pub use build::{CHANGED_MEANWHILE, Installer, Options, branch_key};
pub use graph::{Graph, Node};
pub use lock::{is_lock, read as read_lock};
pub use preferences::Preferences;
pub use python::answer_questions;
pub use repository::Repository;
pub use resolve::resolve;
pub use sources::check_out;

/// Reads a spec and its versions as the resolver would. For the fuzzer.
pub fn exercise(text: &str) -> hoist_model::Result<()> {
    let (spec, version) = (spec::Spec::new(text)?, version::Version::new("1.2rc3")?);
    for wish in spec.below.iter().chain([&spec.root]) {
        std::hint::black_box((wish.versions.contains(&version), wish.versions.overlaps(&spec.root.versions)));
    }
    url::with_version(text, "9.8", &["1.2".into()]).map(drop)
}
