//! Resolved packages, and whether one meets a spec.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use hoist_model::{Location, Result};
use serde::{Deserialize, Serialize};

use super::host::{self, LANGUAGES};
use super::recipe::Declared;
use super::spec::{FLAGS, Setting, Spec, Wish};
use super::version::{Version, Versions};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Flag(bool),
    One(String),
    Many(Vec<String>),
}

impl Value {
    pub fn words(&self) -> Vec<String> {
        match self {
            Self::Flag(is_on) => vec![is_on.to_string()],
            Self::One(word) => vec![word.clone()],
            Self::Many(words) => words.clone(),
        }
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    pub node: usize,
    pub types: BTreeSet<String>,
    pub virtuals: BTreeSet<String>,
}

impl Edge {
    pub fn is_any_of(&self, types: &[&str]) -> bool {
        types.iter().any(|kind| self.types.contains(*kind))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Node {
    pub name: String,
    pub version: Version,
    pub variants: BTreeMap<String, Value>,
    pub flags: BTreeMap<String, String>,
    pub external: bool,
    pub prefix: PathBuf,
    pub compilers: BTreeMap<String, PathBuf>,
    pub edges: Vec<Edge>,
    /// Each virtual package that it provides, as a spec.
    pub provides: Vec<String>,
    /// As Python imports its recipe.
    pub module: Option<String>,
    /// Covers its settings and its dependencies' hashes.
    pub hash: String,
    pub text: String,
    /// The commit of each git branch that it is built from.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub commits: BTreeMap<String, String>,
    /// Where an external is declared.
    #[serde(skip)]
    pub location: Option<Location>,
}

impl Node {
    pub fn new(name: &str, version: Version) -> Self {
        let (variants, flags, prefix, compilers, edges, provides, module, hash, text, location) = Default::default();
        Self {
            name: name.into(),
            version,
            external: false,
            commits: BTreeMap::new(),
            variants,
            flags,
            prefix,
            compilers,
            edges,
            provides,
            module,
            hash,
            text,
            location,
        }
    }

    pub(super) fn describe(&self) -> String {
        let flags = self.variants.iter().filter_map(|(name, value)| match value {
            Value::Flag(is_on) => Some(format!("{}{name}", if *is_on { '+' } else { '~' })),
            _ => None,
        });
        let others = self.variants.iter().filter(|(_, value)| !matches!(value, Value::Flag(_)));
        let others = others.map(|(name, value)| format!(" {name}={}", value.words().join(",")));
        let given = self.flags.iter().map(|(name, flags)| format!(" {name}='{flags}'"));
        format!("{}@{}{}", self.name, self.version, String::from_iter(flags.chain(others).chain(given)))
    }
}

/// Each node comes after its dependencies.
#[derive(Clone, Serialize, Deserialize)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub roots: Vec<usize>,
    pub cpu: String,
    pub os: String,
    pub glibc: Option<Version>,
}

impl Graph {
    pub(crate) fn empty(cpu: &str) -> Self {
        Self { nodes: Vec::new(), roots: Vec::new(), cpu: cpu.into(), os: host::os(), glibc: host::glibc() }
    }

    /// The edges that leave `start`, then those of the given types that lead on from there, the nearest first.
    fn edges_below(&self, start: usize, types: &[&str]) -> Vec<&Edge> {
        let (mut edges, mut seen, mut next) = (Vec::from_iter(&self.nodes[start].edges), BTreeSet::new(), 0);
        while let Some(node) = edges.get(next).map(|edge| edge.node) {
            edges.extend(
                self.nodes[node].edges.iter().filter(|edge| edge.is_any_of(types)).filter(|_| !seen.contains(&node)),
            );
            seen.insert(node);
            next += 1;
        }
        edges
    }

    /// `start`, and all that it reaches by edges of these types.
    pub fn closure(&self, start: usize, types: &[&str]) -> BTreeSet<usize> {
        let (mut reached, mut waiting) = (BTreeSet::new(), vec![start]);
        while let Some(node) = waiting.pop() {
            let edges = self.nodes[node].edges.iter().filter(|edge| edge.is_any_of(types));
            waiting.extend(reached.insert(node).then_some(edges).into_iter().flatten().map(|edge| edge.node));
        }
        reached
    }

    fn has_setting(&self, node: &Node, setting: &Setting) -> bool {
        if FLAGS.contains(&&*setting.name) {
            let own = node.flags.get(&setting.name).map_or("", String::as_str);
            return setting
                .values
                .iter()
                .flat_map(|flags| flags.split_whitespace())
                .all(|flag| own.split_whitespace().any(|own| own == flag));
        }
        host::platform_holds(setting, &self.cpu, &self.os).unwrap_or_else(|| {
            node.variants.get(&setting.name).map(Value::words).is_some_and(|own| {
                setting.values.iter().all(|value| value == "*" || own.contains(value))
                    && (!setting.is_whole || own.len() == setting.values.len())
            })
        })
    }

    fn provides(node: &Node, name: &str, versions: &Versions) -> bool {
        node.provides
            .iter()
            .flat_map(|text| Spec::new(text))
            .any(|own| own.root.name == name && own.root.versions.overlaps(versions))
    }

    fn meets(&self, index: usize, wish: &Wish) -> bool {
        let node = &self.nodes[index];
        let is_itself =
            wish.name.is_empty() || wish.name == node.name || host::compiler_name(&wish.name) == Some(&node.name);
        let is_language = LANGUAGES.contains(&&*wish.name) && node.compilers.contains_key(&wish.name);
        (is_itself && wish.versions.contains(&node.version)
            || is_language
            || Self::provides(node, &wish.name, &wish.versions))
            && wish.settings.iter().all(|setting| self.has_setting(node, setting))
            && wish.direct.iter().all(|direct| {
                // A compiler that is only linked to compiles nothing.
                let counts = |edge: &&Edge| host::compiler_name(&direct.name).is_none() || edge.types.contains("build");
                node.edges.iter().filter(counts).any(|edge| self.leads_to(edge, direct))
            })
    }

    fn leads_to(&self, edge: &Edge, wish: &Wish) -> bool {
        let name = &self.nodes[edge.node].name;
        (wish.name == *name || host::compiler_name(&wish.name) == Some(name) || edge.virtuals.contains(&wish.name))
            && wish.virtuals.iter().all(|name| edge.virtuals.contains(name))
            && self.meets(edge.node, wish)
    }

    pub(super) fn satisfies(&self, node: usize, spec: &Spec) -> bool {
        self.meets(node, &spec.root)
            && spec.below.iter().all(|wish| {
                host::implied_holds(wish, self.glibc.as_ref()).unwrap_or_else(|| {
                    self.edges_below(node, &["link", "run"]).iter().any(|edge| self.leads_to(edge, wish))
                })
            })
    }

    /// Whether it holds for the node or, if it has a name, for any below.
    pub(super) fn contains(&self, node: usize, spec: &Spec) -> bool {
        let is_it = |edge: &&Edge| self.leads_to(edge, &spec.root) && self.satisfies(edge.node, spec);
        self.satisfies(node, spec)
            || !spec.root.name.is_empty() && self.edges_below(node, &["link", "run"]).iter().any(is_it)
    }

    pub(super) fn applies<T>(&self, node: usize, declared: &Declared<T>) -> Result<bool> {
        Ok(declared.conditions()?.iter().all(|spec| self.satisfies(node, spec)))
    }

    /// The nearest node that has this name or stands for it.
    pub(super) fn find(&self, node: usize, name: &str) -> Option<usize> {
        let search = |types: &[&str]| {
            let is_it = |edge: &&Edge| self.nodes[edge.node].name == name || edge.virtuals.contains(name);
            self.edges_below(node, types).into_iter().find(is_it).map(|edge| edge.node)
        };
        let is_own = self.nodes[node].name == name || Self::provides(&self.nodes[node], name, &Versions::default());
        Some(node)
            .filter(|_| self.nodes[node].name == name)
            .or_else(|| search(&["link", "run"]))
            .or(is_own.then_some(node))
    }

    /// Keeps what the roots reach, puts it in order, and names each node. A cycle is given as its nodes.
    pub(super) fn settle(&mut self) -> Result<(), Vec<usize>> {
        fn visit(graph: &Graph, node: usize, path: &mut Vec<usize>, order: &mut Vec<usize>) -> Result<(), Vec<usize>> {
            if let Some(start) = path.iter().position(|&own| own == node) {
                return Err(path[start..].to_vec());
            }
            if !order.contains(&node) {
                path.push(node);
                graph.nodes[node].edges.iter().try_for_each(|edge| visit(graph, edge.node, path, order))?;
                order.extend(path.pop());
            }
            Ok(())
        }
        let mut order = Vec::new();
        self.roots.iter().try_for_each(|&root| visit(self, root, &mut Vec::new(), &mut order))?;
        let place = BTreeMap::from_iter(order.iter().enumerate().map(|(new, &old)| (old, new)));
        self.roots.iter_mut().for_each(|root| *root = place[root]);
        let old = std::mem::take(&mut self.nodes);
        for mut node in order.into_iter().map(|index| old[index].clone()) {
            node.edges.iter_mut().for_each(|edge| edge.node = place[&edge.node]);
            node.edges.sort_by_key(|edge| &self.nodes[edge.node].name);
            node.text = node.describe();
            let below = Vec::from_iter(node.edges.iter().map(|edge| &self.nodes[edge.node].hash));
            node.hash = blake3::hash(serde_json::json!([node.text, node.prefix, below]).to_string().as_bytes())
                .to_hex()[..32]
                .into();
            self.nodes.push(node);
        }
        Ok(())
    }
}
