//! What a recipe declares, as Python recorded it. Specs are kept as text.

use std::path::PathBuf;

use hoist_model::{Location, Result};
use serde::{Deserialize, Serialize};

use super::spec::Spec;
use super::version::Version;

/// One directive, which applies where all of `when` hold.
#[derive(Clone, Serialize, Deserialize)]
pub struct Declared<T> {
    file: PathBuf,
    line: usize,
    pub when: Vec<String>,
    #[serde(flatten)]
    pub what: T,
}

impl<T> Declared<T> {
    pub fn location(&self) -> Location {
        Location { file: self.file.as_path().into(), line: self.line }
    }

    pub fn spec(&self, text: &str) -> Result<Spec> {
        Spec::new(text).map_err(|error| error.at(&self.location()))
    }

    pub fn conditions(&self) -> Result<Vec<Spec>> {
        self.when.iter().map(|text| self.spec(text)).collect()
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Source {
    pub url: Option<String>,
    pub checksum: Option<String>,
    pub expand: bool,
    pub git: Option<String>,
    pub tag: Option<String>,
    pub branch: Option<String>,
    pub commit: Option<String>,
    pub submodules: bool,
    /// Another kind of version control.
    pub other: Option<String>,
}

impl Source {
    pub fn revision(&self) -> &str {
        [&self.commit, &self.tag, &self.branch].into_iter().flatten().next().map_or("HEAD", String::as_str)
    }

    /// Its revision, unless that is a commit or a tag, which stay where they are.
    pub fn branch(&self) -> Option<&str> {
        (self.commit.is_none() && self.tag.is_none()).then(|| self.revision())
    }
}

#[derive(Serialize, Deserialize)]
pub struct Release {
    pub name: Version,
    pub preferred: bool,
    pub deprecated: bool,
    pub source: Source,
}

#[derive(Serialize, Deserialize)]
pub struct Variant {
    pub name: String,
    pub default: Vec<String>,
    /// Each with its conditions. `None` allows any value.
    pub values: Option<Vec<(String, Vec<String>)>>,
    /// The values that are chosen must all be of one of these.
    pub sets: Vec<Vec<String>>,
    pub is_multi: bool,
    /// Only a spec may move it from its default.
    pub is_sticky: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Dependency {
    pub spec: String,
    pub types: Vec<String>,
    pub patches: Vec<Declared<Patch>>,
}

impl Dependency {
    pub fn is_for_tests(&self) -> bool {
        self.types.iter().all(|kind| kind == "test")
    }
}

#[derive(Serialize, Deserialize)]
pub struct Specs {
    pub specs: Vec<String>,
    pub message: Option<String>,
    #[serde(default)]
    pub is_exclusive: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Patch {
    pub path: String,
    pub level: serde_json::Value,
    pub directory: String,
    pub reverse: bool,
    pub sha256: Option<String>,
    pub archive_sha256: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Resource {
    pub destination: String,
    /// Nothing, a name, or a map from paths in the archive to paths under the destination.
    pub placement: serde_json::Value,
    pub source: Source,
}

/// Those of a base class come first.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Recipe {
    pub summary: String,
    pub homepage: String,
    /// Its own file, then those of the repositories that it imports.
    pub inputs: Vec<PathBuf>,
    pub version: Vec<Declared<Release>>,
    pub variant: Vec<Declared<Variant>>,
    pub depends_on: Vec<Declared<Dependency>>,
    pub conflicts: Vec<Declared<Specs>>,
    pub requires: Vec<Declared<Specs>>,
    pub provides: Vec<Declared<Specs>>,
    pub license: Vec<Declared<Specs>>,
    pub patch: Vec<Declared<Patch>>,
    pub resource: Vec<Declared<Resource>>,
}

impl Recipe {
    pub fn release(&self, version: &Version) -> Option<&Declared<Release>> {
        self.version.iter().rfind(|release| release.what.name == *version)
    }

    /// The last that applies wins.
    pub fn definitions<'a>(&'a self, name: &'a str) -> impl DoubleEndedIterator<Item = &'a Declared<Variant>> {
        self.variant.iter().filter(move |variant| variant.what.name == name)
    }

    pub fn variant_names(&self) -> std::collections::BTreeSet<&str> {
        self.variant.iter().map(|variant| variant.what.name.as_str()).collect()
    }

    pub fn is_multi(&self, name: &str) -> bool {
        self.definitions(name).any(|variant| variant.what.is_multi)
    }

    /// Each `provides` of this virtual package, with the spec of it there.
    pub fn provisions(&self, name: &str) -> Result<Vec<(&Declared<Specs>, Spec)>> {
        let all = self
            .provides
            .iter()
            .flat_map(|entry| entry.what.specs.iter().map(move |text| Ok((entry, entry.spec(text)?))));
        all.filter(|found: &Result<(_, Spec)>| found.iter().all(|(_, spec)| spec.root.name == name)).collect()
    }
}
