//! Copies a pack's members out, checking each against its hash.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fs_err::os::unix::fs::FileExt;
use hoist_formats::archive::MemberKind;
use hoist_model::{Result, Task, failed};
use rayon::prelude::*;
use rustix::fs::{AtFlags, CWD, FileType, Mode, Timespec, Timestamps};

use super::layout::{Layout, as_path, is_directory};
use super::pack::{Pack, Packed};

const CHUNK: usize = 256 << 10;

/// False if the pack turns out to be damaged.
pub fn restore(pack: &Pack, layout: &Layout, destination: &Path, task: &Task) -> Result<bool> {
    fs_err::create_dir_all(destination)?;
    let mut files = BTreeMap::<usize, (&Packed, Vec<PathBuf>)>::new();
    for (path, &node) in layout {
        let path = destination.join(path);
        match node.map(|packed| (packed, &packed.member.kind)) {
            Some((packed, MemberKind::File { .. })) => {
                files.entry(packed.member.index).or_insert((packed, Vec::new())).1.push(path)
            }
            Some((packed, MemberKind::Symlink(target))) => {
                fs_err::os::unix::fs::symlink(as_path(target), &path)?;
                set_time(&path, packed)?;
            }
            Some((packed, MemberKind::Fifo)) => {
                rustix::fs::mknodat(CWD, &path, FileType::Fifo, Mode::from_raw_mode(permissions(packed)), 0)
                    .map_err(|error| failed!("cannot make {}: {error}", path.display()))?;
            }
            _ => fs_err::create_dir(&path)?,
        }
    }

    // Large files go first, one to a thread. The rest keep their order, so threads work in different directories.
    let (mut large, small): (Vec<_>, Vec<_>) = files.into_values().partition(|file| file.0.size() > 4 << 20);
    large.sort_by_key(|file| std::cmp::Reverse(file.0.size()));
    let copy =
        |buffer: &mut Vec<u8>, (packed, paths): &(&Packed, Vec<PathBuf>)| copy_out(pack, packed, paths, buffer, task);
    let both = |left: bool, right: bool| Ok(left && right);
    if !large.iter().par_bridge().map_init(|| vec![0; CHUNK], copy).try_reduce(|| true, both)?
        || !small.par_iter().map_init(|| vec![0; CHUNK], copy).try_reduce(|| true, both)?
    {
        return Ok(false);
    }

    for (path, &node) in layout.iter().filter(|(_, node)| is_directory(**node)) {
        let path = destination.join(path);
        // Its owner must be able to move and remove it.
        fs_err::set_permissions(&path, PermissionsExt::from_mode(node.map_or(0o755, permissions) | 0o700))?;
        node.map_or(Ok(()), |packed| set_time(&path, packed))?;
    }
    Ok(true)
}

/// What tar gives an ordinary user whose umask is 022.
fn permissions(packed: &Packed) -> u32 {
    packed.member.mode & 0o755
}

fn copy_out(pack: &Pack, packed: &Packed, paths: &[PathBuf], buffer: &mut [u8], task: &Task) -> Result<bool> {
    let mut file = fs_err::File::create_new(&paths[0])?;
    let mut hasher = blake3::Hasher::new();
    for start in (0..packed.size()).step_by(CHUNK) {
        let chunk = &mut buffer[..(packed.size() - start).min(CHUNK as u64) as usize];
        if pack.file.read_exact_at(chunk, packed.offset + start).is_err() {
            return Ok(false);
        }
        if !pack.is_fresh {
            hasher.update(chunk);
        }
        file.write_all(chunk)?;
        task.advance(chunk.len() as u64)?;
    }
    file.set_permissions(PermissionsExt::from_mode(permissions(packed)))?;
    rustix::fs::futimens(&file, &times(packed))
        .map_err(|error| failed!("cannot date {}: {error}", paths[0].display()))?;
    paths[1..].iter().try_for_each(|link| fs_err::hard_link(&paths[0], link))?;
    Ok(pack.is_fresh || hasher.finalize() == packed.hash)
}

fn times(packed: &Packed) -> Timestamps {
    let time = Timespec { tv_sec: packed.member.mtime.min(u32::MAX.into()) as i64, tv_nsec: 0 };
    Timestamps { last_access: time, last_modification: time }
}

fn set_time(path: &Path, packed: &Packed) -> Result<()> {
    rustix::fs::utimensat(CWD, path, &times(packed), AtFlags::SYMLINK_NOFOLLOW)
        .map_err(|error| failed!("cannot date {}: {error}", path.display()))
}
