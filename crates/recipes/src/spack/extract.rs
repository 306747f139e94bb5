//! Turns the resolver's choices into a graph.

use std::collections::{BTreeMap, HashMap};

use hoist_model::{Result, bad_input};

use super::condition::{ABSENT, Condition, Subject, Test, Value, Variable};
use super::graph::{self, Edge};
use super::host::{self, IMPLIED};
use super::preferences::External;
use super::problem::Reason;
use super::resolve::Resolver;
use super::spec::FLAGS;
use super::{Graph, Node, Repository};

type Chosen = HashMap<Variable, Value>;

fn place(node: &mut Node, external: &External) {
    (node.external, node.prefix, node.location) = (true, external.prefix.clone(), external.location.clone());
    node.compilers = external.compilers.clone();
}

/// Notes what each node provides, and where its recipe is.
pub(super) fn complete(graph: &mut Graph, repository: &Repository) -> Result<()> {
    for index in 0..graph.nodes.len() {
        let name = graph.nodes[index].name.clone();
        if repository.has(&name) || !graph.nodes[index].external {
            let (recipe, mut provides) = (repository.get(&name)?, Vec::new());
            for entry in &recipe.provides {
                provides.extend(graph.applies(index, entry)?.then(|| entry.what.specs.clone()).into_iter().flatten());
            }
            (graph.nodes[index].provides, graph.nodes[index].module) = (provides, repository.module(&name));
        }
    }
    Ok(())
}

impl Resolver<'_> {
    fn node(&self, name: &str, value: &Value, chosen: &Chosen) -> Result<Option<Node>> {
        let (Value::Release(version) | Value::External(version, _)) = value else { return Ok(None) };
        let (mut node, recipe) = (Node::new(name, version.clone()), self.repository.get(name)?);
        if let Value::External(_, index) = value {
            place(&mut node, self.externals(name)[*index]);
        }
        let word = |variable| if let Some(Value::Word(word)) = chosen.get(&variable) { word.as_str() } else { ABSENT };
        for variant in recipe.variant_names() {
            let is_member = |own: &String| word(Variable::Member(name.into(), variant.into(), own.clone())) == "true";
            let value = match word(Variable::Variant(name.into(), variant.into())) {
                ABSENT => continue,
                _ if recipe.is_multi(variant) => {
                    let mut members = Vec::from_iter(self.words(name, &recipe, variant).into_iter().filter(is_member));
                    members.sort();
                    graph::Value::Many(members)
                }
                word => word.parse().map_or(graph::Value::One(word.into()), graph::Value::Flag),
            };
            node.variants.insert(variant.into(), value);
        }
        let required = self
            .preferences
            .of(name)
            .flat_map(|entry| &entry.required)
            .filter(|one| !one.is_conflict && one.choices.len() == 1);
        let own = self
            .wishes()
            .filter(|wish| wish.name == name)
            .chain(required.map(|one| &one.choices[0].root))
            .flat_map(|wish| &wish.settings);
        for setting in own.chain(self.spec.root.settings.iter().filter(|setting| setting.is_passed_down)) {
            if FLAGS.contains(&&*setting.name) && !node.external {
                node.flags.entry(setting.name.clone()).or_insert(setting.values.join(" "));
            }
        }
        Ok(Some(node))
    }

    /// The inner error is what makes a cycle, to be forbidden in the next search.
    pub(super) fn extract(&self, chosen: &Chosen) -> Result<Result<Graph, (Condition, Reason)>> {
        let (mut graph, mut places) = (Graph::empty(&self.repository.cpu), BTreeMap::new());
        for (variable, value) in chosen {
            if let Variable::Package(name) = variable {
                places.insert(name.as_str(), graph.nodes.len());
                graph.nodes.extend(self.node(name, value, chosen)?);
            }
        }
        for (variable, value) in chosen {
            if let (Variable::Provider(name), Value::Word(provider)) = (variable, value) {
                places.extend(places.get(provider.as_str()).map(|&index| (name.as_str(), index)));
            }
        }
        for (language, compiler) in &self.compilers {
            let is_it = |node: &Node| node.name == compiler.wish.name && node.compilers == compiler.compilers;
            let index = graph.nodes.iter().position(is_it).unwrap_or_else(|| {
                let mut node = Node::new(&compiler.wish.name, compiler.version.clone());
                place(&mut node, compiler);
                graph.nodes.push(node);
                graph.nodes.len() - 1
            });
            places.insert(language, index);
        }
        complete(&mut graph, self.repository)?;
        graph.roots.extend(places.get(self.spec.root.name.as_str()));

        // An edge may make another's condition true.
        let (mut causes, mut has_grown) = (BTreeMap::new(), true);
        while std::mem::take(&mut has_grown) {
            for index in 0..graph.nodes.len() {
                let name = graph.nodes[index].name.clone();
                let Some(recipe) = (!graph.nodes[index].external).then(|| self.repository.get(&name)).transpose()?
                else {
                    continue;
                };
                for entry in recipe.depends_on.iter().filter(|entry| !entry.what.is_for_tests()) {
                    if !graph.applies(index, entry)? {
                        continue;
                    }
                    let wanted = entry.spec(&entry.what.spec)?.root.name;
                    let Some(&node) = places.get(wanted.as_str()).filter(|_| !IMPLIED.contains(&&*wanted)) else {
                        match IMPLIED.contains(&&*wanted) {
                            true => continue,
                            false => {
                                return Err(bad_input!(
                                    "{name} needs {wanted} under a condition that hoist cannot resolve"
                                )
                                .at(&entry.location())
                                .help(format!("add ^{wanted} to the spec")));
                            }
                        }
                    };
                    let virtual_name = Some(wanted).filter(|wanted| *wanted != graph.nodes[node].name);
                    let edges = &mut graph.nodes[index].edges;
                    let at = edges.iter().position(|edge| edge.node == node).unwrap_or(edges.len());
                    if at == edges.len() {
                        edges.push(Edge { node, ..Edge::default() });
                        let provided = virtual_name.iter().map(|own| {
                            Condition::Is(Variable::Provider(own.clone()), Test::word(&graph.nodes[node].name))
                        });
                        let when = Condition::all(provided)
                            .and(Condition::present(&name))
                            .and(self.applies(Subject { name: &name, version: None }, entry)?);
                        causes.insert((index, node), (when, entry.location()));
                    }
                    let edge = &mut graph.nodes[index].edges[at];
                    let before = edge.clone();
                    edge.types.extend(entry.what.types.iter().filter(|kind| *kind != "test").cloned());
                    edge.virtuals.extend(virtual_name);
                    has_grown |= *edge != before;
                }
            }
        }
        if let Err(cycle) = graph.settle() {
            let steps =
                Vec::from_iter(cycle.iter().zip(cycle.iter().cycle().skip(1)).map(|(&from, &to)| &causes[&(from, to)]));
            let names = Vec::from_iter(cycle.iter().chain(&cycle[..1]).map(|&node| graph.nodes[node].name.as_str()));
            let reason = Reason {
                text: format!("these need each other: {}", names.join(" -> ")),
                location: Some(steps[0].1.clone()),
            };
            return Ok(Err((Condition::all(steps.iter().map(|step| step.0.clone())), reason)));
        }
        let is_there = |name: &str| {
            graph
                .nodes
                .iter()
                .any(|node| node.name == name || node.edges.iter().any(|edge| edge.virtuals.contains(name)))
        };
        let is_exempt = |name: &str| IMPLIED.contains(&name) || host::LANGUAGES.contains(&name);
        if let Some(wish) = self.wishes().skip(1).find(|wish| !is_there(&wish.name) && !is_exempt(&wish.name)) {
            return Err(bad_input!("{} does not depend on {}", self.spec.root.name, wish.name)
                .help("turn on the variant that needs it, or leave it out"));
        }
        for node in graph.nodes.iter().filter(|node| !node.external) {
            if let Some(release) =
                self.repository.get(&node.name)?.release(&node.version).filter(|own| own.what.deprecated)
            {
                self.repository
                    .engine
                    .reporter
                    .warn(&bad_input!("{}@{} is deprecated", node.name, node.version).at(&release.location()));
            }
        }
        Ok(Ok(graph))
    }
}
