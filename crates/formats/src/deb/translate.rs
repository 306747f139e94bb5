//! Turns one build's packages from rpm's dialect into dpkg's, and back.

use std::collections::BTreeMap;

use hoist_model::{
    Dependency, Dialect, Entry, Field, FileFlags, Kind, Package, Relation, Result, Sense, bad_input, paths,
};

use super::relations::{self, Libraries, Translator};
use super::{documents, scripts};

/// Stores bytes that hoist made, and gives their entry.
pub type Store<'a> = &'a dyn Fn(&[u8]) -> Result<Entry>;

/// Also gives what the deb loses. `siblings` are all packages of the build.
pub fn from_rpm(
    package: &Package,
    siblings: &[Package],
    libraries: &Libraries,
    store: Store,
) -> Result<(Package, Vec<String>)> {
    let (mut losses, mut providers) = (Vec::new(), BTreeMap::new());
    let wanted: std::collections::BTreeSet<_> =
        package.dependencies.iter().map(|item| item.name.as_str()).filter(|name| name.starts_with('/')).collect();
    for sibling in [package].into_iter().chain(siblings) {
        let paths = wanted.iter().copied().filter(|path| sibling.tree.contains_key(*path));
        for name in sibling.related(Relation::Provides).map(|item| item.name.as_str()).chain(paths) {
            providers.entry(name).or_insert(sibling);
        }
    }
    let (translator, mut dependencies) = (Translator { libraries, providers }, Vec::new());
    for item in &package.dependencies {
        match translator.translate(item, package) {
            Some(translated) => dependencies.extend(translated),
            // Nothing is the worse for a hint that is left out.
            None if item.relation == Relation::Suggests && item.sense.contains(Sense::FOUND_REQUIREMENT) => {}
            None => losses.push(format!("`{} {item}`", item.relation.name())),
        }
    }
    // dpkg removes what a package both replaces and conflicts with.
    let replaced = dependencies.iter().filter(|item| item.relation == Relation::Obsoletes);
    dependencies
        .extend(Vec::from_iter(replaced.map(|item| Dependency { relation: Relation::Conflicts, ..item.clone() })));
    let mut deb = Package {
        dialect: Dialect::Deb,
        name: relations::name(&package.name),
        version: relations::version(&package.version),
        release: relations::version(&package.release).trim_start_matches("0~").replace(['-', ':'], "."),
        dependencies: relations::simplify(dependencies).into_iter().collect(),
        scripts: scripts::for_dpkg(package, &mut losses)?,
        ..package.clone()
    };
    if deb.name.len() < 2 || !deb.name.starts_with(|first: char| first.is_ascii_alphanumeric()) {
        return Err(bad_input!("`{}` cannot name a deb", package.name).help("use two or more letters or digits"));
    }
    losses.extend(
        package
            .tree
            .iter()
            .filter(|(_, entry)| entry.capabilities.is_some())
            .map(|(path, _)| format!("the capabilities of {path}")),
    );
    losses.extend(package.prefixes.first().map(|_| "its relocatable prefixes".into()));
    describe(&mut deb);
    add_documents(&mut deb, siblings, package.scripts.values().any(scripts::only_runs_ldconfig), store)?;
    Ok((deb, losses))
}

fn describe(deb: &mut Package) {
    let sections = [("-dev", "libdevel"), ("-static", "libdevel"), ("-dbg", "debug"), ("-doc", "doc")];
    let has_library = deb.tree.keys().any(|path| paths::library_stem(paths::file_name(path)).is_some());
    let section = sections
        .iter()
        .find(|row| deb.name.ends_with(row.0))
        .map_or(if has_library { "libs" } else { "misc" }, |row| row.1);
    deb.fields.insert(Field::Group, section.into());
    let summary = deb.field(Field::Summary).replace('\n', " ");
    let description = deb.field(Field::Description).trim().replace('\t', "    ");
    let is_repeat = description.is_empty()
        || description.lines().next().is_some_and(|line| line.trim_end_matches('.').eq_ignore_ascii_case(&summary));
    let description = if is_repeat { format!("This is version {}.\n{description}", deb.version) } else { description };
    deb.fields.extend([(Field::Summary, summary), (Field::Description, description)]);
}

fn add_documents(deb: &mut Package, siblings: &[Package], runs_ldconfig: bool, store: Store) -> Result<()> {
    // Only rpm's debuggers look for these.
    let is_build_id_link = |path: &str| {
        path.starts_with("/usr/lib/.build-id")
            || path.starts_with("/usr/lib/debug/.build-id/") && !path.ends_with(".debug")
    };
    deb.tree.retain(|path, _| !is_build_id_link(path));
    // Debian gives a library no executable bit, takes all of /etc for configuration, and has one way to write a link.
    for (path, entry) in &mut deb.tree {
        if let Kind::Symlink(target) = &entry.kind {
            entry.kind = Kind::Symlink(policy_link(path, target));
        }
        if entry.analysis.binary.as_ref().is_some_and(|binary| binary.soname.is_some() && !binary.has_interpreter) {
            entry.mode &= !0o111;
        }
        if path.starts_with("/etc/") && matches!(entry.kind, Kind::File(_)) {
            entry.flags |= FileFlags::CONFIG;
        }
    }
    let (name, shlibs) = (&deb.name, documents::public_libraries(deb));
    let trigger = if runs_ldconfig || !shlibs.is_empty() { "activate-noawait ldconfig\n" } else { "" };
    let files = [
        (format!("/usr/share/doc/{name}/copyright"), documents::copyright(deb, siblings).into_bytes()),
        (format!("/usr/share/doc/{name}/changelog.Debian.gz"), documents::changelog(deb)?),
        (format!("/usr/share/lintian/overrides/{name}"), documents::overrides(deb).into_bytes()),
        ("shlibs".into(), shlibs.into_bytes()),
        ("triggers".into(), trigger.into()),
    ];
    for (path, bytes) in files.into_iter().filter(|file| !file.1.is_empty()) {
        let entry = store(&bytes)?.dated(deb.build_time.unwrap_or(0));
        if path.starts_with('/') { &mut deb.tree } else { &mut deb.deb.files }.entry(path).or_insert(entry);
    }
    Ok(())
}

/// The shortest relative one inside a top directory, and absolute between two.
fn policy_link(path: &str, target: &str) -> String {
    let whole = if target.starts_with('/') { target.into() } else { format!("{}/{target}", paths::parent(path)) };
    // After a name that may be a symlink, `..` leads who knows where.
    match paths::resolve(&whole, |_| None).filter(|_| !target.trim_start_matches("../").contains("..")) {
        Some(whole) if whole.split('/').nth(1) == path.split('/').nth(1) => paths::relative(path, &whole),
        whole => whole.filter(|whole| !whole.is_empty()).unwrap_or(target.into()),
    }
}

/// Also gives what the RPM loses. Its dependencies are the caller's to find anew, since the deb's are Debian's names.
pub fn to_rpm(deb: &Package) -> Result<(Package, Vec<String>)> {
    let needs =
        deb.dependencies.iter().filter(|item| matches!(item.relation, Relation::Requires | Relation::Conflicts));
    let mut losses: Vec<_> = needs.map(|item| format!("`{} {item}`", item.relation.name())).collect();
    for (name, content) in deb.deb.files.iter().filter_map(|(name, entry)| Some((name, entry.content()?))) {
        let is_more_than_ldconfig =
            |line: &str| !line.starts_with('#') && !line.trim().is_empty() && !line.ends_with(" ldconfig");
        let matters =
            !["shlibs", "symbols"].contains(&name.as_str()) && content.text(name)?.lines().any(is_more_than_ldconfig);
        losses.extend(matters.then(|| format!("the control file {name}")));
    }
    let mut package = Package {
        dialect: Dialect::Rpm,
        version: deb.version.replace(['-', ':'], "_"),
        release: if deb.release.is_empty() { "1".into() } else { deb.release.clone() },
        dependencies: Default::default(),
        scripts: scripts::for_rpm(deb),
        deb: Default::default(),
        ..deb.clone()
    };
    // A deb lists every directory on the way, while an RPM owns only its own.
    let is_shared = |path: &str| {
        path.matches('/').count() <= 2 && !path.starts_with("/opt/")
            || path.matches('/').count() == 3 && path.starts_with("/usr/")
    };
    package
        .tree
        .retain(|path, entry| !entry.is_directory() || !is_shared(path) || paths::file_name(path).contains(&deb.name));
    let script_needs: Vec<_> = package.scripts.iter().flat_map(|(hook, script)| script.needs(hook.sense())).collect();
    package.dependencies.extend(script_needs);
    Ok((package, losses))
}
