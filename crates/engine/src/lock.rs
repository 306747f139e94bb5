//! A lock that is a symlink to its holder's name, since Lustre may have no file locks.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use hoist_model::{Reporter, Result, bad_input, check_interrupt, failed};

use crate::scratch::{self, Scratch};

const USUAL_PATIENCE: Duration = Duration::from_secs(24 * 3600);

pub struct Lock(PathBuf);

impl Lock {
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
        loop {
            crate::place::create_open_directory(directory)?;
            match fs_err::os::unix::fs::symlink(scratch::unique_path(Path::new(""), "holder"), &lock) {
                Ok(()) => return Ok(Self(lock)),
                // The last holder removes the directory if it leaves that empty.
                Err(error) if [ErrorKind::AlreadyExists, ErrorKind::NotFound].contains(&error.kind()) => {}
                Err(error) => return Err(error.into()),
            }
            let is_stale = |lock: &Path| {
                fs_err::read_link(lock)
                    .is_ok_and(|holder| scratch::is_abandoned(&holder.to_string_lossy(), lock) == Some(true))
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
        let _ = (fs_err::remove_file(&self.0), self.0.parent().map(fs_err::remove_dir));
    }
}
