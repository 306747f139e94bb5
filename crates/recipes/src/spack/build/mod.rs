//! Gives each package of a graph its module, its prefix and the key of its build.

mod branches;
mod install;
mod stage;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use hoist_engine::fetch;
use hoist_engine::modules::{self, ModuleTree};
use hoist_model::{Module, ModuleName, Result};
use serde_json::json;

pub use self::branches::branch_key;
use super::recipe::{Declared, Patch};
use super::{Graph, Node, Repository};

/// Users keep this in each prefix. A new field of a node needs a default.
const RECORD: &str = ".hoist/spack.json";
const ALL: &[&str] = &["build", "link", "run"];
const AT_RUN_TIME: &[&str] = &["link", "run"];

pub const CHANGED_MEANWHILE: &str = "another hoist has just changed";

#[derive(Default)]
pub struct Options {
    pub sources: Vec<PathBuf>,
    pub mirrors: Vec<String>,
    pub force: bool,
    pub shows_output: bool,
    /// If not, what the tree lacks is built aside, to be packaged.
    pub installs: bool,
    /// The externals that are modules of the same stack, by prefix, each with its name and the key of its build.
    pub stack: BTreeMap<PathBuf, (String, String)>,
    /// A lock file's, by [`branch_key`]. They serve where git cannot be asked.
    pub commits: BTreeMap<String, String>,
    /// They serve where it can, too.
    pub is_locked: bool,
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
        let built = Vec::from_iter((0..own.graph.nodes.len()).filter(|&index| !own.graph.nodes[index].external));
        for &index in &built {
            own.patches.insert(index, own.patches_of(index)?);
        }
        own.follow_branches()?;
        for index in built {
            let module = own.describe(index)?;
            own.graph.nodes[index].prefix = tree.prefix(&module.id, &module.cpu);
            own.modules.insert(index, module);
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
            Vec::from_iter(patches.chain(others).chain(node.commits.values().map(|commit| (commit.clone(), &None)))),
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

    /// The nodes that users of the roots need.
    pub fn delivered(&self) -> BTreeSet<usize> {
        self.graph.roots.iter().flat_map(|&root| self.graph.closure(root, AT_RUN_TIME)).collect()
    }
}
