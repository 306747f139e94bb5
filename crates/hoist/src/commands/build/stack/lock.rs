//! The lock file. Users keep it, so a new field needs a default.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use hoist_engine::scratch;
use hoist_model::{Error, Result, bad_input, failed};
use serde::{Deserialize, Serialize};

use crate::site;

const FORMAT: u32 = 1;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Source {
    pub file: String,
    /// Without its secrets.
    pub url: Option<String>,
    /// Empty until its first download.
    pub checksum: String,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Package {
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub versions: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub sources: BTreeSet<Source>,
}

#[derive(Default, Serialize, Deserialize)]
struct Contents {
    format: u32,
    #[serde(default)]
    packages: BTreeMap<String, Package>,
}

#[derive(Default)]
pub struct Lock {
    /// `None` where the run keeps no lock file.
    pub path: Option<PathBuf>,
    packages: BTreeMap<String, Package>,
    is_binding: bool,
}

impl Lock {
    pub fn read(path: Option<PathBuf>, is_binding: bool) -> Result<Self> {
        let contents = match &path {
            Some(path) if path.exists() => {
                site::read_toml::<Contents>(path)
                    .map_err(|error| error.help("restore it, or remove it to have it written anew"))?
                    .0
            }
            Some(path) if is_binding => {
                return Err(bad_input!("--locked needs {}, which does not exist", path.display())
                    .help("build once without --locked"));
            }
            _ => Contents::default(),
        };
        if contents.format > FORMAT {
            return Err(bad_input!(
                "{} is in format {}, of a later hoist",
                path.unwrap_or_default().display(),
                contents.format
            )
            .help("upgrade hoist"));
        }
        Ok(Self { path, packages: contents.packages, is_binding })
    }

    /// The checksum of each URL.
    pub fn pins(&self) -> BTreeMap<String, String> {
        let all = self.packages.values().flat_map(|package| &package.sources);
        all.filter_map(|source| Some((source.url.clone()?, source.checksum.clone())))
            .filter(|pin| super::is_pinnable(&pin.0))
            .collect()
    }

    /// Those that a resolver should choose.
    pub fn versions(&self, title: &str) -> BTreeSet<String> {
        self.packages.get(title).filter(|_| self.is_binding).map(|package| package.versions.clone()).unwrap_or_default()
    }

    /// Where each git branch stood.
    pub fn commits(&self, title: &str) -> BTreeMap<String, String> {
        let pin = |source: &Source| {
            let (branch, commit) = source.checksum.strip_prefix("git:")?.rsplit_once('@')?;
            Some((hoist_recipes::spack::branch_key(source.url.as_ref()?, branch), commit.into()))
        };
        self.packages.get(title).into_iter().flat_map(|package| &package.sources).filter_map(pin).collect()
    }

    /// Under `--locked`, refuses what the file does not say.
    pub fn check(&self, title: &str, now: &Package) -> Result<()> {
        let refuse = |what: String| -> Error {
            bad_input!("{title} departs from {}: {what}", self.path.clone().unwrap_or_default().display())
                .help("if that is meant, build without --locked")
        };
        let Some(then) = self.packages.get(title).filter(|_| self.is_binding) else {
            return if self.is_binding { Err(refuse("it is not listed".into())) } else { Ok(()) };
        };
        if let Some(odd) =
            now.versions.difference(&then.versions).next().or(then.versions.difference(&now.versions).next())
        {
            return Err(refuse(format!(
                "{odd} is {}",
                if now.versions.contains(odd) { "not listed" } else { "no longer built" }
            )));
        }
        match now.sources.difference(&then.sources).next().or(then.sources.difference(&now.sources).next()) {
            None => Ok(()),
            Some(odd) => Err(refuse(match then.sources.iter().find(|own| own.file == odd.file && *own != odd) {
                Some(own) if own.url != odd.url => format!("{} has another URL", odd.file),
                Some(own) => format!("{} has the checksum {}, and not {}", odd.file, odd.checksum, own.checksum),
                None => format!(
                    "the source {} is {}",
                    odd.file,
                    if now.sources.contains(odd) { "not listed" } else { "no longer used" }
                ),
            })),
        }
    }

    /// Of the other entries, those that `stays` accepts are kept.
    pub fn update(
        &self,
        resolved: BTreeMap<String, Package>,
        stays: impl Fn(&str) -> bool,
        reporter: &hoist_model::Reporter,
    ) -> Result<()> {
        let Some(path) = self.path.as_ref().filter(|_| !self.is_binding) else { return Ok(()) };
        let merged = |old: &BTreeMap<String, Package>| {
            BTreeMap::from_iter(old.clone().into_iter().filter(|entry| stays(&entry.0)).chain(resolved.clone()))
        };
        if merged(&self.packages) == self.packages && path.exists() {
            return Ok(());
        }
        // A run for another CPU may have written it meanwhile.
        let path = fs_err::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let _held = hoist_engine::lock::Lock::beside(&path, reporter)?;
        let contents = Contents { format: FORMAT, packages: merged(&Self::read(Some(path.clone()), false)?.packages) };
        let text = toml::to_string(&contents).map_err(|error| failed!("{error}"))?;
        scratch::write_whole(&path, format!("# Written by hoist build.\n{text}").as_bytes())
    }
}
