//! Builds Spack specs and lock files.

use hoist_model::Result;
use hoist_recipes::spack::{CHANGED_MEANWHILE, Installer, Repository};

use super::outputs::Output;
use super::{Format, Lineage, Run, Target};
use crate::commands::input::Input;
use crate::commands::show_spack;

impl Run<'_> {
    pub(super) fn build_spack(&mut self, index: usize, input: &Input, targets: &[Target]) -> Result<()> {
        let (arguments, engine) = (self.arguments, self.engine.clone());
        let installs = targets.iter().any(|target| target.wants(Format::Module));
        let tree = self.tree_of_prefixes(installs)?;
        let cpu = self.selection("a Spack package")?.cpu;
        let (repository, graph) = match self.supplies.graph.clone() {
            Some(graph) => (Repository::open(&engine, &arguments.blocks.recipes, &cpu)?, graph),
            None => show_spack::resolve(&engine, input, &arguments.blocks, &cpu, Some(&tree))?,
        };
        let options = arguments.spack_options(installs, self.supplies.externals.clone())?;
        let mut installer = Installer::new(&repository, &tree, &options, graph.clone())?;
        let (lineage, delivered) = (Lineage { input: index, ..Lineage::default() }, installer.delivered());
        if arguments.dry_run {
            for (node, module) in &installer.modules {
                let state = if installer.current(*node)?.is_some() { "is already installed" } else { "would be built" };
                engine.reporter.note(&format!("{} {state}", module.id));
                self.announce_module(&tree, module, if delivered.contains(node) { targets } else { &[] }, &lineage)?;
            }
            return Ok(());
        }
        let mut installed = installer.install();
        // Another build may have taken a name that was free, and this one then needs another.
        for _ in 0..graph.nodes.len() {
            if installed.as_ref().is_err_and(|error| error.message.starts_with(CHANGED_MEANWHILE)) {
                installer = Installer::new(&repository, &tree, &options, graph.clone())?;
                installed = installer.install();
            }
        }
        for (node, built) in installed? {
            if !built.is_new && installer.graph.roots.contains(&node) {
                engine.reporter.note(&format!("{} is already installed", built.module.id));
            }
            if delivered.contains(&node) {
                self.deliver(built, &tree, targets, lineage.clone())?;
            } else if built.is_new && installs {
                self.outputs.push(Output::of_module(&tree, built.module, None, lineage.clone()));
            }
        }
        Ok(())
    }
}
