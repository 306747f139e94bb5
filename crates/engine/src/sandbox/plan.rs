//! What the confining process is told, and its entry point.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::{Signal, getppid, set_parent_process_death_signal};
use serde::{Deserialize, Serialize};

/// The first argument that makes hoist call [`enter`].
pub const ENTRY_POINT: &str = "__sandbox";
/// As env(1) and its like report their own failure.
const SETUP_FAILED: i32 = 125;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Confinement {
    Namespaces,
    Landlock,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Mount {
    pub host: PathBuf,
    pub view: PathBuf,
    pub is_writable: bool,
    /// A directory whose files are shown over those of `host`.
    pub layer: Option<PathBuf>,
}

impl Mount {
    pub fn read_only(host: impl Into<PathBuf>, view: impl Into<PathBuf>) -> Self {
        Self { host: host.into(), view: view.into(), is_writable: false, layer: None }
    }

    pub fn writable(host: impl Into<PathBuf>, view: impl Into<PathBuf>) -> Self {
        Self { is_writable: true, ..Self::read_only(host, view) }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub confinement: Confinement,
    pub parent: u32,
    /// An empty directory to build the new root on.
    pub new_root: PathBuf,
    pub mounts: Vec<Mount>,
    pub hidden: Vec<PathBuf>,
    pub network: bool,
    pub directory: PathBuf,
    /// Empty to try the confinement alone.
    pub command: Vec<String>,
    pub environment: BTreeMap<String, String>,
}

impl Plan {
    pub fn job(&self) -> io::Result<Command> {
        let mut job = command(&self.command, &self.environment)?;
        job.current_dir(&self.directory);
        Ok(job)
    }
}

pub fn command(words: &[String], environment: &BTreeMap<String, String>) -> io::Result<Command> {
    let (program, arguments) = words.split_first().ok_or_else(|| io::Error::other("the command is empty"))?;
    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(environment);
    Ok(command)
}

/// Confines this process and runs the plan's command. It must be called before any thread is started.
pub fn enter(plan: &str) -> ! {
    let status = serde_json::from_str(plan).map_err(io::Error::other).and_then(|plan| confine(&plan));
    std::process::exit(status.unwrap_or_else(|error| {
        eprintln!("{error}");
        SETUP_FAILED
    }))
}

fn confine(plan: &Plan) -> io::Result<i32> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    if getppid().map(|parent| parent.as_raw_pid() as u32) != Some(plan.parent) {
        return Err(io::Error::other("hoist has ended"));
    }
    close_inherited_files()?;
    rustix::thread::set_no_new_privs(true)?;
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    match plan.confinement {
        Confinement::Namespaces => super::namespaces::run(plan),
        Confinement::Landlock => super::landlock::run(plan),
    }
}

/// A descriptor that the user's shell left open would lead out of the sandbox.
#[expect(unsafe_code)]
fn close_inherited_files() -> io::Result<()> {
    let entries = fs_err::read_dir("/proc/self/fd")?.flatten();
    let open: Vec<i32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > 2) {
        // SAFETY: this process has just started, and no value in it owns a descriptor.
        unsafe { libc::close(descriptor) };
    }
    Ok(())
}
