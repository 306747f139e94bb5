//! Reports and packages a prefix that a block or a Spack recipe built.

use std::path::Path;

use hoist_engine::fetch::Algorithm;
use hoist_engine::import;
use hoist_engine::modules::ModuleTree;
use hoist_model::{Entry, Field, Module, Origin, Package, Result, Tree, clock, paths};
use hoist_recipes::found::{self, Flavour};
use hoist_recipes::prefix::Built;

use super::outputs::Output;
use super::{Format, Lineage, Run, Target};

/// Where a package's module is, unless the user names a tree.
const PACKAGED_TREE: &str = "/opt/modules";

impl Run<'_> {
    pub(super) fn tree_of_prefixes(&self, installs: bool) -> Result<ModuleTree> {
        let has_tree = installs || self.arguments.writing.tree.is_some() || self.site.tree.is_some();
        if has_tree { self.arguments.module_tree(self.site) } else { ModuleTree::at(PACKAGED_TREE.as_ref()) }
    }

    pub(super) fn selection(&self, what: &str) -> Result<hoist_recipes::block::Selection> {
        let selection = self.arguments.blocks.selection(&self.arches, &self.arguments.reading)?;
        if !self.arguments.dry_run && selection.cpu != std::env::consts::ARCH {
            return Err(hoist_model::bad_input!("{what} is built on the CPU that it is for")
                .help(format!("run this on a {} machine, with the same tree, or pass --slurm", selection.cpu)));
        }
        Ok(selection)
    }

    /// For a dry run.
    pub(super) fn announce_module(
        &mut self,
        tree: &ModuleTree,
        module: &Module,
        targets: &[Target],
        lineage: &Lineage,
    ) -> Result<()> {
        for target in targets {
            self.write_packages(&[self.package_of(module, target)], target, &target.formats, lineage, &[])?;
            self.outputs.extend(
                target.wants(Format::Module).then(|| Output::of_module(tree, module.clone(), None, lineage.clone())),
            );
        }
        Ok(())
    }

    /// Each version is a package of its own, since modules are installed side by side.
    fn package_of(&self, module: &Module, target: &Target) -> Package {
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

    pub(super) fn deliver(
        &mut self,
        built: Built,
        tree: &ModuleTree,
        targets: &[Target],
        mut lineage: Lineage,
    ) -> Result<()> {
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
