//! Completes packages that no spec describes: the dependencies of their files, and the tags that rpm expects.

use std::collections::BTreeSet;

use hoist_model::{Analysis, Dependency, Entry, Field, Package, Relation, Result, Sense, paths};

use crate::spec::elf_dependencies;

/// Libraries of the C and C++ runtimes and their like, which are there whatever else is.
fn is_the_systems(capability: &str) -> bool {
    static KNOWLEDGE: std::sync::LazyLock<hoist_gpu::knowledge::Knowledge> = std::sync::LazyLock::new(Default::default);
    let soname = capability.split('(').next().unwrap_or_default();
    soname == "rtld" || KNOWLEDGE.is_system_library(soname) || KNOWLEDGE.driver.includes(soname)
}

#[derive(Default)]
pub struct Flavour<'a> {
    pub cuda: Option<u32>,
    /// Whether the loader finds the libraries unasked. If not, they must not stand for those of the same names.
    pub is_public: bool,
    /// The one directory whose libraries others may use. Without it, all may be used.
    pub library_directory: Option<&'a str>,
}

/// The files must have been scanned.
pub fn add_dependencies(packages: &mut [Package], flavour: &Flavour) -> Result<()> {
    let mut own = BTreeSet::new();
    for (path, entry) in packages
        .iter()
        .flat_map(|package| &package.tree)
        .filter(|(path, entry)| path.contains(".so") || entry.analysis.binary.is_some())
    {
        own.insert(paths::file_name(path).to_owned());
        own.extend(
            entry
                .analysis
                .binary
                .iter()
                .filter(|_| !path.contains("/stubs/"))
                .filter_map(|binary| binary.soname.clone()),
        );
    }
    let marked = |name: &str| flavour.cuda.map(|major| format!("{name}(cuda{major})"));
    let of_file = |path: &str, entry: &Entry| {
        let mut found = Vec::new();
        if flavour.library_directory.is_none_or(|directory| paths::parent(path) == directory) {
            let names = elf_dependencies(path, entry, Relation::Provides)?.into_iter();
            let names = names.flat_map(|name| marked(&name).into_iter().chain(flavour.is_public.then_some(name)));
            found.extend(names.map(|name| Dependency::new(Relation::Provides, name, Sense::FOUND_PROVISION)));
        }
        // A plugin may be for software that the site does not have.
        let is_plugin = entry.analysis.binary.as_ref().is_some_and(|binary| !binary.has_interpreter)
            && !paths::file_name(path).starts_with("lib");
        for name in elf_dependencies(path, entry, Relation::Requires)? {
            let (relation, name) = match marked(&name) {
                _ if is_the_systems(&name) && !own.contains(name.split('(').next().unwrap_or_default()) => {
                    (Relation::Requires, name)
                }
                _ if own.contains(name.split('(').next().unwrap_or_default()) && !name.starts_with("libcuda.so") => {
                    continue;
                }
                _ if is_plugin => (Relation::Suggests, name),
                Some(marked) if !is_the_systems(&name) => (Relation::Requires, format!("({marked} or {name})")),
                _ => (Relation::Requires, name),
            };
            found.push(Dependency::new(relation, name, Sense::FOUND_REQUIREMENT));
        }
        let interpreter = entry
            .analysis
            .interpreter
            .iter()
            .filter(|_| entry.analysis.is_executable)
            .filter_map(|line| line.split_ascii_whitespace().next());
        let interpreter =
            interpreter.filter(|program| program.starts_with("/bin/") || program.starts_with("/usr/bin/"));
        let relation = if paths::parent(path).ends_with("/bin") { Relation::Requires } else { Relation::Suggests };
        found.extend(interpreter.map(|program| Dependency::new(relation, program, Sense::FOUND_REQUIREMENT)));
        Ok::<_, hoist_model::Error>(found)
    };
    for package in packages {
        // The other entries stay shared with the tree that they came from.
        let can_have_any =
            |own: &Analysis| own.binary.is_some() || own.interpreter.is_some() || !own.dependencies.is_empty();
        for (path, entry) in package.tree.iter_mut().filter(|(_, entry)| can_have_any(&entry.analysis)) {
            entry.analysis.dependencies = of_file(path, entry)?;
            package.dependencies.extend(entry.analysis.dependencies.iter().cloned());
        }
    }
    Ok(())
}

/// `source` is the name of the build's first package, or empty for that package itself.
pub fn complete(package: &mut Package, source: &str) {
    let source = format!(
        "{}-{}-{}.src.rpm",
        if source.is_empty() { &package.name } else { source },
        package.version,
        package.release
    );
    for (field, text) in [
        (Field::Os, "linux"),
        (Field::BuildHost, "localhost"),
        (Field::SourcePackage, &source),
        (Field::Group, "Unspecified"),
        (Field::Packager, hoist_model::NO_MAINTAINER),
    ] {
        package.fields.entry(field).or_insert(text.into());
    }
    package.dependencies.insert(Dependency::exactly(Relation::Provides, &package.name, package.full_version()));
}

/// A module gets its libraries from other modules, which may be installed by other means than a package.
pub fn leave_to_modules(package: &mut Package, modules: &[String]) {
    if !modules.is_empty() {
        let is_kept = |item: &Dependency| {
            item.relation != Relation::Requires || item.name.starts_with('/') || is_the_systems(&item.name)
        };
        package.dependencies.retain(is_kept);
        package.tree.values_mut().for_each(|entry| entry.analysis.dependencies.retain(is_kept));
    }
    let package_of = |module: &String| {
        Dependency::new(Relation::Recommends, format!("module-{}", module.replace('/', "-")), Sense::empty())
    };
    package.dependencies.extend(modules.iter().map(package_of));
}
