//! Replaces a directory in one step, so that an index is never seen with another index's signature.

use std::path::Path;

use hoist_model::Result;
use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::scratch::{self, Scratch};

const GENERATION: &str = ".repodata-";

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
    let name = format!("{GENERATION}{:016x}", rand::random::<u64>());
    let (link, old) = (Scratch::new(parent, "link"), Scratch::new(parent, "old"));
    let earlier = fs_err::read_link(current).ok();
    fs_err::rename(next, parent.join(&name))?;
    fs_err::os::unix::fs::symlink(&name, link.path())?;
    if earlier.is_none() {
        fs_err::rename(current, old.path())?;
    }
    fs_err::rename(link.path(), current)?;
    let is_ours =
        |target: &&Path| target.to_str().is_some_and(|name| name.starts_with(GENERATION) && !name.contains('/'));
    Ok(earlier.as_deref().filter(is_ours).map_or(Ok(()), |target| scratch::remove_all(&parent.join(target)))?)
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
