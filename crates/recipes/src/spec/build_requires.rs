//! Checks `BuildRequires` against the host's rpm database, where there is one.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use hoist_model::{Dependency, Error, Relation, Result, Sense, failed};
use hoist_spec::Requirement;

use super::Recipe;

const USUAL_DATABASES: [&str; 2] = ["usr/lib/sysimage/rpm", "var/lib/rpm"];
/// One for each of rpm's storage formats.
const DATABASE_FILES: [&str; 3] = ["rpmdb.sqlite", "Packages.db", "Packages"];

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
        let Some(installed) = self.database()?.and_then(|database| providers(&database, &names)) else {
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

    fn database(&self) -> Result<Option<PathBuf>> {
        let root = self.engine.sandbox.root.as_deref().unwrap_or(Path::new("/"));
        let candidates = match self.spec.macros.value("_dbpath")?.as_str() {
            "" => USUAL_DATABASES.map(|path| root.join(path)).to_vec(),
            configured => vec![root.join(configured.trim_start_matches('/'))],
        };
        Ok(candidates.into_iter().find(|directory| DATABASE_FILES.iter().any(|name| directory.join(name).is_file())))
    }
}

/// What each package that provides one of `names` provides. `None` if the database is empty or there is no rpm to read it.
fn providers(database: &Path, names: &[&str]) -> Option<Vec<Vec<Dependency>>> {
    let query = |format: &str, arguments: &[&str]| {
        let mut rpm = Command::new("rpm");
        rpm.arg("--dbpath").arg(database).args(["-q", "--nodigest", "--nosignature", "--qf", format]).args(arguments);
        let output = rpm.env("LC_ALL", "C").stdin(Stdio::null()).stderr(Stdio::null()).output().ok()?;
        Some(String::from_utf8_lossy(&output.stdout).into_owned())
    };
    // Files count as provided too, but are many, so they are asked for only if some name is a path.
    let files = if names.iter().any(|name| name.starts_with('/')) { "[%{FILENAMES}\t\t0\n]" } else { "" };
    let format = format!("\x01\n[%{{PROVIDENAME}}\t%{{PROVIDEVERSION}}\t%{{PROVIDEFLAGS}}\n]{files}");
    let answer = query(&format, &[&["--whatprovides", "--"], names].concat())?;
    let read = |line: &str| {
        let [name, version, sense] = line.split('\t').collect::<Vec<_>>().try_into().ok()?;
        let sense = Sense::from_bits_retain(sense.parse().ok()?);
        names.contains(&name).then(|| Dependency { sense, ..Dependency::exactly(Relation::Provides, name, version) })
    };
    let installed: Vec<Vec<_>> =
        answer.split('\x01').skip(1).map(|package| package.lines().filter_map(read).collect()).collect();
    // On Debian, rpm keeps a database that holds nothing but keys.
    let has_packages = || query("%{NAME}\n", &["-a"]).is_some_and(|all| all.lines().any(|name| name != "gpg-pubkey"));
    (!installed.is_empty() || has_packages()).then_some(installed)
}
