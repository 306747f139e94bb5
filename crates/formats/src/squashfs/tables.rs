//! The inodes and the directories' listings.

use std::collections::HashMap;

use hoist_model::{Compression, Entry, Kind, Result, Tree, bad_input, paths};

use super::Compressor;
use super::data::Stored;

const METADATA_BLOCK: usize = 8192;
const NOT_COMPRESSED: u16 = 0x8000;
const NONE: u32 = u32::MAX;
/// The longest name, and the most entries under one header of a listing.
const LIMIT: usize = 256;
const EXTENDED: u16 = 7;

/// A stream that is stored in blocks of 8 KiB.
pub struct Metadata {
    compressor: Compressor,
    done: Vec<u8>,
    starts: Vec<u64>,
    open: Vec<u8>,
}

impl Metadata {
    pub fn new(compression: Compression) -> Result<Self> {
        Ok(Self { compressor: Compressor::new(compression)?, done: Vec::new(), starts: Vec::new(), open: Vec::new() })
    }

    /// Where the open block will start, and the offset in it.
    fn position(&self) -> (u32, u16) {
        (self.done.len() as u32, self.open.len() as u16)
    }

    pub fn push(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let fitting;
            (fitting, bytes) = bytes.split_at(bytes.len().min(METADATA_BLOCK - self.open.len()));
            self.open.extend(fitting);
            if self.open.len() == METADATA_BLOCK {
                self.close_block()?;
            }
        }
        Ok(())
    }

    fn close_block(&mut self) -> Result<()> {
        let (packed, plain) = (self.compressor.compress(&self.open)?, std::mem::take(&mut self.open));
        self.starts.push(self.done.len() as u64);
        self.done.extend(
            packed.as_ref().map_or(plain.len() as u16 | NOT_COMPRESSED, |packed| packed.len() as u16).to_le_bytes(),
        );
        self.done.extend(packed.unwrap_or(plain));
        Ok(())
    }

    /// Also gives where each block starts.
    pub fn finish(mut self) -> Result<(Vec<u8>, Vec<u64>)> {
        if !self.open.is_empty() {
            self.close_block()?;
        }
        Ok((self.done, self.starts))
    }
}

pub struct Described {
    pub inodes: Vec<u8>,
    pub directories: Vec<u8>,
    pub count: u32,
    pub root: u64,
}

#[derive(Clone, Copy)]
struct Inode {
    position: (u32, u16),
    number: u32,
    kind: u16,
}

fn words(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn halves(values: &[u16]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// `tree` has every directory, the root under the empty path.
pub fn describe(tree: &Tree, stored: &Stored, compression: Compression) -> Result<Described> {
    let group = |entry: &Entry| entry.content().and_then(|content| content.link_group);
    let (mut first_links, mut link_counts, mut numbers) = (HashMap::new(), HashMap::<&str, u32>::new(), HashMap::new());
    for (path, entry) in tree {
        let first = group(entry).map_or(path.as_str(), |group| *first_links.entry(group).or_insert(path.as_str()));
        *link_counts.entry(first).or_default() += 1;
        let next = numbers.len() as u32 + 1;
        numbers.entry(first).or_insert(next);
    }
    let count = numbers.len() as u32;
    let (mut inodes, mut directories) = (Metadata::new(compression)?, Metadata::new(compression)?);
    let (mut written, mut children) = (HashMap::<&str, Inode>::new(), HashMap::<&str, Vec<(&str, Inode)>>::new());
    // Backwards, a directory comes after all that it holds.
    for (path, entry) in tree.iter().rev() {
        let first = group(entry).map_or(path.as_str(), |group| first_links[&group]);
        if !written.contains_key(first) {
            let (kind, is_extended, body) = match &entry.kind {
                Kind::Directory => {
                    let mut inside = children.remove(path.as_str()).unwrap_or_default();
                    inside.sort_by_key(|child| child.0);
                    let (listing, (block, offset)) = (listing(&inside), directories.position());
                    directories.push(&listing)?;
                    let links = 2 + inside.iter().filter(|child| child.1.kind == 1).count() as u32;
                    let parent = if path.is_empty() { count + 1 } else { numbers[paths::parent(path)] };
                    // The size counts `.` and `..` as three bytes.
                    (
                        1,
                        true,
                        [
                            words(&[links, listing.len() as u32 + 3, block, parent]),
                            halves(&[0, offset]),
                            words(&[NONE]),
                        ]
                        .concat(),
                    )
                }
                Kind::File(content) => {
                    let place = &stored.places[first];
                    let (fragment, offset) = place.fragment.unwrap_or((NONE, 0));
                    let sizes = [place.start, content.size, 0].map(u64::to_le_bytes).as_flattened().to_vec();
                    (
                        2,
                        true,
                        [sizes, words(&[link_counts[first], fragment, offset, NONE]), words(&place.block_sizes)]
                            .concat(),
                    )
                }
                Kind::Symlink(target) => {
                    (3, false, [words(&[1, target.len() as u32]), target.clone().into_bytes()].concat())
                }
                Kind::Device { block, major, minor } => {
                    (if *block { 4 } else { 5 }, false, words(&[1, u32::from(*major) << 8 | u32::from(*minor)]))
                }
                Kind::Fifo => (6, false, words(&[1])),
            };
            let inode = Inode { position: inodes.position(), number: numbers[first], kind };
            let head = halves(&[if is_extended { kind + EXTENDED } else { kind }, entry.mode, 0, 0]);
            inodes.push(&[head, words(&[entry.mtime as u32, inode.number]), body].concat())?;
            written.insert(first, inode);
        }
        if paths::file_name(path).len() > LIMIT {
            return Err(bad_input!("the name of {path} is over 256 bytes, the limit for SquashFS"));
        }
        children.entry(paths::parent(path)).or_default().push((paths::file_name(path), written[first]));
    }
    if let Some(path) = children.keys().find(|path| !path.is_empty()) {
        return Err(bad_input!("/{path} is a directory in one package, and not in another"));
    }
    let (block, offset) = written[""].position;
    Ok(Described {
        inodes: inodes.finish()?.0,
        directories: directories.finish()?.0,
        count,
        root: u64::from(block) << 16 | u64::from(offset),
    })
}

/// Entries whose inodes lie in one block, with near numbers, share a header.
fn listing(mut children: &[(&str, Inode)]) -> Vec<u8> {
    let mut bytes = Vec::new();
    while let Some((_, first)) = children.first() {
        let distance = |inode: &Inode| i16::try_from(i64::from(inode.number) - i64::from(first.number)).ok();
        let fits = |child: &&(&str, Inode)| child.1.position.0 == first.position.0 && distance(&child.1).is_some();
        let run;
        (run, children) = children.split_at(children.iter().take(LIMIT).take_while(fits).count());
        bytes.extend(words(&[run.len() as u32 - 1, first.position.0, first.number]));
        for (name, inode) in run {
            bytes.extend(halves(&[
                inode.position.1,
                distance(inode).unwrap_or(0) as u16,
                inode.kind,
                name.len() as u16 - 1,
            ]));
            bytes.extend(name.bytes());
        }
    }
    bytes
}
