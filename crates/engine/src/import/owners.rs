//! Tells which package each file of an installed tree belongs to, from the records that its tools leave.

use std::collections::{BTreeMap, HashMap};

use hoist_formats::{conda, wheel};
use hoist_model::{Tree, paths};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner {
    pub name: String,
    /// The name without its version.
    pub identity: String,
    /// Tells apart two installations of one release.
    pub place: String,
}

/// `top` is the tree's own path. The files of no package are under `None`, and a file of two is under both.
pub fn split(tree: Tree, top: &str) -> BTreeMap<Option<Owner>, Tree> {
    let (mut by_prefix, mut by_conda, mut by_pip) = (HashMap::new(), HashMap::new(), HashMap::<_, Vec<_>>::new());
    for (path, entry) in &tree {
        let (directory, text) = (paths::parent(path), || entry.content()?.text(path).ok());
        let inside = |file: &str| paths::resolve(&format!("./{}/{file}", paths::parent(directory)), |_| None);
        let owner = |identity: &str, version: &str| {
            let (name, place) = (format!("{identity} {version}"), paths::parent(directory).to_owned());
            Owner { name, identity: identity.to_owned(), place }
        };
        if let Some(release) = path.strip_suffix(".dist-info/RECORD").map(paths::file_name) {
            let (name, version) = release.split_once('-').unwrap_or((release, ""));
            let owner = owner(&name.replace('_', "-"), version);
            for file in wheel::recorded_paths(&text().unwrap_or_default()).filter_map(|file| inside(&file)) {
                by_pip.entry(file).or_default().push(owner.clone());
            }
        } else if paths::file_name(directory) == "conda-meta" && path.ends_with(".json") {
            let index: conda::Index = text().and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
            let owner = owner(&index.name, &index.version);
            by_conda.extend(index.files.iter().filter_map(|file| Some((inside(file)?, vec![owner.clone()]))));
        } else if let Some(owner) = of_prefix(&format!("{top}/{path}")) {
            by_prefix
                .insert(paths::parent(directory).to_owned(), Owner { place: paths::parent(directory).into(), ..owner });
        }
    }
    let mut parts = BTreeMap::<Option<Owner>, Tree>::new();
    for (path, entry) in tree {
        let prefix = || paths::ancestors(&path).chain([""]).find_map(|directory| by_prefix.get(directory));
        match by_conda.get(&path).or(by_pip.get(&path)) {
            Some(owners) => owners.iter().for_each(|owner| {
                parts.entry(Some(owner.clone())).or_default().insert(path.clone(), entry.clone());
            }),
            None => drop(parts.entry(prefix().cloned()).or_default().insert(path, entry)),
        }
    }
    parts
}

/// Spack names a prefix `NAME-VERSION-HASH`. EasyBuild and hoist have `NAME/VERSION`.
fn of_prefix(marker: &str) -> Option<Owner> {
    let (directory, file) = (paths::parent(marker), paths::file_name(marker));
    let prefix = paths::parent(directory);
    let (identity, version) = match paths::file_name(directory) {
        ".spack" => {
            let name = paths::file_name(prefix);
            let end = name.as_bytes().array_windows().position(|[dash, next]| *dash == b'-' && next.is_ascii_digit());
            end.map_or((name, ""), |end| (&name[..end], &name[end + 1..]))
        }
        ".hoist" => (paths::file_name(paths::parent(prefix)), paths::file_name(prefix)),
        "easybuild" if file.ends_with(".eb") => (paths::file_name(paths::parent(prefix)), paths::file_name(prefix)),
        _ => return None,
    };
    Some(Owner { name: format!("{identity} {version}").trim().into(), identity: identity.into(), place: String::new() })
}
