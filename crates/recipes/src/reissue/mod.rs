//! The front end for finished RPMs: edits to a package, from the command line or through a spec.

mod files;
mod relisting;
mod spec_merge;
mod spec_text;
mod tags;

use std::collections::BTreeSet;

use hoist_model::{Dependency, Package, Relation, Result, Sense, bad_input};

pub use self::files::{drop_files, move_prefix, put_files};
pub use self::relisting::take_contents;
pub use self::spec_merge::merge;
pub use self::spec_text::{SECTIONS, SpecText};
pub use self::tags::{Action, edit_tag};

/// Makes what follows from a package's name, version, scripts and files follow an edit to them.
pub fn settle(before: &Package, after: &mut Package) -> Result<()> {
    let (old, new) = (script_needs(before), script_needs(after));
    after.dependencies.retain(|need| !old.contains(need) || new.contains(need));
    after.dependencies.extend(new.difference(&old).cloned());
    if after.arch != before.arch
        && after.tree.values().any(|entry| entry.analysis.stated_colour > Some(0) || entry.analysis.binary.is_some())
    {
        return Err(bad_input!(
            "{} holds binaries for {}, so it cannot become {}",
            before.name,
            before.arch,
            after.arch
        ));
    }
    let kept: Vec<_> = after.dependencies.intersection(&before.dependencies).cloned().collect();
    for dependency in kept {
        if let Some(followed) = follow(&dependency, before, after) {
            after.dependencies.remove(&dependency);
            // Only a package of some architecture provides its name with one.
            let is_stale = after.arch != before.arch && dependency.name.starts_with(&format!("{}(", before.name));
            after.dependencies.extend((!is_stale).then_some(followed));
        }
    }
    files::drop_orphaned_dependencies(before, after);
    Ok(())
}

fn script_needs(package: &Package) -> BTreeSet<Dependency> {
    let own = package.scripts.iter().flat_map(|(hook, script)| script.needs(hook.sense()));
    own.chain(package.triggers.iter().flat_map(|trigger| trigger.script.needs(Sense::empty()))).collect()
}

/// For what a package provides or needs of itself, the same of the edited package.
fn follow(dependency: &Dependency, before: &Package, after: &Package) -> Option<Dependency> {
    let versions = |package: &Package| {
        let epoch = package.epoch.unwrap_or(0);
        let plain = format!("{}-{}", package.version, package.release);
        [package.full_version(), format!("{epoch}:{plain}"), plain]
    };
    let is_exact = dependency.sense & Sense::COMPARISON == Sense::EQUAL;
    let form = versions(before).iter().position(|version| is_exact && *version == dependency.version)?;
    let name = match dependency.name.strip_prefix(&before.name) {
        Some(isa) if isa.is_empty() || isa.starts_with('(') && (isa.ends_with("-64)") || isa.ends_with("-32)")) => {
            format!("{}{isa}", after.name)
        }
        _ if dependency.name == format!("config({})", before.name) => format!("config({})", after.name),
        _ => return None,
    };
    let version = versions(after)[form].clone();
    matches!(dependency.relation, Relation::Provides | Relation::Requires).then(|| Dependency {
        name,
        version,
        ..dependency.clone()
    })
}

/// Whether hoist derives it, so that no edit states it.
fn is_implied(dependency: &Dependency, package: &Package) -> bool {
    dependency.sense.intersects(Sense::RPMLIB | Sense::INTERPRETER)
        || dependency.relation == Relation::Provides
            && !dependency.name.starts_with("config(")
            && follow(dependency, package, package).is_some()
}
