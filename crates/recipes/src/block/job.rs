//! Runs one build's script, in one bash.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use hoist_engine::cache::Bucket;
use hoist_engine::prefix::Building;
use hoist_engine::sandbox::{Finished, Job, Messages, Sandbox, Wanted};
use hoist_engine::{scratch, unpack};
use hoist_model::paths::shell_quote;
use hoist_model::{Error, Location, Origin, Phase, Result, bad_input, failed, text};

use super::config::STEPS;
use super::sources::Finder;
use super::{Block, Build, Builder};
use crate::modules::Environment;

const VERSION_CONTROL: [&str; 9] =
    [".git", ".gitignore", ".gitattributes", ".gitmodules", ".svn", ".hg", ".hgignore", ".bzr", "CVS"];

fn quote(path: &Path) -> String {
    shell_quote(&path.to_string_lossy())
}

fn words(items: &[String]) -> String {
    Vec::from_iter(items.iter().map(|item| shell_quote(item))).join(" ")
}

/// What a job needs beside its block.
pub struct Setting<'a> {
    pub sandbox: &'a Sandbox,
    pub prefix: &'a Path,
    pub overlay_libraries: Option<PathBuf>,
}

/// A build whose sources are at hand.
pub struct Prepared {
    pub origins: Vec<(Origin, PathBuf)>,
    /// As the job sees it.
    pub work: PathBuf,
    title: String,
    script: (PathBuf, PathBuf),
    driver: String,
    log: PathBuf,
}

impl Builder<'_> {
    /// Gets the sources, and writes what bash is to run.
    pub(super) fn prepare(
        &self,
        block: &Block,
        build: &Build,
        environment: &Environment,
        setting: &Setting,
    ) -> Result<Prepared> {
        let (sandbox, config, options) = (setting.sandbox, &build.config, self.options);
        let label = build.module().replace('/', "-");
        let control = sandbox.build_directory().join(format!(".{label}"));
        let top = options.work_root.clone().unwrap_or(sandbox.build_directory().into());
        let work = top.join(&label);
        let (source, own_build) =
            (work.join("src"), work.join(if config.compile_in_sourcetree { "src" } else { "build" }));
        if options.work_root.is_some() {
            if !options.keeps_work {
                scratch::remove_all(&work)?;
            }
            fs_err::create_dir_all(&work)?;
            sandbox.share(&work, true);
        }
        [&control, &source, &own_build].into_iter().try_for_each(|directory| sandbox.create_directory(directory))?;
        sandbox.share(&block.directory, false);

        let script = text::read(&block.script)
            .map_err(|error| error.help("a block needs a script, even an empty one").tool_status(2))?;
        let outside = sandbox.environment();
        let more = |name: &str| outside.get(name).cloned();
        let stated_directory = Some(build.substitute(&config.download_dir, &more))
            .filter(|text| !text.is_empty())
            .map(|text| block.directory.join(text));
        let distfiles = options.distfiles.clone().map(|usual| stated_directory.clone().unwrap_or(usual));
        let directories = distfiles
            .iter()
            .chain(&options.sources)
            .cloned()
            .chain(stated_directory.filter(|_| sandbox.policy().disabled))
            .collect();
        let finder = Finder { engine: self.engine, block, directories, distfiles: distfiles.as_deref() };
        let shown_distfiles = self.offer_directories(&finder, sandbox, &control)?;
        // Only the usual prep uses the sources, so one that replaces it may do without.
        let replaces_prep = script.lines().any(|line| {
            line.trim_start().strip_prefix("pbuild::prep").is_some_and(|rest| rest.trim_start().starts_with('('))
        });
        let wants_sources = !replaces_prep
            && config.functions("prep").iter().any(|name| name == "pbuild::prep" || !name.starts_with("pbuild::p"));
        let (placing, origins) = if wants_sources {
            self.gather(build, &finder, sandbox, &control, &shown_distfiles)?
        } else {
            Default::default()
        };

        let mut driver = environment.as_shell(&outside);
        let exported = [
            ("PREFIX", format!("{}/", setting.prefix.display())),
            ("PMODULES_DISTFILESDIR", shown_distfiles.display().to_string()),
            ("PMODULES_TMPDIR", top.display().to_string()),
        ];
        for (name, value) in build.variables().into_iter().chain(exported) {
            let _ = writeln!(driver, "export {name}={}", shell_quote(&value));
        }
        let copy = control.join("build");
        let libraries = setting.overlay_libraries.clone().unwrap_or_default();
        let places = [
            ("SRC_DIR", &source),
            ("BUILD_DIR", &own_build),
            ("BUILD_ROOT", &work),
            ("BUILDBLOCK_DIR", &block.directory),
            ("BUILD_SCRIPT", &block.script),
        ];
        for (name, path) in places.into_iter().chain([
            ("hoist_script", &copy),
            ("hoist_program", &sandbox.own_program()?),
            ("hoist_overlay_libraries", &libraries),
        ]) {
            let _ = writeln!(driver, "{name}={}", quote(path));
        }
        let table = |pairs: Vec<(&str, String)>| {
            Vec::from_iter(pairs.iter().map(|(key, value)| format!("[{key}]={}", shell_quote(value)))).join(" ")
        };
        let described = vec![
            ("use_flags", format!(" {} ", config.use_flags.join(" "))),
            ("group", config.group.clone()),
            ("overlay", config.overlay.clone()),
            ("relstage", config.relstage.name().into()),
            ("suffix", config.suffix.clone()),
            ("systems", config.systems.join("\n")),
        ];
        let steps = &STEPS[..=STEPS.iter().position(|&step| Some(step) == options.last_step).unwrap_or(3)];
        let flag = |is_set: bool| if is_set { "1" } else { "" };
        let _ = write!(
            driver,
            "JOBS={} KernelName=Linux OS=Linux hoist_verbose={} hoist_resumes={} hoist_configure_with={} hoist_loaded={}\n\
             CONFIGURE_ARGS=({}) MODULE_DOCFILES=({}) hoist_steps=({})\ndeclare -A ModuleConfig=({}) hoist_functions=({})\n\
             hoist::place_sources() {{\n{placing}:\n}}\n{}",
            options.jobs,
            flag(options.makes_verbosely),
            flag(options.keeps_work && !options.force),
            config.configure_with,
            shell_quote(&environment.loaded.iter().map(|loaded| format!("{}\n", loaded.name)).collect::<String>()),
            words(&config.configure_args),
            words(&config.docfiles),
            steps.join(" "),
            table(described),
            table(STEPS.map(|step| (step, config.functions(step).join(" "))).into()),
            include_str!("../../data/block/library.bash"),
        );
        // The copy has plain line ends, however the script was saved.
        fs_err::write(sandbox.resolve(&copy, Wanted::Write)?, script)?;
        let in_cache = || self.engine.cache.directory(Bucket::Logs).join(format!("{label}-{}.log", std::process::id()));
        let in_block = Some(block.directory.join("pbuild.log"))
            .filter(|log| options.work_root.is_some() && fs_err::write(log, "").is_ok());
        Ok(Prepared {
            origins,
            work,
            title: build.title(),
            script: (copy, block.script.clone()),
            driver,
            log: in_block.unwrap_or_else(in_cache),
        })
    }

    /// Gives the directory in which the script finds its sources by name.
    fn offer_directories(&self, finder: &Finder, sandbox: &Sandbox, control: &Path) -> Result<PathBuf> {
        if let Some(real) = finder.distfiles {
            fs_err::create_dir_all(real)?;
            sandbox.share(real, false);
            return Ok(real.into());
        }
        let shown = control.join("distfiles");
        sandbox.create_directory(&shown)?;
        let host = sandbox.resolve(&shown, Wanted::Write)?;
        for directory in &finder.directories {
            let files = fs_err::read_dir(directory)?
                .flatten()
                .filter(|file| !file.file_name().as_encoded_bytes().starts_with(b"."));
            // Only files that the block names, since the directory may be the user's home.
            let words = text::read(&finder.block.script)?;
            let is_mentioned = |name: &str| {
                words.contains("PMODULES_DISTFILESDIR")
                    && (words.contains(name) || name.to_lowercase().contains(&finder.block.name.to_lowercase()))
            };
            for file in files.filter(|file| file.path().is_file() && is_mentioned(&file.file_name().to_string_lossy()))
            {
                offer(sandbox, &file.path(), &host.join(file.file_name()))?;
            }
        }
        Ok(shown)
    }

    /// Gives the body of the usual prep, and the files that it uses.
    fn gather(
        &self,
        build: &Build,
        finder: &Finder,
        sandbox: &Sandbox,
        control: &Path,
        distfiles: &Path,
    ) -> Result<(String, Vec<(Origin, PathBuf)>)> {
        let (mut body, mut origins, outside) = (String::new(), Vec::new(), sandbox.environment());
        let more = |name: &str| outside.get(name).cloned();
        let show = |path: &Path, name: &str| match finder.distfiles {
            Some(_) => Ok(path.to_owned()),
            None => offer(sandbox, path, &sandbox.resolve(distfiles, Wanted::Write)?.join(name.replace('/', "_")))
                .map(|()| distfiles.join(name.replace('/', "_"))),
        };
        let patch = |name: &str, location: &Location| {
            Finder::check_name(name, location)?;
            show(
                &finder.local(name).ok_or_else(|| {
                    bad_input!("the patch {name} is missing").at(location).help("put it in the block").tool_status(42)
                })?,
                name,
            )
        };
        for (index, source) in build.config.urls.iter().enumerate() {
            let directory = shell_quote(&source.unpack_dir);
            if let Some(file) = build.file_of(source, &more) {
                let (path, origin) = finder.obtain(&file)?;
                let (mut how, mut place) = (source.unpacker, show(&path, &file.name)?);
                let staged = control.join(index.to_string());
                let unpacked = (how == "tar")
                    .then(|| self.engine.unpack(&path, &file.name, &sandbox.resolve(&staged, Wanted::Write)?, None))
                    .transpose();
                // tar itself may know a format that hoist does not.
                if unpacked.map_err(|error| error.at(&source.location).tool_status(4))?.flatten().is_some() {
                    (how, place) = ("unpacked", staged);
                }
                let _ = writeln!(body, "hoist::place_source {how} {} {} {directory}", quote(&place), source.strip_dirs);
                origins.push((origin, path));
            }
            if !source.patch_file.is_empty() {
                let path = patch(&build.substitute(&source.patch_file, &more), &source.location)?;
                let _ = writeln!(body, "hoist::patch {} {} {directory}", quote(&path), source.patch_strip);
            }
        }
        for entry in &build.config.patch_files {
            let numbered = entry.rsplit_once(':').and_then(|(name, depth)| Some((name, depth.parse::<u32>().ok()?)));
            let (name, depth) = numbered.unwrap_or((entry, 1));
            let location = build.config.locations.get("patch_files+").unwrap_or(build.at("patch_files"));
            let _ = writeln!(body, "hoist::patch {} {depth}", quote(&patch(name, location)?));
        }
        Ok((body, origins))
    }

    /// `building` is `None` where the prefix is another build's, and is written as it stands.
    pub(super) fn run(&self, prepared: &Prepared, sandbox: &Sandbox, building: Option<&Building>) -> Result<()> {
        let (driver, marker) = (
            prepared.script.0.with_file_name("driver"),
            building.map_or(prepared.script.0.with_file_name("group"), |building| building.group_file.clone()),
        );
        fs_err::write(
            sandbox.resolve(&driver, Wanted::Write)?,
            format!("{}\nhoist_group_file={}\nhoist::main\n", prepared.driver, quote(&marker)),
        )?;
        prepared.log.parent().map_or(Ok(()), fs_err::create_dir_all)?;
        let (command, log) = (["bash", &driver.to_string_lossy()].map(String::from), Some(prepared.log.clone()));
        let command = building.map_or(command.to_vec(), |building| building.command(&[&command[0], &command[1]]));
        let messages = if self.options.shows_output { Messages::KeepAndShow(log) } else { Messages::Keep(log) };
        let task = self.engine.reporter.start(Phase::Build, &prepared.title, None);
        let finished = sandbox.run(&Job { captures_stdout: false, messages, ..Job::new(command) })?;
        drop(task);
        let is_done = sandbox
            .resolve(&marker, Wanted::Read)
            .is_ok_and(|path| fs_err::read(path).is_ok_and(|said| said == b"done\n"));
        if finished.status != 0 || !is_done {
            return Err(self.failure(prepared, &finished));
        }
        if !self.options.shows_output {
            finished
                .tail
                .lines()
                .filter_map(|line| line.strip_prefix("warning: "))
                .filter(|line| line.starts_with('$') || line.starts_with("the docfile"))
                .for_each(|line| self.engine.reporter.warn(&bad_input!("{line}")));
        }
        let _ = prepared.log.starts_with(self.engine.cache.root()).then(|| fs_err::remove_file(&prepared.log));
        Ok(())
    }

    fn failure(&self, prepared: &Prepared, finished: &Finished) -> Error {
        let (copy, real) = &prepared.script;
        let (status, end) =
            (finished.status, finished.end().replace(&*copy.to_string_lossy(), &real.to_string_lossy()));
        let mut error = match status {
            0 => failed!("the script of {} exited before its steps were done", prepared.title)
                .help("use return in a hook, not exit"),
            _ => failed!("building {} failed with status {status}", prepared.title),
        };
        let lines: Vec<_> = end.lines().collect();
        let named_line = |line: &&str| {
            line.split_once(&format!("{}:", real.display()))?
                .1
                .trim_start_matches(" line ")
                .split(':')
                .next()?
                .parse()
                .ok()
        };
        let hook_line = || {
            let hook = lines.last()?.split(' ').find(|word| word.starts_with("pbuild::"))?;
            let defines = |line: &str| {
                line.trim_start().strip_prefix(hook).is_some_and(|rest| rest.trim_start().starts_with('('))
            };
            Some(1 + text::read(real).ok()?.lines().position(defines)?)
        };
        if let Some(line) = lines.iter().rev().take(3).find_map(named_line).filter(|&line| line > 0).or_else(hook_line)
        {
            error = error.at(&Location { file: real.as_path().into(), line });
        }
        if !self.options.shows_output && !end.is_empty() {
            error = error
                .note(format!("its log ends:\n{end}"))
                .note(format!("the whole log is in {}", prepared.log.display()));
        }
        self.engine.sandbox.explain(error, &end, "install under $PREFIX").tool_status(status.clamp(1, 255) as u8)
    }
}

/// Lets the job read one file, by way of a symlink at `link`.
fn offer(sandbox: &Sandbox, file: &Path, link: &Path) -> Result<()> {
    let real = fs_err::canonicalize(file)?;
    if !sandbox.policy().is_secret(&real) {
        sandbox.share(&real, false);
        scratch::remove_all(link)?;
        fs_err::os::unix::fs::symlink(real, link)?;
    }
    Ok(())
}

/// Moves unpacked files to where a script wants them, as `tar --strip-components --exclude-vcs` would put them.
pub fn merge_stripped(unpacked: &Path, depth: usize, into: &Path) -> Result<()> {
    let mut walk = walkdir::WalkDir::new(unpacked).sort_by_file_name().into_iter();
    let mut tops = Vec::new();
    while let Some(found) = walk.next().transpose().map_err(std::io::Error::from)? {
        if VERSION_CONTROL.iter().any(|name| found.file_name() == *name) {
            if found.file_type().is_dir() {
                walk.skip_current_dir();
            }
            scratch::remove_all(found.path())?;
        } else if found.depth() == depth && found.file_type().is_dir() {
            tops.push(found.path().to_owned());
        }
    }
    if tops.is_empty() {
        return Err(
            failed!("the archive holds nothing {depth} directories down").help("set strip_dirs for this source")
        );
    }
    tops.iter().try_for_each(|top| unpack::merge(top, into))
}
