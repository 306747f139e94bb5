//! `hoist modbuild`, which is also the interpreter of a block's script.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use hoist_engine::{Engine, fetch, sandbox};
use hoist_model::{Error, ErrorKind, Result, bad_input};
use hoist_recipes::block::versions::Wanted;
use hoist_recipes::block::{Block, Builder, Destination, Options, Refresh, Selection};
use hoist_recipes::modules::Overlays;

use crate::console::{Console, Style};
use crate::site::Site;
use crate::{diagnostics, setup};

const MOST_USUAL_JOBS: usize = 10;

/// Builds a Pmodules block into the overlays of Pmodules.yaml.
#[derive(Parser)]
#[command(name = "modbuild", version, no_binary_name = true, args_override_self = true, arg_required_else_help = true)]
struct Arguments {
    /// The block's script [default: ./build], then versions, patterns for them, or NAME/VERSION
    operands: Vec<String>,
    /// The system's name, for `systems`
    #[arg(long)]
    system: Option<String>,
    /// Only the builds with this compiler, MPI or HDF5
    #[arg(long, value_name = "NAME/VERSION")]
    with: Vec<String>,
    #[arg(long)]
    variant: Option<String>,
    /// Instead of files/config.yaml
    #[arg(long, value_name = "FILE")]
    config_file: Option<PathBuf>,
    /// Where sources are kept
    #[arg(long, value_name = "DIR", env = "PMODULES_DISTFILESDIR")]
    distdir: Option<PathBuf>,
    /// Where to build [default: /var/tmp/$USER]
    #[arg(long, value_name = "DIR", env = "PMODULES_TMPDIR")]
    tmpdir: Option<PathBuf>,
    /// Stop after this step, and install nothing
    #[arg(long)]
    prep: bool,
    #[arg(long)]
    configure: bool,
    #[arg(long)]
    compile: bool,
    /// Do all steps (the default)
    #[arg(long, alias = "all")]
    install: bool,
    /// Build even if the module is installed
    #[arg(short, long)]
    force_rebuild: bool,
    /// The same, and replace the modulefile
    #[arg(long)]
    clean_install: bool,
    #[arg(long)]
    update_modulefiles: bool,
    /// Delete the module's modulefile in other overlays but base
    #[arg(long)]
    cleanup_modulefiles: bool,
    /// Say what would be done
    #[arg(long, alias = "check-mode")]
    dry_run: bool,
    #[arg(short, long, value_name = "N")]
    jobs: Option<usize>,
    /// Keep the work directory, and skip the steps that are done in it
    #[arg(long, aliases = ["disable-cleanup-build", "disable-cleanup-src"])]
    disable_cleanup: bool,
    #[arg(short, long, alias = "debug")]
    verbose: bool,
    /// Stop at the first version that fails
    #[arg(long)]
    exit_on_error: bool,
    /// Install into this prefix, as a sub-package
    #[arg(long, value_name = "DIR")]
    parent_prefix: Option<PathBuf>,
}

pub fn run(words: &[String]) -> ExitCode {
    let arguments = match Arguments::try_parse_from(words) {
        Ok(arguments) => arguments,
        Err(usage) => return usage.print().map_or(1, |()| usage.use_stderr().into()).into(),
    };
    let mut problems = Vec::new();
    if let Err(error) = build(&arguments, &mut problems) {
        problems.push(error);
    }
    problems.iter().for_each(|error| anstream::eprintln!("{}", diagnostics::render_error(error)));
    let status = |error: &Error| {
        if error.kind == ErrorKind::Interrupted { setup::INTERRUPTED_STATUS } else { error.tool_status.unwrap_or(1) }
    };
    problems.first().map_or(0, status).into()
}

fn build(arguments: &Arguments, problems: &mut Vec<Error>) -> Result<()> {
    let is_script = |word: &&String| Path::new(word).is_file() || Path::new(word).join("build").is_file();
    let given = arguments.operands.first().filter(is_script);
    let script = std::path::absolute(given.map_or(".", String::as_str))?;
    let script = if script.is_dir() { script.join("build") } else { script };
    let wishes = &arguments.operands[usize::from(given.is_some())..];

    let overlays = Overlays::read(Overlays::named_root())?;
    let options = options(arguments, &overlays)?;
    let sandbox = sandbox::Policy { disabled: setup::sandbox_variable()? != Some(true), ..Default::default() };
    let (cache, reporter) = (setup::cache(&Site::default())?, Console::new(Style::Lines).reporter());
    let engine = Arc::new(Engine {
        cache,
        reporter,
        threads: options.jobs,
        fetch: fetch::Policy::default(),
        sandbox,
        signing_key: None,
    });
    let destination = Destination::Pmodules(overlays);
    let overlays = if let Destination::Pmodules(overlays) = &destination { Some(overlays) } else { None };
    let builder =
        Builder { engine: &engine, destination: &destination, overlays, options: &options, waiting: Vec::new() };
    setup::while_building(&engine, || {
        for wish in wishes.iter().map(|wish| Some(wish.as_str())).chain(wishes.is_empty().then_some(None)) {
            let (name, version) = wish
                .and_then(|wish| wish.split_once('/'))
                .map_or((None, wish), |(name, version)| (Some(name), Some(version)));
            let mut block =
                Block::read(&script.with_file_name(""), name, arguments.config_file.as_deref(), &engine.reporter)?;
            block.script = block.directory.join(script.file_name().unwrap_or_default());
            let plan =
                block.plan(&version.map_or(Ok(Wanted::All), Wanted::new)?, &options.selection, &engine.reporter)?;
            plan.skipped.iter().for_each(|skipped| {
                engine.reporter.note(&format!("{}/{} is skipped: {}", block.name, skipped.version, skipped.reason))
            });
            problems.extend(plan.errors.into_iter().map(|(_, error)| error));
            for build in &plan.builds {
                if problems.iter().any(|problem| arguments.exit_on_error || problem.kind == ErrorKind::Interrupted) {
                    return Ok(());
                }
                let outcome = match &arguments.parent_prefix {
                    _ if arguments.dry_run => destination.places(build, &options.selection.cpu).and_then(|places| {
                        let loads = String::from_iter(build.dependencies().iter().map(|(name, _)| format!(" {name}")));
                        setup::print(&format!(
                            "{} ({}): {}{}{loads}\n",
                            build.title(),
                            build.config.relstage.name(),
                            places.prefix.display(),
                            if loads.is_empty() { "" } else { ", loading" }
                        ))
                    }),
                    Some(prefix) => builder.add_to(&block, build, &std::path::absolute(prefix)?),
                    None => builder.build(&block, build, true).map(drop),
                };
                problems.extend(outcome.err());
            }
        }
        Ok(())
    })
}

fn options(arguments: &Arguments, overlays: &Overlays) -> Result<Options> {
    let stops = [("prep", arguments.prep), ("configure", arguments.configure), ("compile", arguments.compile)];
    let last_step = stops.into_iter().rfind(|stop| stop.1 && !arguments.install).map(|stop| stop.0);
    let user = std::env::var("USER").unwrap_or_else(|_| rustix::process::getuid().as_raw().to_string());
    let place = |given: &Option<PathBuf>, usual: PathBuf| {
        std::path::absolute(given.clone().filter(|path| !path.as_os_str().is_empty()).unwrap_or(usual))
            .map_err(|error| bad_input!("{error}"))
    };
    let (system, variant, with) = (arguments.system.clone(), arguments.variant.clone(), arguments.with.clone());
    Ok(Options {
        selection: Selection { system, is_elsewhere: false, cpu: std::env::consts::ARCH.into(), variant, with },
        sources: Vec::new(),
        recipes: Vec::new(),
        jobs: arguments
            .jobs
            .filter(|&jobs| jobs > 0)
            .unwrap_or(setup::threads(&Default::default()).min(MOST_USUAL_JOBS)),
        force: arguments.force_rebuild || arguments.clean_install,
        shows_output: true,
        makes_verbosely: arguments.verbose,
        refresh: Refresh {
            replaces_modulefile: arguments.update_modulefiles || arguments.clean_install,
            clears_other_overlays: arguments.cleanup_modulefiles,
        },
        distfiles: Some(place(&arguments.distdir, overlays.root.join("var/distfiles"))?),
        work_root: Some(place(&arguments.tmpdir, Path::new("/var/tmp").join(user))?),
        keeps_work: arguments.disable_cleanup,
        last_step,
    })
}
