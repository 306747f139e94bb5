//! The variables that loading modules leaves.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use hoist_model::paths::shell_quote;

pub struct Loaded {
    /// As it was asked for.
    pub name: String,
    /// As its tree knows it, which differs in a hierarchy.
    pub id: String,
    pub stage: Option<String>,
    pub prefix: Option<PathBuf>,
}

#[derive(Default)]
pub struct Environment {
    pub variables: BTreeMap<String, String>,
    pub loaded: Vec<Loaded>,
    /// The absolute paths that modules put in variables.
    named: BTreeSet<PathBuf>,
}

/// One thing that a modulefile asks for: `set`, `unset`, `prepend`, `append`, `remove` or `load`.
pub struct Change {
    pub action: String,
    pub name: String,
    pub value: String,
    pub delimiter: String,
}

impl Environment {
    pub fn of(variables: BTreeMap<String, String>) -> Self {
        Self { variables, ..Self::default() }
    }

    pub fn list(&self, name: &str) -> Vec<String> {
        self.variables
            .get(name)
            .iter()
            .flat_map(|list| list.split(':'))
            .filter(|entry| !entry.is_empty())
            .map(String::from)
            .collect()
    }

    pub fn prepend(&mut self, name: &str, value: &str) {
        self.change("prepend", name, value);
    }

    pub(super) fn change(&mut self, action: &str, name: &str, value: &str) {
        self.apply(Change { action: action.into(), name: name.into(), value: value.into(), delimiter: ":".into() });
    }

    pub(super) fn apply(&mut self, Change { action, name, value, delimiter }: Change) {
        let delimiter = if delimiter.is_empty() { ":" } else { &delimiter };
        let (old, given) = (
            self.variables.remove(&name).unwrap_or_default(),
            Vec::from_iter(value.split(delimiter).filter(|entry| !entry.is_empty())),
        );
        let kept = old.split(delimiter).filter(|entry| !entry.is_empty() && !given.contains(entry));
        let new = match action.as_str() {
            "set" => value.clone(),
            "prepend" => Vec::from_iter(given.iter().copied().chain(kept)).join(delimiter),
            "append" => Vec::from_iter(kept.chain(given.iter().copied())).join(delimiter),
            "remove" => Vec::from_iter(kept).join(delimiter),
            _ => return,
        };
        self.named.extend(given.iter().filter(|entry| entry.starts_with('/') && action != "remove").map(PathBuf::from));
        self.variables.insert(name, new);
    }

    /// What a confined build must see for the modules to work: the prefixes that they name.
    pub fn directories(&self) -> Vec<PathBuf> {
        let is_part = |path: &&Path| {
            path.file_name().is_some_and(|name| {
                ["bin", "sbin", "lib", "lib64", "include", "pkgconfig", "share", "man", "cmake"]
                    .iter()
                    .any(|part| name == *part)
            })
        };
        let home = std::env::home_dir().unwrap_or_default();
        let is_too_wide =
            |path: &Path| home.starts_with(path) || path.components().count() <= 2 || path == Path::new("/var/tmp");
        let prefix = |path: &PathBuf| {
            let whole = path.ancestors().find(|above| !is_part(above)).unwrap_or(path);
            [whole, path]
                .into_iter()
                .find(|path| {
                    !is_too_wide(path)
                        && !path.starts_with("/usr")
                        && !path.starts_with("/dev")
                        && !path.starts_with("/proc")
                })
                .map(|path| path.components().collect())
        };
        let mut all = Vec::from_iter(BTreeSet::<PathBuf>::from_iter(self.named.iter().filter_map(prefix)));
        all.dedup_by(|inner, outer| inner.starts_with(outer));
        all
    }

    /// The commands that make this environment from `before`.
    pub fn as_shell(&self, before: &BTreeMap<String, String>) -> String {
        let is_name = |name: &&String| {
            !name.starts_with(|first: char| first.is_ascii_digit())
                && name.chars().all(|next| next.is_ascii_alphanumeric() || next == '_')
        };
        let gone = before
            .keys()
            .filter(is_name)
            .filter(|name| !self.variables.contains_key(*name))
            .map(|name| format!("unset {name}\n"));
        let changed = self.variables.iter().filter(|(name, value)| is_name(name) && before.get(*name) != Some(value));
        gone.chain(changed.map(|(name, value)| format!("export {name}={}\n", shell_quote(value)))).collect()
    }
}
