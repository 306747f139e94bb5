//! Lays a package's files out in a directory, for a script to work on.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use hoist_model::{FileFlags, Kind, Result, Tree, check_interrupt, failed};
use rustix::fs::{CWD, FileType, Mode};

/// `root` must hold no symlink. The owner may read and write all, and no device is made.
pub fn lay_out(tree: &Tree, root: &Path) -> Result<()> {
    let (mut first_links, mut symlinks) = (HashMap::<_, PathBuf>::new(), Vec::new());
    for (path, entry) in tree.iter().filter(|(_, entry)| !entry.flags.contains(FileFlags::GHOST)) {
        let place = root.join(path.trim_start_matches('/'));
        place.parent().map_or(Ok(()), fs_err::create_dir_all)?;
        match &entry.kind {
            Kind::Directory => fs_err::create_dir_all(&place)?,
            Kind::Symlink(target) => symlinks.push((target, place)),
            Kind::Fifo => rustix::fs::mknodat(CWD, &place, FileType::Fifo, Mode::RUSR | Mode::WUSR, 0)
                .map_err(|error| failed!("cannot make {}: {error}", place.display()))?,
            Kind::Device { .. } => {}
            Kind::File(content) => match content.link_group.and_then(|group| first_links.get(&group)) {
                Some(first) => fs_err::hard_link(first, &place)?,
                None => {
                    let mut file = fs_err::File::create_new(&place)?;
                    std::io::copy(&mut fs_err::File::open(&content.path)?.file(), file.file_mut())?;
                    file.set_permissions(PermissionsExt::from_mode(u32::from(entry.mode) & 0o755 | 0o600))?;
                    file.set_modified(UNIX_EPOCH + Duration::from_secs(entry.mtime & 0xffff_ffff))?;
                    first_links.extend(content.link_group.map(|group| (group, place)));
                }
            },
        }
        check_interrupt()?;
    }
    // These come last, when every parent is a real directory, so that nothing is written through one.
    Ok(symlinks.into_iter().try_for_each(|(target, place)| fs_err::os::unix::fs::symlink(target, place))?)
}
