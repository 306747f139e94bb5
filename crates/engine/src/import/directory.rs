//! Lists a directory as a tree.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use hoist_model::{Content, Entry, Error, Kind, Result, Tree, bad_input, check_interrupt};
use rayon::prelude::*;

/// Also gives what could not be read.
pub fn list(top: &Path) -> Result<(Tree, Vec<Error>)> {
    let describe = |directory: &str, found: std::io::Result<fs_err::DirEntry>| {
        let found = found?;
        let (path, file_name, metadata) = (found.path(), found.file_name(), found.metadata()?);
        let name = file_name.to_str().ok_or_else(|| bad_input!("the name {path:?} is not UTF-8").help("rename it"))?;
        let name = [directory, if directory.is_empty() { "" } else { "/" }, name].concat();
        Ok(read_entry(&path, &metadata, metadata.mtime().max(0) as u64)?.map(|entry| (name, entry)))
    };
    let read = |directory: &String| -> Vec<Result<_>> {
        match fs_err::read_dir(top.join(directory)) {
            Ok(all) => {
                // Entries that are made in order lie in order in memory, which speeds every later pass over the tree.
                let mut all = Vec::from_iter(all);
                all.sort_by_cached_key(|found| found.as_ref().ok().map(fs_err::DirEntry::file_name));
                all.into_iter().map(|found| describe(directory, found)).collect()
            }
            Err(error) => vec![Err(error.into())],
        }
    };
    fs_err::read_dir(top).map_err(|error| Error::from(error).in_input())?;
    let (mut entries, mut problems, mut level) = (Vec::new(), Vec::new(), vec![String::new()]);
    while !level.is_empty() {
        check_interrupt()?;
        let known = entries.len();
        for outcome in level.par_iter().flat_map_iter(read).collect::<Vec<_>>() {
            outcome.map_or_else(|problem| problems.push(problem.in_input()), |entry| entries.extend(entry));
        }
        level = entries[known..].iter().filter(|found| found.1.is_directory()).map(|found| found.0.clone()).collect();
    }
    // The tree would sort them on one core.
    entries.par_sort_by(|left, right| left.0.cmp(&right.0));
    Ok((Tree::from_iter(entries), problems))
}

/// `None` for a socket, which no package can hold.
pub fn read_entry(path: &Path, metadata: &std::fs::Metadata, mtime: u64) -> Result<Option<Entry>> {
    let file_type = metadata.file_type();
    let kind = if file_type.is_file() {
        let link_group = (metadata.nlink() > 1).then(|| (metadata.dev(), metadata.ino()));
        Kind::File(Content { link_group, ..Content::new(path, metadata.len()) })
    } else if file_type.is_dir() {
        Kind::Directory
    } else if file_type.is_symlink() {
        Kind::Symlink(fs_err::read_link(path)?.to_string_lossy().into_owned())
    } else if file_type.is_fifo() {
        Kind::Fifo
    } else if file_type.is_socket() {
        return Ok(None);
    } else {
        let (major, minor) = (rustix::fs::major(metadata.rdev()) as u8, rustix::fs::minor(metadata.rdev()) as u8);
        Kind::Device { block: file_type.is_block_device(), major, minor }
    };
    let mut entry = Entry::new(kind, metadata.mode() as u16 & 0o7777, mtime);
    entry.analysis.is_executable = file_type.is_file() && entry.mode & 0o111 != 0;
    Ok(Some(entry))
}
