//! Checks `BuildRequires` against the host's rpm database, where there is one.

use hoist_model::{Dependency, Error, Relation, Result, Sense, failed};
use hoist_spec::Requirement;

use super::{Recipe, host_packages};

impl Recipe {
    /// Gives the error for the dependencies that are not met, apart from one in finding out.
    /// `met` has those that other packages of the stack meet.
    /// `only_generated` limits the list, on a host that cannot check, to those of `%generate_buildrequires`.
    pub fn unmet_build_dependencies(&self, only_generated: bool, met: &[String]) -> Result<Option<Error>> {
        let mut wanted: Vec<_> =
            self.spec.build_dependencies.iter().filter(|item| !item.sense.contains(Sense::RPMLIB)).collect();
        wanted.retain(|item| !only_generated || item.sense.contains(Sense::FOUND_REQUIREMENT));
        wanted.retain(|item| item.relation != Relation::Requires || !met.contains(&item.to_string()));
        wanted.sort();
        wanted.dedup();
        if wanted.is_empty() {
            return Ok(None);
        }
        let requirements = wanted.iter().map(|item| Requirement::of(item)).collect::<Result<Vec<_>>>()?;
        let names: Vec<_> = requirements.iter().flat_map(Requirement::names).collect();
        let root = self.engine.sandbox.system_root();
        let database = host_packages::database(root, &self.spec.macros.value("_dbpath")?);
        let Some(installed) = database.and_then(|database| host_packages::providers(&database, &names)) else {
            let listed: Vec<_> =
                wanted.iter().filter(|item| item.relation == Relation::Requires).map(ToString::to_string).collect();
            self.engine
                .reporter
                .note(&format!("this host has no rpm database to check these BuildRequires: {}", listed.join(", ")));
            return Ok(None);
        };
        let package = &self.spec.main().package;
        let complaint =
            |(item, requirement): (&&Dependency, &Requirement)| match (item.relation, requirement.is_met(&installed)) {
                (Relation::Requires, false) => {
                    Some(format!("{item} is needed by {}-{}", package.name, package.full_version()))
                }
                (Relation::Conflicts, true) => {
                    Some(format!("{item} conflicts with {}-{}", package.name, package.full_version()))
                }
                _ => None,
            };
        let complaints: Vec<_> = wanted.iter().zip(&requirements).filter_map(complaint).collect();
        Ok((!complaints.is_empty()).then(|| {
            failed!("Failed build dependencies:")
                .note(complaints.join("\n"))
                .help("install them, or pass --nodeps if they are here by other means")
        }))
    }
}
