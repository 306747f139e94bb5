//! What a unit was last built from, and whether that still holds.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hoist_engine::cache::{Bucket, Cache};
use hoist_model::{Result, failed};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::super::Arguments;
use super::super::outputs::Output;

/// The options that have no bearing on a result, or whose bearing other parts cover.
const IMMATERIAL: &str = "accept_changed base_url dry_run force fresh given_output mirror no_sign node offline passphrase_file sbom sources stacking verbose";

/// Each thing that decides a result, under the name that a message gives it, with a hash of it.
pub type Parts = BTreeMap<String, String>;

pub fn hash_of(value: &impl Serialize) -> String {
    let mut hasher = blake3::Hasher::new();
    let _ = serde_json::to_writer(&mut hasher, value);
    hasher.finalize().to_hex()[..32].into()
}

pub fn load<T: DeserializeOwned>(cache: &Cache, bucket: Bucket, name: &blake3::Hash) -> Option<T> {
    let mut bytes = Vec::new();
    cache.load_sealed(bucket, name, &mut bytes).then(|| serde_json::from_slice(&bytes).ok())?
}

pub fn save(cache: &Cache, bucket: Bucket, name: &blake3::Hash, value: &impl Serialize) -> Result<()> {
    cache.save_sealed(bucket, name, &serde_json::to_vec(value).map_err(|error| failed!("{error}"))?)
}

/// Only hashes, since an option may hold a secret.
pub fn options(arguments: &Arguments) -> Parts {
    let (mut parts, mut pending) = (Parts::new(), vec![(String::new(), serde_json::json!(arguments))]);
    while let Some((name, value)) = pending.pop() {
        match value {
            _ if IMMATERIAL.split(' ').any(|other| other == name) => {}
            serde_json::Value::Object(fields) => pending.extend(fields),
            // A new option leaves the keys of those who do not use it as they are.
            _ if value.is_null() || value == false || value.as_array().is_some_and(Vec::is_empty) => {}
            _ => drop(parts.insert(
                format!("the option {}", name.replace('_', "-").replace("distributions", "for")),
                hash_of(&value),
            )),
        }
    }
    parts
}

/// A file that must stay as it is for a result to stand.
#[derive(Serialize, Deserialize)]
pub enum Watched {
    Content(Option<String>),
    /// Another CPU's build may write it anew.
    Presence,
    /// It is written with each build of its prefix, though perhaps with the same bytes.
    Identity(String),
}

impl Watched {
    pub fn identity(path: &Path) -> String {
        fs_err::metadata(path)
            .map_or(String::new(), |found| format!("{} {}.{}", found.ino(), found.mtime(), found.mtime_nsec()))
    }

    pub fn holds(&self, path: &Path, cache: &Cache) -> bool {
        match self {
            Self::Content(digest) => cache.digest_all(path, &[]) == *digest,
            Self::Presence => path.exists(),
            Self::Identity(identity) => Self::identity(path) == *identity,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub parts: Parts,
    /// The units that it was built with.
    pub needs: Vec<String>,
    /// Whether others get it as a module, rather than as packages.
    pub is_module: bool,
    pub outputs: Vec<Output>,
    pub suggestions: Vec<serde_json::Value>,
    pub watched: BTreeMap<PathBuf, Watched>,
}

impl Record {
    pub fn read(cache: &Cache, id: &str) -> Option<Self> {
        load(cache, Bucket::Builds, &id.parse().ok()?)
    }

    pub fn key(&self) -> String {
        hash_of(&self.parts)
    }

    /// Why it must be built again, if it must.
    pub fn objection(&self, now: &Parts, cache: &Cache) -> Option<String> {
        let mut changed = Vec::from_iter(
            now.iter().filter(|(name, value)| self.parts.get(*name) != Some(value)).map(|part| part.0.as_str()),
        );
        changed.extend(self.parts.keys().filter(|name| !now.contains_key(*name)).map(String::as_str));
        // A file that changed says more than what it came to.
        let is_explained = changed.len() > 1;
        changed.retain(|name| *name != MEANING || !is_explained);
        let more = if changed.len() > 3 { format!(" and {} more", changed.len() - 3) } else { String::new() };
        if !changed.is_empty() {
            return Some(format!("{}{more} changed", changed[..changed.len().min(3)].join(", ")));
        }
        let (path, _) = self.watched.iter().find(|(path, watched)| !watched.holds(path, cache))?;
        Some(format!("{} {}", path.display(), if path.exists() { "changed" } else { "is missing" }))
    }
}

pub const MEANING: &str = "its recipe";
