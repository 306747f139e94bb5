//! Runs a spec's steps.

use std::path::{Component, Path, PathBuf};
use std::time::UNIX_EPOCH;

use hoist_engine::cache::Bucket;
use hoist_engine::fetch::{is_url, redact};
use hoist_engine::sandbox::{Finished, Job, Messages, Wanted};
use hoist_engine::scratch;
use hoist_engine::unpack::HeadStart;
use hoist_model::{Compression, Error, Kind, Origin, Package, Phase, Relation, Result, Sense, failed, text};
use hoist_spec::{Line, Spec, Stage, Step, parse_dependencies, shell_quote, split_words};

use super::build_root::Clock;
use super::sources::hand_over;
use super::{Need, Recipe};
use crate::helpers::{CONTROL_VARIABLE, Prebuilt, STAGED_ARCHIVES};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StepOutput {
    /// In a log, whose end is shown if a step fails.
    Logged,
    /// On the standard error.
    Streamed,
    /// On the standard output and error, as rpmbuild has it.
    Inherited,
    /// As `Logged`, without rpmbuild's notices.
    Quiet,
}

pub struct Build {
    pub recipe: Recipe,
    /// Holds the scripts and what hoist's helpers need, as scripts see it.
    control: PathBuf,
    log: PathBuf,
    newest_source_time: Option<u64>,
    /// Source files that scripts may unpack by themselves.
    whole_sources: Vec<PathBuf>,
    /// Each source that the build got, with its file.
    pub(super) origins: Vec<(Origin, PathBuf)>,
    pub(super) prebuilt: Prebuilt,
    head_start: Option<HeadStart>,
}

impl Build {
    pub fn new(recipe: Recipe) -> Result<Self> {
        let package = &recipe.spec.main().package;
        let control =
            format!("{}/.{}-{}.hoist", recipe.spec.macros.value("_top_builddir")?, package.name, package.version);
        let log =
            recipe.engine.cache.directory(Bucket::Logs).join(format!("{}-{}.log", package.name, std::process::id()));

        let prebuilt = match recipe.request.is_native() {
            false => Prebuilt::Nothing,
            true if compiles(&recipe.spec) => Prebuilt::listed(&recipe.spec.arch, recipe.read_at),
            true => Prebuilt::Everything,
        };
        Ok(Self {
            recipe,
            control: control.into(),
            log,
            newest_source_time: None,
            whole_sources: Vec::new(),
            origins: Vec::new(),
            prebuilt,
            head_start: None,
        })
    }

    /// The host's path for one that a script sees.
    pub(super) fn host_path(&self, view: impl AsRef<Path>, wanted: Wanted) -> Result<PathBuf> {
        self.recipe.host.sandbox.resolve(view.as_ref(), wanted)
    }

    /// A path of the build, which is taken from the unpacked sources if it is relative.
    pub(super) fn build_path(&self, path: &str) -> Result<PathBuf> {
        let spec = &self.recipe.spec;
        Ok(Path::new(&spec.build_directory).join(spec.macros.value("buildsubdir")?).join(path))
    }

    /// Starts from an empty build directory.
    pub fn make_directories(&self) -> Result<()> {
        let spec = &self.recipe.spec;
        let parts = spec.macros.value("specpartsdir")?;
        scratch::remove_all(
            &self
                .host_path(if self.recipe.is_old_layout { &parts } else { &spec.build_directory }, Wanted::ReadLink)?,
        )?;
        self.recipe.host.sandbox.create_directory(parts.as_ref())
    }

    /// For `--build-in-place`: a symlink to `directory` stands for the unpacked sources.
    pub fn link_sources(&self, directory: &Path) -> Result<()> {
        self.recipe.spec.macros.set("buildsubdir", "%{NAME}-%{VERSION}");
        let link: PathBuf = self.build_path("")?.components().collect();
        scratch::remove_all(&link)?;
        self.recipe.host.sandbox.share(directory, true);
        Ok(fs_err::os::unix::fs::symlink(directory, link)?)
    }

    /// Gets the sources that the scripts name, and unpacks those of `%setup` if `%prep` is to run.
    /// `ahead` is the compression that the packages will get.
    pub fn gather_sources(&mut self, unpacks: bool, ahead: Option<Compression>) -> Result<()> {
        let Recipe { spec, host, engine, request, .. } = &self.recipe;
        let needs = self.recipe.source_needs()?;
        let may_download = request.is_native() || !spec.macros.is_true("_disable_source_fetch")?;
        let ahead = ahead.filter(|_| !compiles(spec));
        scratch::remove_all(&self.host_path(&self.control, Wanted::ReadLink)?)?;
        // All is found before anything is unpacked, so that a missing source shows at once.
        let mut obtained = Vec::new();
        for (source, need) in needs.declared.into_iter().filter(|(_, need)| *need != Need::No) {
            let unpackings = spec.archives().iter().filter(|&path| unpacks && *path == source.path).count();
            // rpmbuild leaves it to the script to miss a file.
            let is_optional = need == Need::Perhaps || !request.is_native() && unpackings == 0;
            match host.sources.obtain(&source, may_download) {
                Ok(path) => obtained.push((source, need, unpackings, path)),
                Err(error) if is_optional && error.notes.is_empty() => {
                    engine.reporter.note(&format!("going on without {}: {}", source.file_name, error.message));
                }
                Err(error) => return Err(error),
            }
        }
        for (source, mut need, unpackings, path) in obtained {
            let url = is_url(&source.origin).then(|| redact(&source.origin));
            self.origins.push((Origin { file: source.file_name.clone(), url, sha256: None }, path.clone()));
            for copy in 0..unpackings {
                let staged = self.control.join(STAGED_ARCHIVES).join(&source.file_name).join(copy.to_string());
                host.sandbox.create_directory(&self.control)?;
                let unpacked = engine.unpack(&path, &source.file_name, &self.host_path(staged, Wanted::Write)?, ahead);
                match unpacked.map_err(|error| error.at(&source.location))? {
                    Some(unpacked) => {
                        self.newest_source_time = self.newest_source_time.max(Some(unpacked.newest_mtime));
                        self.head_start = unpacked.head_start.or(self.head_start.take());
                    }
                    None => need = Need::Whole,
                }
            }
            if request.is_native() && need != Need::Unpacked {
                hand_over(&host.sandbox, &path, source.path.as_ref()).map_err(|error| error.at(&source.location))?;
                self.whole_sources.push(path);
            }
        }
        needs.others.iter().try_for_each(|pattern| host.sources.offer_matching(&host.sandbox, pattern))
    }

    /// The one time that the packages carry.
    pub(super) fn clock(&self) -> Result<Clock> {
        let from_changelog = self.recipe.spec.main().package.changelog.first().map(|entry| entry.time);
        // A bare date stands for its noon, which may not have come yet.
        let from_changelog = from_changelog.map(|time| if time % 86_400 == 43_200 { time - 43_200 } else { time });
        let time = hoist_model::clock::build_time(from_changelog.or(self.newest_source_time))?;
        Ok(Clock { time, started: self.recipe.read_at.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs()) })
    }

    /// Runs one step, if the spec has it.
    pub fn run(&mut self, stage: Stage) -> Result<()> {
        if stage == Stage::Install {
            self.enable_debug_packages()?;
        }
        if let Some(step) = self.recipe.spec.steps.get(&stage) {
            let finished = self.execute(stage, step)?;
            if stage == Stage::GenerateBuildRequires {
                let needs = parse_dependencies(
                    &String::from_utf8_lossy(&finished.stdout),
                    Relation::Requires,
                    Sense::FOUND_REQUIREMENT,
                );
                let needs = needs.map_err(|error| error.at(&step.location))?;
                self.recipe.spec.build_dependencies.extend(needs);
            }
        }
        match stage {
            Stage::Prep => self.note_prebuilt_files(),
            Stage::Install if !self.recipe.request.is_native() && self.recipe.spec.steps.contains_key(&stage) => {
                self.recipe.mark_root(self.recipe.spec.macros.value("buildroot")?.as_ref())
            }
            _ => Ok(()),
        }
    }

    /// Any binary that exists before `%build` came with the sources.
    fn note_prebuilt_files(&mut self) -> Result<()> {
        let directory = self.host_path(&self.recipe.spec.build_directory, Wanted::Read)?;
        self.prebuilt.add_sources(&directory, &self.whole_sources, self.recipe.engine.threads)
    }

    /// An installed rpm's macros do this by themselves.
    fn enable_debug_packages(&mut self) -> Result<()> {
        let Recipe { spec, has_host_macros, .. } = &mut self.recipe;
        let macros = spec.macros.clone();
        if spec.arch == "noarch" {
            macros.set("_enable_debug_packages", "0");
        }
        let is_wanted = macros.is_true("_enable_debug_packages")?
            && macros.is_defined("buildsubdir")
            && spec.steps.contains_key(&Stage::Install);
        let name = format!("{}-debuginfo", spec.main().package.name);
        let is_declared = spec.packages_as_declared().iter().any(|declared| declared.package.name == name);
        if *has_host_macros || !is_wanted || is_declared || matches!(self.prebuilt, Prebuilt::Everything) {
            return Ok(());
        }
        spec.add_part(Path::new("%debug_package"), "%{?debug_package}\n".into())
    }

    fn script(&self, stage: Stage, step: &Step) -> Result<(Vec<String>, String)> {
        let macros = &self.recipe.spec.macros;
        let name = if stage == Stage::GenerateBuildRequires { "buildrequires" } else { stage.name() };
        let first_defined = |names: &[&str]| {
            names.iter().find(|name| macros.is_defined(name)).map_or(Ok(String::new()), |name| macros.value(name))
        };
        let own = |part: &str| format!("__spec_{name}_{part}");
        let mut script = first_defined(&[&own("template"), &own("pre"), "___build_pre"])? + "\n";
        let subdirectory = macros.value("buildsubdir")?;
        if stage != Stage::Prep && !subdirectory.is_empty() {
            script += &format!("cd {}\n", shell_quote(&subdirectory));
        }
        script += &format!("{}\n{}\n", step.script(), first_defined(&[&own("post"), "___build_post"])?);
        Ok((split_words(&first_defined(&[&own("cmd"), "___build_cmd"])?)?, script))
    }

    fn execute(&self, stage: Stage, step: &Step) -> Result<Finished> {
        let Recipe { engine, host, request, spec, .. } = &self.recipe;
        let (mut command, script) = self.script(stage, step).map_err(|error| error.at(&step.location))?;
        let script_path = self.control.join(format!("{}.sh", stage.name()));
        host.sandbox.create_directory(&self.control)?;
        fs_err::write(self.host_path(&script_path, Wanted::Write)?, script)?;
        if stage == Stage::Install {
            self.prebuilt.save(&self.host_path(self.control.join(Prebuilt::FILE_NAME), Wanted::Write)?)?;
        }
        command.push(script_path.display().to_string());
        if request.output == StepOutput::Inherited {
            engine.reporter.echo(&format!("Executing(%{}): {}", stage.name(), command.join(" ")));
        }
        let time = self.clock()?.time.to_string();
        let environment = [
            ("SOURCE_DATE_EPOCH", time.clone()),
            ("RPM_BUILD_TIME", time),
            (CONTROL_VARIABLE, self.control.display().to_string()),
        ];
        let job = Job {
            environment: environment.map(|(name, value)| (name.to_owned(), value)).into(),
            captures_stdout: stage == Stage::GenerateBuildRequires,
            messages: self.messages()?,
            ..Job::new(command)
        };
        let task =
            engine.reporter.start(Phase::Build, &format!("%{} of {}", stage.name(), spec.main().package.name), None);
        let finished = host.sandbox.run(&job)?;
        drop(task);
        if finished.status != 0 {
            return Err(self.failure(stage, step, &finished));
        }
        Ok(finished)
    }

    fn messages(&self) -> Result<Messages> {
        Ok(match self.recipe.request.output {
            StepOutput::Inherited => Messages::Inherit,
            StepOutput::Streamed => Messages::Stderr,
            StepOutput::Logged | StepOutput::Quiet => {
                self.recipe.engine.cache.create()?;
                self.log.parent().map_or(Ok(()), fs_err::create_dir_all)?;
                Messages::Keep(Some(self.log.clone()))
            }
        })
    }

    fn failure(&self, stage: Stage, step: &Step, finished: &Finished) -> Error {
        let mut error = failed!("%{} failed with status {}", stage.name(), finished.status);
        if let Some((line, remedy)) = self.recipe.undefined_in_failure(&step.lines, &finished.tail) {
            error = error.at(&line.location).help(remedy);
        }
        error = error.at(failed_line(step, &finished.tail).map_or(&step.location, |line| &line.location));
        if finished.tail.is_empty() {
            return error;
        }
        let end = finished.end();
        error = error.note(format!("its log ends:\n{end}")).note(format!("the whole log is in {}", self.log.display()));
        self.recipe.engine.sandbox.explain(error, &end, "install under %{buildroot}")
    }

    /// Reads the parts of the spec that `%install` wrote.
    pub fn read_generated_parts(&mut self) -> Result<()> {
        let directory = PathBuf::from(self.recipe.spec.macros.value("specpartsdir")?);
        let entries = fs_err::read_dir(self.host_path(&directory, Wanted::Read)?).into_iter().flatten().flatten();
        let mut parts: Vec<_> = entries.map(|entry| directory.join(entry.file_name())).collect();
        parts.retain(|path| path.extension().is_some_and(|extension| extension == "specpart"));
        parts.sort();
        for part in parts {
            let text = text::read(&self.host_path(&part, Wanted::Read)?)?;
            self.recipe.spec.add_part(&part, text).map_err(|error| self.recipe.explain(error))?;
        }
        Ok(())
    }

    /// Frees the cores and the disk for writing `packages`, by dropping the unpacked sources if nothing needs them.
    pub fn make_room(&self, packages: &[Package]) -> Result<()> {
        self.head_start.iter().for_each(HeadStart::stop);
        let Recipe { spec, request, .. } = &self.recipe;
        let subdirectory = spec.macros.value("buildsubdir")?;
        if !request.is_native() || spec.steps.contains_key(&Stage::Clean) || !stays_inside(&subdirectory) {
            return Ok(());
        }
        let sources = self.host_path(Path::new(&spec.build_directory).join(subdirectory), Wanted::ReadLink)?;
        let mut entries = packages.iter().flat_map(|package| package.tree.values());
        let is_used =
            entries.any(|entry| matches!(&entry.kind, Kind::File(content) if content.path.starts_with(&sources)));
        if !is_used && sources.starts_with(self.recipe.engine.cache.root()) {
            scratch::remove_all(&sources)?;
        }
        Ok(())
    }

    /// Removes what a drop-in's finished build leaves behind, as rpmbuild does.
    pub fn remove_directories(&self) -> Result<()> {
        let spec = &self.recipe.spec;
        let (root, subdirectory) = (PathBuf::from(spec.macros.value("buildroot")?), spec.macros.value("buildsubdir")?);
        let has_default_clean = !spec.steps.is_empty() && !spec.steps.contains_key(&Stage::Clean);
        if has_default_clean && self.recipe.is_old_layout && self.recipe.owns_root(&root)? {
            scratch::remove_all(&root)?;
        }
        if !self.recipe.is_old_layout {
            return Ok(scratch::remove_all(spec.build_directory.as_ref())?);
        }
        scratch::remove_all(spec.macros.value("specpartsdir")?.as_ref())?;
        if stays_inside(&subdirectory) {
            scratch::remove_all(&Path::new(&spec.build_directory).join(subdirectory))?;
        }
        Ok(())
    }

    /// Drops the log of a build that went well.
    pub fn discard_log(&self) {
        let _ = fs_err::remove_file(&self.log);
    }
}

impl Drop for Build {
    fn drop(&mut self) {
        let _ = self.host_path(&self.control, Wanted::ReadLink).map(|control| scratch::remove_all(&control));
    }
}

fn compiles(spec: &Spec) -> bool {
    spec.steps.get(&Stage::Build).is_some_and(|step| step.commands().next().is_some())
}

fn stays_inside(subdirectory: &str) -> bool {
    !subdirectory.is_empty() && Path::new(subdirectory).components().all(|part| matches!(part, Component::Normal(_)))
}

/// The line whose command the shell traced last, if just one line reads like it.
fn failed_line<'a>(step: &'a Step, log: &str) -> Option<&'a Line> {
    let words = |text: &str| split_words(text).unwrap_or_default();
    let traced = words(log.lines().rev().find_map(|line| line.strip_prefix("+ "))?);
    let starting_with = |length: usize| {
        let mut lines = step.commands().filter(|line| words(&line.text).starts_with(&traced[..length]));
        lines.next().filter(|_| lines.next().is_none())
    };
    (1..=traced.len().min(4)).rev().find_map(starting_with)
}
