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
