//! Applies to a package what an edit changed in its spec.
//!
//! The spec is read before and after the edit, and only the difference counts. So what a spec cannot say survives.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use hoist_engine::Engine;
use hoist_model::{Dependency, Package, Result, Sense, bad_input};
use hoist_spec::Spec;

use super::{is_implied, relisting, spec_text};

/// `root` holds the files, if the edit may list new ones.
pub fn merge(package: &mut Package, [base, edited]: [&Spec; 2], root: Option<&Path>, engine: &Engine) -> Result<()> {
    check_applicable(edited)?;
    let (old, new) = (&base.main().package, &edited.main().package);
    fn take<T: PartialEq + Clone>(real: &mut T, old: &T, new: &T) {
        if old != new {
            real.clone_from(new);
        }
    }
    take(&mut package.name, &old.name, &new.name);
    take(&mut package.epoch, &old.epoch, &new.epoch);
    take(&mut package.version, &old.version, &new.version);
    take(&mut package.release, &old.release, &new.release);
    take(&mut package.arch, &base.arch, &edited.arch);
    take(&mut package.translations, &old.translations, &new.translations);
    take(&mut package.prefixes, &old.prefixes, &new.prefixes);
    merge_map(&mut package.fields, &old.fields, &new.fields);
    merge_map(&mut package.scripts, &old.scripts, &new.scripts);
    if old.triggers != new.triggers {
        package.triggers = merge_list(&package.triggers, &old.triggers, &new.triggers);
    }
    // A spec's changelog ends at an entry that is out of order, though the package's goes on.
    let unread =
        package.changelog.get(old.changelog.len()..).filter(|_| !new.changelog.is_empty()).unwrap_or_default().to_vec();
    if old.changelog != new.changelog {
        package.changelog = [merge_list(&package.changelog, &old.changelog, &new.changelog), unread].concat();
    }

    let as_stated = |item: &Dependency| (item.relation, item.to_string(), spec_text::qualifiers(item.sense));
    let is_stated = |item: &&Dependency| !item.sense.intersects(Sense::INTERPRETER | Sense::RPMLIB);
    let removed: BTreeSet<_> =
        old.dependencies.difference(&new.dependencies).filter(is_stated).map(as_stated).collect();
    let is_removed =
        |item: &&Dependency| is_stated(item) && removed.contains(&as_stated(item)) && !is_implied(item, old);
    package.dependencies = package.dependencies.iter().filter(|item| !is_removed(item)).cloned().collect();
    package.dependencies.extend(new.dependencies.difference(&old.dependencies).filter(is_stated).cloned());

    let unexpanded = [&package.name, &package.version, &package.release].into_iter().find(|text| text.contains('%'));
    if let Some(text) = unexpanded {
        return Err(bad_input!("`{text}` holds a macro that is not defined")
            .at(&edited.main().location)
            .help("define it, or write its value"));
    }
    relisting::merge(package, [base.main(), edited.main()], root, engine)
}

fn check_applicable(spec: &Spec) -> Result<()> {
    let main = spec.main();
    let refuse = |what: &str, location: &hoist_model::Location| {
        Err(bad_input!("a repack cannot apply {what}").at(location).help("remove it, or write a spec and build that"))
    };
    if let Some(other) = spec.packages_as_declared().get(1) {
        return refuse("a second package", &other.location);
    }
    if let Some((stage, step)) = spec.steps.first_key_value() {
        return refuse(&format!("%{}", stage.name()), &step.location);
    }
    if let Some(source) = spec.sources().first() {
        return refuse("a source", &source.location);
    }
    let reads_files = !main.script_files.is_empty() || !main.trigger_files.is_empty() || !main.policy_lines.is_empty();
    let problems = [
        (!spec.build_dependencies.is_empty(), "BuildRequires"),
        (main.finds_provides || main.finds_requires, "AutoReqProv other than `no`"),
        (!main.removed_postfixes.is_empty(), "RemovePathPostfixes"),
        (main.package.icon.is_some(), "Icon"),
        (reads_files || main.files.as_ref().is_some_and(|files| !files.manifests.is_empty()), "-f or %sepolicy"),
        (main.files.is_none(), "a spec without %files"),
    ];
    problems.into_iter().find(|row| row.0).map_or(spec.packages().map(drop), |row| refuse(row.1, &main.location))
}

fn merge_map<K: Ord + Copy, V: PartialEq + Clone>(
    real: &mut BTreeMap<K, V>,
    old: &BTreeMap<K, V>,
    new: &BTreeMap<K, V>,
) {
    real.retain(|key, _| new.contains_key(key) || !old.contains_key(key));
    real.extend(
        new.iter().filter(|&(key, value)| old.get(key) != Some(value)).map(|(key, value)| (*key, value.clone())),
    );
}

/// `new`, with each item that the edit left alone as the package really has it. `old` is parallel to `real`.
fn merge_list<T: PartialEq + Clone>(real: &[T], old: &[T], new: &[T]) -> Vec<T> {
    let original = |item: &T| old.iter().position(|other| other == item).and_then(|index| real.get(index));
    new.iter().map(|item| original(item).unwrap_or(item).clone()).collect()
}
