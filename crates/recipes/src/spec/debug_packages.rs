//! Divides debug information among packages: one for the whole build, or one for each package.

use std::collections::BTreeSet;

use hoist_model::{Dependency, Field, Package, Relation, Result};
use hoist_spec::{FileList, Line, Subpackage, glob};

use super::Build;
use super::assemble::Filled;
use super::files::Splitter;

const DEBUG_FILES: &str = "/usr/lib/debug";
const SHARED_DWARF: &str = "/usr/lib/debug/.dwz";
const DEBUG_SOURCES: &str = "/usr/src/debug";

/// Takes the debuginfo package out of `declared`, since its files depend on the others'.
pub fn take_debuginfo(build: &Build, declared: &mut Vec<Subpackage>) -> Result<Option<Subpackage>> {
    let spec = &build.recipe.spec;
    if !spec.macros.is_true("__debug_package")? {
        return Ok(None);
    }
    let named = |suffix: &str| format!("{}-{suffix}", spec.main().package.name);
    // rpmbuild fails if nothing was compiled. With hoist's own macros, there is just no such package.
    for (suffix, list) in [("debuginfo", "debugfiles.list"), ("debugsource", "debugsourcefiles.list")] {
        if !build.recipe.has_host_macros && build.generated_lines(list, false).map_or(true, |lines| lines.is_empty()) {
            let uses_list = |files: &FileList| files.manifests == [list];
            declared
                .retain(|other| other.package.name != named(suffix) || !other.files.as_ref().is_some_and(uses_list));
        }
    }
    Ok(declared.iter().position(|other| other.package.name == named("debuginfo")).map(|index| declared.remove(index)))
}

/// Gives the debuginfo packages, with their file lists.
pub fn divide(splitter: &mut Splitter, mut whole: Subpackage, others: &[Filled]) -> Result<Vec<Subpackage>> {
    let spec = &splitter.build.recipe.spec;
    let (macros, main_name) = (&spec.macros, &spec.main().package.name);
    let isa = macros.value("_isa")?;
    let depend = |from: &mut Subpackage, relation, on: &Package| {
        from.package.dependencies.insert(Dependency::exactly(relation, format!("{}{isa}", on.name), on.full_version()));
    };
    let sources = others
        .iter()
        .map(|other| &other.declared.package)
        .find(|other| other.name == format!("{main_name}-debugsource"));
    if !macros.is_true("_debuginfo_subpackages")? {
        sources.into_iter().for_each(|sources| depend(&mut whole, Relation::Recommends, sources));
        return Ok(vec![whole]);
    }

    let suffix = if macros.is_true("_unique_debug_names")? {
        macros.expand("-%{VERSION}-%{RELEASE}.%{_arch}")?
    } else {
        String::new()
    };
    let (mut divided, mut main_rules) = (Vec::new(), BTreeSet::new());
    for other in others.iter().filter(|other| other.declared.package.arch != "noarch") {
        let rules = rules_for(splitter, other, &suffix)?;
        if other.declared.package.name == *main_name {
            main_rules = rules;
        } else if !rules.is_empty() {
            let mut debuginfo = twin(&whole, &other.declared.package, main_name);
            spec.provide_itself(&mut debuginfo.package)?;
            depend(&mut debuginfo, Relation::Recommends, sources.unwrap_or(&whole.package));
            divided.push((debuginfo, rules));
        }
    }
    // What all share goes to the main one or, if there is only one, to that.
    if !main_rules.is_empty() || divided.len() != 1 {
        divided.insert(0, (whole, main_rules));
    }
    let mut shared = Vec::new();
    if splitter.root.find(SHARED_DWARF, false)?.is_some() {
        shared.extend([format!("%artifact {SHARED_DWARF}"), format!("%dir {DEBUG_FILES}")]);
    }
    if sources.is_none() && !splitter.root.names(DEBUG_SOURCES, "", &|_| true)?.is_empty() {
        shared.push(format!("{DEBUG_SOURCES}/*"));
    }
    let ((holder, holder_rules), rest) =
        divided.split_first_mut().unwrap_or_else(|| unreachable!("one was kept above"));
    sources.into_iter().for_each(|sources| depend(holder, Relation::Recommends, sources));
    rest.iter_mut()
        .filter(|_| !shared.is_empty())
        .for_each(|(other, _)| depend(other, Relation::Requires, &holder.package));
    holder_rules.extend(shared);

    let with_rules = |(mut debuginfo, rules): (Subpackage, BTreeSet<String>)| {
        let location = debuginfo.location.clone();
        let texts = ["%defattr(644,root,root,755)".to_owned()].into_iter().chain(rules);
        let lines = texts.map(|text| Line { text, location: location.clone() }).collect();
        debuginfo.files = Some(FileList { location, lines, manifests: Vec::new() });
        debuginfo
    };
    Ok(divided.into_iter().filter(|(_, rules)| !rules.is_empty()).map(with_rules).collect())
}

/// The `%files` lines for the debug files of one package's binaries.
fn rules_for(splitter: &mut Splitter, owner: &Filled, suffix: &str) -> Result<BTreeSet<String>> {
    let debug_file = |path: &str| format!("{DEBUG_FILES}{path}{suffix}.debug");
    let quoted = |path: &str| glob::escape(path).replace(' ', "\\ ");
    let mut rules = BTreeSet::new();
    for path in owner.declared.package.tree.keys() {
        let path = debug_file(owner.share.origins.get(path).unwrap_or(path));
        if splitter.root.find(&path, false)?.is_some() {
            let parents =
                path.match_indices('/').map(|(end, _)| &path[..end]).filter(|parent| parent.len() >= DEBUG_FILES.len());
            rules.extend(parents.map(|parent| format!("%dir {}", quoted(parent))));
            rules.insert(quoted(&path));
        }
    }
    // An excluded binary's debug file is excluded too, rather than left unpackaged.
    for path in &owner.share.excluded {
        splitter.listed.extend(splitter.root.find(&debug_file(path), false)?.map(|found| found.0));
    }
    Ok(rules)
}

/// A debuginfo package for a subpackage, modelled on the main one's.
fn twin(model: &Subpackage, owner: &Package, main_name: &str) -> Subpackage {
    let mut twin = model.clone();
    let package = &mut twin.package;
    package.name = format!("{}-debuginfo", owner.name);
    (package.epoch, package.version, package.release) = (owner.epoch, owner.version.clone(), owner.release.clone());
    package.dependencies.clear();
    package.fields.insert(Field::License, owner.field(Field::License).to_owned());
    for field in [Field::Summary, Field::Description] {
        let text =
            package.field(field).replacen(&format!("package {main_name}"), &format!("package {}", owner.name), 1);
        package.fields.insert(field, text);
    }
    twin
}
