//! Builds Pmodules blocks. Each module is installed as soon as it is whole, since the next may need it.

use std::collections::BTreeSet;

use hoist_engine::modules::ModuleTree;
use hoist_model::{ErrorKind, Result};
use hoist_recipes::block::{Block, Build, Builder, Destination, Options, Refresh, Stage};
use hoist_recipes::modules::Overlays;

use super::{Format, Lineage, Run, Target};
use crate::commands::input::Input;
use crate::setup;

impl Run<'_> {
    pub(super) fn build_block(&mut self, index: usize, input: &Input, targets: &[Target]) -> Result<()> {
        let (arguments, engine) = (self.arguments, self.engine.clone());
        let installs = targets.iter().any(|target| target.wants(Format::Module));
        let tree = self.tree_of_prefixes(installs)?;
        let selection = self.selection("a block")?;
        let block = Block::read(&input.path, None, None, &engine.reporter)?;
        let plan = block.plan(&input.versions, &selection, &engine.reporter)?;
        plan.skipped.iter().for_each(|skipped| {
            engine.reporter.note(&format!(
                "{}/{} (line {}) is skipped: {}",
                block.name, skipped.version, skipped.line, skipped.reason
            ))
        });
        self.problems.extend(
            plan.errors
                .into_iter()
                .map(|(version, error)| error.note(format!("this blocks only {}/{version}", block.name))),
        );
        let existing =
            |paths: &[std::path::PathBuf]| paths.iter().map(|path| setup::existing(path)).collect::<Result<_>>();
        let options = Options {
            sources: existing(&arguments.reading.sources)?,
            recipes: existing(&arguments.blocks.recipes)?,
            jobs: engine.threads,
            force: arguments.blocks.force,
            shows_output: arguments.verbose,
            makes_verbosely: false,
            refresh: Refresh::default(),
            distfiles: None,
            work_root: None,
            keeps_work: false,
            last_step: None,
            selection,
        };
        let (destination, overlays) = (
            Destination::Tree(tree.clone()),
            Overlays::named_root().map(|root| Overlays::read(Some(root))).transpose()?,
        );
        let builder = Builder {
            engine: &engine,
            destination: &destination,
            overlays: overlays.as_ref(),
            options: &options,
            waiting: Vec::new(),
        };
        let (lineage, mut done) = (Lineage { input: index, ..Lineage::default() }, BTreeSet::new());
        for build in &plan.builds {
            let places = destination.places(build, &options.selection.cpu)?;
            if !done.insert(places.id.clone()) {
                engine.reporter.note(&format!(
                    "{} (line {}) is skipped: an earlier variant has that name",
                    build.title(),
                    build.location.line
                ));
            } else if arguments.dry_run {
                let module =
                    hoist_model::Module { id: places.id, cpu: options.selection.cpu.clone(), ..Default::default() };
                self.announce(build, &tree, module, targets, &lineage)?;
            } else {
                let outcome = builder.build(&block, build, installs);
                match outcome.and_then(|built| {
                    built.map_or(Ok(()), |built| self.deliver(built, &tree, targets, lineage.clone()))
                }) {
                    Err(error) if error.kind == ErrorKind::Interrupted => return Err(error),
                    outcome => self.problems.extend(outcome.err()),
                }
            }
        }
        Ok(())
    }

    fn announce(
        &mut self,
        build: &Build,
        tree: &ModuleTree,
        module: hoist_model::Module,
        targets: &[Target],
        lineage: &Lineage,
    ) -> Result<()> {
        let loads = Vec::from_iter(build.dependencies().into_iter().map(|pair| pair.0)).join(" ");
        let action = match build.config.relstage {
            Stage::Removed => "would be removed".into(),
            Stage::Deprecated => "is deprecated, and would not be built".into(),
            _ => format!("would be built{}{loads}", if loads.is_empty() { "" } else { ", loading " }),
        };
        self.engine.reporter.note(&format!(
            "{} ({}/{}) {action}",
            build.title(),
            build.config.overlay,
            build.prefix_path()
        ));
        let is_built = matches!(build.config.relstage, Stage::Stable | Stage::Unstable);
        self.announce_module(tree, &module, if is_built { targets } else { &[] }, lineage)
    }
}
