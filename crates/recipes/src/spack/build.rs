//! Builds a graph's packages into a module tree, each after its dependencies.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use hoist_engine::cache::Bucket;
use hoist_engine::lock::Lock;
use hoist_engine::modules::{self, ModuleTree, modulefile::quote, usual_variables};
use hoist_engine::prefix::{self, Building};
use hoist_engine::sandbox::{self, Messages, Sandbox};
use hoist_engine::{fetch, import, place};
use hoist_model::{Module, ModuleName, Phase, Result, bad_input, failed};
use rayon::prelude::*;
use serde_json::json;

use super::python::Call;
use super::recipe::{Declared, Patch, Source};
use super::sources::{Addresses, Fetched, Wanted};
use super::{Graph, Node, Repository};
use crate::linking::{self, Surroundings};
use crate::prefix::Built;

/// Users keep this in each prefix. A new field of a node needs a default.
const RECORD: &str = ".hoist/spack.json";
const ALL: &[&str] = &["build", "link", "run"];
const AT_RUN_TIME: &[&str] = &["link", "run"];

pub const CHANGED_MEANWHILE: &str = "another hoist has just changed";

pub struct Options {
    pub sources: Vec<PathBuf>,
    pub mirrors: Vec<String>,
    pub force: bool,
    pub shows_output: bool,
    /// If not, what the tree lacks is built aside, to be packaged.
    pub installs: bool,
    /// The externals that are modules of the same stack, by prefix, each with its name and the key of its build.
    pub stack: BTreeMap<PathBuf, (String, String)>,
}

fn read_node(prefix: &Path) -> Option<Node> {
    serde_json::from_slice(&fs_err::read(prefix.join(RECORD)).ok()?).ok()
}

pub(super) fn installed(tree: &ModuleTree, cpu: &str) -> Result<Vec<Node>> {
    Ok(tree.installed()?.iter().filter_map(|module| read_node(&tree.prefix(&module.id, cpu))).collect())
}

pub struct Installer<'a> {
    pub(super) repository: &'a Repository,
    tree: &'a ModuleTree,
    options: &'a Options,
    pub graph: Graph,
    /// For each node but the externals.
    pub modules: BTreeMap<usize, Module>,
    patches: BTreeMap<usize, Vec<Declared<Patch>>>,
}

impl<'a> Installer<'a> {
    /// Gives each node its module and its prefix.
    pub fn new(repository: &'a Repository, tree: &'a ModuleTree, options: &'a Options, graph: Graph) -> Result<Self> {
        let mut own = Self { repository, tree, options, graph, modules: BTreeMap::new(), patches: BTreeMap::new() };
        for index in 0..own.graph.nodes.len() {
            if !own.graph.nodes[index].external {
                own.patches.insert(index, own.patches_of(index)?);
                let module = own.describe(index)?;
                own.graph.nodes[index].prefix = tree.prefix(&module.id, &module.cpu);
                own.modules.insert(index, module);
            }
        }
        Ok(own)
    }

    /// Its own, then those that its dependents ask for, each with a whole path.
    fn patches_of(&self, index: usize) -> Result<Vec<Declared<Patch>>> {
        let graph = &self.graph;
        let mut all = self.repository.get(&graph.nodes[index].name)?.patch.clone();
        for (at, user) in
            graph.nodes.iter().enumerate().filter(|(_, user)| user.edges.iter().any(|edge| edge.node == index))
        {
            for entry in
                self.repository.get(&user.name)?.depends_on.iter().filter(|entry| !entry.what.patches.is_empty())
            {
                let is_meant = graph.applies(at, entry)? && graph.satisfies(index, &entry.spec(&entry.what.spec)?);
                all.extend(entry.what.patches.iter().filter(|_| is_meant).cloned());
            }
        }
        let mut chosen = Vec::<Declared<Patch>>::new();
        for mut patch in all {
            if !fetch::is_url(&patch.what.path) {
                let own = self
                    .repository
                    .directory(&graph.nodes[index].name)
                    .map(|directory| directory.join(&patch.what.path));
                let path =
                    own.filter(|path| path.exists()).unwrap_or(patch.location().file.with_file_name(&patch.what.path));
                patch.what.path = path.display().to_string();
            }
            if graph.applies(index, &patch)?
                && !chosen
                    .iter()
                    .any(|own| (&own.what.path, &own.what.directory) == (&patch.what.path, &patch.what.directory))
            {
                chosen.push(patch);
            }
        }
        Ok(chosen)
    }

    fn describe(&self, index: usize) -> Result<Module> {
        let (node, cpu) = (&self.graph.nodes[index], &self.graph.cpu);
        let recipe = self.repository.get(&node.name)?;
        // Another build of this version may be in use, so it keeps its name.
        let [plain, marked] = [String::new(), format!("-{}", &node.hash[..7])]
            .map(|mark| ModuleName::new(&node.name, &format!("{}{mark}", node.version)));
        let (plain, marked) = (plain?, marked?);
        let (prefix, is_planned) =
            (self.tree.prefix(&plain, cpu), self.modules.values().any(|module| module.id == plain));
        let is_free = !is_planned
            && read_node(&prefix)
                .map_or(!prefix.exists() && !self.tree.prefix(&marked, cpu).exists(), |old| old.hash == node.hash);
        let below = |types| {
            node.edges.iter().filter(move |edge| edge.is_any_of(types)).filter_map(|edge| self.modules.get(&edge.node))
        };
        let of_stack = |types| {
            node.edges
                .iter()
                .filter(move |edge| edge.is_any_of(types))
                .filter_map(|edge| self.options.stack.get(&self.graph.nodes[edge.node].prefix))
        };
        let requires = Vec::from_iter(
            below(AT_RUN_TIME)
                .map(|module| module.id.to_string())
                .chain(of_stack(AT_RUN_TIME).map(|own| own.0.clone())),
        );
        let patches = self.patches[&index].iter().map(|patch| {
            (blake3::hash(&fs_err::read(&patch.what.path).unwrap_or_default()).to_string(), &patch.what.sha256)
        });
        // A recipe's code may copy or compile what lies beside it.
        let beside = self
            .repository
            .directory(&node.name)
            .into_iter()
            .flat_map(|directory| walkdir::WalkDir::new(directory).sort_by_file_name())
            .flatten();
        let is_other = |path: &PathBuf| {
            !path.extension().is_some_and(|ending| ["py", "pyc", "patch", "diff"].iter().any(|own| ending == *own))
        };
        let others = beside
            .map(walkdir::DirEntry::into_path)
            .filter(is_other)
            .flat_map(fs_err::read)
            .map(|bytes| (blake3::hash(&bytes).to_string(), &None));
        let inputs = json!([
            self.repository.fingerprint(&recipe).to_string(),
            node.hash,
            Vec::from_iter(patches.chain(others)),
            Vec::from_iter(below(ALL).map(|module| &module.recipe).chain(of_stack(ALL).map(|own| &own.1)))
        ]);
        let licenses = recipe.license.iter().filter(|entry| self.graph.applies(index, entry).unwrap_or(false));
        Ok(Module {
            id: if is_free { plain } else { marked },
            cpu: cpu.clone(),
            summary: recipe.summary.split(". ").next().unwrap_or_default().into(),
            url: recipe.homepage.clone(),
            license: Vec::from_iter(licenses.flat_map(|entry| entry.what.specs.clone())).join(" AND "),
            links_to: requires.clone(),
            requires,
            recipe: blake3::hash(inputs.to_string().as_bytes()).to_hex()[..32].into(),
            ..Module::default()
        })
    }

    /// The record of a node that needs no build.
    pub fn current(&self, index: usize) -> Result<Option<Module>> {
        let is_forced = self.options.force && self.graph.roots.contains(&index);
        Ok(modules::read_record(&self.graph.nodes[index].prefix)?
            .filter(|old| !is_forced && old.recipe == self.modules[&index].recipe))
    }

    /// Fetches every source before the first build, so that a bad one leaves the tree as it was.
    pub fn install(&self) -> Result<BTreeMap<usize, Built>> {
        self.graph.nodes.iter().filter(|node| node.external).try_for_each(check_external)?;
        let mut indexes = Vec::new();
        for &index in self.modules.keys() {
            indexes.extend(self.current(index)?.is_none().then_some(index));
        }
        let (engine, options, wanted) = (&*self.repository.engine, self.options, self.all_wanted(&indexes)?);
        let fetch = |all: Vec<Option<Wanted>>| {
            all.into_iter().map(|one| one.map(|one| one.fetch(engine, options)).transpose()).collect::<Result<Vec<_>>>()
        };
        let mut fetched = BTreeMap::from_iter(
            indexes.into_iter().zip(wanted.into_par_iter().map(fetch).collect::<Result<Vec<_>>>()?),
        );
        let mut done = BTreeMap::new();
        for &index in self.modules.keys() {
            let built = self.install_one(index, fetched.remove(&index), &done);
            done.insert(
                index,
                built.map_err(|error| error.note(format!("{} is not installed", self.modules[&index].id)))?,
            );
        }
        Ok(done)
    }

    pub(super) fn all_wanted(&self, indexes: &[usize]) -> Result<Vec<Vec<Option<Wanted>>>> {
        if indexes.is_empty() {
            return Ok(Vec::new());
        }
        let sandbox = Sandbox::started(&self.repository.engine)?;
        let call = Call { sandbox: &sandbox, graph: &self.graph, building: None, messages: Messages::Keep(None) };
        let addresses: Vec<Addresses> =
            call.run(&self.repository.roots, json!({"task": "addresses", "indexes": indexes}))?;
        indexes.iter().zip(addresses).map(|(&index, addresses)| self.wanted(index, addresses)).collect()
    }

    /// Its source, then each resource, then each patch. `None` stands for one that needs no fetching.
    fn wanted(&self, index: usize, addresses: Addresses) -> Result<Vec<Option<Wanted>>> {
        let (node, mut all) = (&self.graph.nodes[index], Vec::new());
        let (recipe, name) = (self.repository.get(&node.name)?, &node.name);
        let release = recipe.release(&node.version).ok_or_else(|| {
            bad_input!("the recipe of {name} has no version {}", node.version)
                .help("use the recipes that it was resolved with")
        })?;
        let source = Source { git: release.what.source.git.clone().or(addresses.git), ..release.what.source.clone() };
        let in_mirror = format!("{name}/{name}-{}", node.version);
        all.push(addresses.has_code.then(|| Wanted {
            source,
            urls: addresses.urls,
            in_mirror: in_mirror.clone(),
            location: release.location(),
        }));
        let other = |source: Source, location| Wanted {
            urls: Vec::from_iter(source.url.clone()),
            source,
            in_mirror: format!("{in_mirror}-part"),
            location,
        };
        for resource in &recipe.resource {
            all.push(
                self.graph.applies(index, resource)?.then(|| other(resource.what.source.clone(), resource.location())),
            );
        }
        for patch in &self.patches[&index] {
            let Patch { path, sha256, archive_sha256, .. } = patch.what.clone();
            let source = Source {
                expand: archive_sha256.is_some(),
                checksum: archive_sha256.or(sha256),
                url: Some(path.clone()),
                ..Source::default()
            };
            if !fetch::is_url(&path) && !Path::new(&path).is_file() {
                return Err(bad_input!("the patch {path} is missing")
                    .at(&patch.location())
                    .help("put it beside the recipe"));
            }
            all.push(fetch::is_url(&path).then(|| other(source, patch.location())));
        }
        Ok(all)
    }

    /// Gives the request's description of it.
    fn stage(&self, index: usize, sandbox: &Sandbox, fetched: &[Option<Fetched>]) -> Result<serde_json::Value> {
        let (engine, node) = (&self.repository.engine, &self.graph.nodes[index]);
        let (stage, recipe) = (sandbox.build_directory().join("stage"), self.repository.get(&node.name)?);
        sandbox.create_directory(&stage)?;
        let host = sandbox.resolve(&stage, sandbox::Wanted::Write)?;
        let (source, main) = (host.join("spack-src"), fetched[0].as_ref());
        main.map_or_else(|| Ok(fs_err::create_dir(&source)?), |main| main.lay_out(engine, &source).map(drop))?;
        for (resource, file) in recipe.resource.iter().zip(&fetched[1..]) {
            file.iter().try_for_each(|file| {
                file.place(engine, &source, &resource.what.destination, &resource.what.placement)
            })?;
        }
        let mut patches = Vec::new();
        for (patch, file) in self.patches[&index].iter().zip(&fetched[1 + recipe.resource.len()..]) {
            let (mut patch, directory) = (patch.what.clone(), format!("patch-{}", patches.len()));
            if let Some(file) = file {
                file.lay_out(engine, &host.join(&directory))?;
                let inside = fs_err::read_dir(host.join(&directory))?.flatten().next().map(|entry| entry.file_name());
                patch.path = stage.join(directory).join(inside.unwrap_or_default()).display().to_string();
            }
            patches.push(patch);
        }
        let archive = main
            .map(|main| stage.join("spack-src").join(&main.origin.file))
            .filter(|_| main.is_some_and(|main| source.join(&main.origin.file).is_file()));
        let described = json!({"path": stage, "source_path": stage.join("spack-src"), "archive_file": archive});
        Ok(json!({"task": "build", "index": index, "jobs": engine.threads, "stage": described, "patches": patches}))
    }

    fn install_one(
        &self,
        index: usize,
        fetched: Option<Vec<Option<Fetched>>>,
        done: &BTreeMap<usize, Built>,
    ) -> Result<Built> {
        let (engine, node, installs) = (&self.repository.engine, &self.graph.nodes[index], self.options.installs);
        let (mut module, prefix) = (self.modules[&index].clone(), &node.prefix);
        let _lock = installs
            .then(|| Lock::beside(prefix, &engine.reporter).and_then(|lock| prefix::restore(prefix).map(|()| lock)))
            .transpose()?;
        if let Some(old) = self.current(index)? {
            if installs {
                self.tree.write_modulefile(&old.id)?;
            }
            return Ok(Built::new(old, prefix, [self.tree.modulefile(&module.id)], None, Vec::new(), false));
        }
        let is_another = read_node(prefix).is_some_and(|old| old.hash != node.hash);
        let fetched = fetched
            .filter(|_| !is_another)
            .ok_or_else(|| failed!("{CHANGED_MEANWHILE} {}", module.id).help("run this again"))?;
        self.tree.check_free(&module.id, &module.cpu)?;
        let sandbox = Sandbox::started(engine)?;
        let request = self.stage(index, &sandbox, &fetched)?;
        for own in self.graph.closure(index, ALL).into_iter().filter(|&own| own != index) {
            let Node { prefix, compilers, .. } = &self.graph.nodes[own];
            match done.get(&own).filter(|built| built.files != built.prefix) {
                Some(built) if !sandbox.redirect(&built.files, prefix)? => {
                    return Err(
                        failed!("without mount namespaces, dependencies must be installed").help("add module to --to")
                    );
                }
                Some(_) => {}
                None => {
                    let elsewhere =
                        compilers.values().filter(|path| !path.starts_with(prefix)).filter_map(|path| path.parent());
                    elsewhere.chain([prefix.as_path()]).for_each(|path| sandbox.share(path, false));
                }
            }
        }
        // A module of the stack may lead into others.
        if !self.options.stack.is_empty() {
            self.tree
                .installed()?
                .iter()
                .map(|other| self.tree.prefix(&other.id, &other.cpu))
                .filter(|other| read_node(other).is_none() && other != prefix)
                .for_each(|other| sandbox.share(&other, false));
        }
        let log = engine.cache.directory(Bucket::Logs).join(format!(
            "{}-{}-{}.log",
            node.name,
            node.version,
            std::process::id()
        ));
        fs_err::create_dir_all(engine.cache.directory(Bucket::Logs))?;
        let messages =
            if self.options.shows_output { Messages::KeepAndShow } else { Messages::Keep }(Some(log.clone()));
        let (building, task) = (
            Building::start(&sandbox, prefix, installs)?,
            engine.reporter.start(Phase::Build, &module.id.to_string(), None),
        );
        let changes: Vec<[String; 4]> =
            Call { sandbox: &sandbox, graph: &self.graph, building: Some(&building), messages }
                .run(&self.repository.roots, request)
                .map_err(|error| error.note(format!("the whole log is in {}", log.display())))?;
        let stage = building.finish()?;
        drop((task, fs_err::remove_file(log)));

        let mut files = import::list(stage.path())?.0;
        engine.scan_tree(&mut files)?;
        (module.variables, module.script) =
            (usual_variables(&module.id, &files), changes.iter().map(as_tcl).collect::<Result<_>>()?);
        let directories = |types| {
            let prefixes = self
                .graph
                .closure(index, types)
                .into_iter()
                .map(|own| done.get(&own).map_or(&self.graph.nodes[own].prefix, |built| &built.files));
            Vec::from_iter(
                prefixes.flat_map(|prefix| ["lib", "lib64"].map(|name| prefix.join(name).display().to_string())),
            )
        };
        let around = Surroundings {
            prefix,
            stage: stage.path(),
            work: vec![sandbox.build_directory().into()],
            library_path: directories(AT_RUN_TIME),
            build_library_path: directories(ALL),
            remedy: "make that package a link dependency",
        };
        linking::check(engine, &files, &around)?;
        modules::seal(&module, stage.path())?;
        place::write_open_file(
            &stage.path().join(RECORD),
            &json!(Node { edges: Vec::new(), ..node.clone() }).to_string(),
        )?;
        let origins = fetched.into_iter().flatten().filter_map(|file| Some((file.origin, file.path?))).collect();
        let held = if installs {
            stage.publish(prefix).and_then(|()| self.tree.write_modulefile(&module.id)).map(|()| None)?
        } else {
            Some((stage, sandbox))
        };
        let modulefile = self.tree.modulefile(&module.id);
        Ok(Built::new(module, prefix, [modulefile], held, origins, true))
    }

    /// The nodes that users of the roots need.
    pub fn delivered(&self) -> BTreeSet<usize> {
        self.graph.roots.iter().flat_map(|&root| self.graph.closure(root, AT_RUN_TIME)).collect()
    }
}

fn check_external(node: &Node) -> Result<()> {
    // Sites often give /usr for a CUDA of which that holds only the driver's tools.
    let signs: &[&str] = if node.name == "cuda" { &["include/cuda.h", "bin/nvcc"] } else { &[""] };
    let absent = node.compilers.values().find(|path| !path.exists()).cloned();
    let Some(absent) =
        absent.or((!signs.iter().any(|sign| node.prefix.join(sign).exists())).then(|| node.prefix.join(signs[0])))
    else {
        return Ok(());
    };
    let error = bad_input!("the external {} is not there: {} does not exist", node.name, absent.display())
        .help("give the directory that holds its bin and include");
    Err(node.location.iter().fold(error, |error, location| error.at(location)))
}

fn as_tcl([action, name, value, separator]: &[String; 4]) -> Result<String> {
    if name.is_empty() || !name.chars().all(|next| next.is_ascii_alphanumeric() || next == '_') {
        return Err(bad_input!("the recipe sets {name:?}, which is no name of a variable"));
    }
    let delimiter = if separator == ":" { String::new() } else { format!(" -d {}", quote(separator)) };
    Ok(match action.as_str() {
        _ if name == "LD_LIBRARY_PATH" && hoist_gpu::driver::is_stub_directory(value) => String::new(),
        "set" => format!("        setenv {name} {}\n", quote(value)),
        "unset" => format!("        unsetenv {name}\n"),
        "prepend" | "append" | "remove" => format!("        {action}-path{delimiter} {name} {}\n", quote(value)),
        _ => return Err(bad_input!("`{action}` is no change to the environment")),
    })
}
