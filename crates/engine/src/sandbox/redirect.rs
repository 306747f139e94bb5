//! Shows one directory in place of another to a job that is not confined in any other way.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::mount::{self, MountPropagationFlags};
use rustix::process::{Signal, getegid, geteuid, set_parent_process_death_signal};
use rustix::thread::{UnshareFlags, unshare_unsafe};

/// The first argument that makes hoist call [`run_redirected`].
pub const REDIRECT: &str = "__redirect";

/// It must be called before any thread is started. With no command, it only tries.
pub fn run_redirected(host: &str, view: &str, command: &[String]) -> io::Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    // SAFETY: neither flag unshares the table of descriptors.
    #[expect(unsafe_code)]
    let unshare = |flags| unsafe { unshare_unsafe(flags) };
    // Root keeps its rights over others' files only in its own user namespace.
    if unshare(UnshareFlags::NEWNS).is_err() {
        unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNS)?;
        fs_err::write("/proc/self/setgroups", "deny")?;
        fs_err::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs_err::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    mount::mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
    mount::mount_bind(host, view)?;
    set_parent_process_death_signal(Some(Signal::KILL))?;
    command.split_first().map_or(Ok(()), |(program, arguments)| Err(Command::new(program).args(arguments).exec()))
}
