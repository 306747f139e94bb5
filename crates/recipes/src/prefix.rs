//! Files under one prefix, as a module has them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use hoist_engine::modules::{modulefile, usual_variables};
use hoist_engine::sandbox::Sandbox;
use hoist_engine::scratch::StagedDirectory;
use hoist_model::{Entry, Field, FileFlags, Kind, Module, ModuleName, Origin, Package, Result, Tree, bad_input, paths};
use rayon::prelude::*;

#[derive(Clone)]
pub struct Prefix {
    pub module: Module,
    /// Paths are relative.
    pub tree: Tree,
    /// The sonames that its files cannot do without.
    pub needs: Vec<String>,
}

impl Prefix {
    /// Takes the packages' files from under `/usr`, or from under the one other prefix that holds their binaries.
    pub fn of_packages(packages: &[Package]) -> Result<Self> {
        let wanted = || {
            packages.iter().filter(|package| {
                package.source.is_none()
                    && !package.name.ends_with("-debuginfo")
                    && !package.name.ends_with("-debugsource")
            })
        };
        let is_carried = |(path, entry): &(&String, &Entry)| {
            !entry.flags.contains(FileFlags::GHOST) && !path.starts_with("/usr/lib/.build-id")
        };
        let all: Tree = wanted()
            .flat_map(|package| &package.tree)
            .filter(is_carried)
            .map(|(path, entry)| (path.clone(), entry.clone()))
            .collect();
        let first = wanted().next().ok_or_else(|| bad_input!("there is no package to make a module of"))?;
        let home_of = |path: &str| {
            let parts: Vec<_> = path.split('/').collect();
            let depth = parts.iter().rposition(|part| ["bin", "lib", "lib64", "include"].contains(part))?;
            Some(parts[..parts[..depth].iter().position(|part| *part == "targets").unwrap_or(depth)].join("/"))
        };
        let homes = all
            .iter()
            .filter(|(_, entry)| entry.analysis.binary.is_some())
            .map(|(path, _)| home_of(path).unwrap_or_default());
        let home = homes.min_by_key(String::len).filter(|home| !home.is_empty()).unwrap_or("/usr".into());
        let destination = |path: &str| {
            let inner =
                paths::below(path, &home).or(paths::below(path, "/usr")).unwrap_or(path.trim_start_matches('/'));
            let inner =
                inner.strip_prefix("targets/").and_then(|rest| Some(rest.split_once("-linux/")?.1)).unwrap_or(inner);
            // Debian's directory for a CPU is of no use in a prefix that is for one.
            let plain = inner
                .strip_prefix("lib/")
                .and_then(|rest| rest.split_once("-linux-gnu/"))
                .filter(|parts| !parts.0.contains('/'));
            let is_above = path == "/usr" || path == home || paths::below(&home, path).is_some();
            (!is_above).then(|| plain.map_or(inner.to_owned(), |parts| format!("lib/{}", parts.1)))
        };
        let module = Module {
            id: ModuleName::new(&first.name, &first.version.replace(['~', '^'], "."))?,
            cpu: wanted().map(|package| package.arch.as_str()).find(|&cpu| cpu != "noarch").unwrap_or("noarch").into(),
            summary: first.field(Field::Summary).into(),
            url: first.field(Field::Url).into(),
            license: first.field(Field::License).into(),
            ..Module::default()
        };
        let needs = all
            .values()
            .filter_map(|entry| entry.analysis.binary.as_ref())
            .flat_map(|binary| binary.needed.clone())
            .collect();
        Ok(Self { module, tree: relocate(&all, destination)?, needs })
    }

    /// Lays another component over this one.
    pub fn absorb(&mut self, other: Self) -> Result<()> {
        for (path, entry) in other.tree {
            let is_taken = self.tree.get(&path).map_or(Ok(true), |old| gives_way(old, &entry, &path));
            if is_taken.map_err(|error| error.note(format!("the second is that of {}", other.module.id)))? {
                self.tree.insert(path, entry);
            }
        }
        self.needs.extend(other.needs);
        if !self.module.license.split(" AND ").any(|license| license == other.module.license) {
            self.module.license += &format!(" AND {}", other.module.license);
        }
        if self.module.cpu == "noarch" {
            self.module.cpu = other.module.cpu;
        }
        self.module.cuda = self.module.cuda.or(other.module.cuda);
        Ok(())
    }

    /// Fills in the module's variables and libraries from its files.
    pub fn describe(&mut self) {
        self.module.variables = usual_variables(&self.module.id, &self.tree);
        let is_searched = |path: &&String| {
            self.module
                .variables
                .iter()
                .any(|variable| variable.name == "LD_LIBRARY_PATH" && variable.path == paths::parent(path))
        };
        let names = self.tree.keys().filter(is_searched).map(|path| paths::file_name(path));
        self.module.provides = names.filter(|name| name.contains(".so.")).map(String::from).collect();
    }

    /// The newest of `others` for each library that this one needs and lacks, of those that are for its CPU and CUDA.
    pub fn providers<'a>(&self, others: &'a [Module]) -> Vec<&'a Module> {
        let own = BTreeSet::from_iter(self.tree.keys().map(|path| paths::file_name(path)));
        let mut chosen = Vec::<&Module>::new();
        for soname in self.needs.iter().filter(|soname| !own.contains(soname.as_str())) {
            let suits = |other: &&Module| {
                let is_same_cuda = other.cuda.zip(self.module.cuda).is_none_or(|(its, own)| its == own);
                other.id.name != self.module.id.name
                    && other.cpu == self.module.cpu
                    && is_same_cuda
                    && other.provides.contains(soname)
            };
            let is_free = |other: &&Module| {
                chosen.iter().all(|taken| taken.id.name != other.id.name)
                    && !other.requires.contains(&self.module.id.to_string())
            };
            let newest = others
                .iter()
                .filter(suits)
                .filter(is_free)
                .max_by(|left, right| hoist_model::compare_versions(&left.id.version, &right.id.version));
            chosen.extend(newest.filter(|_| !chosen.iter().any(suits)));
        }
        chosen
    }
}

/// Moves each entry to its `destination`, or drops it. Symlinks inside the tree go on leading to the same entries.
pub fn relocate(tree: &Tree, destination: impl Fn(&str) -> Option<String> + Sync) -> Result<Tree> {
    Ok(moves(tree, destination)?.into_iter().map(|step| (step.to, step.entry)).collect())
}

pub struct Move<'a> {
    pub from: &'a str,
    pub to: String,
    pub entry: Entry,
}

/// What [`relocate`] does, in the order of the new paths.
pub fn moves(tree: &Tree, destination: impl Fn(&str) -> Option<String> + Sync) -> Result<Vec<Move<'_>>> {
    let parents = paths::directories(tree.keys());
    let step = |(from, entry): (&'_ String, &Entry)| {
        let (to, mut entry) = (destination(from)?, entry.clone());
        if let Kind::Symlink(target) = &entry.kind {
            let is_absolute = target.starts_with('/');
            let whole = if is_absolute { target.clone() } else { format!("{}/{target}", paths::parent(from)) };
            let old =
                paths::resolve(if from.starts_with('/') { &whole } else { whole.trim_start_matches('/') }, |_| None)
                    .unwrap_or_default();
            let is_inside = (tree.contains_key(&old) || parents.contains(old.as_str()) || old.is_empty())
                && (!is_absolute || from.starts_with('/'));
            match destination(&old).filter(|_| is_inside) {
                // The link only stood for what has now come to its place.
                Some(new) if new == to => return None,
                Some(new) => entry.kind = Kind::Symlink(paths::relative(&to, &new)),
                None => {}
            }
        }
        Some((to, entry))
    };
    // A directory that holds something is implied by where that goes.
    let stated =
        Vec::from_iter(tree.iter().filter(|(path, entry)| !entry.is_directory() || !parents.contains(path.as_str())));
    let mut all: Vec<_> =
        stated.into_par_iter().filter_map(|own| step(own).map(|(to, entry)| Move { from: own.0, to, entry })).collect();
    all.sort_by(|left, right| left.to.cmp(&right.to));
    let holders =
        BTreeSet::from_iter(paths::directories(all.iter().map(|step| &step.to)).into_iter().map(String::from));
    let mut kept = Vec::<Move>::with_capacity(all.len());
    for step in all {
        match kept.last_mut().filter(|last| last.to == step.to) {
            Some(last) if gives_way(&last.entry, &step.entry, &step.to)? => *last = step,
            Some(_) => {}
            None => kept.push(step),
        }
    }
    kept.retain(|step| !matches!(step.entry.kind, Kind::Symlink(_)) || !holders.contains(&step.to));
    let at = |path: &String| kept.binary_search_by(|step| step.to.cmp(path)).ok();
    match holders.iter().filter_map(at).find(|&index| !kept[index].entry.is_directory()) {
        Some(index) => Err(bad_input!("{} would be both a file and a directory", kept[index].to)),
        None => Ok(kept),
    }
}

/// Two entries may have one path if they are the same, or if one is only a link.
fn gives_way(old: &Entry, new: &Entry, path: &str) -> Result<bool> {
    match (&old.kind, &new.kind) {
        (Kind::File(old), Kind::File(new)) if !old.has_same_bytes(new)? => {
            Err(bad_input!("two different files would both be {path}").help("package them apart"))
        }
        (old, _) => Ok(!matches!(old, Kind::File(_) | Kind::Directory)),
    }
}

/// Makes a package own the directories above its files that `is_own` accepts, and no others.
pub fn add_directories(tree: &mut Tree, time: u64, is_own: impl Fn(&str) -> bool) {
    tree.retain(|path, entry| !entry.is_directory() || is_own(path));
    let above = paths::directories(tree.keys()).into_iter().filter(|directory| is_own(directory));
    for directory in Vec::from_iter(above.map(String::from)) {
        tree.entry(directory).or_insert(Entry::new(Kind::Directory, 0o755, time));
    }
}

/// A prefix that is whole.
pub struct Built {
    pub module: Module,
    pub prefix: PathBuf,
    pub modulefiles: Vec<(PathBuf, String)>,
    /// Where its files are: the prefix, unless it was built only to be packaged.
    pub files: PathBuf,
    pub origins: Vec<(Origin, PathBuf)>,
    pub is_new: bool,
    _held: Option<(StagedDirectory, Sandbox)>,
}

impl Built {
    pub(crate) fn new(
        module: Module,
        prefix: &std::path::Path,
        modulefiles: impl IntoIterator<Item = PathBuf>,
        held: Option<(StagedDirectory, Sandbox)>,
        origins: Vec<(Origin, PathBuf)>,
        is_new: bool,
    ) -> Self {
        let text = modulefile::text(&[(prefix.display().to_string(), &module)]);
        let (prefix, modulefiles) =
            (prefix.to_owned(), modulefiles.into_iter().map(|path| (path, text.clone())).collect());
        let files = held.as_ref().map_or(&*prefix, |held| held.0.path()).to_owned();
        Self { module, prefix, modulefiles, files, origins, is_new, _held: held }
    }
}
