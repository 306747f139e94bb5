//! Writes a tree as a SquashFS 4.0 image: a superblock, the files' blocks, and the tables that describe them.

mod data;
mod tables;

use std::io::{Seek, SeekFrom, Write};

use hoist_model::{Codec, Compression, Result, Task, Tree, bad_input};

use self::tables::Metadata;
use crate::tarball;

const BLOCK_LOG: u16 = 18;
const BLOCK: u64 = 1 << BLOCK_LOG;
const SUPERBLOCK_LENGTH: u64 = 96;
const NO_TABLE: u64 = u64::MAX;
const NO_XATTRS: u16 = 0x200;

/// Compresses blocks, each on its own.
struct Compressor(Compression, Option<zstd::bulk::Compressor<'static>>);

impl Compressor {
    fn new(compression: Compression) -> Result<Self> {
        let zstd = (compression.codec == Codec::Zstd).then(|| zstd::bulk::Compressor::new(compression.level as i32));
        Ok(Self(compression, zstd.transpose()?))
    }

    /// `None` if the block is better stored as it is.
    fn compress(&mut self, block: &[u8]) -> Result<Option<Vec<u8>>> {
        let packed = match (&mut self.1, self.0.codec) {
            (Some(zstd), _) => zstd.compress(block)?,
            (None, Codec::Gzip) => {
                let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::new(self.0.level));
                encoder.write_all(block)?;
                encoder.finish()?
            }
            _ => return Ok(None),
        };
        Ok(Some(packed).filter(|packed| packed.len() < block.len()))
    }
}

/// Every entry belongs to root.
pub fn write(
    tree: &Tree,
    time: u64,
    output: &mut (impl Write + Seek + Send),
    compression: Compression,
    threads: usize,
    task: &Task,
) -> Result<()> {
    let compressor_id: u16 = match compression.codec {
        Codec::Gzip | Codec::None => 1,
        Codec::Zstd => 6,
        other => {
            return Err(bad_input!("hoist does not write SquashFS with {}", other.name())
                .help("use --compress with zstd, gzip or none"));
        }
    };
    let tree = tarball::with_parents(tree, time);
    output.seek(SeekFrom::Start(SUPERBLOCK_LENGTH))?;
    let stored = data::write(&tree, output, compression, threads, task)?;
    let described = tables::describe(&tree, &stored, compression)?;

    let mut end = stored.end;
    let mut append = |bytes: &[u8]| {
        end += bytes.len() as u64;
        output.write_all(bytes).map(|()| end - bytes.len() as u64)
    };
    let (inodes, directories) = (append(&described.inodes)?, append(&described.directories)?);
    // These two are followed by a list of where their blocks start, at which the superblock points.
    let mut append_indexed = |entries: &[u8]| {
        let mut table = Metadata::new(compression)?;
        table.push(entries)?;
        let (bytes, starts) = table.finish()?;
        let base = append(&bytes)?;
        Ok::<_, hoist_model::Error>(append(&Vec::from_iter(
            starts.iter().flat_map(|start| (base + start).to_le_bytes()),
        ))?)
    };
    let (fragments, ids) = (append_indexed(stored.fragments.as_flattened())?, append_indexed(&0u32.to_le_bytes())?);
    // A loop device sees only whole sectors.
    output.write_all(&vec![0; (end.next_multiple_of(4096) - end) as usize])?;

    let words = [described.count, time as u32, BLOCK as u32, stored.fragments.len() as u32].map(u32::to_le_bytes);
    let halves = [compressor_id, BLOCK_LOG, NO_XATTRS, 1, 4, 0].map(u16::to_le_bytes);
    let places = [described.root, end, ids, NO_TABLE, inodes, directories, fragments, NO_TABLE].map(u64::to_le_bytes);
    output.rewind()?;
    Ok(output.write_all(&[b"hsqs", words.as_flattened(), halves.as_flattened(), places.as_flattened()].concat())?)
}
