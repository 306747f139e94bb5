//! Checks what was built against the site's nodes.

use std::collections::BTreeMap;

use hoist_gpu::check::{self, Settings};
use hoist_gpu::cpu;
use hoist_gpu::knowledge::Knowledge;
use hoist_gpu::stack::{Member, Root, Stack};
use hoist_model::{Distribution, Package, Result};

use crate::commands::check::columns;
use crate::site::Site;
use crate::verdicts::{Column, Table};

pub struct NodeCheck {
    columns: Vec<Column>,
    /// For each distribution and CPU, the classes that run it and what was built for it.
    stacks: BTreeMap<(String, String), (Vec<Column>, Stack)>,
}

/// A table, as a build reports it.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Verdict {
    pub text: String,
    pub json: serde_json::Value,
    pub failure: Option<hoist_model::Error>,
}

impl Verdict {
    pub fn outcome(all: &[Self]) -> Result<()> {
        let remedy = "all is written; to accept this, add a waiver to the site file, or name the classes that matter with --node";
        all.iter().find_map(|verdict| verdict.failure.clone()).map_or(Ok(()), |error| Err(error.help(remedy)))
    }
}

impl NodeCheck {
    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    pub fn new(given: &[String], site: &Site) -> Result<Self> {
        Ok(Self {
            columns: if given == ["none"] { Vec::new() } else { columns(given, site)? },
            stacks: BTreeMap::new(),
        })
    }

    /// `packages` are those of one build.
    pub fn add(&mut self, packages: &[Package], distribution: &Distribution, knowledge: &Knowledge) -> Result<()> {
        let cpu =
            packages.iter().map(|package| cpu::family(&package.arch)).find(|&cpu| cpu != "noarch").unwrap_or("noarch");
        // A class with another CPU, or an older distribution, gets another build.
        let is_meant = |Column { node, .. }: &&Column| {
            let is_older = node
                .glibc
                .as_ref()
                .zip(distribution.glibc.as_ref())
                .is_some_and(|(its, target)| its.is_older_than(target));
            node.cpu.as_deref().is_none_or(|its| its == cpu) && !is_older
        };
        let columns: Vec<_> = self.columns.iter().filter(is_meant).cloned().collect();
        if columns.is_empty() {
            return Ok(());
        }
        let (_, stack) =
            self.stacks.entry((distribution.name.clone(), cpu.into())).or_insert((columns, Stack::default()));
        let member = |package: &Package| {
            let (name, identity) = (format!("{} {}", package.name, package.version), Some(package.name.clone()));
            let (root, source) =
                (Root::Archive(stack.members.len()), format!("{} {cpu}", distribution.name).trim().to_owned());
            (Member { name, source, position: 0, root, base: "/prefix".into(), identity }, package.tree.clone())
        };
        stack.add(packages.iter().map(member).collect(), knowledge)
    }

    pub fn finish(self, knowledge: &Knowledge, site: &Site) -> Vec<Verdict> {
        let judge = |(columns, stack): (Vec<Column>, Stack)| {
            let nodes: Vec<_> = columns.iter().map(|column| column.node.clone()).collect();
            Table {
                rows: check::run(stack, &nodes, &Settings { knowledge, waivers: &site.waivers, is_complete: false }),
                columns,
            }
        };
        let tables = self.stacks.into_values().map(judge).filter(|table| !table.rows.is_empty());
        tables
            .map(|table| Verdict { text: table.text(Some(0)), json: table.json(), failure: table.outcome().err() })
            .collect()
    }
}
