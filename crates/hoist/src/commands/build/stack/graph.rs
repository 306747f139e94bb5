//! Which unit needs which, over all kinds of recipe.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use hoist_model::{Dependency, Error, Relation, Result, Sense, bad_input, compare_versions, paths};
use hoist_recipes::outline::{ModuleOutline, Outline, PackageOutline};
use hoist_spec::{Requirement, glob, parse_dependencies};

use super::Stack;
use super::entries::Unit;
use super::host::FromHost;
use crate::commands::input::Kind;

#[derive(Clone, Default)]
pub struct Edges {
    /// Each with what it is needed for.
    pub needs: BTreeMap<usize, String>,
    /// Those that it loads if they are there. They give way where they would close a cycle.
    soft: BTreeSet<usize>,
    /// The BuildRequires that the stack meets.
    pub met: Vec<String>,
    /// The modules that it takes from outside the stack.
    pub outside: Vec<String>,
    pub from_host: FromHost,
    /// The stack's modules among a Spack graph's externals: by prefix, each with its name and its unit.
    pub externals: BTreeMap<PathBuf, (String, usize)>,
}

struct Offer<'a> {
    unit: usize,
    cpu: &'a str,
    provision: String,
    requires: &'a [String],
}

#[derive(Default)]
struct Index<'a> {
    by_name: HashMap<String, Vec<Offer<'a>>>,
    /// Those of `%files` that may stand for more than themselves.
    patterns: Vec<(&'a str, usize, &'a PackageOutline)>,
    modules: HashMap<&'a str, Vec<(usize, &'a ModuleOutline)>>,
    libraries: HashMap<&'a str, Vec<(usize, &'a ModuleOutline)>>,
    prefixes: HashMap<PathBuf, (String, usize)>,
    packages: HashMap<&'a str, Vec<usize>>,
}

fn parse(text: &str) -> Option<Dependency> {
    parse_dependencies(text, Relation::Requires, Sense::empty()).ok()?.pop()
}

fn suits(own: &str, wanted: &str) -> bool {
    own == wanted || own == "noarch"
}

impl<'a> Index<'a> {
    fn offer(&mut self, offer: Offer<'a>) {
        self.by_name.entry(offer.provision.split(' ').next().unwrap_or_default().into()).or_default().push(offer);
    }

    fn add(&mut self, unit: usize, outline: &'a Outline) {
        for package in &outline.packages {
            let provisions = package
                .provides
                .iter()
                .cloned()
                .chain(package.paths.iter().map(|path| path.trim_end_matches('/').into()));
            provisions.for_each(|provision| {
                self.offer(Offer { unit, cpu: &package.cpu, provision, requires: &package.requires })
            });
            self.patterns.extend(package.paths.iter().map(|pattern| (pattern.trim_end_matches('/'), unit, package)));
        }
        for own in &outline.modules {
            let (module, version) = (&own.module, paths::file_name(&own.called).split('-').next().unwrap_or_default());
            let flavoured = module.cuda.map(|major| format!("{}-cuda{major}", module.id.name));
            for name in
                flavoured.iter().chain([&module.id.name]).flat_map(|name| [name.clone(), format!("{name}-devel")])
            {
                self.offer(Offer { unit, cpu: &module.cpu, provision: format!("{name} = {version}"), requires: &[] });
            }
            self.modules.entry(&own.called).or_default().push((unit, own));
            module.provides.iter().for_each(|soname| self.libraries.entry(soname).or_default().push((unit, own)));
        }
    }

    /// The packages that together meet a requirement, each the newest that fits. `Err` has those that do not fit.
    fn meet(&self, text: &str, user: usize, cpu: &str) -> Result<Vec<(usize, &'a [String])>, BTreeSet<String>> {
        let Some(requirement) = parse(text).and_then(|wanted| Requirement::of(&wanted).ok()) else {
            return Err(BTreeSet::new());
        };
        let named = |name: &str| {
            self.by_name
                .get(name)
                .into_iter()
                .flatten()
                .filter(move |offer| offer.unit != user && suits(offer.cpu, cpu))
        };
        let offers = requirement.names().into_iter().flat_map(named).filter_map(|offer| {
            let provided = if offer.provision.starts_with('/') {
                Dependency::new(Relation::Provides, &offer.provision, Sense::empty())
            } else {
                parse(&offer.provision)?
            };
            Some((offer, vec![provided]))
        });
        let offers = Vec::from_iter(offers);
        let fitting = offers.iter().filter(|(_, own)| requirement.is_met(std::slice::from_ref(own)));
        // One that holds with nothing installed, as `(a if b)` does, asks for nothing.
        let newest = fitting
            .rev()
            .max_by(|one, other| compare_versions(&one.1[0].version, &other.1[0].version))
            .filter(|_| !requirement.is_met(&[]));
        if let Some((offer, _)) = newest {
            return Ok(vec![(offer.unit, offer.requires)]);
        } else if !offers.is_empty() && requirement.is_met(&[offers.iter().flat_map(|pair| pair.1.clone()).collect()]) {
            return Ok(offers.iter().map(|(offer, _)| (offer.unit, offer.requires)).collect());
        }
        // `%{_bindir}/*` does not make a package the source of /usr/bin/make.
        let is_unknown_path = text.starts_with('/') && !Path::new(text).exists();
        let covers =
            |pattern: &str| [text].into_iter().chain(paths::ancestors(text)).any(|path| glob::matches(pattern, path));
        let patterns = self
            .patterns
            .iter()
            .take(if is_unknown_path { usize::MAX } else { 0 })
            .filter(|own| own.1 != user && suits(&own.2.cpu, cpu) && covers(own.0));
        let nearest = patterns.max_by_key(|own| (own.0.len(), text.contains(&own.2.name)));
        nearest
            .map(|own| vec![(own.1, &own.2.requires[..])])
            .ok_or_else(|| offers.iter().map(|pair| pair.0.provision.clone()).collect())
    }
}

impl Stack<'_> {
    pub(super) fn edges(&self, units: &[Unit], outlines: &[Outline]) -> Result<Vec<Edges>> {
        let (mut index, mut written) = (Index::default(), HashMap::new());
        for (at, (unit, outline)) in units.iter().zip(outlines).enumerate() {
            index.add(at, outline);
            index.packages.entry(&unit.package).or_default().push(at);
            for module in outline.modules.iter().map(|own| &own.module) {
                index.prefixes.insert(
                    unit.arguments.module_tree(self.site)?.prefix(&module.id, &module.cpu),
                    (module.id.to_string(), at),
                );
            }
            let modules = outline
                .modules
                .iter()
                .filter(|_| unit.makes_modules() && !unit.is_any_of(&[Kind::Spack]))
                .map(|own| format!("{} {}", own.module.id, own.module.cpu));
            for identity in outline
                .packages
                .iter()
                .filter(|_| unit.makes_packages())
                .map(|package| package.identity.clone())
                .chain(modules)
            {
                if let Some(other) =
                    written.insert(identity.clone(), unit).filter(|other: &&Unit| other.package != unit.package)
                {
                    let name = identity.split(' ').next().unwrap_or_default();
                    return Err(bad_input!("two inputs would both write {name}: {} and {}", other.title, unit.title)
                        .help("build them into different directories"));
                }
            }
        }
        let mut all = Vec::from_iter((0..units.len()).map(|at| self.own_edges(at, units, &outlines[at], &index)));
        // A package is of no use without what it requires. What its own build needed comes along with it.
        for at in 0..units.len() {
            let (cpu, mut seen) = (units[at].cpu(), BTreeSet::new());
            let mut pending = Vec::from_iter(all[at].met.iter().flat_map(|text| index.meet(text, at, cpu)).flatten());
            while let Some((provider, requires)) = pending.pop() {
                for text in requires.iter().filter(|&text| seen.insert(text)) {
                    for (other, requires) in index.meet(text, at, cpu).unwrap_or_default() {
                        if !all[provider].needs.contains_key(&other) {
                            all[at].needs.entry(other).or_insert(text.clone());
                            pending.push((other, requires));
                        }
                    }
                }
            }
        }
        Ok(all)
    }

    fn own_edges(&self, at: usize, units: &[Unit], outline: &Outline, index: &Index) -> Edges {
        let (unit, mut edges) = (&units[at], Edges::default());
        let cpu = unit.cpu();
        for text in &outline.build_requires {
            match index.meet(text, at, cpu) {
                Ok(providers) => {
                    edges.needs.extend(providers.into_iter().map(|provider| (provider.0, text.clone())));
                    edges.met.push(text.clone());
                }
                Err(others) if others.is_empty() => {}
                Err(others) => self.engine.reporter.warn(
                    &bad_input!(
                        "{} needs {text}, and the stack has only {}",
                        unit.title,
                        Vec::from_iter(others).join(", ")
                    )
                    .help("the host must have it"),
                ),
            }
        }
        for needed in
            outline.build_requires.iter().filter(|text| !edges.met.contains(text)).filter_map(|text| parse(text))
        {
            edges
                .from_host
                .packages
                .extend(Requirement::of(&needed).iter().flat_map(Requirement::names).map(String::from));
        }
        for (name, hierarchy) in &outline.loads {
            let named = index.modules.get(name.as_str()).into_iter().flatten();
            let fitting = named.filter(|(_, own)| {
                suits(&own.module.cpu, cpu) && own.hierarchy.iter().all(|level| hierarchy.contains(level))
            });
            match fitting.max_by_key(|(_, own)| own.hierarchy.len()) {
                Some(&(provider, _)) => edges.needs.extend((provider != at).then(|| (provider, name.clone()))),
                None => edges.outside.push(name.clone()),
            }
        }
        for node in outline.graph.iter().flat_map(|graph| &graph.nodes).filter(|node| node.external) {
            if let Some(own) = index.prefixes.get(&node.prefix) {
                edges.needs.insert(own.1, node.name.clone());
                edges.externals.insert(node.prefix.clone(), own.clone());
            } else {
                edges.from_host.prefixes.insert(node.prefix.clone());
            }
        }
        for own in outline.modules.iter().filter(|_| unit.makes_modules()) {
            let is_same_cuda =
                |other: &ModuleOutline| other.module.cuda.zip(own.module.cuda).is_none_or(|(its, own)| its == own);
            let providers = own.needs.iter().filter_map(|soname| index.libraries.get(soname.as_str())).flatten();
            let fitting = providers.filter(|(provider, other)| {
                other.module.id.name != own.module.id.name
                    && other.module.cpu == own.module.cpu
                    && is_same_cuda(other)
                    && units[*provider].makes_modules()
            });
            edges.soft.extend(fitting.map(|pair| pair.0).filter(|&provider| provider != at));
        }
        for name in &unit.needs {
            let named = index.packages.get(name.as_str()).into_iter().flatten();
            let is_for_cpu = |other: &Unit| {
                !unit.runs_code()
                    || other.arguments.arch.is_empty()
                    || other.arguments.arch.iter().any(|own| own == cpu)
            };
            edges.needs.extend(named.filter(|&&other| is_for_cpu(&units[other])).map(|&other| (other, name.clone())));
        }
        edges
    }
}

/// Each unit comes after those that it needs. Only `roots`, and what they need, are listed.
pub fn order(units: &[Unit], edges: &mut [Edges], roots: impl Iterator<Item = usize>) -> Result<Vec<usize>> {
    let (mut order, mut is_seen, mut is_open) = (Vec::new(), vec![false; units.len()], vec![false; units.len()]);
    for root in roots {
        // Each open unit, with the needs that are yet to be followed.
        let (mut path, mut next) = (Vec::<(usize, Vec<usize>)>::new(), Some(root));
        loop {
            if let Some(at) = next.filter(|&at| is_open[at]) {
                return Err(cycle(
                    units,
                    edges,
                    Vec::from_iter(path.iter().map(|step| step.0).skip_while(|&other| other != at).chain([at])),
                ));
            } else if let Some(at) = next.filter(|&at| !std::mem::replace(&mut is_seen[at], true)) {
                is_open[at] = true;
                let soft = std::mem::take(&mut edges[at].soft).into_iter().filter(|&other| !is_open[other]);
                let soft = Vec::from_iter(soft.filter(|&other| !edges[other].needs.contains_key(&at)));
                edges[at].needs.extend(soft.into_iter().map(|other| (other, "its libraries".into())));
                path.push((at, edges[at].needs.keys().rev().copied().collect()));
            }
            let Some((at, pending)) = path.last_mut() else { break };
            next = pending.pop();
            if next.is_none() {
                is_open[*at] = false;
                order.push(*at);
                path.pop();
            }
        }
    }
    Ok(order)
}

fn cycle(units: &[Unit], edges: &[Edges], path: Vec<usize>) -> Error {
    let reasons =
        path.array_windows().map(|&[user, other]| format!("{} needs {}", units[user].title, edges[user].needs[&other]));
    bad_input!(
        "these need each other: {}",
        Vec::from_iter(path.iter().map(|&at| units[at].title.as_str())).join(" -> ")
    )
    .note(Vec::from_iter(reasons).join("\n"))
    .help("drop one of these needs, or build one of them alone and leave it out")
}
