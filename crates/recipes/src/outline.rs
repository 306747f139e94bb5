//! What a recipe gives, needs and is made from, as far as that shows without building it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use hoist_model::{Module, Package, Relation};
use serde::{Deserialize, Serialize};

use crate::spack::Graph;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Outline {
    pub packages: Vec<PackageOutline>,
    pub modules: Vec<ModuleOutline>,
    /// In rpm's spelling.
    pub build_requires: BTreeSet<String>,
    /// Each module that a block loads, with the compiler and MPI of the build that loads it.
    pub loads: BTreeSet<(String, Vec<String>)>,
    pub sources: Vec<SourceFile>,
    /// The files and directories that hold the recipe.
    pub reads: BTreeSet<PathBuf>,
    /// What the recipe comes to for this target.
    pub meaning: String,
    /// Each as a name and a version.
    pub versions: BTreeSet<String>,
    pub graph: Option<Graph>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PackageOutline {
    pub name: String,
    /// No two packages of one distribution may share it.
    pub identity: String,
    pub cpu: String,
    /// In rpm's spelling.
    pub provides: Vec<String>,
    pub requires: Vec<String>,
    /// Its files and directories. For a spec, these are the patterns of `%files`.
    pub paths: Vec<String>,
}

impl PackageOutline {
    pub fn of(package: &Package, distribution: &str) -> Self {
        let related = |relation| package.related(relation).map(ToString::to_string);
        let own = format!("{} = {}", package.name, package.full_version());
        let is_named_by_others =
            |path: &&String| path.contains("bin/") || path.ends_with(".pc") || package.tree.len() < 2000;
        Self {
            name: package.name.clone(),
            identity: format!("{}-{}.{} {distribution}", package.name, package.full_version(), package.arch),
            cpu: package.arch.clone(),
            provides: related(Relation::Provides).chain([own]).collect(),
            requires: related(Relation::Requires).collect(),
            paths: package.tree.keys().filter(is_named_by_others).cloned().collect(),
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ModuleOutline {
    pub module: Module,
    /// What a block calls it, which differs from its id in a hierarchy.
    pub called: String,
    pub hierarchy: Vec<String>,
    /// The sonames that it needs from others.
    pub needs: BTreeSet<String>,
}

impl ModuleOutline {
    pub fn of(module: Module) -> Self {
        Self { called: module.id.to_string(), module, ..Self::default() }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SourceFile {
    pub name: String,
    pub urls: Vec<String>,
    /// As the recipe states it.
    pub checksum: Option<String>,
    /// Where else than under its name a directory of sources may have it.
    pub places: Vec<String>,
    pub local: Option<PathBuf>,
    /// For a source from git: the commit, tag or branch, and whether submodules come with it.
    pub revision: Option<(String, bool)>,
    /// The branch that it follows, whose commit is the revision where that is known.
    pub branch: Option<String>,
    /// The build may do without it.
    pub is_optional: bool,
    /// Only the build knows whether the package that it is of is installed already.
    pub is_lazy: bool,
}
