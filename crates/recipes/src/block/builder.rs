//! Takes one build of a block from its dependencies to its module.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hoist_engine::lock::Lock;
use hoist_engine::modules::{read_record, seal};
use hoist_engine::prefix::{self, Building};
use hoist_engine::sandbox::Sandbox;
use hoist_engine::scratch::{self, StagedDirectory};
use hoist_engine::{Engine, import};
use hoist_model::{Module, Origin, Result, Tree, failed, text};

use super::destination::Places;
use super::job::Setting;
use super::versions::{self, Wanted};
use super::{Block, Build, Destination, Selection, Stage};
use crate::linking::{self, Surroundings};
use crate::modules::{Environment, Overlays, dialect};
use crate::prefix::Built;

#[derive(Clone, Copy, Default)]
pub struct Refresh {
    pub replaces_modulefile: bool,
    pub clears_other_overlays: bool,
}

pub struct Options {
    pub selection: Selection,
    pub sources: Vec<PathBuf>,
    /// Trees of blocks in which to look for a missing dependency.
    pub recipes: Vec<PathBuf>,
    pub jobs: usize,
    pub force: bool,
    pub shows_output: bool,
    pub makes_verbosely: bool,
    pub refresh: Refresh,
    /// modbuild's: where sources are kept, where it works, whether that stays, and after which step it stops.
    pub distfiles: Option<PathBuf>,
    pub work_root: Option<PathBuf>,
    pub keeps_work: bool,
    pub last_step: Option<&'static str>,
}

pub struct Builder<'a> {
    pub engine: &'a Arc<Engine>,
    pub destination: &'a Destination,
    /// Pmodules' own, where there is one to take dependencies from.
    pub overlays: Option<&'a Overlays>,
    pub options: &'a Options,
    /// The modules whose builds wait for this one.
    pub waiting: Vec<String>,
}

impl Builder<'_> {
    /// `None` if the stage asks for no prefix. Unless `installs`, a prefix that is not there yet is built aside.
    pub fn build(&self, block: &Block, build: &Build, installs: bool) -> Result<Option<Built>> {
        let (cpu, reporter) = (&self.options.selection.cpu, &self.engine.reporter);
        let places = self.destination.places(build, cpu)?;
        let is_there = places.prefix.parent().is_some_and(Path::exists);
        let writes = installs && (is_there || matches!(build.config.relstage, Stage::Stable | Stage::Unstable));
        let _lock = writes.then(|| Lock::beside(&places.prefix, reporter)).transpose()?;
        if writes {
            prefix::restore(&places.prefix)?;
        }
        if build.config.relstage == Stage::Removed {
            let is_removed = installs && self.destination.remove(build, &places, cpu, reporter)?;
            reporter.note(&format!(
                "{} is removed{}",
                build.title(),
                if is_removed { "" } else { " by its relstage, so it is not built" }
            ));
            return Ok(None);
        }
        let (source, recipe, old) =
            (self.modulefile_text(block, build)?, self.fingerprint(block, build)?, read_record(&places.prefix)?);
        let is_installed = self.destination.is_installed(&places)?;
        let is_deprecated = build.config.relstage == Stage::Deprecated;
        // modbuild takes any whole prefix for done.
        let is_current = matches!(self.destination, Destination::Pmodules(_))
            || old.as_ref().is_some_and(|old| old.recipe == recipe);
        if is_deprecated || is_installed && is_current && !self.options.force {
            if !is_deprecated {
                self.check_stages(build)?;
            }
            let old = old.unwrap_or_default();
            let module = Module {
                recipe: old.recipe,
                links_to: old.links_to,
                ..self.describe(build, &places, source.as_deref(), &places.prefix)
            };
            if installs && (is_installed || matches!(self.destination, Destination::Pmodules(_))) {
                self.destination.publish(build, &places, &module, source.as_deref(), self.options.refresh)?;
            }
            reporter.note(&format!(
                "{} is {}",
                build.title(),
                if is_deprecated { "deprecated, so it is not built" } else { "already installed" }
            ));
            return Ok(is_installed.then(|| self.built(module, &places, None, Vec::new(), false)));
        }
        if let Destination::Tree(tree) = self.destination {
            tree.check_free(&places.id, cpu)?;
        }
        let sandbox = Sandbox::started(self.engine)?;
        let Some(made) = self.make(block, build, &places, &sandbox, installs)? else { return Ok(None) };
        let mut module = Module { recipe, ..self.describe(build, &places, source.as_deref(), made.stage.path()) };
        module.links_to = self.check_linking(build, &places, &module, source.as_deref(), &made)?;
        seal(&module, made.stage.path())?;
        if !installs {
            return Ok(Some(self.built(module, &places, Some((made.stage, sandbox)), made.origins, true)));
        }
        if source.is_none() {
            reporter.note(&format!("{} has no modulefile", block.directory.display()));
        }
        made.stage.publish(&places.prefix)?;
        self.destination.publish(build, &places, &module, source.as_deref(), self.options.refresh)?;
        Ok(Some(self.built(module, &places, None, made.origins, true)))
    }

    /// Installs into a prefix that is there already, as modbuild's `--parent-prefix` does.
    pub fn add_to(&self, block: &Block, build: &Build, prefix: &Path) -> Result<()> {
        let sandbox = Sandbox::started(self.engine)?;
        fs_err::create_dir_all(prefix)?;
        sandbox.share(prefix, true);
        let environment = self.load(block, build, &sandbox, None)?;
        self.run(
            &self.prepare(
                block,
                build,
                &environment,
                &Setting { sandbox: &sandbox, prefix, overlay_libraries: None },
            )?,
            &sandbox,
            None,
        )
    }

    fn built(
        &self,
        module: Module,
        places: &Places,
        held: Option<(StagedDirectory, Sandbox)>,
        origins: Vec<(Origin, PathBuf)>,
        is_new: bool,
    ) -> Built {
        let second = if let Destination::Tree(tree) = self.destination { tree.in_hierarchy(&module) } else { None };
        Built::new(module, &places.prefix, second.into_iter().chain([places.modulefile.clone()]), held, origins, is_new)
    }

    /// Runs the scripts. `None` if the user asked to stop before the installation.
    fn make(
        &self,
        block: &Block,
        build: &Build,
        places: &Places,
        sandbox: &Sandbox,
        installs: bool,
    ) -> Result<Option<Made>> {
        let environment = self.load(block, build, sandbox, None)?;
        let work = self.options.work_root.as_ref().map(|root| root.join(build.module().replace('/', "-")));
        let _lock = work.map(|work| Lock::beside(&work, &self.engine.reporter)).transpose()?;
        let overlay_libraries =
            matches!(self.destination, Destination::Pmodules(_)).then(|| places.install_root.join("lib64"));
        let setting = Setting { sandbox, prefix: &places.prefix, overlay_libraries };
        let mut jobs = vec![self.prepare(block, build, &environment, &setting)?];
        let is_whole = self.options.last_step.is_none();
        for sub in build.config.sub_packages.iter().filter(|_| is_whole) {
            let option = |name: &'static str| {
                sub.build_args.iter().filter_map(move |word| word.strip_prefix(name)).map(String::from)
            };
            let selection = Selection {
                variant: option("--variant=").next(),
                with: option("--with=").chain(build.hierarchy.clone()).collect(),
                ..self.options.selection.clone()
            };
            let inner = block
                .sub_package(&sub.name, &self.engine.reporter)
                .map_err(|error| error.note(format!("{} names it", sub.location)))?;
            let plan = inner.plan(&Wanted::Exactly(sub.version.clone()), &selection, &self.engine.reporter)?;
            plan.errors.into_iter().next().map_or(Ok(()), |(_, error)| Err(error))?;
            plan.skipped.iter().for_each(|skipped| {
                self.engine.reporter.note(&format!("{}/{} is skipped: {}", sub.name, skipped.version, skipped.reason))
            });
            for part in &plan.builds {
                jobs.push(self.prepare(
                    &inner,
                    part,
                    &self.load(&inner, part, sandbox, Some((build, &places.prefix)))?,
                    &setting,
                )?);
            }
        }
        let building = Building::start(sandbox, &places.prefix, installs)?;
        jobs.iter().try_for_each(|job| self.run(job, sandbox, Some(&building)))?;
        let (stage, work) = (building.finish()?, Vec::from_iter(jobs.iter().map(|job| job.work.clone())));
        if !is_whole {
            self.engine
                .reporter
                .note(&format!("stopped as asked, and nothing is installed; the work is in {}", work[0].display()));
            return Ok(None);
        }
        if self.options.work_root.is_some() && !self.options.keeps_work {
            work.iter().try_for_each(|work| scratch::remove_all(work))?;
        }
        let origins = jobs.into_iter().flat_map(|job| job.origins).collect();
        Ok(Some(Made {
            stage,
            environment,
            work: work.into_iter().chain([sandbox.build_directory().into()]).collect(),
            origins,
        }))
    }

    fn modulefile_text(&self, block: &Block, build: &Build) -> Result<Option<String>> {
        if !build.config.modulefile.is_empty() {
            let path = block.directory.join(&build.config.modulefile);
            return text::read(&path).map(Some).map_err(|error| error.at(build.at("modulefile")).tool_status(2));
        }
        let [_, package, release, major, minor, _] = versions::parts(&build.version).map(|pair| pair.1);
        let names = [
            format!("-{package}-{release}"),
            format!("-{package}"),
            format!("-{major}.{minor}"),
            format!("-{major}"),
            String::new(),
        ];
        names
            .iter()
            .map(|ending| block.directory.join(format!("modulefile{ending}")))
            .find(|path| path.is_file())
            .map(|path| text::read(&path))
            .transpose()
    }

    /// Covers the settings, the checksums, and each file of the block that is not only about the module.
    fn fingerprint(&self, block: &Block, build: &Build) -> Result<String> {
        let mut hasher = blake3::Hasher::new();
        let sums = build
            .config
            .urls
            .iter()
            .filter_map(|source| block.checksums.get(&build.file_of(source, &|_| None)?.name)?.text().ok());
        let subs = Vec::from_iter(block.parts_of(build, &self.options.selection).into_iter().map(|part| part.1.config));
        serde_json::to_writer(
            &mut hasher,
            &(&build.config, Vec::from_iter(sums), subs, &self.engine.sandbox.environment),
        )
        .map_err(|error| failed!("{error}"))?;
        for path in block.files() {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if !name.starts_with("modulefile") {
                hasher.update(name.as_bytes()).update_reader(fs_err::File::open(&path)?)?;
            }
        }
        Ok(hasher.finalize().to_hex()[..32].into())
    }

    /// `files` is where the prefix's files are for now.
    fn describe(&self, build: &Build, places: &Places, source: Option<&str>, files: &Path) -> Module {
        let roots = if let Destination::Tree(tree) = self.destination { vec![tree.hierarchy()] } else { Vec::new() };
        let (name, version, group, path) =
            (&build.name, &build.full_version(), &build.config.group, &build.modulefile_path());
        Module {
            id: places.id.clone(),
            cpu: self.options.selection.cpu.clone(),
            requires: build.runtime_dependencies(),
            in_hierarchy: (!build.hierarchy.is_empty()).then(|| format!("{group}/modulefiles/{path}")),
            stage: Some(build.config.relstage.name().into()),
            ..dialect::translate(
                source.unwrap_or_default(),
                &dialect::Context { name, version, group, path, roots: &roots, files },
            )
        }
    }

    /// Gives the modules that the prefix needs, by the names under which a tree keeps them.
    fn check_linking(
        &self,
        build: &Build,
        places: &Places,
        module: &Module,
        source: Option<&str>,
        made: &Made,
    ) -> Result<Vec<String>> {
        let mut tree: Tree = import::list(made.stage.path())?.0;
        self.engine.scan_tree(&mut tree)?;
        let mut reached = Default::default();
        if tree.values().any(|entry| entry.analysis.binary.is_some()) {
            let modules = self.modules(build)?;
            let mut at_run_time = modules.purged(Default::default());
            module.requires.iter().try_for_each(|name| modules.load(name, &mut at_run_time))?;
            let own = module
                .variables
                .iter()
                .filter(|variable| variable.name == "LD_LIBRARY_PATH")
                .map(|variable| places.prefix.join(&variable.path).display().to_string());
            let mut library_path = Vec::from_iter(own.chain(at_run_time.list("LD_LIBRARY_PATH")));
            if source.is_some_and(|text| text.contains("LD_LIBRARY_PATH")) {
                modules.run_script(module, made.stage.path(), &mut at_run_time)?;
                library_path.extend(at_run_time.list("LD_LIBRARY_PATH"));
            }
            let build_library_path =
                ["LD_LIBRARY_PATH", "LIBRARY_PATH"].iter().flat_map(|name| made.environment.list(name)).collect();
            let around = Surroundings {
                prefix: &places.prefix,
                stage: made.stage.path(),
                work: made.work.clone(),
                library_path,
                build_library_path,
                remedy: "add its module to runtime_deps",
            };
            reached = linking::check(self.engine, &tree, &around).map_err(|error| {
                error.at(&build.location).note(format!("{} is not installed", build.title())).tool_status(10)
            })?;
        }
        let is_needed = |loaded: &&crate::modules::Loaded| {
            module.requires.contains(&loaded.name)
                || loaded
                    .prefix
                    .as_ref()
                    .is_some_and(|prefix| reached.iter().any(|directory| directory.starts_with(prefix)))
        };
        Ok(made.environment.loaded.iter().filter(is_needed).map(|loaded| loaded.id.clone()).collect())
    }
}

struct Made {
    stage: StagedDirectory,
    environment: Environment,
    work: Vec<PathBuf>,
    origins: Vec<(Origin, PathBuf)>,
}
