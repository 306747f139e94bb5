//! `hoist show` for a Spack spec or lock file.

use std::collections::BTreeSet;
use std::sync::Arc;

use hoist_engine::Engine;
use hoist_engine::modules::ModuleTree;
use hoist_model::Result;
use hoist_recipes::spack::{self, Graph, Node, Preferences, Repository};
use serde_json::json;

use super::build::Blocks;
use super::input::Input;
use crate::setup;

pub fn resolve(
    engine: &Arc<Engine>,
    input: &Input,
    options: &Blocks,
    cpu: &str,
    tree: Option<&ModuleTree>,
) -> Result<(Repository, Graph)> {
    let repository = Repository::open(engine, &options.recipes, cpu)?;
    let graph = match input.name.to_string_lossy().strip_prefix("spack:") {
        Some(spec) => spack::resolve(
            &repository,
            &Preferences::read(options.externals.as_deref())?,
            tree.filter(|_| !options.fresh),
            spec,
        )?,
        None => spack::read_lock(&repository, &input.path)?,
    };
    Ok((repository, graph))
}

pub fn print(graph: &Graph, is_json: bool) -> Result<()> {
    if is_json {
        let describe = |node: &Node| {
            let edges = node.edges.iter().map(
                |edge| json!({"name": graph.nodes[edge.node].name, "types": edge.types, "virtuals": edge.virtuals}),
            );
            json!({
                "name": node.name,
                "version": node.version,
                "arch": graph.cpu,
                "variants": node.variants,
                "external": node.external.then_some(&node.prefix),
                "dependencies": Vec::from_iter(edges),
                "hash": node.hash,
            })
        };
        return setup::print_json(&json!({"packages": Vec::from_iter(graph.nodes.iter().rev().map(describe))}));
    }
    let (mut text, mut seen) = (String::new(), BTreeSet::new());
    let mut waiting = Vec::from_iter(graph.roots.iter().rev().map(|&root| (root, 0)));
    while let Some((index, depth)) = waiting.pop() {
        let node = &graph.nodes[index];
        if seen.insert(index) {
            let place =
                if node.external { format!("  (external, in {})", node.prefix.display()) } else { String::new() };
            text += &format!("{}{}{}{place}\n", "  ".repeat(depth), if depth > 0 { "^" } else { "" }, node.text);
            waiting.extend(node.edges.iter().rev().map(|edge| (edge.node, depth + 1)));
        }
    }
    setup::print_report(&text)
}
