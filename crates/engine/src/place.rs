//! Lays a tree's files out in a directory.

use std::collections::HashMap;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use hoist_model::{Content, Entry, FileFlags, Kind, Result, Task, Tree, failed};
use rayon::prelude::*;
use rustix::fs::{CWD, FileType, Mode};

/// `root` must hold no symlink. The owner may read and write all, and no device is made.
pub fn lay_out(tree: &Tree, root: &Path, task: &Task) -> Result<()> {
    let (mut first_links, mut files, mut hard_links, mut symlinks) =
        (HashMap::<_, PathBuf>::new(), Vec::new(), Vec::new(), Vec::new());
    let mut made = PathBuf::new();
    for (path, entry) in tree.iter().filter(|(_, entry)| !entry.flags.contains(FileFlags::GHOST)) {
        let place = root.join(path.trim_start_matches('/'));
        let directory = if entry.is_directory() { &place } else { place.parent().unwrap_or(root) };
        if directory != made {
            fs_err::create_dir_all(directory)?;
            made = directory.to_owned();
        }
        match &entry.kind {
            Kind::Directory | Kind::Device { .. } => {}
            Kind::Symlink(target) => symlinks.push((target, place)),
            Kind::Fifo => rustix::fs::mknodat(CWD, &place, FileType::Fifo, Mode::RUSR | Mode::WUSR, 0)
                .map_err(|error| failed!("cannot make {}: {error}", place.display()))?,
            Kind::File(content) => match content.link_group.and_then(|group| first_links.get(&group)) {
                Some(first) => hard_links.push((first.clone(), place)),
                None => {
                    first_links.extend(content.link_group.map(|group| (group, place.clone())));
                    files.push((entry, content, place));
                }
            },
        }
    }
    // Large files go first, one to a thread. The rest keep their order, so threads work in different directories.
    let (mut large, small): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| file.1.size > 4 << 20);
    large.sort_by_key(|file| std::cmp::Reverse(file.1.size));
    large.iter().par_bridge().try_for_each(|(entry, content, place)| copy(entry, content, place, task))?;
    small.par_iter().try_for_each(|(entry, content, place)| copy(entry, content, place, task))?;
    hard_links.into_iter().try_for_each(|(first, place)| fs_err::hard_link(first, place))?;
    // These come last, when every parent is a real directory, so that nothing is written through one.
    Ok(symlinks.into_iter().try_for_each(|(target, place)| fs_err::os::unix::fs::symlink(target, place))?)
}

fn copy(entry: &Entry, content: &Content, place: &Path, task: &Task) -> Result<()> {
    let (mut from, mut file) = (fs_err::File::open(&content.path)?, fs_err::File::create_new(place)?);
    from.seek(SeekFrom::Start(content.offset))?;
    // Between bare files, the kernel copies.
    match std::io::copy(&mut from.file().take(content.size), file.file_mut()) {
        Ok(length) if length == content.size => {}
        Ok(_) => return Err(failed!("{} shrank while it was being copied", content.path.display())),
        Err(error) => {
            return Err(std::io::Error::new(error.kind(), format!("cannot write {}: {error}", place.display())).into());
        }
    }
    file.set_permissions(PermissionsExt::from_mode(u32::from(entry.mode) & 0o755 | 0o600))?;
    file.set_modified(UNIX_EPOCH + Duration::from_secs(entry.mtime & 0xffff_ffff))?;
    task.advance(content.size)
}

/// Lets everyone read a whole tree, and only its owner change it, whatever the umask was.
pub fn open_to_all(root: &Path) -> Result<()> {
    for found in walkdir::WalkDir::new(root) {
        let found = found.map_err(std::io::Error::from)?;
        if !found.file_type().is_symlink() {
            open_one(found.path(), &fs_err::metadata(found.path())?)?;
        }
    }
    Ok(())
}

fn open_one(path: &Path, metadata: &std::fs::Metadata) -> Result<()> {
    let mode = metadata.permissions().mode() & 0o7777;
    let wanted = match mode & 0o100 {
        // A site's tree often passes its group on in this way.
        _ if metadata.is_dir() => mode & 0o2000 | 0o755,
        0 => 0o644,
        _ => 0o755,
    };
    Ok(if mode == wanted { Ok(()) } else { fs_err::set_permissions(path, PermissionsExt::from_mode(wanted)) }?)
}

/// Makes a directory and its parents so that everyone can enter those that are new.
pub fn create_open_directory(path: &Path) -> Result<()> {
    let missing: Vec<_> =
        path.ancestors().take_while(|above| !above.as_os_str().is_empty() && !above.exists()).collect();
    fs_err::create_dir_all(path)?;
    // A group that may write in a tree goes on doing so.
    let widen = |new: &Path| {
        fs_err::set_permissions(new, PermissionsExt::from_mode(fs_err::metadata(new)?.permissions().mode() | 0o755))
    };
    Ok(missing.into_iter().try_for_each(widen)?)
}

/// Writes a small file that everyone can read, so that no reader sees a part of it.
pub fn write_open_file(path: &Path, text: &(impl AsRef<[u8]> + ?Sized)) -> Result<()> {
    let directory = path.parent().unwrap_or(Path::new("."));
    create_open_directory(directory)?;
    let mut file = crate::scratch::StagedFile::create(directory)?;
    std::io::Write::write_all(&mut file, text.as_ref())?;
    file.file().set_permissions(PermissionsExt::from_mode(0o644))?;
    file.close()?.publish(path)
}
