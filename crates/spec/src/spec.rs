//! A spec as evaluated for one target. No macro is left to expand in it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use hoist_model::{Dependency, Field, Hook, Location, Package, Relation, Result, SourceListing, bad_input};

use crate::Macros;

/// Expanded text, and where in the spec it came from.
#[derive(Clone, Debug)]
pub struct Line {
    pub text: String,
    pub location: Location,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceKind {
    Source,
    Patch,
}

impl SourceKind {
    pub fn tag(self) -> &'static str {
        match self {
            Self::Source => "Source",
            Self::Patch => "Patch",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Source {
    pub kind: SourceKind,
    pub number: u32,
    /// As written: a URL or a name.
    pub origin: String,
    pub file_name: String,
    /// Where scripts look for it.
    pub path: String,
    /// `NoSource`: left out of the source package.
    pub is_omitted: bool,
    pub location: Location,
}

/// The build scripts, in the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Prep,
    GenerateBuildRequires,
    Conf,
    Build,
    Install,
    Check,
    Clean,
}

impl Stage {
    pub const ALL: [Self; 7] =
        [Self::Prep, Self::GenerateBuildRequires, Self::Conf, Self::Build, Self::Install, Self::Check, Self::Clean];

    pub fn name(self) -> &'static str {
        match self {
            Self::Prep => "prep",
            Self::GenerateBuildRequires => "generate_buildrequires",
            Self::Conf => "conf",
            Self::Build => "build",
            Self::Install => "install",
            Self::Check => "check",
            Self::Clean => "clean",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Step {
    /// Of the section's header.
    pub location: Location,
    /// Each keeps its newline.
    pub lines: Vec<Line>,
}

impl Step {
    pub fn script(&self) -> String {
        self.lines.iter().map(|line| line.text.as_str()).collect()
    }

    /// The lines that are neither blank nor comments.
    pub fn commands(&self) -> impl Iterator<Item = &Line> + Clone {
        self.lines.iter().filter(|line| !matches!(line.text.trim_start().chars().next(), None | Some('#')))
    }
}

#[derive(Clone, Debug)]
pub struct FileList {
    /// Of the section's header.
    pub location: Location,
    pub lines: Vec<Line>,
    /// The files of `-f`, which the build writes.
    pub manifests: Vec<String>,
}

/// A package before its files are known.
#[derive(Clone, Debug)]
pub struct Subpackage {
    pub package: Package,
    pub location: Location,
    /// Without a `%files` section the package is not built.
    pub files: Option<FileList>,
    pub finds_requires: bool,
    pub finds_provides: bool,
    pub removed_postfixes: Vec<String>,
    /// The lines of its scriptlets and triggers, to point at in errors.
    pub script_lines: Vec<Line>,
    /// Files that the build writes and that end a scriptlet.
    pub script_files: Vec<(Hook, Line)>,
    /// The same for triggers, by index.
    pub trigger_files: Vec<(usize, Line)>,
    /// The `%semodule` lines of `%sepolicy`.
    pub policy_lines: Vec<Line>,
}

impl Subpackage {
    pub fn new(name: String, location: Location) -> Self {
        Self {
            package: Package { name, ..Package::default() },
            location,
            files: None,
            finds_requires: true,
            finds_provides: true,
            removed_postfixes: Vec::new(),
            script_lines: Vec::new(),
            script_files: Vec::new(),
            trigger_files: Vec::new(),
            policy_lines: Vec::new(),
        }
    }
}

pub struct Spec {
    pub path: PathBuf,
    pub macros: Macros,
    /// As written, the main package first. [`Spec::packages`] adds what they inherit.
    pub(crate) declared: Vec<Subpackage>,
    pub steps: BTreeMap<Stage, Step>,
    /// `BuildRequires` and `BuildConflicts`.
    pub build_dependencies: Vec<Dependency>,
    pub(crate) listing: SourceListing,
    pub(crate) source_license: Option<String>,
    /// The `Icon` files, which go in the source package.
    pub icons: Vec<String>,
    /// The main package's architecture, which `BuildArch` may make `noarch`.
    pub arch: String,
    /// Where the steps start. A spec may redefine the macros that name it, but not this.
    pub build_directory: String,
    /// The whole spec, expanded.
    pub text: String,
}

/// What a subpackage takes from the main one unless it has its own.
const INHERITED: [Field; 13] = [
    Field::License,
    Field::Group,
    Field::Url,
    Field::BugUrl,
    Field::TranslationUrl,
    Field::UpstreamReleases,
    Field::Vcs,
    Field::Vendor,
    Field::Packager,
    Field::Distribution,
    Field::DistTag,
    Field::DistUrl,
    Field::ModularityLabel,
];

/// What the main package takes from a macro unless it has its own.
const FROM_MACROS: [(Field, &str); 9] = [
    (Field::Vendor, "vendor"),
    (Field::Packager, "packager"),
    (Field::Distribution, "distribution"),
    (Field::DistUrl, "disturl"),
    (Field::DistTag, "disttag"),
    (Field::BugUrl, "bugurl"),
    (Field::TranslationUrl, "translationurl"),
    (Field::UpstreamReleases, "upstreamreleases"),
    (Field::ModularityLabel, "modularitylabel"),
];

impl Spec {
    pub fn main(&self) -> &Subpackage {
        &self.declared[0]
    }

    /// As written, without what they inherit.
    pub fn packages_as_declared(&self) -> &[Subpackage] {
        &self.declared
    }

    pub fn sources(&self) -> Vec<Source> {
        self.macros.0.sources.borrow().clone()
    }

    /// The paths of the sources that `%setup` unpacks, once for each time that it does.
    pub fn archives(&self) -> Vec<String> {
        self.macros.0.archives.borrow().clone()
    }

    /// Refuses a target that `ExclusiveArch` or its like rules out.
    pub fn check_target(&self) -> Result<()> {
        let arch = if self.arch == "noarch" { self.macros.value("_build_cpu")? } else { self.arch.clone() };
        let listing = &self.listing;
        for (value, only, excluded) in [
            (arch, &listing.only_arches, &listing.excluded_arches),
            (self.macros.value("_target_os")?, &listing.only_systems, &listing.excluded_systems),
        ] {
            let lists = |names: &[String]| names.iter().any(|name| name.eq_ignore_ascii_case(&value));
            if lists(excluded) || !only.is_empty() && !lists(only) {
                let allowed = if lists(excluded) { "another target".to_owned() } else { only.join(" or ") };
                let error = bad_input!("{} cannot be built for {value}", self.main().package.name);
                return Err(error.at(&self.main().location).help(format!("build it for {allowed}")));
            }
        }
        Ok(())
    }

    /// Every declared package, complete but for its files.
    pub fn packages(&self) -> Result<Vec<Subpackage>> {
        let main = self.main_package()?;
        let source_name = self.source_file_name();
        let complete = |declared: &Subpackage| {
            let mut subpackage = declared.clone();
            let package = &mut subpackage.package;
            inherit(package, &main);
            for (field, name) in
                [(Field::Os, "_target_os"), (Field::Platform, "_target_platform"), (Field::CompilerFlags, "optflags")]
            {
                package.fields.insert(field, self.macros.value(name)?);
            }
            package.fields.insert(Field::SourcePackage, source_name.clone());
            for (field, what) in [(Field::Summary, "a Summary: line"), (Field::Description, "a %description section")] {
                if !package.fields.contains_key(&field) {
                    return Err(bad_input!("package {} lacks {what}", package.name)
                        .at(&declared.location)
                        .help("add one"));
                }
            }
            self.provide_itself(package)?;
            Ok(subpackage)
        };
        self.declared.iter().map(complete).collect()
    }

    /// Makes a package provide its own name, with and without its architecture.
    pub fn provide_itself(&self, package: &mut Package) -> Result<()> {
        let isa = if package.arch == "noarch" { String::new() } else { self.macros.value("_isa")? };
        for name in [package.name.clone(), format!("{}{isa}", package.name)] {
            package.dependencies.insert(Dependency::exactly(Relation::Provides, name, package.full_version()));
        }
        Ok(())
    }

    /// The source package, complete but for its files.
    pub fn source_package(&self) -> Result<Package> {
        let main = self.main_package()?;
        let sources = self.sources();
        let of = |kind| sources.iter().filter(move |source| source.kind == kind);
        let names = |kind| of(kind).map(|source| source.file_name.clone()).collect();
        let omitted = |kind| of(kind).filter(|source| source.is_omitted).map(|source| source.number).collect();
        let provision = |declared: &Subpackage| {
            let mut built = declared.package.clone();
            inherit(&mut built, &main);
            Dependency::exactly(Relation::Provides, &built.name, built.full_version())
        };
        let listing = SourceListing {
            builds: self.declared.iter().filter(|declared| declared.files.is_some()).map(provision).collect(),
            sources: names(SourceKind::Source),
            patches: names(SourceKind::Patch),
            omitted_sources: omitted(SourceKind::Source),
            omitted_patches: omitted(SourceKind::Patch),
            ..self.listing.clone()
        };
        let mut package = Package { name: main.name.clone(), source: Some(listing), ..Package::default() };
        inherit(&mut package, &main);
        (package.fields, package.translations, package.prefixes) =
            (main.fields.clone(), main.translations.clone(), Vec::new());
        package.fields.extend(self.source_license.clone().map(|license| (Field::License, license)));
        package.fields.insert(Field::Os, self.macros.value("_target_os")?);
        package.dependencies.extend(self.build_dependencies.iter().cloned());
        Ok(package)
    }

    fn source_file_name(&self) -> String {
        let Package { name, version, release, .. } = &self.main().package;
        let omits = self.macros.0.sources.borrow().iter().any(|source| source.is_omitted);
        format!("{name}-{version}-{release}.{}.rpm", if omits { "nosrc" } else { "src" })
    }

    fn main_package(&self) -> Result<Package> {
        let mut main = self.main().package.clone();
        if main.arch.is_empty() {
            main.arch.clone_from(&self.arch);
        }
        for (field, name) in FROM_MACROS {
            if !main.fields.contains_key(&field) && self.macros.is_defined(name) {
                main.fields.insert(field, self.macros.value(name)?);
            }
        }
        main.fields.entry(Field::Group).or_insert_with(|| "Unspecified".into());
        Ok(main)
    }
}

fn inherit(package: &mut Package, main: &Package) {
    for (own, mains) in
        [(&mut package.version, &main.version), (&mut package.release, &main.release), (&mut package.arch, &main.arch)]
    {
        if own.is_empty() {
            own.clone_from(mains);
        }
    }
    package.epoch = package.epoch.or(main.epoch);
    if package.prefixes.is_empty() {
        package.prefixes.clone_from(&main.prefixes);
    }
    package.icon = package.icon.take().or_else(|| main.icon.clone());
    package.changelog.clone_from(&main.changelog);
    for field in INHERITED {
        if let Some(text) = main.fields.get(&field) {
            package.fields.entry(field).or_insert_with(|| text.clone());
        }
    }
}
