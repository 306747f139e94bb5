//! What every front end needs: fetching, caching, unpacking, the sandbox, scanning and publishing.

pub mod budget;
pub mod cache;
pub mod convert;
pub mod digests;
pub mod fetch;
pub mod host;
pub mod image;
pub mod import;
pub mod lock;
pub mod modules;
pub mod openpgp;
pub mod place;
pub mod prefix;
pub mod publish;
pub mod reissue;
pub mod repo;
pub mod sandbox;
pub mod scan;
pub mod scratch;
mod swap;
pub mod unpack;

use hoist_model::Reporter;

use crate::cache::Cache;

/// One run's shared services and settings.
pub struct Engine {
    pub cache: Cache,
    pub reporter: Reporter,
    /// The budget of `-j`.
    pub threads: usize,
    pub fetch: fetch::Policy,
    pub sandbox: sandbox::Policy,
    /// Signs all that the run writes.
    pub signing_key: Option<openpgp::SigningKey>,
}
