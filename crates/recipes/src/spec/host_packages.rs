//! Asks rpm what is installed on the host.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use hoist_engine::{digests, host};
use hoist_model::{Dependency, Relation, Sense};

const USUAL_DATABASES: [&str; 2] = ["usr/lib/sysimage/rpm", "var/lib/rpm"];
/// One for each of rpm's storage formats.
const DATABASE_FILES: [&str; 3] = ["rpmdb.sqlite", "Packages.db", "Packages"];

/// `configured` is `%_dbpath`, and may be empty.
pub fn database(root: &Path, configured: &str) -> Option<PathBuf> {
    let candidates = if configured.is_empty() { &USUAL_DATABASES[..] } else { &[configured.trim_start_matches('/')] };
    let mut directories = candidates.iter().map(|path| root.join(path));
    directories.find(|directory| DATABASE_FILES.iter().any(|name| directory.join(name).is_file()))
}

/// Changes with each transaction. A query touches the database's other files.
pub fn stamp(database: &Path) -> String {
    let files = DATABASE_FILES.iter().filter_map(|name| fs_err::metadata(database.join(name)).ok());
    let pending = fs_err::metadata(database.join("rpmdb.sqlite-wal")).ok().filter(|log| log.len() > 0);
    files.chain(pending).map(|found| digests::stamp(&found)).collect()
}

/// `None` if there is no rpm. It also fails if one name has no provider, and still lists the others.
fn query(database: &Path, format: &str, arguments: &[&str]) -> Option<String> {
    let options = ["--dbpath", &database.to_string_lossy(), "-q", "--nodigest", "--nosignature", "--qf", format];
    host::output("rpm", &[&options, arguments].concat()).map_or_else(|said| said, Some)
}

/// What each package that provides one of `names` provides. `None` if the database is empty or there is no rpm to read it.
pub fn providers(database: &Path, names: &[&str]) -> Option<Vec<Vec<Dependency>>> {
    // Files count as provided too, but are many, so they are asked for only if some name is a path.
    let files = if names.iter().any(|name| name.starts_with('/')) { "[%{FILENAMES}\t\t0\n]" } else { "" };
    // The dot keeps a complaint off the last line.
    let format = format!("\x01\n[%{{PROVIDENAME}}\t%{{PROVIDEVERSION}}\t%{{PROVIDEFLAGS}}\n]{files}.");
    let answer = query(database, &format, &[&["--whatprovides", "--"], names].concat())?;
    let read = |line: &str| {
        let [name, version, sense] = line.split('\t').collect::<Vec<_>>().try_into().ok()?;
        let sense = Sense::from_bits_retain(sense.parse().ok()?);
        names.contains(&name).then(|| Dependency { sense, ..Dependency::exactly(Relation::Provides, name, version) })
    };
    let installed: Vec<Vec<_>> =
        answer.split('\x01').skip(1).map(|package| package.lines().filter_map(read).collect()).collect();
    // On Debian, rpm keeps a database that holds nothing but keys.
    let has_packages =
        || query(database, "%{NAME}\n", &["-a"]).is_some_and(|all| all.lines().any(|name| name != "gpg-pubkey"));
    (!installed.is_empty() || has_packages()).then_some(installed)
}

/// For each name that is provided, the packages that provide it.
pub fn all_providers(database: &Path) -> Option<BTreeMap<String, String>> {
    let listed = query(database, "[%{PROVIDENAME}\t%{=NEVRA}\n]", &["-a"])?;
    let mut all = BTreeMap::<String, String>::new();
    for (name, package) in BTreeSet::from_iter(listed.lines().filter_map(|line| line.split_once('\t'))) {
        all.entry(name.into()).or_default().extend([package, " "]);
    }
    Some(all)
}
