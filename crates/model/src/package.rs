//! A package as every writer receives it.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Dependency, Relation, Sense, Tree};

/// A package must name someone. The domain is one that is reserved to lead nowhere.
pub const NO_MAINTAINER: &str = "Local packager <packager@hoist.invalid>";

/// Descriptive text that a package may carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    Summary,
    Description,
    License,
    Group,
    Url,
    BugUrl,
    TranslationUrl,
    UpstreamReleases,
    Vcs,
    Vendor,
    Packager,
    Distribution,
    DistTag,
    DistUrl,
    ModularityLabel,
    Os,
    Platform,
    CompilerFlags,
    BuildHost,
    SourcePackage,
    Cookie,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Translation {
    pub field: Field,
    pub language: String,
    pub text: String,
}

/// When a package's own script runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hook {
    PreTransaction,
    PreInstall,
    PostInstall,
    PostTransaction,
    PreRemoveTransaction,
    PreRemove,
    PostRemove,
    PostRemoveTransaction,
    Verify,
}

impl Hook {
    pub const ALL: [Self; 9] = [
        Self::PreTransaction,
        Self::PreInstall,
        Self::PostInstall,
        Self::PostTransaction,
        Self::PreRemoveTransaction,
        Self::PreRemove,
        Self::PostRemove,
        Self::PostRemoveTransaction,
        Self::Verify,
    ];

    /// Marks a dependency that the script needs.
    pub fn sense(self) -> Sense {
        [
            Sense::PRETRANS,
            Sense::PRE,
            Sense::POST,
            Sense::POSTTRANS,
            Sense::PREUNTRANS,
            Sense::PREUN,
            Sense::POSTUN,
            Sense::POSTUNTRANS,
            Sense::VERIFY,
        ][self as usize]
    }

    /// The name of its section in a spec.
    pub fn name(self) -> &'static str {
        match self {
            Self::PreTransaction => "pretrans",
            Self::PreInstall => "pre",
            Self::PostInstall => "post",
            Self::PostTransaction => "posttrans",
            Self::PreRemoveTransaction => "preuntrans",
            Self::PreRemove => "preun",
            Self::PostRemove => "postun",
            Self::PostRemoveTransaction => "postuntrans",
            Self::Verify => "verifyscript",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Script {
    /// A program and its arguments; `<lua>` is rpm's own interpreter.
    pub interpreter: Vec<String>,
    pub body: String,
    /// Macros are expanded when the script runs.
    pub expand_macros: bool,
    /// Query tags are expanded when the script runs.
    pub expand_tags: bool,
}

impl Script {
    /// In rpm's Lua, so that it needs nothing of a root that is still empty.
    pub fn ldconfig_if_present() -> Self {
        let body = r#"if posix.access("/sbin/ldconfig", "x") then os.execute("/sbin/ldconfig") end"#.into();
        Self { interpreter: vec!["<lua>".into()], body, ..Self::default() }
    }

    /// What it takes to run, when `sense` says.
    pub fn needs(&self, sense: Sense) -> Vec<Dependency> {
        let mut needs = vec![match self.interpreter.first().map_or("", String::as_str) {
            "<lua>" => Dependency::rpm_feature("BuiltinLuaScripts", "4.2.2-1"),
            program => Dependency::new(Relation::Requires, program, sense | Sense::INTERPRETER),
        }];
        needs.extend(
            (self.expand_macros || self.expand_tags).then(|| Dependency::rpm_feature("ScriptletExpansion", "4.9.0-1")),
        );
        needs.extend(
            (self.interpreter.len() > 1).then(|| Dependency::rpm_feature("ScriptletInterpreterArgs", "4.0.3-1")),
        );
        needs
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TriggerScope {
    /// Fires on other packages.
    Package,
    /// Fires on paths, once for each package.
    File,
    /// Fires on paths, once for each transaction.
    Transaction,
}

impl TriggerScope {
    pub const ALL: [Self; 3] = [Self::Package, Self::File, Self::Transaction];
}

#[derive(Clone, Debug, PartialEq)]
pub struct Trigger {
    pub scope: TriggerScope,
    /// Each holds the event in its sense.
    pub conditions: Vec<Dependency>,
    pub priority: u32,
    pub script: Script,
}

impl Trigger {
    pub const USUAL_PRIORITY: u32 = 1_000_000;
}

#[derive(Clone, Debug, PartialEq)]
pub struct ChangelogEntry {
    pub time: u64,
    pub author: String,
    pub text: String,
}

/// An SELinux module that travels in the package's metadata.
#[derive(Clone, Debug, PartialEq)]
pub struct PolicyModule {
    pub name: String,
    pub types: Vec<String>,
    pub is_base: bool,
    pub data: Vec<u8>,
}

/// What a source package says of its recipe.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SourceListing {
    pub sources: Vec<String>,
    pub patches: Vec<String>,
    /// The numbers of sources and patches that are named but left out.
    pub omitted_sources: Vec<u32>,
    pub omitted_patches: Vec<u32>,
    /// The packages that it builds, in the recipe's order.
    pub builds: Vec<Dependency>,
    pub build_arches: Vec<String>,
    pub only_arches: Vec<String>,
    pub excluded_arches: Vec<String>,
    pub only_systems: Vec<String>,
    pub excluded_systems: Vec<String>,
    /// The recipe as evaluated.
    pub recipe: Option<String>,
}

/// Whose names a package's dependencies use, and whose arguments its scripts expect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    Rpm,
    Deb,
}

/// What only a deb holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DebControl {
    /// The control file of a finished deb, which stands for the package's own fields and dependencies.
    pub fields: Vec<(String, String)>,
    /// Beside the control file and the scripts: triggers, shlibs and their like.
    pub files: Tree,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Package {
    pub deb: DebControl,
    pub dialect: Dialect,
    pub name: String,
    pub epoch: Option<u32>,
    pub version: String,
    pub release: String,
    pub arch: String,
    pub build_time: Option<u64>,
    pub fields: BTreeMap<Field, String>,
    pub translations: Vec<Translation>,
    pub dependencies: BTreeSet<Dependency>,
    pub scripts: BTreeMap<Hook, Script>,
    pub triggers: Vec<Trigger>,
    pub changelog: Vec<ChangelogEntry>,
    /// Paths that the user may move at installation.
    pub prefixes: Vec<String>,
    pub icon: Option<Vec<u8>>,
    pub public_keys: Vec<String>,
    pub policies: Vec<PolicyModule>,
    /// Present in a source package.
    pub source: Option<SourceListing>,
    pub tree: Tree,
}

impl Package {
    pub fn field(&self, field: Field) -> &str {
        self.fields.get(&field).map_or("", String::as_str)
    }

    /// `[epoch:]version-release`
    pub fn full_version(&self) -> String {
        let epoch = self.epoch.map(|epoch| format!("{epoch}:")).unwrap_or_default();
        format!("{epoch}{}-{}", self.version, self.release)
    }

    pub fn related(&self, relation: Relation) -> impl Iterator<Item = &Dependency> + Clone {
        let first = Dependency::new(relation, "", Sense::empty());
        self.dependencies.range(first..).take_while(move |dependency| dependency.relation == relation)
    }

    pub fn installed_size(&self) -> u64 {
        let mut seen = BTreeSet::new();
        let is_first_link = |entry: &&crate::Entry| {
            entry.content().and_then(|content| content.link_group).is_none_or(|group| seen.insert(group))
        };
        self.tree.values().filter(is_first_link).map(|entry| entry.size()).sum()
    }
}
