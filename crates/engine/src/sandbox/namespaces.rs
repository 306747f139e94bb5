//! Confinement by user, mount, pid, network, IPC and UTS namespaces.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::StatVfsMountFlags;
use rustix::mount::{self, MountFlags, MountPropagationFlags, UnmountFlags};
use rustix::process::{self, Signal, WaitOptions};
use rustix::thread::UnshareFlags;

use super::plan::Plan;

/// Not 0, so that the job has no capabilities, and tar does not try to restore owners.
pub const BUILDER_ID: u32 = 1000;

fn doing<T>(what: impl std::fmt::Display, outcome: Result<T, impl Into<io::Error>>) -> io::Result<T> {
    outcome.map_err(|error| io::Error::other(format!("cannot {what}: {}", error.into())))
}

#[expect(unsafe_code)]
pub fn run(plan: &Plan) -> io::Result<i32> {
    let (user, group) = (process::geteuid().as_raw(), process::getegid().as_raw());
    let mut flags = UnshareFlags::NEWUSER | UnshareFlags::NEWNS | UnshareFlags::NEWPID;
    flags |= UnshareFlags::NEWIPC | UnshareFlags::NEWUTS;
    flags.set(UnshareFlags::NEWNET, !plan.network);
    // SAFETY: the flags leave the descriptor table alone.
    doing("enter namespaces", unsafe { rustix::thread::unshare_unsafe(flags) })?;
    fs_err::write("/proc/self/setgroups", "deny")?;
    fs_err::write("/proc/self/uid_map", format!("{BUILDER_ID} {user} 1"))?;
    fs_err::write("/proc/self/gid_map", format!("{BUILDER_ID} {group} 1"))?;

    // Only a child enters the pid namespace. When it ends, the kernel ends all that the job left running.
    // SAFETY: this process has one thread.
    match unsafe { libc::fork() } {
        -1 => doing("fork", Err(io::Error::last_os_error())),
        0 => run_as_init(plan),
        child => wait_for(child),
    }
}

fn run_as_init(plan: &Plan) -> io::Result<i32> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    // Without a session of its own, the job could type into the user's terminal.
    process::setsid()?;
    doing("name the host", rustix::system::sethostname(b"localhost"))?;
    if !plan.network {
        doing("start the loopback interface", raise_loopback())?;
    }
    build_root(plan)?;
    if plan.command.is_empty() {
        return Ok(0);
    }
    let job = doing(format_args!("run {}", plan.command[0]), plan.job()?.spawn())?;
    wait_for(job.id() as i32)
}

/// Reaps orphans too, as a first process must.
fn wait_for(child: i32) -> io::Result<i32> {
    loop {
        if let Some((ended, status)) = rustix::io::retry_on_intr(|| process::wait(WaitOptions::empty()))?
            && ended.as_raw_pid() == child
        {
            return Ok(status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)).unwrap_or(1));
        }
    }
}

#[expect(unsafe_code)]
fn raise_loopback() -> io::Result<()> {
    let socket = std::os::unix::net::UnixDatagram::unbound()?;
    let mut ifr_name = [0; libc::IFNAMSIZ];
    ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    let request = libc::ifreq { ifr_name, ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as _ } };
    // SAFETY: this request reads one `ifreq`, which outlives the call.
    match unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn build_root(plan: &Plan) -> io::Result<()> {
    doing(
        "make mounts private",
        mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC),
    )?;
    let root = fs_err::canonicalize(&plan.new_root)?;
    let inside = |view: &Path| root.join(view.strip_prefix("/").unwrap_or(view));
    let empty_directory = |path: &Path| {
        doing(
            format_args!("mount {}", path.display()),
            mount::mount("tmpfs", path, "tmpfs", MountFlags::NOSUID, c"mode=755"),
        )
    };
    empty_directory(&root)?;

    for share in &plan.mounts {
        match share.layer.as_ref().filter(|_| !share.host.is_symlink()) {
            Some(layer) => {
                fs_err::create_dir_all(inside(&share.view))?;
                doing(
                    format_args!("show packages in {}", share.view.display()),
                    super::layer::show(layer, &share.host, &inside(&share.view)),
                )?;
            }
            None => bind(&share.host, &root, &share.view)?,
        }
        for hidden in plan
            .hidden
            .iter()
            .filter(|hidden| hidden.starts_with(&share.view) && **hidden != share.view && !share.is_writable)
        {
            match inside(hidden).symlink_metadata() {
                Ok(found) if found.is_dir() => empty_directory(&inside(hidden))?,
                Ok(found) if found.is_file() => bind(Path::new("/dev/null"), &root, hidden)?,
                _ => {}
            }
        }
    }
    for (name, target) in
        [("fd", "/proc/self/fd"), ("stdin", "fd/0"), ("stdout", "fd/1"), ("stderr", "fd/2"), ("ptmx", "pts/ptmx")]
    {
        fs_err::os::unix::fs::symlink(target, root.join("dev").join(name))?;
    }
    for name in ["proc", "dev/shm", "dev/pts"] {
        fs_err::create_dir_all(root.join(name))?;
    }
    // A container may forbid a new /proc. The old one shows other processes but lets the job into none.
    if mount::mount(
        "proc",
        root.join("proc"),
        "proc",
        MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC,
        None,
    )
    .is_err()
    {
        bind(Path::new("/proc"), &root, Path::new("/proc"))?;
    }

    // All is read-only but what the plan allows. That covers /proc/sys, which the real root could else write.
    let writable: Vec<_> =
        plan.mounts.iter().filter(|share| share.is_writable).map(|share| inside(&share.view)).collect();
    for point in mount_points()?.iter().filter(|point| point.starts_with(&root) && !writable.contains(point)) {
        make_read_only(point)?;
    }
    empty_directory(&root.join("dev/shm"))?;
    // Few builds need a terminal, and those that do will say so.
    let _ = mount::mount("devpts", root.join("dev/pts"), "devpts", MountFlags::NOSUID, c"newinstance,ptmxmode=666");

    process::chdir(&root)?;
    doing("change the root", process::pivot_root(".", "."))?;
    doing("detach the old root", mount::unmount(".", UnmountFlags::DETACH))?;
    Ok(process::chdir("/")?)
}

fn bind(host: &Path, root: &Path, view: &Path) -> io::Result<()> {
    let target = root.join(view.strip_prefix("/").unwrap_or(view));
    // An earlier job could have put a symlink on the way, which would lead to the host's files from here.
    if target.ancestors().take_while(|&path| path != root).any(Path::is_symlink) {
        return Err(io::Error::other(format!("cannot show {}: a symlink is in the way", view.display())));
    }
    target.parent().map_or(Ok(()), fs_err::create_dir_all)?;
    // /lib and its like are often links into /usr.
    if host.is_symlink() {
        return fs_err::os::unix::fs::symlink(fs_err::read_link(host)?, target);
    }
    if host.is_dir() {
        fs_err::create_dir_all(&target)?;
    } else if !target.exists() {
        fs_err::write(&target, "")?;
    }
    doing(format_args!("show {}", host.display()), mount::mount_bind_recursive(host, &target))
}

fn mount_points() -> io::Result<Vec<PathBuf>> {
    let table = fs_err::read("/proc/self/mountinfo")?;
    let points = table.split(|&byte| byte == b'\n').filter_map(|line| line.split(|&byte| byte == b' ').nth(4));
    // Blanks and backslashes are written as a backslash and three octal digits.
    let unescape = |point: &[u8]| {
        let mut parts = point.split(|&byte| byte == b'\\');
        let mut bytes = parts.next().unwrap_or_default().to_vec();
        for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
            bytes.push(digits.iter().fold(0, |value, digit| value << 3 | digit & 7));
            bytes.extend(rest);
        }
        PathBuf::from(OsString::from_vec(bytes))
    };
    Ok(points.map(unescape).collect())
}

fn make_read_only(point: &Path) -> io::Result<()> {
    // A mount that another covers, or that this user cannot reach, is out of the job's reach too.
    let Ok(current) = rustix::fs::statvfs(point).map(|status| status.f_flag) else { return Ok(()) };
    // The kernel refuses to clear these for a mount that came from outside.
    let mut flags = MountFlags::BIND | MountFlags::RDONLY;
    flags.set(MountFlags::NOSUID, current.contains(StatVfsMountFlags::NOSUID));
    flags.set(MountFlags::NODEV, current.contains(StatVfsMountFlags::NODEV));
    flags.set(MountFlags::NOEXEC, current.contains(StatVfsMountFlags::NOEXEC));
    match mount::mount_remount(point, flags, "") {
        Err(rustix::io::Errno::INVAL) => Ok(()),
        outcome => doing(format_args!("protect {}", point.display()), outcome),
    }
}
