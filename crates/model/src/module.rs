//! A prefix of a module tree, and what loading it does.

use std::{collections::BTreeSet, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Error, Result, bad_input};

/// Where a source came from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Origin {
    pub file: String,
    /// Without its secrets.
    pub url: Option<String>,
    pub sha256: Option<String>,
}

/// `NAME/VERSION`, each part safe in a path and as a word of a modulefile.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ModuleName {
    pub name: String,
    pub version: String,
}

impl ModuleName {
    pub fn new(name: &str, version: &str) -> Result<Self> {
        let is_plain = |part: &str| {
            part.starts_with(|first: char| first.is_ascii_alphanumeric())
                && part.chars().all(|next| next.is_ascii_alphanumeric() || "._+-".contains(next))
        };
        if !is_plain(name) || !is_plain(version) {
            return Err(bad_input!("`{name}/{version}` cannot name a module").help(
                "write NAME/VERSION with letters, digits and . _ + -, each part starting with a letter or a digit",
            ));
        }
        Ok(Self { name: name.into(), version: version.into() })
    }

    /// What its variables start with, as in `CUDA_HOME`.
    pub fn variable_stem(&self) -> String {
        let stem = self.name.to_ascii_uppercase().replace(|next: char| !next.is_ascii_alphanumeric(), "_");
        if stem.starts_with(|first: char| first.is_ascii_digit()) { format!("_{stem}") } else { stem }
    }
}

impl FromStr for ModuleName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, version) = text.split_once('/').unwrap_or((text, ""));
        Self::new(name, version)
    }
}

impl fmt::Display for ModuleName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.name, self.version)
    }
}

/// One change to the environment, to a path inside the prefix.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    /// Relative to the prefix; empty for the prefix itself.
    pub path: String,
    /// It goes in front of the list that the variable holds, rather than replacing it.
    pub is_list: bool,
}

/// Users keep this in their trees, as `.hoist/module.json` of each prefix. A new field needs a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Module {
    #[serde(flatten)]
    pub id: ModuleName,
    /// `noarch` if it runs on any.
    pub cpu: String,
    pub cuda: Option<u32>,
    pub summary: String,
    pub url: String,
    pub license: String,
    /// The modules that load with it.
    pub requires: Vec<String>,
    /// Others that its run paths lead into, so that it needs them without loading them.
    #[serde(default)]
    pub links_to: Vec<String>,
    pub variables: Vec<Variable>,
    /// The sonames on its library path.
    pub provides: BTreeSet<String>,
    /// A recipe's own Tcl, which runs after the rest with the prefix in `$PREFIX`.
    #[serde(default)]
    pub script: String,
    /// Where else its modulefile is, under the tree's `hierarchy`.
    #[serde(default)]
    pub in_hierarchy: Option<String>,
    /// A block's release stage.
    #[serde(default)]
    pub stage: Option<String>,
    /// A hash of the recipe that built it.
    #[serde(default)]
    pub recipe: String,
}
