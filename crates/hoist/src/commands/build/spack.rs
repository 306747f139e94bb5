//! Builds Spack specs and lock files.

use hoist_model::{Result, bad_input};
use hoist_recipes::spack::{Installer, Options};

use super::outputs::Output;
use super::{Format, Lineage, Run, Target};
use crate::commands::input::Input;
use crate::commands::show_spack;
use crate::setup;

impl Run<'_> {
    pub(super) fn build_spack(&mut self, index: usize, input: &Input, targets: &[Target]) -> Result<()> {
        let (arguments, engine) = (self.arguments, self.engine.clone());
        let installs = targets.iter().any(|target| target.wants(Format::Module));
        let tree = self.tree_of_prefixes(installs)?;
        let cpu = arguments.blocks.selection(&self.arches, &arguments.reading)?.cpu;
        if !arguments.dry_run && cpu != std::env::consts::ARCH {
            return Err(bad_input!("a Spack package is built on the CPU that it is for")
                .help(format!("run this on a {cpu} machine, with the same tree")));
        }
        let (repository, graph) = show_spack::resolve(&engine, input, &arguments.blocks, &cpu, Some(&tree))?;
        let options = Options {
            sources: arguments.reading.sources.iter().map(|path| setup::existing(path)).collect::<Result<_>>()?,
            mirrors: arguments.blocks.mirror.clone(),
            force: arguments.blocks.force,
            shows_output: arguments.verbose,
            installs,
        };
        let installer = Installer::new(&repository, &tree, &options, graph)?;
        let (lineage, delivered) = (Lineage { input: index, ..Lineage::default() }, installer.delivered());
        if arguments.dry_run {
            for (node, module) in &installer.modules {
                let state = if installer.current(*node)?.is_some() { "is already installed" } else { "would be built" };
                engine.reporter.note(&format!("{} {state}", module.id));
                self.announce_module(&tree, module, if delivered.contains(node) { targets } else { &[] }, &lineage)?;
            }
            return Ok(());
        }
        for (node, built) in installer.install()? {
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
