//! Builds Pmodules blocks. Each module is installed as soon as it is whole, since the next may need it.

use std::collections::BTreeSet;
use std::path::Path;

use hoist_engine::fetch::Algorithm;
use hoist_engine::import;
use hoist_engine::modules::ModuleTree;
use hoist_model::{Entry, ErrorKind, Field, Origin, Package, Result, Tree, bad_input, clock, paths};
use hoist_recipes::block::{Block, Build, Builder, Built, Destination, Options, Refresh, Stage};
use hoist_recipes::found::{self, Flavour};
use hoist_recipes::modules::Overlays;

use super::outputs::Output;
use super::{Format, Lineage, Run, Target};
use crate::commands::input::Input;
use crate::setup;

/// Where a package's module is, unless the user names a tree.
const PACKAGED_TREE: &str = "/opt/modules";

impl Run<'_> {
    pub(super) fn build_block(&mut self, index: usize, input: &Input, targets: &[Target]) -> Result<()> {
        let (arguments, engine) = (self.arguments, self.engine.clone());
        let installs = targets.iter().any(|target| target.wants(Format::Module));
        let has_tree = installs || arguments.writing.tree.is_some() || self.site.tree.is_some();
        let tree = if has_tree { self.module_tree()? } else { ModuleTree::at(PACKAGED_TREE.as_ref())? };
        let selection = arguments.blocks.selection(&self.arches, &arguments.reading)?;
        if !arguments.dry_run && selection.cpu != std::env::consts::ARCH {
            return Err(bad_input!("a block is built on the CPU that it is for")
                .help(format!("run this on a {} machine, with the same tree", selection.cpu)));
        }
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
        for target in targets.iter().filter(|_| matches!(build.config.relstage, Stage::Stable | Stage::Unstable)) {
            self.write_packages(&[self.package_of(&module, target)], target, &target.formats, lineage, &[])?;
            self.outputs.extend(
                target.wants(Format::Module).then(|| Output::of_module(tree, module.clone(), None, lineage.clone())),
            );
        }
        Ok(())
    }

    /// Each version is a package of its own, since modules are installed side by side.
    fn package_of(&self, module: &hoist_model::Module, target: &Target) -> Package {
        let or = |text: &str, usual: &str| if text.is_empty() { usual } else { text }.to_owned();
        let id = &module.id;
        let fields = [
            (Field::Summary, or(&module.summary, &id.to_string())),
            (Field::Description, format!("The module {id}, with its modulefile.")),
            (Field::License, self.arguments.naming.license.clone().unwrap_or(or(&module.license, "Unknown"))),
            (Field::Url, module.url.clone()),
        ];
        let release = self.arguments.naming.release.as_deref().unwrap_or("1").to_owned()
            + target.distribution.macro_text("dist").unwrap_or_default();
        let (name, version, arch) =
            (format!("module-{}-{}", id.name, id.version), id.version.replace('-', "."), module.cpu.clone());
        Package {
            name,
            version,
            release,
            arch,
            fields: fields.into_iter().filter(|field| !field.1.is_empty()).collect(),
            ..Package::default()
        }
    }

    fn deliver(&mut self, built: Built, tree: &ModuleTree, targets: &[Target], mut lineage: Lineage) -> Result<()> {
        let hash = |(origin, path): &(Origin, std::path::PathBuf)| {
            Ok(Origin { sha256: Some(Algorithm::Sha256.of_file(path, &Default::default())?), ..origin.clone() })
        };
        lineage.sources =
            built.origins.iter().filter(|_| self.arguments.writing.sbom).map(hash).collect::<Result<_>>()?;
        let (mut files, time) = (import::list(&built.files)?.0, clock::build_time(None)?);
        let size = files.values().map(Entry::size).sum();
        self.engine.scan_tree(&mut files)?;
        let absolute = |path: &Path| path.to_string_lossy().into_owned();
        let prefix = absolute(&built.prefix);
        let mut all: Tree = files.into_iter().map(|(path, entry)| (format!("{prefix}/{path}"), entry)).collect();
        for (path, text) in &built.modulefiles {
            all.insert(absolute(path), self.made.add(text.as_bytes())?);
        }
        hoist_recipes::prefix::add_directories(&mut all, time, |directory| {
            directory == prefix || paths::below(directory, &prefix).is_some()
        });
        for entry in all.values_mut() {
            (entry.mtime, entry.analysis.is_prebuilt) = (time, false);
        }
        for target in targets {
            let mut packages =
                [Package { tree: all.clone(), build_time: Some(time), ..self.package_of(&built.module, target) }];
            self.check_platform(&packages, &target.distribution)?;
            self.nodes.add(&packages, &target.distribution, &self.knowledge)?;
            if target.wants(Format::Module) {
                self.outputs.push(Output {
                    size: Some(size),
                    ..Output::of_module(tree, built.module.clone(), None, lineage.clone())
                });
            }
            if target.formats != [Format::Module] {
                found::complete(&mut packages[0], "");
                found::add_dependencies(&mut packages, &Flavour::default())?;
                found::leave_to_modules(&mut packages[0], &built.module.links_to);
                self.settle_dependencies(&mut packages)?;
                let lists =
                    built.module.variables.iter().filter(|variable| variable.is_list && variable.name != "MANPATH");
                let search_paths = Vec::from_iter(
                    lists.map(|variable| (variable.name.clone(), format!("{prefix}/{}", variable.path))),
                );
                self.write_packages(&packages, target, &target.formats, &lineage, &search_paths)?;
            }
        }
        self.open_blocks.extend((!self.gathered.is_empty()).then_some(built));
        Ok(())
    }
}
