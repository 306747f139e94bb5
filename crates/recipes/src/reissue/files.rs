//! Adds, replaces, removes and moves a package's files.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use hoist_engine::Engine;
use hoist_gpu::driver::DriverLibraries;
use hoist_model::{
    Dependency, Entry, Error, FileFlags, Kind, Package, Relation, Reporter, Result, Sense, Tree, bad_input, paths,
};
use hoist_spec::{glob, parse_dependencies};

use crate::spec::{Clock, elf_dependencies, read_entry};

pub(super) fn clean(path: &str) -> Result<String> {
    let parts: Vec<_> = path.split('/').filter(|part| !part.is_empty() && *part != ".").collect();
    if !path.starts_with('/') || parts.contains(&"..") || path.contains(char::is_control) {
        return Err(bad_input!("{path:?} is not a plain absolute path")
            .help("write it as it is installed, such as /usr/bin/tool"));
    }
    Ok(format!("/{}", parts.join("/")))
}

/// What follows `directory` in `path`, with its slash. Empty for the directory itself.
fn under<'a>(path: &'a str, directory: &str) -> Option<&'a str> {
    path.strip_prefix(directory.trim_end_matches('/')).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Removes what a pattern matches, with all under it, and the build-id links to that.
pub fn drop_files(package: &mut Package, pattern: &str) -> Result<()> {
    let plain = pattern.trim_end_matches('/');
    let is_meant = |path: &String| {
        under(path, plain).is_some() || glob::matches(plain, path) || glob::matches(&format!("{plain}/*"), path)
    };
    let dropped: BTreeSet<_> = package.tree.keys().filter(|path| is_meant(path)).cloned().collect();
    if dropped.is_empty() {
        return Err(bad_input!("the package has no file {pattern}").help("`rpm -qlp FILE` lists its files"));
    }
    let is_orphan = |path: &str, entry: &Entry| {
        path.contains("/.build-id/")
            && matches!(&entry.kind, Kind::Symlink(target) if dropped.contains(&destination(path, target)))
    };
    package.tree.retain(|path, entry| !dropped.contains(path) && !is_orphan(path, entry));
    Ok(())
}

/// Where a symlink leads, if no other is on its way.
fn destination(link: &str, target: &str) -> String {
    let directory = if target.starts_with('/') { "" } else { paths::parent(link) };
    crate::spec::clean_path(&format!("{directory}/{target}"))
}

fn relative_target(link: &str, destination: &str) -> String {
    let [from, to] = [link, destination].map(|path| path.split('/').collect::<Vec<_>>());
    let directory = &from[..from.len() - 1];
    let shared = directory.iter().zip(&to).take_while(|(left, right)| left == right).count();
    let parts: Vec<_> = directory[shared..].iter().map(|_| "..").chain(to[shared..].iter().copied()).collect();
    if parts.is_empty() { ".".into() } else { parts.join("/") }
}

/// Moves all under `from`. Symlinks, prefixes and provided paths follow.
pub fn move_prefix(package: &mut Package, from: &str, to: &str, reporter: &Reporter) -> Result<()> {
    let (from, to) = (clean(from)?, clean(to)?);
    let moved = |path: &str| under(path, &from).map(|rest| crate::spec::clean_path(&format!("{to}{rest}")));
    if !package.tree.keys().any(|path| moved(path).is_some()) {
        return Err(bad_input!("the package has no file under {from}").help("`rpm -qlp FILE` lists its files"));
    }
    // A path that belongs to another package stays where it is.
    let owned: BTreeSet<_> = package
        .tree
        .keys()
        .flat_map(|path| Path::new(path).ancestors())
        .filter_map(Path::to_str)
        .map(String::from)
        .collect();
    let follow = |path: &str| moved(path).filter(|_| owned.contains(path)).unwrap_or_else(|| path.to_owned());
    for (path, mut entry) in std::mem::take(&mut package.tree) {
        let new_path = follow(&path);
        if let Kind::Symlink(target) = &mut entry.kind {
            let wanted = follow(&destination(&path, target));
            if destination(&new_path, target) != wanted {
                *target = if target.starts_with('/') { wanted } else { relative_target(&new_path, &wanted) };
            }
        }
        let is_directory = entry.is_directory();
        if package.tree.insert(new_path.clone(), entry).is_some_and(|other| !is_directory || !other.is_directory()) {
            return Err(bad_input!("two files would both be {new_path}").help("drop one, or move to another place"));
        }
    }
    package.prefixes.iter_mut().for_each(|prefix| *prefix = follow(prefix));
    let own_paths: Vec<_> =
        package.dependencies.extract_if(.., |item| owned.contains(&item.name) && item.name.starts_with('/')).collect();
    package.dependencies.extend(own_paths.into_iter().map(|item| Dependency { name: follow(&item.name), ..item }));
    let triggers = package.triggers.iter().map(|trigger| ("a trigger".to_owned(), &trigger.script));
    for (name, script) in
        package.scripts.iter().map(|(hook, script)| (format!("%{}", hook.name()), script)).chain(triggers)
    {
        if from != "/" && script.body.contains(&from) {
            reporter.warn(
                &bad_input!("{name} still names {from}")
                    .help("if it means the files that moved, change it with --edit"),
            );
        }
    }
    check_parents(&package.tree)
}

pub(super) fn check_parents(tree: &Tree) -> Result<()> {
    let is_file = |path: &&str| tree.get(*path).is_some_and(|entry| matches!(entry.kind, Kind::File(_)));
    match tree.keys().flat_map(|path| Path::new(path).ancestors().skip(1).filter_map(Path::to_str)).find(is_file) {
        Some(parent) => Err(bad_input!("{parent} would be both a file and a directory")),
        None => Ok(()),
    }
}

/// A local file, or a directory with all in it, by the paths that they get under `path`.
pub(super) fn read_local(path: &str, local: &Path, depth: usize, time: u64) -> Result<Tree> {
    let mut tree = Tree::new();
    for found in walkdir::WalkDir::new(local).follow_root_links(false).max_depth(depth) {
        let found = found.map_err(|error| bad_input!("{error}"))?;
        let inside = found.path().strip_prefix(local).ok().and_then(Path::to_str);
        let inside = inside.ok_or_else(|| bad_input!("the name {:?} is not UTF-8", found.path()).help("rename it"))?;
        let entry = read_entry(found.path(), &fs_err::symlink_metadata(found.path())?, Clock { time, started: 0 })?;
        let place = clean(&format!("{path}/{inside}"))?;
        tree.extend(entry.map(|entry| (place, entry.dated(time))));
    }
    Ok(tree)
}

/// Adds a local file or tree or, with `replaces`, gives a file new contents and keeps its attributes.
pub fn put_files(
    package: &mut Package,
    engine: &Engine,
    driver: &DriverLibraries,
    (path, local): (&str, &Path),
    replaces: bool,
) -> Result<()> {
    let local = fs_err::canonicalize(local).map_err(|error| Error::from(error).in_input())?;
    let mut new = Package {
        tree: read_local(&clean(path)?, &local, usize::MAX, package.build_time.unwrap_or(0))?,
        ..Package::default()
    };
    new.tree.retain(|path, entry| !(entry.is_directory() && package.tree.get(path).is_some_and(Entry::is_directory)));
    for (path, entry) in &mut new.tree {
        // The mode must not depend on the umask under which the file was saved.
        entry.mode = if matches!(entry.kind, Kind::Symlink(_)) {
            0o777
        } else if entry.mode & 0o100 != 0 {
            0o755
        } else {
            0o644
        };
        if let Kind::File(content) = &mut entry.kind {
            content.link_group = None;
        }
        match (package.tree.get(path), replaces) {
            (None, false) => {}
            (Some(_), false) => return Err(bad_input!("the package has {path} already").help("use --replace-file")),
            (None, true) => return Err(bad_input!("the package has no {path}").help("use --add-file")),
            (Some(old), true) => {
                let mode = if old.full_mode() >> 12 == entry.full_mode() >> 12 { old.mode } else { entry.mode };
                let (kind, mtime, analysis) = (entry.kind.clone(), entry.mtime, entry.analysis.clone());
                *entry = old.clone().dated(mtime).flagged(old.flags - FileFlags::GHOST);
                (entry.kind, entry.mode, entry.analysis) = (kind, mode, analysis);
            }
        }
        entry.analysis.is_executable = entry.mode & 0o111 != 0;
        entry.analysis.is_prebuilt = true;
    }
    engine.scan(std::slice::from_mut(&mut new))?;
    for (path, entry) in &mut new.tree {
        for (relation, sense) in
            [(Relation::Provides, Sense::FOUND_PROVISION), (Relation::Requires, Sense::FOUND_REQUIREMENT)]
        {
            let found = parse_dependencies(&elf_dependencies(path, entry, relation)?.join("\n"), relation, sense)?;
            entry.analysis.dependencies.extend(found);
        }
    }
    (new.name, new.arch) = (package.name.clone(), package.arch.clone());
    hoist_gpu::cpu::check(&new)
        .map_err(|error| error.better_help(format!("add files that are built for {}", package.arch)))?;
    driver.apply(std::slice::from_mut(&mut new), &engine.reporter)?;
    package.dependencies.extend(new.dependencies);
    package.tree.extend(new.tree);
    check_parents(&package.tree)
}

/// Drops what only files that are gone provided, and the libraries that only they needed.
pub(super) fn drop_orphaned_dependencies(before: &Package, after: &mut Package) {
    fn caused(tree: &Tree) -> HashSet<&Dependency> {
        tree.values().flat_map(|entry| &entry.analysis.dependencies).collect()
    }
    let is_found = |item: &&&Dependency| {
        item.sense.contains(Sense::FOUND_PROVISION)
            || item.sense.contains(Sense::FOUND_REQUIREMENT) && item.name.contains(".so")
    };
    for orphan in caused(&before.tree).difference(&caused(&after.tree)).filter(is_found) {
        after.dependencies.remove(*orphan);
    }
}
