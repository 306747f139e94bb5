//! A file's SHA-256, which is worked out again only when the kernel says that the file has changed.
//!
//! That rests on the inode's change time, which no program can set back.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use hoist_formats::digest::Algorithm;
use hoist_model::Task;

use crate::cache::{Bucket, Cache};

/// A smaller file is hashed faster than it is looked up.
const WORTH_KEEPING: u64 = 128 << 10;

/// Changes whenever the file does.
pub fn stamp(found: &std::fs::Metadata) -> String {
    format!(
        "{} {} {}.{} {}.{} ",
        found.ino(),
        found.len(),
        found.mtime(),
        found.mtime_nsec(),
        found.ctime(),
        found.ctime_nsec()
    )
}

/// Changes whenever a file, or one under a directory, does. The nearest entries come first, and count up to a limit.
pub fn stamp_all(path: &Path, left_out: &[PathBuf]) -> String {
    const MOST_ENTRIES: usize = 100_000;
    let top = fs_err::canonicalize(path).unwrap_or(path.into());
    let (mut hasher, mut all, mut next) = (blake3::Hasher::new(), vec![top], 0);
    while let Some(path) = all.get(next).filter(|_| next < MOST_ENTRIES) {
        next += 1;
        let found = fs_err::symlink_metadata(path).ok();
        // A directory's own times change with what is left out of it.
        if let Some(file) = found.filter(|found| !found.is_dir()) {
            hasher.update(format!("{path:?} {}", stamp(&file)).as_bytes());
        } else if all.len() < MOST_ENTRIES {
            let inside =
                BTreeSet::from_iter(fs_err::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path()));
            all.extend(inside.into_iter().filter(|own| !left_out.contains(own) && !own.ends_with("__pycache__")));
        }
    }
    hasher.finalize().to_string()
}

impl Cache {
    /// `None` if it is no file that can be read.
    pub fn digest(&self, path: &Path) -> Option<String> {
        let found = fs_err::metadata(path).ok().filter(std::fs::Metadata::is_file)?;
        if found.len() < WORTH_KEEPING {
            return fs_err::read(path).ok().map(|bytes| Algorithm::Sha256.of_bytes(&bytes));
        }
        let name = blake3::hash(format!("{}{}", stamp(&found), path.display()).as_bytes());
        let mut known = Vec::new();
        if self.load_sealed(Bucket::Digests, &name, &mut known) {
            return String::from_utf8(known).ok();
        }
        // A change within the clock's last tick would leave the stamp as it is.
        let tick = Duration::from_millis(if found.ctime_nsec() == 0 { 2000 } else { 20 });
        let changed = UNIX_EPOCH + Duration::new(found.ctime().try_into().unwrap_or(0), found.ctime_nsec() as u32);
        std::thread::sleep(tick.saturating_sub(changed.elapsed().unwrap_or_default()));
        let hex = Algorithm::Sha256.of_file(path, &Task::default()).ok()?;
        let _ = self.save_sealed(Bucket::Digests, &name, hex.as_bytes());
        Some(hex)
    }

    /// Covers a file, or the names, kinds and contents of all that a directory holds outside `left_out`.
    pub fn digest_all(&self, path: &Path, left_out: &[PathBuf]) -> Option<String> {
        if !path.is_dir() {
            return self.digest(path);
        }
        let mut hasher = Algorithm::Sha256.hasher();
        let walk = walkdir::WalkDir::new(fs_err::canonicalize(path).ok()?).min_depth(1).sort_by_file_name().into_iter();
        for entry in walk.filter_entry(|entry| left_out.iter().all(|other| other != entry.path())).flatten() {
            let content = if entry.path_is_symlink() {
                fs_err::read_link(entry.path()).ok().map(|target| target.display().to_string())
            } else {
                self.digest(entry.path())
            };
            let mode = fs_err::symlink_metadata(entry.path()).map_or(0, |found| found.mode() & 0o170_100);
            hasher.update(format!("{} {:?} {mode} {content:?}\n", entry.depth(), entry.file_name()).as_bytes());
        }
        Some(hasher.finish())
    }
}
