//! Makes the engine from the command line, the environment and the site file.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use hoist_engine::cache::{self, Cache};
use hoist_engine::{Engine, fetch, sandbox};
use hoist_model::{Error, INTERRUPTED, Reporter, Result, bad_input};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::cli::{Confining, Shared};
use crate::console::{Console, Style};
use crate::signing::Signing;
use crate::site::Site;

pub const INTERRUPTED_STATUS: u8 = 130;
/// How long an interrupted run may take to clear up. What it leaves, the next run removes.
const GRACE: Duration = Duration::from_secs(3);

static HUNG_UP: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// hoist's directory under one of the XDG bases.
fn user_directory(base_variable: &str, under_home: &str) -> Result<PathBuf> {
    let base = variable(base_variable)
        .filter(|base| base.is_absolute())
        .or_else(|| Some(std::env::home_dir()?.join(under_home)));
    base.map(|base| base.join("hoist"))
        .ok_or_else(|| bad_input!("there is no home directory").help(format!("set {base_variable}")))
}

pub fn cache(site: &Site) -> Result<Cache> {
    let root = variable("HOIST_CACHE").map_or_else(|| user_directory("XDG_CACHE_HOME", ".cache"), Ok)?;
    let limit = match std::env::var("HOIST_CACHE_LIMIT").ok().filter(|value| !value.is_empty()) {
        Some(text) => Some(
            text.parse().map_err(|_| bad_input!("HOIST_CACHE_LIMIT is `{text}`").help("give a size, such as 20GiB"))?,
        ),
        None => site.cache_limit,
    };
    Ok(Cache::new(std::path::absolute(root)?, limit.map_or(cache::DEFAULT_LIMIT, |size| size.as_u64())))
}

pub fn checksum_record() -> Result<PathBuf> {
    user_directory("XDG_STATE_HOME", ".local/state")
}

/// What `HOIST_SANDBOX` says, if it is set.
pub fn sandbox_variable() -> Result<Option<bool>> {
    match std::env::var("HOIST_SANDBOX").unwrap_or_default().to_ascii_lowercase().as_str() {
        "" => Ok(None),
        "on" => Ok(Some(true)),
        "off" => Ok(Some(false)),
        other => Err(bad_input!("HOIST_SANDBOX is `{other}`").help("set it to on or off")),
    }
}

pub fn existing(path: &Path) -> Result<PathBuf> {
    fs_err::metadata(path).map_err(|error| Error::from(error).in_input())?;
    Ok(std::path::absolute(path)?.components().collect())
}

pub fn threads(shared: &Shared) -> usize {
    shared.jobs.or(std::thread::available_parallelism().ok()).map_or(1, usize::from)
}

pub fn engine(
    shared: &Shared,
    confining: &Confining,
    site: &Site,
    signing: Option<&Signing>,
    fetch: fetch::Policy,
    reporter: Reporter,
) -> Result<Arc<Engine>> {
    let variable = sandbox_variable()?;
    let disabled = confining.no_sandbox || variable.or(site.sandbox) == Some(false);
    if disabled && confining.root.is_some() {
        return Err(bad_input!("--root needs the sandbox, which is turned off").help("set HOIST_SANDBOX=on"));
    }
    // A site file in the current directory may have come with the recipe.
    if disabled && !confining.no_sandbox && variable.is_none() && shared.site.is_none() {
        reporter.warn(&bad_input!("site.toml turns the sandbox off"));
    }
    let setting = |text: &String| match text.split_once('=') {
        Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
        None => std::env::var(text)
            .map(|value| (text.clone(), value))
            .map_err(|_| bad_input!("--env names ${text}, which is not set")),
    };
    let sandbox = sandbox::Policy {
        disabled,
        network: confining.network,
        root: confining.root.as_deref().map(existing).transpose()?,
        readable: site.bind.iter().chain(&confining.bind).map(|path| existing(path)).collect::<Result<_>>()?,
        environment: confining.env.iter().map(setting).collect::<Result<_>>()?,
        secrets: signing.unwrap_or(&Signing::default()).secrets(site),
        ..Default::default()
    };
    let signing_key = signing.map(|signing| signing.key(site)).transpose()?.flatten();
    Ok(Arc::new(Engine { cache: cache(site)?, reporter, threads: threads(shared), fetch, sandbox, signing_key }))
}

/// For a command that builds no recipe.
pub fn plain_engine(shared: &Shared, site: &Site, signing: Option<&Signing>) -> Result<Arc<Engine>> {
    let console = Console::new(if shared.quiet { Style::Quiet } else { Style::Progress });
    engine(shared, &Confining::default(), site, signing, fetch::Policy::default(), console.reporter())
}

pub fn use_threads(count: usize) {
    let _ = rayon::ThreadPoolBuilder::new().num_threads(count).build_global();
}

/// Runs `work` with all that a build needs around it: threads, signal handling and the cache's upkeep.
pub fn while_building<T>(engine: &Engine, work: impl FnOnce() -> Result<T>) -> Result<T> {
    engine.cache.sweep();
    let outcome = while_interruptible(engine, work);
    trim(engine);
    outcome
}

pub fn while_interruptible<T>(engine: &Engine, work: impl FnOnce() -> Result<T>) -> Result<T> {
    use_threads(engine.threads);
    catch_signals()?;
    work()
}

/// Whether the user's terminal has gone. systemd sends its hang-up just after another signal.
pub fn has_hung_up() -> bool {
    std::thread::sleep(Duration::from_millis(100));
    HUNG_UP.load(std::sync::atomic::Ordering::Relaxed)
}

/// The same for a command that only reads. It leaves the cache alone unless it had to unpack something there.
pub fn while_reading<T>(engine: &Engine, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let unpacked =
        || fs_err::metadata(engine.cache.directory(cache::Bucket::Unpacked)).and_then(|found| found.modified()).ok();
    let (before, outcome) = (unpacked(), while_interruptible(engine, work));
    if unpacked() != before {
        engine.cache.sweep();
        trim(engine);
    }
    outcome
}

fn trim(engine: &Engine) {
    if let Err(error) = engine.cache.trim(engine.cache.limit) {
        engine.reporter.warn(&error);
    }
}

/// Turns a signal into an error at the next report of progress, so that all is cleared up on the way out.
fn catch_signals() -> io::Result<()> {
    // Under nohup, a hang-up is meant to be ignored.
    let status = fs_err::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok()).unwrap_or(0);
    let wanted = [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| signal != SIGHUP || ignored & 1 == 0);
    let mut signals = signal_hook::iterator::Signals::new(wanted.clone())?;
    for signal in wanted {
        (signal == SIGHUP).then(|| signal_hook::flag::register(signal, HUNG_UP.clone())).transpose()?;
        signal_hook::flag::register(signal, INTERRUPTED.clone())?;
    }
    // Past a limit on file size, a write should fail as on a full disk, and not kill.
    signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default())?;
    std::thread::spawn(move || {
        signals.forever().next();
        std::thread::sleep(GRACE);
        let _ = writeln!(io::stderr(), "error: interrupted");
        std::process::exit(INTERRUPTED_STATUS.into());
    });
    Ok(())
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(&(serde_json::to_string_pretty(value).map_err(|error| hoist_model::failed!("{error}"))? + "\n"))
}

/// For a report that quotes from other people's files, which must not be able to steer a terminal.
pub fn printable(text: &str) -> String {
    text.replace(|next: char| next.is_control() && next != '\n', "\u{fffd}")
}

pub fn print_report(text: &str) -> Result<()> {
    print(&printable(text))
}

/// Writes a result. A reader that has had enough, as `head` has, is no error.
pub fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
