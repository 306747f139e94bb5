//! A lock that is a symlink to its holder's name, since Lustre may have no file locks.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use hoist_model::{Reporter, Result, bad_input, check_interrupt, failed};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};

use crate::scratch::{self, Scratch};

const USUAL_PATIENCE: Duration = Duration::from_secs(24 * 3600);

/// The holder touches its lock this often. Another machine's lock that stays untouched for long has lost its holder.
const HEARTBEAT: Duration = Duration::from_secs(5);
const SILENCE: Duration = Duration::from_secs(90);

pub struct Lock {
    path: PathBuf,
    /// Dropping it ends the heartbeat.
    _beating: mpsc::Sender<()>,
}

impl Lock {
    fn held(path: PathBuf) -> Self {
        let ((_beating, ended), own) = (mpsc::channel(), path.clone());
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        std::thread::spawn(move || {
            while ended.recv_timeout(HEARTBEAT) == Err(mpsc::RecvTimeoutError::Timeout) {
                let _ = utimensat(
                    CWD,
                    &own,
                    &Timestamps { last_access: now, last_modification: now },
                    AtFlags::SYMLINK_NOFOLLOW,
                );
            }
        });
        Self { path, _beating }
    }

    /// Waits for whoever works on `path`. The lock of a process that is gone is taken over.
    pub fn beside(path: &Path, reporter: &Reporter) -> Result<Self> {
        let patience = std::env::var("HOIST_LOCK_TIMEOUT").ok().map(|text| {
            text.parse()
                .map(Duration::from_secs)
                .map_err(|_| bad_input!("HOIST_LOCK_TIMEOUT is `{text}`").help("give a number of seconds"))
        });
        let (patience, directory) = (patience.transpose()?.unwrap_or(USUAL_PATIENCE), path.parent().unwrap_or(path));
        let lock = path.with_file_name(format!(".{}.lock", path.file_name().unwrap_or_default().to_string_lossy()));
        let (started, mut has_told) = (Instant::now(), false);
        // Machines' clocks differ, so only a change of the time counts.
        let (beat, mut last_change) =
            (|lock: &Path| lock.symlink_metadata().and_then(|found| found.modified()).ok(), (None, started));
        loop {
            crate::place::create_open_directory(directory)?;
            match fs_err::os::unix::fs::symlink(scratch::unique_path(Path::new(""), "holder"), &lock) {
                Ok(()) => return Ok(Self::held(lock)),
                // The last holder removes the directory if it leaves that empty.
                Err(error) if [ErrorKind::AlreadyExists, ErrorKind::NotFound].contains(&error.kind()) => {}
                Err(error) => return Err(error.into()),
            }
            if beat(&lock) != last_change.0 {
                last_change = (beat(&lock), Instant::now());
            }
            let is_stale = |lock: &Path| {
                let is_silent = last_change.1.elapsed() > SILENCE && beat(lock) == last_change.0;
                let is_gone = |holder: PathBuf| {
                    scratch::is_running(&holder.to_string_lossy()).map_or(is_silent, |is_running| !is_running)
                };
                fs_err::read_link(lock).is_ok_and(is_gone)
            };
            if is_stale(&lock) {
                // Another may have taken it over just now, and must then have it back.
                let taken = Scratch::new(directory, "lock");
                if fs_err::rename(&lock, taken.path()).is_ok() && !is_stale(taken.path()) {
                    let _ = fs_err::rename(taken.path(), &lock);
                }
                continue;
            }
            if started.elapsed() >= patience {
                return Err(failed!("another hoist is still at work on {}", path.display()).help(format!(
                    "if it is gone, remove {}; to wait longer, set HOIST_LOCK_TIMEOUT",
                    lock.display()
                )));
            }
            if !std::mem::replace(&mut has_told, true) {
                reporter.note(&format!("waiting for another hoist, which holds {}", lock.display()));
            }
            check_interrupt()?;
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = (fs_err::remove_file(&self.path), self.path.parent().map(fs_err::remove_dir));
    }
}
