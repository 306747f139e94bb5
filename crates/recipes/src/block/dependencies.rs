//! Loads a build's dependencies, and builds those that are missing.

use std::path::Path;

use hoist_engine::sandbox::Sandbox;
use hoist_model::{Result, bad_input, failed};

use super::versions::Wanted;
use super::{Block, Build, Builder, Destination, Options, Refresh, Selection, Stage};
use crate::modules::{Environment, Modules};

impl Builder<'_> {
    pub(super) fn modules(&self, build: &Build) -> Result<Modules<'_>> {
        let tree = if let Destination::Tree(tree) = self.destination { Some(tree) } else { None };
        // Without Pmodules, there is no overlay to switch on.
        let is_own = matches!(self.destination, Destination::Pmodules(_));
        let mut used = Vec::new();
        for name in build.config.use_overlays.iter().rev().map(String::as_str).chain(["base"]) {
            let overlay = self.overlays.map(|overlays| overlays.get(name)).filter(|found| is_own || found.is_ok());
            used.extend(overlay.transpose().map_err(|error| error.at(build.at("use_overlays")))?);
        }
        // A dependency that this run built may have gone into the module's own overlay.
        used.extend(self.overlays.filter(|_| is_own).and_then(|overlays| overlays.get(&build.config.overlay).ok()));
        Ok(Modules::new(tree, self.overlays, used, self.engine.sandbox.disabled))
    }

    /// Loads the dependencies, building those that are missing, and lets the job see them. A sub-package has a `parent`.
    pub(super) fn load(
        &self,
        block: &Block,
        build: &Build,
        sandbox: &Sandbox,
        parent: Option<(&Build, &Path)>,
    ) -> Result<Environment> {
        let modules = self.modules(build)?;
        let mut environment = modules.purged(sandbox.environment());
        for (name, _) in build.dependencies() {
            let key = ["runtime_deps", "build_requires"]
                .into_iter()
                .zip([&build.config.runtime_deps, &build.config.build_requires]);
            let location = build.at(key
                .into_iter()
                .find(|(_, listed)| listed.iter().any(|entry| entry.ends_with(name)))
                .map_or("group_deps", |pair| pair.0));
            if let Some((_, prefix)) = parent.filter(|(parent, _)| parent.module() == name) {
                [("PATH", "bin"), ("LD_LIBRARY_PATH", "lib")]
                    .iter()
                    .for_each(|(list, directory)| environment.prepend(list, &prefix.join(directory).to_string_lossy()));
                continue;
            }
            if !name.contains('/') {
                return Err(bad_input!("the dependency {name} has no version")
                    .at(location)
                    .help("write it as NAME/VERSION")
                    .tool_status(5));
            }
            let is_loaded = |environment: &Environment| environment.loaded.iter().any(|loaded| loaded.name == name);
            if !is_loaded(&environment) && modules.find(name, &environment).is_none() {
                self.build_dependency(block, build, name, &environment).map_err(|error| error.at(location))?;
                modules.refresh(&mut environment);
            }
            modules.load(name, &mut environment).map_err(|error| error.at(location).tool_status(5))?;
            let stage =
                environment.loaded.iter().find(|loaded| loaded.name == name).and_then(|loaded| loaded.stage.as_deref());
            check_stage(build, name, stage)?;
        }
        environment
            .directories()
            .iter()
            .chain(&modules.roots())
            .filter(|path| path.exists())
            .for_each(|path| sandbox.share(path, false));
        Ok(environment)
    }

    /// A module is promoted without a build, and then its dependencies must allow that too, where they are still there.
    pub(super) fn check_stages(&self, build: &Build) -> Result<()> {
        let modules = self.modules(build)?;
        let environment = modules.purged(Default::default());
        build
            .dependencies()
            .into_iter()
            .try_for_each(|(name, _)| check_stage(build, name, modules.stage(name, &environment).as_deref()))
    }

    fn build_dependency(&self, block: &Block, user: &Build, name: &str, environment: &Environment) -> Result<()> {
        let waiting = [&self.waiting[..], &[user.module()]].concat();
        if waiting.iter().any(|module| module == name) {
            return Err(bad_input!("these modules need each other: {} -> {name}", waiting.join(" -> "))
                .help("install one of them in another way")
                .tool_status(1));
        }
        let missing = |why: &str| {
            failed!("the module {name} is not installed, and {why}")
                .help("put its modulefile on MODULEPATH, or name the tree of its block with --recipes")
                .tool_status(1)
        };
        let (module, version) = name.split_once('/').unwrap_or_default();
        let directory = block.find_other(module, &self.options.recipes).ok_or_else(|| missing("no block builds it"))?;
        let (other, reporter) =
            (Block::read(&directory, Some(module), None, &self.engine.reporter)?, &self.engine.reporter);
        let selection = Selection { variant: None, with: Vec::new(), ..self.options.selection.clone() };
        let mut plan = other
            .plan(&Wanted::Exactly(version.into()), &selection, reporter)
            .map_err(|error| error.note(format!("{} needs {name}", user.module())))?;
        let is_loaded = |module: &String| environment.loaded.iter().any(|loaded| loaded.name == *module);
        plan.builds.retain(|build| {
            build.module() == name
                && build.hierarchy.iter().all(is_loaded)
                && matches!(build.config.relstage, Stage::Stable | Stage::Unstable)
        });
        let Some(build) = plan.builds.iter().max_by_key(|build| build.hierarchy.len()) else {
            return Err(plan.errors.pop().map_or_else(
                || missing(&format!("{} does not build it here", directory.display())),
                |(_, error)| error,
            ));
        };
        check_stage(user, name, Some(build.config.relstage.name()))?;
        reporter.note(&format!("{} needs {name}, which is built first", user.module()));
        let (sources, recipes, distfiles, work_root) = (
            self.options.sources.clone(),
            self.options.recipes.clone(),
            self.options.distfiles.clone(),
            self.options.work_root.clone(),
        );
        let options = Options {
            selection,
            sources,
            recipes,
            distfiles,
            work_root,
            force: false,
            keeps_work: false,
            last_step: None,
            refresh: Refresh::default(),
            ..*self.options
        };
        Builder { options: &options, waiting, ..*self }
            .build(&other, build, true)
            .map(drop)
            .map_err(|error| error.tool_status(1))
    }
}

/// A module that has no stage, as those of other tools have none, suits any.
fn check_stage(build: &Build, dependency: &str, stage: Option<&str>) -> Result<()> {
    match (build.config.relstage, stage) {
        (Stage::Stable, Some(its @ ("unstable" | "deprecated"))) | (Stage::Unstable, Some(its @ "deprecated")) => Err(
            bad_input!("{} cannot be {}, since {dependency} is {its}", build.module(), build.config.relstage.name())
                .at(build.at("relstage"))
                .help("change one of the two stages, or use another version of the dependency")
                .tool_status(5),
        ),
        _ => Ok(()),
    }
}
