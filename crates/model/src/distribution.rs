//! What hoist knows of a distribution that it builds for.

use crate::Compression;

/// The default is no distribution in particular: no dist tag and no glibc limit.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Distribution {
    #[serde(skip)]
    pub name: String,
    /// The newest glibc that a binary may need.
    pub glibc: Option<String>,
    /// A compression that the distribution's package manager reads.
    pub compress: Option<Compression>,
    /// Built-in macro sets, loaded in this order.
    #[serde(default, rename = "macro-sets")]
    pub macro_sets: Vec<String>,
    /// Further macros, as the text of a macro file.
    #[serde(default)]
    pub macros: String,
}

impl Distribution {
    pub fn has_macro_set(&self, name: &str) -> bool {
        self.macro_sets.iter().any(|set| set == name)
    }

    /// Whether its own packages are debs.
    pub fn is_debian(&self) -> bool {
        self.has_macro_set("debian")
    }

    /// The text of one of its further macros, such as `dist`.
    pub fn macro_text(&self, name: &str) -> Option<&str> {
        let rests = self.macros.lines().filter_map(|line| line.trim().strip_prefix('%')?.strip_prefix(name));
        rests.filter(|rest| rest.starts_with([' ', '\t'])).map(str::trim).next_back()
    }
}
