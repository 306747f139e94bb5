//! Finds recipes by name, and reads each once for each content.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use hoist_engine::Engine;
use hoist_engine::cache::Bucket;
use hoist_engine::sandbox::{Messages, Sandbox};
use hoist_model::{Error, Result, bad_input};
use memchr::memmem;
use rayon::prelude::*;
use serde_json::json;

use super::python::{Call, Failure, MODULES};
use super::recipe::Recipe;
use super::{Graph, host};
use crate::yaml::suggest;

pub struct Repository {
    pub(super) engine: Arc<Engine>,
    pub(super) cpu: String,
    /// Each `spack_repo` directory.
    pub(super) roots: Vec<PathBuf>,
    /// Each recipe's directory. That of an earlier repository wins.
    places: BTreeMap<String, PathBuf>,
    /// Covers what decides a recipe's declarations, besides its files.
    salt: blake3::Hash,
    recipes: RefCell<HashMap<String, Result<Rc<Recipe>, Failure>>>,
    hashes: RefCell<HashMap<PathBuf, blake3::Hash>>,
    known: RefCell<HashMap<String, bool>>,
    may_provide: OnceCell<Vec<(String, Vec<u8>)>>,
}

fn subdirectories(directory: &Path) -> Vec<PathBuf> {
    let mut found =
        Vec::from_iter(fs_err::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()));
    found.sort();
    found
}

fn repositories(directory: &Path) -> Vec<PathBuf> {
    let inside = ["repos/spack_repo", "spack_repo", ""].map(|path| subdirectories(&directory.join(path)));
    let found = inside.into_iter().flatten().chain([directory.into()]).filter(|path| path.join("repo.yaml").exists());
    found.filter(|path| path.parent().is_some_and(|root| root.ends_with("spack_repo"))).collect()
}

impl Repository {
    pub fn open(engine: &Arc<Engine>, directories: &[PathBuf], cpu: &str) -> Result<Self> {
        let remedy =
            "name a checkout of spack-packages, or a directory that holds spack_repo/NAME/repo.yaml, with --recipes";
        if directories.is_empty() {
            return Err(bad_input!("there are no Spack recipes to read").help(remedy));
        }
        let (mut roots, mut places) = (Vec::new(), BTreeMap::new());
        for given in directories {
            let directory = fs_err::canonicalize(given).map_err(|error| Error::from(error).in_input())?;
            let found = repositories(&directory);
            // --recipes names trees of blocks too.
            if found.is_empty()
                && directories
                    .iter()
                    .all(|other| fs_err::canonicalize(other).is_ok_and(|other| repositories(&other).is_empty()))
            {
                return Err(bad_input!("{} holds no Spack repository of version 2", given.display()).help(remedy));
            }
            roots.extend(found.iter().filter_map(|path| path.parent()).map(Path::to_owned));
            for place in found.iter().flat_map(|path| subdirectories(&path.join("packages"))) {
                let name =
                    place.file_name().unwrap_or_default().to_string_lossy().trim_start_matches('_').replace('_', "-");
                places.entry(name).or_insert(place);
            }
        }
        roots.dedup();
        let salt =
            blake3::hash(json!([json!(MODULES), json!([cpu, &host::os()]), json!(roots)]).to_string().as_bytes());
        let (recipes, hashes, known, may_provide) = Default::default();
        Ok(Self { engine: engine.clone(), cpu: cpu.into(), roots, places, salt, recipes, hashes, known, may_provide })
    }

    /// Changes when a recipe is added to one of these repositories, or removed.
    pub fn stamp(directories: &[PathBuf]) -> String {
        let lists = directories.iter().flat_map(|directory| repositories(directory)).map(|path| path.join("packages"));
        format!(
            "{:?}",
            Vec::from_iter(lists.map(|path| (fs_err::metadata(&path).and_then(|found| found.modified()).ok(), path)))
        )
    }

    pub(super) fn directory(&self, name: &str) -> Option<&Path> {
        self.places.get(name).map(PathBuf::as_path)
    }

    /// A virtual package may have a file too, for its tests.
    pub(super) fn has(&self, name: &str) -> bool {
        let text = || fs_err::read(self.directory(name)?.join("package.py")).ok();
        let is_real = || text().is_some_and(|text| memmem::find(&text, b"\n    virtual = True").is_none());
        *self.known.borrow_mut().entry(name.into()).or_insert_with(is_real)
    }

    /// Lets an external do without a recipe, unless its name is a virtual package's.
    pub(super) fn assume(&self, name: &str) -> Result<()> {
        if !self.has(name) && self.providers(name)?.is_empty() {
            self.known.borrow_mut().insert(name.into(), true);
            self.recipes.borrow_mut().insert(name.into(), Ok(Rc::default()));
        }
        Ok(())
    }

    pub(super) fn unknown(&self, name: &str) -> Error {
        let mut near = Vec::from_iter(self.places.keys().map(String::as_str));
        near.sort_by_cached_key(|own| strsim::damerau_levenshtein(own, name));
        bad_input!("there is no recipe for {name}").help(suggest(name, near.into_iter().take(3)))
    }

    /// As Python imports it.
    pub(super) fn module(&self, name: &str) -> Option<String> {
        let parts = Vec::from_iter(self.directory(name)?.iter().map(|part| part.to_string_lossy()));
        Some(format!("{}.package", parts[parts.len().checked_sub(4)?..].join(".")))
    }

    pub(super) fn get(&self, name: &str) -> Result<Rc<Recipe>> {
        self.load(&[name], true)?;
        let found = self.recipes.borrow().get(name).cloned().ok_or_else(|| self.unknown(name))?;
        found.map_err(|failure| Error::from(failure).in_input().note(format!("the recipe of {name} cannot be read")))
    }

    /// Covers the recipe and all that it imports.
    pub(super) fn fingerprint(&self, recipe: &Recipe) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        for path in &recipe.inputs {
            hasher.update(self.hash(path).as_bytes());
        }
        hasher.finalize()
    }

    fn hash(&self, path: &Path) -> blake3::Hash {
        let read = || blake3::hash(&fs_err::read(path).unwrap_or_default());
        *self.hashes.borrow_mut().entry(path.into()).or_insert_with(read)
    }

    fn key(&self, name: &str) -> String {
        let path = self.places[name].join("package.py");
        let mut hasher = blake3::Hasher::new_keyed(self.salt.as_bytes());
        hasher.update(path.as_os_str().as_encoded_bytes()).update(self.hash(&path).as_bytes()).finalize().to_string()
    }

    /// An entry is its JSON after a seal, which also covers the files that it came from.
    fn seal(&self, recipe: &Recipe, text: &[u8]) -> blake3::Hash {
        blake3::keyed_hash(self.fingerprint(recipe).as_bytes(), text)
    }

    fn cached(&self, name: &str) -> Option<Recipe> {
        let bytes = fs_err::read(self.engine.cache.open(Bucket::Recipes, &self.key(name))?.path()).ok()?;
        let (seal, text) = bytes.split_first_chunk()?;
        serde_json::from_slice(text).ok().filter(|recipe| self.seal(recipe, text) == *seal)
    }

    fn load(&self, names: &[&str], follows: bool) -> Result<()> {
        let mut missing = Vec::new();
        for &name in names.iter().filter(|name| !self.recipes.borrow().contains_key(**name) && self.has(name)) {
            match self.cached(name) {
                Some(recipe) => drop(self.recipes.borrow_mut().insert(name.into(), Ok(Rc::new(recipe)))),
                None => missing.push(name),
            }
        }
        if missing.is_empty() {
            return Ok(());
        }
        let is_cached = |name: &str| self.engine.cache.directory(Bucket::Recipes).join(self.key(name)).exists();
        let is_unread = |name: &str| follows && !self.recipes.borrow().contains_key(name) && !is_cached(name);
        let unread = self.places.keys().filter(|name| missing.contains(&name.as_str()) || is_unread(name));
        let modules = BTreeMap::from_iter(unread.map(|name| (name, self.module(name))));
        let (sandbox, graph) = (Sandbox::started(&self.engine)?, Graph::empty(&self.cpu));
        let request = json!({"task": "read", "names": missing, "modules": modules, "follows": follows});
        let call = Call { sandbox: &sandbox, graph: &graph, building: None, messages: Messages::Keep(None) };
        for (name, answer) in call.run::<BTreeMap<String, Result<Recipe, Failure>>>(&self.roots, request)? {
            if let (Ok(recipe), true) = (&answer, self.places.contains_key(&name)) {
                let (text, mut file) = (serde_json::to_vec(recipe).unwrap_or_default(), self.engine.cache.stage()?);
                file.write_all(&[&self.seal(recipe, &text).as_bytes()[..], &text].concat())?;
                self.engine.cache.insert(Bucket::Recipes, &self.key(&name), file)?;
            }
            self.recipes.borrow_mut().insert(name, answer.map(Rc::new));
        }
        Ok(())
    }

    /// Only a recipe that spells out `provides(`, or derives from one that does, can provide anything.
    fn find_providers(&self) -> Vec<(String, Vec<u8>)> {
        let [provides, derives] = ["provides(", "package import"].map(memmem::Finder::new);
        let read = |(name, place): (&String, &PathBuf)| {
            let text = fs_err::read(place.join("package.py")).ok()?;
            let derives = derives.find_iter(&text).any(|at| !text[..at].ends_with(b"spack."));
            (derives || provides.find(&text).is_some()).then(|| (name.clone(), text))
        };
        self.places.par_iter().filter_map(read).collect()
    }

    pub(super) fn providers(&self, virtual_name: &str) -> Result<Vec<String>> {
        let texts = self.may_provide.get_or_init(|| self.find_providers());
        let holds = |text: &[u8], word: &str| memmem::find(text, word.as_bytes()).is_some();
        let is_named = |text: &[u8]| {
            holds(text, "provides(") && ["\"", "'"].iter().any(|quote| holds(text, &format!("{quote}{virtual_name}")))
        };
        let mut names = Vec::from_iter(texts.iter().filter(|(_, text)| is_named(text)).map(|(name, _)| name.as_str()));
        let imports = Vec::from_iter(names.iter().map(|name| format!("{}.package import", name.replace('-', "_"))));
        let heirs = texts.iter().filter(|(_, text)| imports.iter().any(|line| holds(text, line)));
        names.extend(heirs.map(|(name, _)| name.as_str()));
        names.sort();
        names.dedup();
        self.load(&names, false)?;
        let provides = |name: &&str| {
            self.get(name).and_then(|recipe| Ok(!recipe.provisions(virtual_name)?.is_empty())).unwrap_or(false)
        };
        Ok(names.into_iter().filter(provides).map(String::from).collect())
    }
}
