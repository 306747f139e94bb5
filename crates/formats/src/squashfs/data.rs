//! The files' bytes. A large file is a run of blocks, and small ones share a block, which is called a fragment.

use std::collections::HashMap;
use std::io::Write;

use hoist_model::{Compression, Content, Result, Task, Tree};

use super::{BLOCK, Compressor, SUPERBLOCK_LENGTH};
use crate::pipeline;

const BLOCKS_AT_ONCE: u64 = 16;
const NOT_COMPRESSED: u32 = 1 << 24;

#[derive(Clone, Default)]
pub struct Place {
    pub start: u64,
    pub block_sizes: Vec<u32>,
    /// Its number, and the offset in it.
    pub fragment: Option<(u32, u32)>,
}

#[derive(Default)]
pub struct Stored<'a> {
    /// By the first path of each set of hard links.
    pub places: HashMap<&'a str, Place>,
    /// The entries of the fragment table.
    pub fragments: Vec<[u8; 16]>,
    pub end: u64,
}

enum Work<'a> {
    Blocks { path: &'a str, content: &'a Content, offset: u64 },
    Fragment(Vec<&'a Content>),
}

pub fn write<'a>(
    tree: &'a Tree,
    output: &mut (impl Write + Send),
    compression: Compression,
    threads: usize,
    task: &Task,
) -> Result<Stored<'a>> {
    let mut stored = Stored { end: SUPERBLOCK_LENGTH, ..Stored::default() };
    let (mut work, mut fragments, mut filled) = (Vec::new(), Vec::<Vec<_>>::new(), BLOCK);
    let mut seen = std::collections::HashSet::new();
    for (path, content) in tree.iter().filter_map(|(path, entry)| Some((path.as_str(), entry.content()?))) {
        if content.link_group.is_some_and(|group| !seen.insert(group)) {
            continue;
        }
        let place = stored.places.entry(path).or_default();
        if content.size >= BLOCK {
            work.extend((0..content.size).step_by((BLOCK * BLOCKS_AT_ONCE) as usize).map(|offset| Work::Blocks {
                path,
                content,
                offset,
            }));
        } else if content.size > 0 {
            if filled + content.size > BLOCK {
                fragments.push(Vec::new());
                filled = 0;
            }
            place.fragment = Some((fragments.len() as u32 - 1, filled as u32));
            fragments.last_mut().into_iter().for_each(|last| last.push(content));
            filled += content.size;
        }
    }
    work.extend(fragments.into_iter().map(Work::Fragment));

    let make = |index: usize| {
        let (mut compressor, mut bytes, mut sizes) = (Compressor::new(compression)?, Vec::new(), Vec::new());
        let mut add = |block: &[u8]| {
            let packed = compressor.compress(block)?;
            sizes.push(packed.as_ref().map_or(block.len() as u32 | NOT_COMPRESSED, |packed| packed.len() as u32));
            bytes.extend_from_slice(packed.as_deref().unwrap_or(block));
            task.advance(block.len() as u64)
        };
        match &work[index] {
            Work::Blocks { content, offset, .. } => {
                let (mut file, end) = (content.open()?, content.size.min(offset + BLOCK * BLOCKS_AT_ONCE));
                (*offset..end).step_by(BLOCK as usize).try_for_each(|start| add(file.at(start, BLOCK as usize)?))?;
            }
            Work::Fragment(files) => {
                add(&files.iter().map(|file| file.bytes("")).collect::<Result<Vec<_>>>()?.concat())?
            }
        }
        Ok((index, bytes, sizes))
    };
    let mut append = |(index, bytes, sizes): &(usize, Vec<u8>, Vec<u32>)| {
        match work[*index] {
            Work::Blocks { path, offset, .. } => {
                let place = stored.places.entry(path).or_default();
                place.start = if offset == 0 { stored.end } else { place.start };
                place.block_sizes.extend(sizes);
            }
            Work::Fragment(_) => {
                stored.fragments.push((u128::from(sizes[0]) << 64 | u128::from(stored.end)).to_le_bytes())
            }
        }
        stored.end += bytes.len() as u64;
        Ok(output.write_all(bytes)?)
    };
    pipeline::run(work.len(), threads, make, vec![&mut append])?;
    Ok(stored)
}
