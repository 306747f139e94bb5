//! Judges a stack against classes of nodes.

mod gpu;
mod libraries;
mod mixing;
mod symbols;
mod system;

use std::collections::{BTreeMap, HashSet};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::knowledge::{Knowledge, Pattern};
use crate::loader::Loader;
use crate::node::Node;
use crate::stack::Stack;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// Worth knowing, with no bearing on the verdict.
    Note,
    Native,
    Jit,
    Unknown,
    Fails,
}

impl Status {
    pub fn name(self) -> &'static str {
        ["note", "native", "JIT", "unknown", "fails"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    Cpu,
    Driver,
    GpuCode,
    Ptx,
    Glibc,
    Glibcxx,
    PageSize,
    Alignment,
    Stub,
    MixedCuda,
    MixedCudnn,
    Symbol,
    NcclPlugin,
    DriverLibrary,
    MissingLibrary,
    Shadowed,
    Unreadable,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub rule: Rule,
    pub status: Status,
    /// The first file that it holds for.
    pub file: String,
    /// How many others it holds for too.
    pub more_files: usize,
    pub reason: String,
    pub remedy: Option<String>,
    /// The reason of the waiver that covers it.
    pub waived: Option<String>,
}

impl Finding {
    fn new(rule: Rule, status: Status, reason: String) -> Self {
        Self { rule, status, file: String::new(), more_files: 0, reason, remedy: None, waived: None }
    }

    fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    /// A failure that rests on a guess is not one.
    fn unless(self, is_guess: bool) -> Self {
        if is_guess && self.status == Status::Fails { Self { status: Status::Unknown, ..self } } else { self }
    }

    pub fn is_failure(&self) -> bool {
        self.status == Status::Fails && self.waived.is_none()
    }
}

/// A failure that the site accepts. What it leaves out matches all.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Waiver {
    package: Option<Pattern>,
    node: Option<Pattern>,
    rule: Option<Rule>,
    file: Option<Pattern>,
    reason: String,
}

impl Waiver {
    fn covers(&self, package: &[&str], node: &Node, finding: &Finding) -> bool {
        let allows = |pattern: &Option<Pattern>, names: &[&str]| {
            pattern.as_ref().is_none_or(|pattern| names.iter().any(|name| pattern.matches(name)))
        };
        allows(&self.package, package)
            && allows(&self.node, &[&node.name])
            && allows(&self.file, &[&finding.file, hoist_model::paths::file_name(&finding.file)])
            && self.rule.is_none_or(|rule| rule == finding.rule)
    }
}

pub struct Cell {
    pub status: Status,
    /// The worst first.
    pub findings: Vec<Finding>,
}

impl Cell {
    pub fn is_failure(&self) -> bool {
        self.findings.iter().any(Finding::is_failure)
    }
}

pub struct Row {
    pub package: String,
    pub source: String,
    /// One for each node.
    pub cells: Vec<Cell>,
}

pub struct Settings<'a> {
    pub knowledge: &'a Knowledge,
    pub waivers: &'a [Waiver],
    /// The stack holds all that it needs but for the system's and the driver's libraries.
    pub is_complete: bool,
}

struct Judge<'a> {
    loader: Loader<'a>,
    knowledge: &'a Knowledge,
    is_complete: bool,
    /// The files that some other file is linked to.
    linked_to: HashSet<usize>,
}

/// Gives a row for each member that holds a binary.
pub fn run(stack: Stack, nodes: &[Node], settings: &Settings) -> Vec<Row> {
    let mut loader = Loader::resolve(stack, settings.knowledge);
    let plugins = mixing::nccl_plugins(&mut loader);
    let linked = loader.loads.iter().flatten().filter(|load| load.opened.is_none());
    let linked_to = linked.filter_map(|load| Some(load.found?.file)).collect();
    let judge = Judge { loader, knowledge: settings.knowledge, is_complete: settings.is_complete, linked_to };
    let stack = &judge.loader.stack;

    let mut anywhere: Vec<_> = (0..stack.files.len()).into_par_iter().map(|file| judge.on_any_node(file)).collect();
    plugins.into_iter().chain(judge.clashes()).for_each(|(file, finding)| anywhere[file].push(finding));
    let mut own_files = BTreeMap::<usize, Vec<usize>>::new();
    for (index, file) in stack.files.iter().enumerate() {
        file.member.into_iter().for_each(|member| own_files.entry(member).or_default().push(index));
    }
    let row = |(member, own): (usize, Vec<usize>)| {
        let member = &stack.members[member];
        let names: Vec<_> = [&member.name].into_iter().chain(&member.identity).map(String::as_str).collect();
        let cell = |node| {
            let mut findings = judge.package_on(&own, node, &anywhere);
            for finding in findings.iter_mut().filter(|finding| finding.status == Status::Fails) {
                let waiver = settings.waivers.iter().find(|waiver| waiver.covers(&names, node, finding));
                finding.waived = waiver.map(|waiver| waiver.reason.clone());
            }
            gather(findings)
        };
        Row { package: member.name.clone(), source: member.source.clone(), cells: nodes.iter().map(cell).collect() }
    };
    own_files.into_par_iter().map(row).collect()
}

impl Judge<'_> {
    fn on_any_node(&self, file: usize) -> Vec<Finding> {
        let unreadable = self.loader.stack.files[file].facts.problem.clone().map(|problem| {
            Finding::new(Rule::Unreadable, Status::Unknown, problem).remedy("get the file again from its source")
        });
        let rules = [self.stub(file), self.mixed_cuda(file), self.mixed_cudnn(file), self.symbols(file), unreadable];
        rules.into_iter().flatten().chain(self.absent(file)).chain(self.shadowed(file)).collect()
    }

    fn package_on(&self, own: &[usize], node: &Node, anywhere: &[Vec<Finding>]) -> Vec<Finding> {
        let files = &self.loader.stack.files;
        let about = |file: usize, finding| Finding { file: files[file].shown.clone(), ..finding };
        if let Some((file, finding)) = self.wrong_cpu(own, node) {
            return vec![about(file, finding)];
        }
        // A toolkit holds files for other CPUs too.
        let is_for_node =
            |&file: &usize| files[file].facts.binary.cpu.zip(node.cpu.as_deref()).is_none_or(|(own, its)| own == its);
        let mut judged = self.loader.closure(own.iter().copied().filter(is_for_node));
        judged.retain(|&file| files[file].member.is_none() || files[file].member == files[own[0]].member);
        let mut findings = self.gpu_findings(&judged, node);
        for file in judged {
            let of_file = self.system_findings(file, node).into_iter().chain(self.absent_from_driver(file, node));
            findings.extend(of_file.chain(anywhere[file].iter().cloned()).map(|finding| (file, finding)));
        }
        findings.into_iter().map(|(file, finding)| about(file, finding)).collect()
    }
}

/// Tells each thing once, however many files it holds for.
fn gather(findings: Vec<Finding>) -> Cell {
    let mut distinct = BTreeMap::new();
    for (order, finding) in findings.into_iter().enumerate() {
        let key = (finding.rule, finding.status, finding.waived.clone(), finding.reason.clone());
        distinct
            .entry(key)
            .and_modify(|(_, first): &mut (_, Finding)| first.more_files += 1)
            .or_insert((order, finding));
    }
    let mut findings: Vec<_> = distinct.into_values().collect();
    findings.sort_by_key(|(order, finding)| {
        (std::cmp::Reverse(finding.status), finding.waived.is_some(), finding.rule, *order)
    });
    let findings: Vec<_> = findings.into_iter().map(|(_, finding)| finding).collect();
    Cell { status: findings.first().map_or(Status::Native, |worst| worst.status.max(Status::Native)), findings }
}
