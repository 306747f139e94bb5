//! Replaces a directory in one step, so that nobody sees a part of the old with a part of the new.

use std::path::{Path, PathBuf};

use hoist_model::Result;
use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::scratch::{self, Scratch};

pub fn replace(current: &Path, next: &Scratch) -> Result<()> {
    let exchange = |other: &Path| renameat_with(CWD, next.path(), CWD, other, RenameFlags::EXCHANGE).is_ok();
    if !current.is_symlink() {
        // Starting from an empty directory shows at the first run whether this file system can exchange.
        fs_err::create_dir_all(current)?;
        if exchange(current) {
            return Ok(());
        }
    }
    through_symlink(current, next.path())
}

/// NFS and Lustre cannot exchange two directories, but can replace a symlink.
fn through_symlink(current: &Path, next: &Path) -> Result<()> {
    let parent = current.parent().unwrap_or(Path::new("."));
    let name = format!("{}{:016x}", generations(current), rand::random::<u64>());
    let (link, old) = (Scratch::new(parent, "link"), Scratch::new(parent, "old"));
    let (was_symlink, earlier) = (current.is_symlink(), generation(current));
    fs_err::rename(next, parent.join(&name))?;
    fs_err::os::unix::fs::symlink(&name, link.path())?;
    if !was_symlink {
        fs_err::rename(current, old.path())?;
    }
    fs_err::rename(link.path(), current)?;
    Ok(earlier.map_or(Ok(()), |earlier| scratch::remove_all(&earlier))?)
}

/// What the names of the directories start with that `current` may be a symlink to.
fn generations(current: &Path) -> String {
    format!(".{}-", current.file_name().unwrap_or_default().to_string_lossy())
}

fn generation(current: &Path) -> Option<PathBuf> {
    let target = fs_err::read_link(current).ok()?;
    let is_ours = target.to_str().is_some_and(|name| name.starts_with(&generations(current)) && !name.contains('/'));
    is_ours.then(|| current.with_file_name(target))
}

/// Takes a directory away in one step.
pub fn remove(current: &Path) -> Result<()> {
    let (old, real) = (Scratch::new(current.parent().unwrap_or(Path::new(".")), "old"), generation(current));
    fs_err::rename(current, old.path())?;
    real.iter().map(PathBuf::as_path).chain([old.path()]).try_for_each(|path| Ok(scratch::remove_all(path)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symlink_takes_over_and_leaves_one_generation() {
        let top = tempfile::tempdir().unwrap();
        let current = top.path().join("repodata");
        fs_err::create_dir(&current).unwrap();
        for text in ["first", "second"] {
            let next = Scratch::new(top.path(), "next");
            fs_err::create_dir(next.path()).unwrap();
            fs_err::write(next.path().join("index"), text).unwrap();
            if current.is_symlink() { replace(&current, &next) } else { through_symlink(&current, next.path()) }
                .unwrap();
            assert_eq!(fs_err::read_to_string(current.join("index")).unwrap(), text);
            assert_eq!(fs_err::read_dir(top.path()).unwrap().count(), 2);
        }
    }
}
