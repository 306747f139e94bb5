//! Writes a tree as a GNU tar. dpkg refuses PAX headers.

use std::collections::HashMap;
use std::io::Write;

use hoist_model::{Codec, Compression, Entry, FileFlags, Kind, Package, Result, Task, Tree, paths};
use tar::{EntryType, Header};

use crate::payload::{self, Layout, Needs, Options, Written};

const BLOCK: u64 = 512;
const NAME_LENGTH: usize = 100;

pub fn extension(codec: Codec) -> &'static str {
    match codec {
        Codec::None => "tar",
        Codec::Gzip => "tar.gz",
        Codec::Bzip2 => "tar.bz2",
        Codec::Lzma => "tar.lzma",
        Codec::Xz => "tar.xz",
        Codec::Zstd => "tar.zst",
    }
}

pub fn file_name(package: &Package, codec: Codec) -> String {
    format!("{}-{}-{}.{}.{}", package.name, package.version, package.release, package.arch, extension(codec))
        .replace("-.", ".")
}

/// The entries that an archive carries, with the directories that they only imply. Paths are relative.
pub fn with_parents(tree: &Tree, time: u64) -> Tree {
    let carried = tree.iter().filter(|(_, entry)| !entry.flags.contains(FileFlags::GHOST));
    let mut all: Tree = carried.map(|(path, entry)| (path.trim_start_matches('/').to_owned(), entry.clone())).collect();
    for directory in Vec::from_iter(paths::directories(all.keys()).into_iter().chain([""]).map(String::from)) {
        all.entry(directory).or_insert(Entry::new(Kind::Directory, 0o755, time));
    }
    all
}

/// The headers of one member. `link` is the first path of a set of hard links.
pub fn header(name: &str, entry: &Entry, link: Option<&str>) -> Vec<u8> {
    let (kind, target) = match (&entry.kind, link) {
        (_, Some(first)) => (EntryType::Link, first),
        (Kind::File(_), _) => (EntryType::Regular, ""),
        (Kind::Directory, _) => (EntryType::Directory, ""),
        (Kind::Symlink(target), _) => (EntryType::Symlink, target.as_str()),
        (Kind::Device { block, .. }, _) => (if *block { EntryType::Block } else { EntryType::Char }, ""),
        (Kind::Fifo, _) => (EntryType::Fifo, ""),
    };
    let block = |kind, name: &str, target: &str, size| {
        let (mut header, fill) = (Header::new_gnu(), |field: &mut [u8], text: &str| {
            field.iter_mut().zip(text.bytes()).for_each(|(place, byte)| *place = byte)
        });
        fill(&mut header.as_old_mut().name, name);
        fill(&mut header.as_old_mut().linkname, target);
        header.set_entry_type(kind);
        header.set_mode(if kind == EntryType::Symlink { 0o777 } else { entry.mode.into() });
        header.set_uid(0);
        header.set_gid(0);
        header.set_size(size);
        header.set_mtime(entry.mtime);
        // No system has a name that is too long for these.
        let _ = (header.set_username(&entry.owner), header.set_groupname(&entry.group));
        if let Kind::Device { major, minor, .. } = entry.kind {
            let _ = (header.set_device_major(major.into()), header.set_device_minor(minor.into()));
        }
        header.set_cksum();
        *header.as_bytes()
    };
    let mut bytes = Vec::new();
    for (kind, text) in [(EntryType::GNULongLink, target), (EntryType::GNULongName, name)] {
        if text.len() > NAME_LENGTH {
            bytes.extend(block(kind, "././@LongLink", "", text.len() as u64 + 1));
            bytes.extend(text.bytes());
            bytes.resize((bytes.len() + 1).next_multiple_of(BLOCK as usize), 0);
        }
    }
    bytes.extend(block(kind, name, target, if kind == EntryType::Regular { entry.size() } else { 0 }));
    bytes
}

fn header_length(name: &str, entry: &Entry, link: Option<&str>) -> u64 {
    let target = link.or(if let Kind::Symlink(target) = &entry.kind { Some(target) } else { None });
    let long = target.into_iter().chain([name]).filter(|text| text.len() > NAME_LENGTH);
    BLOCK + long.map(|text| BLOCK + (text.len() as u64 + 1).next_multiple_of(BLOCK)).sum::<u64>()
}

pub fn padding(length: u64) -> Vec<u8> {
    vec![0; (length.next_multiple_of(BLOCK) - length) as usize]
}

pub const END: [u8; 2 * BLOCK as usize] = [0; 2 * BLOCK as usize];

/// `start` goes before each path, in place of any slash. Also gives, for each file, the number of its `push_file`.
pub fn lay_out<'a>(tree: &'a Tree, start: &str, compression: Compression) -> (Layout<'a>, Vec<(&'a str, usize)>) {
    let (mut layout, mut first_links, mut files, mut pushed) =
        (Layout::new(compression), HashMap::new(), Vec::new(), 0);
    // dpkg wants a symlink after its target, so those come last.
    let (links, others): (Vec<_>, Vec<_>) = tree
        .iter()
        .filter(|(_, entry)| !entry.flags.contains(FileFlags::GHOST))
        .map(|(path, entry)| (path.trim_start_matches('/'), entry))
        .partition(|(_, entry)| matches!(entry.kind, Kind::Symlink(_)));
    for (path, entry) in others.into_iter().chain(links).filter(|(path, _)| !(path.is_empty() && start.is_empty())) {
        let name = [start, path, if entry.is_directory() && !path.is_empty() { "/" } else { "" }].concat();
        let group = entry.content().and_then(|content| content.link_group);
        let first: Option<(String, usize)> = group.and_then(|group| first_links.get(&group)).cloned();
        let (link, number) = first.map_or((None, pushed), |(link, number)| (Some(link), number));
        let (end, content) = (layout.length(), entry.content().filter(|_| link.is_none()));
        first_links.extend(group.filter(|_| link.is_none()).map(|group| (group, (name.clone(), pushed))));
        files.extend(entry.content().map(|_| (path, number)));
        let length = end.next_multiple_of(BLOCK) - end + header_length(&name, entry, link.as_deref());
        layout.push_later(length, move || [padding(end), header(&name, entry, link.as_deref())].concat());
        if let Some(content) = content {
            layout.push_file(content);
            pushed += 1;
        }
    }
    layout.push_bytes([&padding(layout.length())[..], &END].concat());
    (layout, files)
}

/// Directories that the package only implies are left out, so that unpacking changes none that exist.
pub fn write(tree: &Tree, output: impl Write + Send, needs: Needs, options: &Options, task: &Task) -> Result<Written> {
    payload::write(lay_out(tree, "", options.compression).0, output, needs, options, task)
}
