//! Takes packages from one package manager's dialect to the other's, and names what they lose.

use hoist_formats::deb;
pub use hoist_formats::deb::Libraries;
use hoist_model::{Dialect, Field, Package, Result, bad_input};

use crate::Engine;
use crate::scratch::MadeFiles;

impl Engine {
    pub fn as_debs(&self, packages: &[Package], libraries: &Libraries, made: &MadeFiles) -> Result<Vec<Package>> {
        let convert = |package: &Package| {
            if package.dialect == Dialect::Deb {
                return Ok(package.clone());
            }
            let mut package = package.clone();
            let maintainer = package.fields.entry(Field::Packager).or_default();
            if !maintainer.contains('<') {
                *maintainer = hoist_model::NO_MAINTAINER.into();
            }
            let (deb, losses) = deb::from_rpm(&package, packages, libraries, &|bytes| made.add(bytes))?;
            let remedy = "where a dependency is lost, give the package that meets it in the site file's [debian-names]";
            self.name_lost(&deb.name, "a deb", &losses, remedy);
            Ok(deb)
        };
        packages.iter().map(convert).collect()
    }

    /// The result has no dependencies but its scripts'.
    pub fn as_rpm(&self, package: &Package) -> Result<Package> {
        let (rpm, losses) = deb::to_rpm(package)?;
        self.name_lost(
            &rpm.name,
            "an RPM",
            &losses,
            "its libraries are found anew; add others with `hoist repack --add`",
        );
        Ok(rpm)
    }

    /// For the formats that hold files and nothing else.
    pub fn name_lost_scripts(&self, package: &Package, format: &str, keeps_owners: bool) {
        let scripts = package.scripts.iter().filter(|(_, script)| !deb::only_runs_ldconfig(script));
        let mut losses: Vec<_> = scripts.map(|(hook, _)| format!("its %{} script", hook.name())).collect();
        losses.extend(package.triggers.first().map(|_| "its triggers".into()));
        for (path, entry) in &package.tree {
            losses.extend(entry.capabilities.as_ref().map(|_| format!("the capabilities of {path}")));
            let has_owner = [&*entry.owner, &*entry.group] != ["root"; 2];
            losses.extend((has_owner && !keeps_owners).then(|| format!("the owner and any set-id bit of {path}")));
        }
        self.name_lost(&package.name, format, &losses, "do by hand what these did, if it is needed");
    }

    fn name_lost(&self, package: &str, format: &str, losses: &[String], remedy: &str) {
        if !losses.is_empty() {
            self.reporter.warn(&bad_input!("as {format}, {package} loses {}", losses.join(", ")).help(remedy));
        }
    }
}
