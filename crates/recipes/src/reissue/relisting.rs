//! Applies an edited `%files` section, and what a script did to the files themselves.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hoist_engine::Engine;
use hoist_model::{Content, Entry, FileFlags, Kind, Location, Package, Result, Tree, bad_input};
use hoist_spec::{FileRule, Subpackage, blame, glob};

use super::files::{check_parents, read_local};
use crate::spec::clean_path;

/// By pattern, each with the defaults of its line folded in.
fn rules(declared: &Subpackage) -> Result<BTreeMap<String, (FileRule, Location)>> {
    let (mut rules, mut defaults, mut default_verify) = (BTreeMap::new(), None, None);
    for line in declared.files.iter().flat_map(|files| &files.lines) {
        let mut rule = FileRule::parse(&line.text).map_err(|error| blame(error, line))?;
        if rule.marks_doc_directory || rule.patterns.iter().any(|pattern| !pattern.starts_with('/')) {
            return Err(bad_input!("a repack takes only the files' own absolute paths").at(&line.location));
        }
        defaults = rule.default_attributes.take().or(defaults);
        default_verify = rule.default_verify.take().or(default_verify);
        (rule.attributes, rule.verify) = (rule.attributes.or(defaults.clone()), rule.verify.or(default_verify));
        let patterns = std::mem::take(&mut rule.patterns);
        rules.extend(patterns.into_iter().map(|pattern| (pattern, (rule.clone(), line.location.clone()))));
    }
    Ok(rules)
}

pub fn merge(package: &mut Package, declared: [&Subpackage; 2], root: Option<&Path>, engine: &Engine) -> Result<()> {
    let (old, new) = (rules(declared[0])?, rules(declared[1])?);
    let known = package.tree.clone();
    for pattern in old.keys().filter(|pattern| !new.contains_key(*pattern)) {
        package.tree.remove(&glob::unescape(pattern));
    }
    let mut changed: Vec<_> =
        new.iter().filter(|(pattern, (rule, _))| old.get(*pattern).is_none_or(|old| old.0 != *rule)).collect();
    changed.sort_by_key(|(_, (rule, location))| (rule.exclude, location.line));
    let mut added = Package::default();
    for (pattern, (rule, location)) in changed {
        let found =
            find(pattern, rule, &known, root, package.build_time.unwrap_or(0)).map_err(|error| error.at(location))?;
        for (path, mut entry) in found {
            apply(rule, &mut entry);
            package.tree.remove(&path);
            added.tree.remove(&path);
            if !rule.exclude {
                if known.contains_key(&path) { &mut package.tree } else { &mut added.tree }.insert(path, entry);
            }
        }
    }
    engine.scan(std::slice::from_mut(&mut added))?;
    package.tree.extend(added.tree);
    check_parents(&package.tree)
}

/// The place of a path in `root`, unless a symlink on the way leads out of it.
fn place(root: &Path, path: &str) -> Option<PathBuf> {
    let place = root.join(path.trim_start_matches('/'));
    let is_inside = path == "/" || place.parent()?.canonicalize().ok()?.starts_with(root.canonicalize().ok()?);
    (is_inside && place.symlink_metadata().is_ok()).then_some(place)
}

fn find(pattern: &str, rule: &FileRule, known: &Tree, root: Option<&Path>, time: u64) -> Result<Tree> {
    let literal = clean_path(&glob::unescape(pattern));
    let is_ghost = rule.flags.contains(FileFlags::GHOST);
    let has_bytes =
        |entry: &Entry| is_ghost || !matches!(&entry.kind, Kind::File(content) if content.path.as_os_str().is_empty());
    let mut found = Tree::new();
    if let Some(entry) = known.get(&literal).filter(|entry| rule.directory_only || !entry.is_directory()) {
        found.extend(has_bytes(entry).then(|| (literal.clone(), entry.clone())));
    } else {
        let inside = format!("{}/*", pattern.trim_end_matches('/'));
        let is_meant = |path: &str| {
            path == literal || glob::matches(pattern, path) || !rule.directory_only && glob::matches(&inside, path)
        };
        found.extend(
            known
                .iter()
                .filter(|(path, entry)| is_meant(path) && has_bytes(entry))
                .map(|(path, entry)| (path.clone(), entry.clone())),
        );
    }
    if let Some(root) = root {
        let mut list = |directory: &str, _: &str, matches: &dyn Fn(&str) -> bool| {
            let entries = place(root, directory).into_iter().flat_map(fs_err::read_dir).flatten().flatten();
            Ok(entries.filter_map(|entry| entry.file_name().into_string().ok()).filter(|name| matches(name)).collect())
        };
        for path in glob::candidates(pattern, &mut list)?.iter().map(|path| clean_path(path)) {
            let depth = if rule.directory_only { 0 } else { usize::MAX };
            for (path, entry) in
                place(root, &path).map_or(Ok(Tree::new()), |place| read_local(&path, &place, depth, time))?
            {
                found.entry(path).or_insert(entry);
            }
        }
    }
    if !found.is_empty() {
        return Ok(found);
    }
    let (kind, mode) = match &rule.device {
        Some(device) => (device.clone(), 0o600),
        None if rule.directory_only => (Kind::Directory, 0o755),
        None if is_ghost => (Kind::File(Content::default()), 0o644),
        None => {
            return Err(bad_input!("%files lists {literal}, but there is no such file")
                .help("bring it with `hoist repack --add-file`, or with rpmrebuild's --change-files"));
        }
    };
    Ok([(literal, Entry::new(kind, mode, time))].into())
}

fn apply(rule: &FileRule, entry: &mut Entry) {
    if let Some(attributes) = &rule.attributes {
        let mode = if entry.is_directory() { attributes.directory_mode.or(attributes.mode) } else { attributes.mode };
        entry.mode = mode.filter(|_| !matches!(entry.kind, Kind::Symlink(_))).unwrap_or(entry.mode);
        entry.owner = attributes.owner.as_deref().map_or(entry.owner.clone(), Into::into);
        entry.group = attributes.group.as_deref().map_or(entry.group.clone(), Into::into);
    }
    entry.flags = if entry.is_directory() {
        rule.flags - FileFlags::CONFIG - FileFlags::DOC - FileFlags::LICENSE
    } else {
        rule.flags
    };
    entry.verify = rule.verify.unwrap_or(u32::MAX);
    (entry.languages, entry.capabilities) = (rule.languages.clone(), rule.capabilities.clone());
}

/// Takes each file's contents from `root`, where a script may have changed them. Its attributes stay.
pub fn take_contents(package: &mut Package, root: &Path) -> Result<()> {
    let is_laid_out = |entry: &Entry| {
        !entry.flags.contains(FileFlags::GHOST) && !matches!(entry.kind, Kind::Device { .. } | Kind::Directory)
    };
    for (path, entry) in package.tree.iter_mut().filter(|(_, entry)| is_laid_out(entry)) {
        let found = place(root, path).map(|place| read_local(path, &place, 0, entry.mtime)).transpose()?;
        let found = found.and_then(|tree| tree.into_values().next()).ok_or_else(|| {
            bad_input!("%files lists {path}, which the script removed")
                .help("remove its line too, with --change-spec-files")
        })?;
        if found.full_mode() >> 12 != entry.full_mode() >> 12 {
            (entry.mode, entry.analysis) = (found.mode, found.analysis.clone());
        }
        entry.kind = found.kind.clone();
    }
    Ok(())
}
