//! Reads a `spack.lock` or a `spec.json`, which Spack has resolved already.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use hoist_model::{Location, Result, bad_input, text};
use serde::Deserialize;

use super::graph::{Edge, Value};
use super::host::IMPLIED;
use super::spec::FLAGS;
use super::version::Version;
use super::{Graph, Node, Repository, extract};

#[derive(Deserialize)]
struct Document {
    spec: Option<Nodes>,
    #[serde(default)]
    roots: Vec<Link>,
    #[serde(default)]
    concrete_specs: BTreeMap<String, Locked>,
}

#[derive(Deserialize)]
struct Nodes {
    nodes: Vec<Locked>,
}

#[derive(Deserialize)]
struct Locked {
    name: String,
    version: Version,
    hash: String,
    #[serde(default)]
    arch: serde_json::Value,
    #[serde(default)]
    parameters: BTreeMap<String, Value>,
    external: Option<External>,
    #[serde(default)]
    dependencies: Vec<Link>,
}

#[derive(Deserialize)]
struct External {
    path: PathBuf,
    #[serde(default)]
    extra_attributes: serde_json::Value,
}

#[derive(Deserialize)]
struct Link {
    hash: String,
    #[serde(default)]
    parameters: Kinds,
}

#[derive(Default, Deserialize)]
struct Kinds {
    deptypes: BTreeSet<String>,
    virtuals: BTreeSet<String>,
}

/// `head` is the start of the file.
pub fn is_lock(name: &Path, head: &[u8]) -> bool {
    let head = String::from_utf8_lossy(head).replace(char::is_whitespace, "");
    name.ends_with("spack.lock") || head.contains(r#""spack-lockfile""#) || head.contains(r#"{"spec":{"#)
}

pub fn read(repository: &Repository, path: &Path) -> Result<Graph> {
    let refuse =
        |what: String| bad_input!("{} {what}", path.display()).help("write it with Spack 1.0 or later, for this CPU");
    let document: Document = serde_json::from_str(&text::read(path)?).map_err(|error| {
        refuse(format!("cannot be read: {error}")).at(&Location { file: path.into(), line: error.line() })
    })?;
    let listed = document.spec.map_or(Vec::new(), |spec| spec.nodes);
    let roots = Vec::from_iter(
        document.roots.into_iter().map(|root| root.hash).chain(listed.first().map(|node| node.hash.clone())),
    );
    let all = Vec::from_iter(listed.into_iter().chain(document.concrete_specs.into_values()));
    let place = |hash: &String| {
        all.iter().position(|node| node.hash == *hash).ok_or_else(|| refuse(format!("lacks the spec {hash}")))
    };
    let mut graph = Graph { roots: roots.iter().map(place).collect::<Result<_>>()?, ..Graph::empty(&repository.cpu) };
    for locked in &all {
        let mut node = Node::new(&locked.name, locked.version.clone());
        let target = &locked.arch["target"];
        let is_arm = ["aarch64", "armv8", "neoverse"].iter().any(|word| target.to_string().contains(word));
        if !target.is_null() && is_arm != (repository.cpu == "aarch64") {
            return Err(refuse(format!("is for another CPU than {}", repository.cpu)));
        }
        for (name, value) in locked.parameters.iter().filter(|(name, _)| *name != "patches") {
            match FLAGS.contains(&name.as_str()) {
                true => {
                    node.flags.extend(Some((name.clone(), value.words().join(" "))).filter(|flags| !flags.1.is_empty()))
                }
                false => drop(node.variants.insert(name.clone(), value.clone())),
            }
        }
        if let Some(external) = &locked.external {
            (node.external, node.prefix) = (true, external.path.clone());
            node.compilers = serde_json::from_value(external.extra_attributes["compilers"].clone()).unwrap_or_default();
        }
        for link in &locked.dependencies {
            let edge = Edge {
                node: place(&link.hash)?,
                types: link.parameters.deptypes.clone(),
                virtuals: link.parameters.virtuals.clone(),
            };
            if edge.types.is_empty() {
                return Err(refuse("has dependencies in an older form".into()));
            }
            node.edges.extend(Some(edge).filter(|edge| !IMPLIED.contains(&&*all[edge.node].name)));
        }
        graph.nodes.push(node);
    }
    if graph.roots.is_empty() || graph.settle().is_err() {
        return Err(refuse("holds no spec, or a cycle".into()));
    }
    extract::complete(&mut graph, repository).map(|()| graph)
}
