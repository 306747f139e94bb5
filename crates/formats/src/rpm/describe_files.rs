//! Turns a package's tree into header tags.

use std::collections::{BTreeSet, HashMap};

use hoist_model::{Dependency, Entry, Kind, Package, Relation};

use super::describe::time;
use super::header::{Header, Value};
use super::tag;

/// A tree in the header's order, with hard links worked out.
pub struct Files<'a> {
    pub paths: Vec<&'a str>,
    pub entries: Vec<&'a Entry>,
    /// For each entry, the index of the first hard link to the same file, which may be its own.
    pub first_links: Vec<usize>,
}

impl<'a> Files<'a> {
    pub fn of(package: &'a Package) -> Self {
        let (paths, entries): (_, Vec<_>) = package.tree.iter().map(|(path, entry)| (path.as_str(), entry)).unzip();
        let mut firsts = HashMap::new();
        let first_link = |(index, entry): (usize, &&Entry)| match entry.content().and_then(|file| file.link_group) {
            Some(group) => *firsts.entry(group).or_insert(index),
            None => index,
        };
        let first_links = entries.iter().enumerate().map(first_link).collect();
        Self { paths, entries, first_links }
    }

    pub fn has_hard_links(&self) -> bool {
        self.first_links.iter().enumerate().any(|(index, &first)| index != first)
    }

    pub fn has_capabilities(&self) -> bool {
        self.entries.iter().any(|entry| entry.capabilities.is_some())
    }

    /// Whether some file is too large for the classic size tag and for cpio.
    pub fn are_large(&self) -> bool {
        self.entries.iter().any(|entry| entry.size() >= u32::MAX.into())
    }

    /// Sets every file tag but the digests.
    pub fn describe(&self, header: &mut Header) {
        let entries = || self.entries.iter();
        let (directories, directory_indexes) = dictionary(self.paths.iter().map(|path| split_path(path).0));
        header.set_texts(tag::DIRNAMES, directories);
        header.set_numbers(tag::DIRINDEXES, directory_indexes);
        header.set_texts(tag::BASENAMES, self.paths.iter().map(|path| split_path(path).1));
        if self.are_large() {
            header.set(tag::LONGFILESIZES, Value::Int64(entries().map(|entry| entry.size()).collect()));
        } else {
            header.set_numbers(tag::FILESIZES, entries().map(|entry| entry.size() as u32));
        }
        header.set(tag::FILEMODES, Value::Int16(entries().map(|entry| entry.full_mode()).collect()));
        let device_number = |entry: &&Entry| match entry.kind {
            Kind::Device { major, minor, .. } => u16::from_be_bytes([major, minor]),
            _ => 0,
        };
        header.set(tag::FILERDEVS, Value::Int16(entries().map(device_number).collect()));
        header.set_numbers(tag::FILEMTIMES, entries().map(|entry| time(entry.mtime)));
        let link_target =
            |entry: &&'a Entry| if let Kind::Symlink(target) = &entry.kind { target.as_str() } else { "" };
        header.set_texts(tag::FILELINKTOS, entries().map(link_target));
        header.set_numbers(tag::FILEFLAGS, entries().map(|entry| entry.flags.bits()));
        header.set_texts(tag::FILEUSERNAME, entries().map(|entry| &*entry.owner));
        header.set_texts(tag::FILEGROUPNAME, entries().map(|entry| &*entry.group));
        header.set_numbers(tag::FILEVERIFYFLAGS, entries().map(|entry| entry.verify));
        header.set_numbers(tag::FILEDEVICES, entries().map(|_| 1));
        header.set_numbers(tag::FILEINODES, self.first_links.iter().map(|&first| first as u32 + 1));
        header.set_texts(tag::FILELANGS, entries().map(|entry| entry.languages.join("|")));
        if self.has_capabilities() {
            header.set_texts(tag::FILECAPS, entries().map(|entry| entry.capabilities.as_deref().unwrap_or("")));
        }
    }

    /// Sets what scanning found: classes, colours, and which file causes which of `dependencies`.
    pub fn describe_analysis(&self, header: &mut Header, dependencies: &BTreeSet<Dependency>) {
        let (classes, class_indexes) = dictionary(self.entries.iter().map(|entry| entry.analysis.class.as_str()));
        header.set_texts(tag::CLASSDICT, classes);
        header.set_numbers(tag::FILECLASS, class_indexes);
        header.set_numbers(tag::FILECOLORS, self.entries.iter().map(|entry| colour(entry)));
        set_file_dependencies(
            header,
            dependencies.iter(),
            self.entries.iter().map(|entry| entry.analysis.dependencies.as_slice()),
        );
    }
}

/// Marks each relation in a file's dependencies, in the order of `Relation`.
pub const RELATION_LETTERS: &[u8; 9] = b"PRrsSeCOo";

/// `listed` is in the header's order. A file's dependency that is not among them is left out.
pub fn set_file_dependencies<'a>(
    header: &mut Header,
    listed: impl Iterator<Item = &'a Dependency>,
    by_file: impl Iterator<Item = &'a [Dependency]>,
) {
    let mut counts = [0; Relation::ALL.len()];
    let mut codes = HashMap::new();
    for dependency in listed {
        let place = &mut counts[dependency.relation as usize];
        codes.insert(dependency, u32::from(RELATION_LETTERS[dependency.relation as usize]) << 24 | *place);
        *place += 1;
    }
    let (mut all, mut starts, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
    for dependencies in by_file {
        let start = all.len() as u32;
        all.extend(dependencies.iter().filter_map(|dependency| codes.get(dependency)));
        lengths.push(all.len() as u32 - start);
        starts.push(if all.len() as u32 == start { 0 } else { start });
    }
    header.set_numbers(tag::FILEDEPENDSX, starts.into_iter().filter(|_| !all.is_empty()));
    header.set_numbers(tag::FILEDEPENDSN, lengths.into_iter().filter(|_| !all.is_empty()));
    header.set_numbers(tag::DEPENDSDICT, all);
}

/// What lets rpm choose between a 32-bit and a 64-bit file of one path.
fn colour(entry: &Entry) -> u32 {
    match &entry.analysis.binary {
        Some(binary) if entry.mode & 0o111 != 0 && entry.analysis.class.contains("ELF") && binary.cpu.is_some() => {
            1 + u32::from(binary.is_64_bit)
        }
        _ => entry.analysis.stated_colour.unwrap_or(0),
    }
}

fn split_path(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

/// The distinct words in order of appearance, and each word's place among them.
fn dictionary<'a>(words: impl Iterator<Item = &'a str>) -> (Vec<&'a str>, Vec<u32>) {
    let (mut distinct, mut places) = (Vec::new(), HashMap::new());
    let place = |word| {
        *places.entry(word).or_insert_with(|| {
            distinct.push(word);
            distinct.len() as u32 - 1
        })
    };
    let indexes = words.map(place).collect();
    (distinct, indexes)
}
