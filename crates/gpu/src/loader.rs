//! Finds each file's libraries in the order of glibc's loader: DT_RPATH, `LD_LIBRARY_PATH`, DT_RUNPATH, the system.
//!
//! Where no environment is given, the directories of the user's earlier paths stand for `LD_LIBRARY_PATH`, and all
//! others for the system's. So versions that lie side by side in one tree do not disturb each other.

use std::collections::{HashMap, HashSet};

use hoist_model::{Content, paths};

use crate::driver::is_stub_directory;
use crate::facts::{Depth, Facts, Role};
use crate::knowledge::{Knowledge, Opened};
use crate::stack::{File, Root, Stack};

/// What this machine has in these says nothing about a node.
const SYSTEM_DIRECTORIES: [&str; 4] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"];

#[derive(Clone, Copy)]
pub struct Found {
    pub file: usize,
    /// Nothing decides between this copy and another, or the system's.
    pub is_guess: bool,
}

/// One library that a file asks for.
pub struct Load<'a> {
    pub name: String,
    /// `None` if the file is linked to it.
    pub opened: Option<Opened<'a>>,
    pub found: Option<Found>,
}

impl Load<'_> {
    pub fn is_required(&self) -> bool {
        self.opened.as_ref().is_none_or(|opened| opened.is_required)
    }
}

/// A library under one of its names.
#[derive(Clone)]
struct Named {
    file: usize,
    directory: String,
    member: usize,
}

pub struct Loader<'a> {
    pub stack: Stack,
    /// For each file.
    pub loads: Vec<Vec<Load<'a>>>,
    knowledge: &'a Knowledge,
    by_path: HashMap<(Root, String), Vec<usize>>,
    by_name: HashMap<String, Vec<Named>>,
    /// The names in this machine's directories.
    listings: HashMap<String, HashSet<String>>,
    /// By directory.
    cudnn_versions: HashMap<(Root, Option<usize>, String), String>,
}

impl<'a> Loader<'a> {
    pub fn resolve(stack: Stack, knowledge: &'a Knowledge) -> Self {
        let (by_path, by_name, listings, cudnn_versions) = Default::default();
        let mut loader = Self { stack, loads: Vec::new(), knowledge, by_path, by_name, listings, cudnn_versions };
        (0..loader.stack.files.len()).for_each(|file| loader.register(file));
        loader.index_names();
        let mut majors = HashMap::new();
        for file in &loader.stack.files {
            let newest = majors.entry((file.member, paths::parent(&file.path).to_owned())).or_default();
            *newest = file.facts.cuda.map(|cuda| cuda.major).max(*newest);
        }
        // The list grows as run paths lead out of the stack.
        while let Some(file) = loader.stack.files.get(loader.loads.len()) {
            let cuda = majors.get(&(file.member, paths::parent(&file.path).to_owned())).copied().flatten();
            let linked = file.facts.binary.needed.iter().map(|name| (name.clone(), None));
            let opened =
                knowledge.opened_by(&file.path, &file.facts, cuda).into_iter().filter(|_| file.facts.role.is_linked());
            let wanted: Vec<_> = linked.chain(opened.map(|opened| (opened.names[0].clone(), Some(opened)))).collect();
            let index = loader.loads.len();
            let loads = wanted.into_iter().map(|(name, opened)| loader.load(index, name, opened)).collect();
            loader.loads.push(loads);
        }
        loader.inherit();
        loader
    }

    fn register(&mut self, index: usize) {
        let file = &self.stack.files[index];
        self.by_path.entry((file.root, file.path.clone())).or_default().push(index);
        if let Some(version) = &file.facts.symbols.cudnn_version {
            self.cudnn_versions.insert((file.root, file.member, paths::parent(&file.path).into()), version.clone());
        }
    }

    fn index_names(&mut self) {
        let files = self.stack.files.iter().filter_map(|file| Some((file.root, file.path.clone(), file.member?)));
        let links = self.stack.links.iter().map(|((root, path), (_, member))| (*root, path.clone(), *member));
        let mut names: Vec<_> = files.chain(links).filter(|row| paths::library_stem(&row.1).is_some()).collect();
        names.sort_by(|left, right| (left.2, &left.1).cmp(&(right.2, &right.1)));
        for (root, path, member) in names.into_iter().filter(|row| !is_stub_directory(paths::parent(&row.1))) {
            let at_path = self.files_at(root, &path);
            let own = at_path.iter().find(|&&file| self.stack.files[file].member == Some(member));
            if let Some(&file) = own.or(at_path.first()) {
                let named = Named { file, directory: paths::parent(&path).into(), member };
                self.by_name.entry(paths::file_name(&path).into()).or_default().push(named);
            }
        }
    }

    /// More than one where packages clash.
    fn files_at(&mut self, root: Root, path: &str) -> Vec<usize> {
        let real = match root {
            Root::Host => fs_err::canonicalize(path).ok().map(|real| real.to_string_lossy().into_owned()),
            _ => paths::resolve(path, |link| Some(&self.stack.links.get(&(root, link.to_owned()))?.0)),
        };
        let Some(key) = real.map(|real| (root, real)) else { return Vec::new() };
        if root == Root::Host && !self.by_path.contains_key(&key) {
            let is_system = paths::ancestors(&key.1).take(2).any(|above| SYSTEM_DIRECTORIES.contains(&above));
            let size = fs_err::metadata(&key.1).ok().filter(|file| file.is_file() && !is_system).map(|file| file.len());
            let facts =
                size.and_then(|size| Facts::read(&key.1, &Content::new(&key.1, size), Depth::Symbols, self.knowledge));
            self.by_path.insert(key.clone(), Vec::new());
            if let Some(facts) = facts {
                self.stack.files.push(File { root, path: key.1.clone(), shown: key.1.clone(), member: None, facts });
                self.register(self.stack.files.len() - 1);
            }
        }
        self.by_path.get(&key).cloned().unwrap_or_default()
    }

    /// The loader passes over a library for another CPU.
    fn can_load(&self, file: usize, library: usize) -> bool {
        let [file, library] = [file, library].map(|index| &self.stack.files[index].facts);
        library.role == Role::Unknown || library.role.is_linked() && library.binary.cpu == file.binary.cpu
    }

    fn look_in(&mut self, root: Root, directories: &[String], name: &str, file: usize) -> Option<Found> {
        directories.iter().find_map(|directory| {
            if root == Root::Host {
                let list = || {
                    let entries = fs_err::read_dir(directory).into_iter().flatten().flatten();
                    entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
                };
                self.listings.entry(directory.clone()).or_insert_with(list).get(name)?;
            }
            let mut there = self.files_at(root, &format!("{directory}/{name}"));
            there.retain(|&library| self.can_load(file, library));
            let own = there.iter().find(|&&library| self.stack.files[library].member == self.stack.files[file].member);
            Some(Found { file: *own.or(there.first())?, is_guess: own.is_none() && there.len() > 1 })
        })
    }

    pub fn run_path(&self, file: usize) -> Vec<String> {
        let File { path, facts, .. } = &self.stack.files[file];
        let expand = |entry: &String| {
            entry.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", &format!("{}/", paths::parent(path)))
        };
        // A relative entry depends on where the program is started.
        facts.binary.run_path.iter().map(expand).filter(|entry| entry.starts_with('/')).collect()
    }

    /// What `file` gets when it asks for `name`.
    pub fn find(&mut self, file: usize, name: &str) -> Option<Found> {
        let (root, has_runpath) = (self.stack.files[file].root, self.stack.files[file].facts.binary.has_runpath);
        if name.starts_with('/') {
            return self.look_in(root, &[paths::parent(name).into()], paths::file_name(name), file);
        }
        let (run_path, library_path) = (self.run_path(file), self.stack.search.library_path.clone());
        let position = self.stack.member_of(file).map_or(0, |member| member.position);
        (!has_runpath)
            .then(|| self.look_in(root, &run_path, name, file))
            .flatten()
            .or_else(|| self.look_in(Root::Host, &library_path, name, file))
            .or_else(|| self.look_through_stack(file, name, position))
            .or_else(|| has_runpath.then(|| self.look_in(root, &run_path, name, file))?)
            .or_else(|| self.look_through_stack(file, name, usize::MAX))
    }

    /// Takes the nearest copy in the first of the user's paths that has one, of those before `end`.
    fn look_through_stack(&self, file: usize, name: &str, end: usize) -> Option<Found> {
        let (asker, stack) = (&self.stack.files[file], &self.stack);
        // A sysroot's glibc is for linking, and loads only by a run path.
        let is_glibc = |named: &Named| {
            let mut copies = self.by_name.get("libc.so.6").into_iter().flatten();
            self.knowledge.is_system_library(name) && copies.any(|libc| libc.directory == named.directory)
        };
        let copies = self.by_name.get(name).filter(|_| !stack.search.is_exact)?.iter();
        let copies: Vec<_> = copies.filter(|named| self.can_load(file, named.file) && !is_glibc(named)).collect();
        let position = |named: &Named| stack.members[named.member].position;
        let first = copies.iter().map(|named| position(named)).min().filter(|&first| first < end)?;
        let nearness = |named: &Named| {
            let parts = named.directory.split('/').zip(paths::parent(&asker.path).split('/'));
            let is_beside = named.directory == paths::parent(&asker.path);
            (Some(named.member) == asker.member, is_beside, parts.take_while(|(left, right)| left == right).count())
        };
        let candidates = || copies.iter().copied().filter(|named| position(named) == first);
        let best = candidates().rev().max_by_key(|named| nearness(named))?;
        let has_rival =
            candidates().any(|other| !self.are_alike(other.file, best.file) && nearness(other) == nearness(best));
        let is_the_systems_too = self.knowledge.is_system_library(name) && Some(best.member) != asker.member;
        Some(Found { file: best.file, is_guess: has_rival || is_the_systems_too })
    }

    fn load(&mut self, file: usize, name: String, opened: Option<Opened<'a>>) -> Load<'a> {
        let mut names = opened.as_ref().map_or_else(|| vec![name.clone()], |opened| opened.names.clone());
        // cuDNN asks for its parts by its whole version first, and then by less of it.
        if let Some(version) = self.cudnn_version(file).filter(|_| opened.is_some() && name.starts_with("libcudnn_")) {
            let stem = paths::library_stem(&name).unwrap_or_default();
            let shorter = version.rsplit_once('.').map_or("", |parts| parts.0);
            names.splice(..0, [version, shorter].map(|version| format!("{stem}.so.{version}")));
        }
        Load { found: names.iter().find_map(|name| self.find(file, name)), name, opened }
    }

    /// A library that is not found may be loaded already, or lie on the DT_RPATH of a file that loads this one.
    fn inherit(&mut self) {
        let mut parents = vec![Vec::new(); self.loads.len()];
        for (file, loads) in self.loads.iter().enumerate() {
            loads.iter().filter_map(|load| load.found).for_each(|found| parents[found.file].push(file));
        }
        for file in 0..parents.len() {
            let is_missing = |load: &Load| load.found.is_none() && !self.knowledge.is_system_library(&load.name);
            let missing: Vec<_> =
                (0..self.loads[file].len()).filter(|&index| is_missing(&self.loads[file][index])).collect();
            let above = if missing.is_empty() { Vec::new() } else { reach([file], |child| parents[child].clone()) };
            for index in missing {
                let name = self.loads[file][index].name.clone();
                let found = above.iter().skip(1).find_map(|&parent| {
                    let loaded = self.loads[parent].iter().find(|load| load.name == name).and_then(|load| load.found);
                    let passes_on = [file, parent].iter().all(|&one| !self.stack.files[one].facts.binary.has_runpath);
                    let (root, run_path) = (self.stack.files[parent].root, self.run_path(parent));
                    loaded.or_else(|| passes_on.then(|| self.look_in(root, &run_path, &name, file))?)
                });
                self.loads[file][index].found = found.map(|found| Found { is_guess: true, ..found });
            }
        }
    }

    /// The files that `file` brings into a process for certain, itself first.
    pub fn closure(&self, files: impl IntoIterator<Item = usize>) -> Vec<usize> {
        reach(files, |file| {
            Vec::from_iter(
                self.loads_of(file).iter().filter(|load| load.is_required()).filter_map(|load| Some(load.found?.file)),
            )
        })
    }

    pub fn loads_of(&self, file: usize) -> &[Load<'a>] {
        self.loads.get(file).map_or(&[], Vec::as_slice)
    }

    /// The files of the stack that have this name, and that differ from `winner`.
    pub fn rivals(&self, name: &str, winner: usize) -> Vec<usize> {
        let copies = self.by_name.get(name).into_iter().flatten().map(|named| named.file);
        let mut rivals: Vec<_> =
            copies.filter(|&copy| self.can_load(winner, copy) && !self.are_alike(copy, winner)).collect();
        rivals.dedup();
        rivals
    }

    pub fn are_alike(&self, left: usize, right: usize) -> bool {
        let [one, other] = [left, right].map(|index| &self.stack.files[index].facts);
        left == right
            || one.binary.build_id.is_some() && (one.size, &one.binary.build_id) == (other.size, &other.binary.build_id)
    }

    /// From the file's name or, in a wheel, from the part beside it that exports the version.
    pub fn cudnn_version(&self, file: usize) -> Option<&str> {
        let file = &self.stack.files[file];
        let by_name =
            file.name().split_once(".so.").map(|parts| parts.1).filter(|version| version.matches('.').count() == 2);
        let beside = || self.cudnn_versions.get(&(file.root, file.member, paths::parent(&file.path).to_owned()));
        let version = file.facts.symbols.cudnn_version.as_deref().or(by_name).or_else(|| beside().map(String::as_str));
        version.filter(|_| file.name().starts_with("libcudnn"))
    }

    /// The copies of each path that more than one package has.
    pub fn shared_paths(&self) -> impl Iterator<Item = &[usize]> {
        self.by_path.values().filter(|files| files.len() > 1).map(Vec::as_slice)
    }
}

/// Breadth first, with the starting points in front.
fn reach(start: impl IntoIterator<Item = usize>, next: impl Fn(usize) -> Vec<usize>) -> Vec<usize> {
    let mut order = Vec::from_iter(start);
    let (mut seen, mut done) = (HashSet::<usize>::from_iter(order.iter().copied()), 0);
    while let Some(&file) = order.get(done) {
        order.extend(next(file).into_iter().filter(|&other| seen.insert(other)));
        done += 1;
    }
    order
}
