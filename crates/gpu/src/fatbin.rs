//! Reads fatbin containers from their headers. NVIDIA publishes no layout; cuobjdump is the judge of this one.
//!
//! A container is a 16-byte header and a run of entries, each a header and a payload. All is little-endian.

use std::io;

use hoist_model::Window;

use crate::code::{Form, Image, Scope, Target};
use crate::release::Release;

/// The magic number, version 1, and the header's size.
pub const MAGIC: &[u8] = b"\x50\xed\x55\xba\x01\x00\x10\x00";
const CONTAINER_HEADER: u64 = 16;
const ENTRY_HEADER: usize = 64;
const ENTRY_VERSION: u64 = 0x0101;
const MOST_IMAGES: usize = 65_536;

const PTX: u16 = 1;
const SASS: u16 = 2;
const LTO: u16 = 8;
/// Several cubins in one compressed payload, from `nvcc --concat`.
const CONCATENATED: u16 = 0x100;

const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const SUFFIX_A: u64 = 0x10_0000;
const SUFFIX_F: u64 = 0x20_0000;

fn number(bytes: &[u8], offset: usize, length: usize) -> u64 {
    let field = bytes.iter().skip(offset).take(length);
    field.rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

struct EntryHeader([u8; ENTRY_HEADER]);

impl EntryHeader {
    /// The oldest headers end before the uncompressed size.
    const SHORTEST: u64 = 48;

    fn read(window: &mut Window, offset: u64) -> io::Result<Self> {
        let (found, mut bytes) = (window.at(offset, ENTRY_HEADER)?, [0; ENTRY_HEADER]);
        bytes[..found.len()].copy_from_slice(found);
        Ok(Self(bytes))
    }

    fn kind(&self) -> u16 {
        number(&self.0, 0, 2) as u16
    }

    fn size(&self) -> u64 {
        number(&self.0, 4, 4)
    }

    fn padded_payload(&self) -> u64 {
        number(&self.0, 8, 8)
    }

    fn options_offset(&self) -> u64 {
        number(&self.0, 20, 4)
    }

    fn flags(&self) -> u64 {
        number(&self.0, 40, 8)
    }

    fn image(&self) -> Image {
        let form = match self.kind() {
            PTX => Form::Ptx { isa: Release::new(number(&self.0, 26, 2) as u32, number(&self.0, 24, 2) as u32) },
            SASS => Form::Sass,
            LTO => Form::Lto,
            kind => Form::Unknown { kind },
        };
        let scope = match self.flags() {
            flags if flags & SUFFIX_A != 0 => Scope::Exact,
            flags if flags & SUFFIX_F != 0 => Scope::Family,
            _ => Scope::Plain,
        };
        Image { form, target: Target { sm: number(&self.0, 28, 4) as u32, scope } }
    }

    fn payload(&self, entry_offset: u64) -> Payload {
        let (offset, padded, codec) = (entry_offset + self.size(), self.padded_payload(), self.flags() & (LZ4 | ZSTD));
        let (stored, size) = match codec {
            0 => (padded, padded),
            _ => (number(&self.0, 16, 4).min(padded), number(&self.0, 56, 8)),
        };
        Payload { size, offset, stored, codec }
    }
}

/// Where a cubin is. The smaller of two comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Payload {
    pub size: u64,
    offset: u64,
    stored: u64,
    codec: u64,
}

impl Payload {
    const LARGEST: u64 = 64 << 20;

    /// `None` if it is too large, or does not decode.
    pub fn read(self, window: &mut Window) -> Option<Vec<u8>> {
        if self.size.max(self.stored) > Self::LARGEST {
            return None;
        }
        let stored = window.at(self.offset, self.stored as usize).ok()?;
        match self.codec {
            0 => Some(stored.to_vec()),
            LZ4 => lz4_flex::block::decompress(stored, self.size as usize).ok(),
            _ => zstd::bulk::decompress(stored, self.size as usize).ok(),
        }
    }
}

#[derive(Default)]
pub struct Parsed {
    pub images: Vec<Image>,
    pub smallest_cubin: Option<Payload>,
    /// Where the next container may start.
    pub end: u64,
    pub is_damaged: bool,
}

/// Whether an entry follows the magic number at `start`. Tools that write containers hold the number alone.
pub fn has_entry(window: &mut Window, start: u64) -> io::Result<bool> {
    Ok(number(window.at(start + CONTAINER_HEADER, 4)?, 2, 2) == ENTRY_VERSION)
}

/// Reads the container at `start`, which must end by `limit`.
pub fn parse(window: &mut Window, start: u64, limit: u64) -> io::Result<Parsed> {
    let mut offset = start + CONTAINER_HEADER;
    let stated_end = offset.saturating_add(number(window.at(start, CONTAINER_HEADER as usize)?, 8, 8));
    let end = stated_end.min(limit);
    let mut parsed = Parsed { end, is_damaged: stated_end > limit, ..Parsed::default() };
    while offset < end {
        let header = EntryHeader::read(window, offset)?;
        let next = (offset + header.size()).saturating_add(header.padded_payload());
        if header.size() < EntryHeader::SHORTEST || next > end || parsed.images.len() >= MOST_IMAGES {
            return Ok(Parsed { is_damaged: true, ..parsed });
        }
        if header.kind() == CONCATENATED {
            parsed.is_damaged |= !read_directory(window.part(offset, header.size()), &header, &mut parsed.images)?;
        } else {
            parsed.images.push(header.image());
        }
        if matches!(header.kind(), SASS | CONCATENATED) {
            parsed.smallest_cubin = parsed.smallest_cubin.into_iter().chain([header.payload(offset)]).min();
        }
        offset = next;
    }
    Ok(parsed)
}

/// A concatenated entry lists its cubins in its header: a count, a size, and an entry header for each.
fn read_directory(mut whole: Window, header: &EntryHeader, images: &mut Vec<Image>) -> io::Result<bool> {
    let count = number(whole.at(header.options_offset(), 4)?, 0, 4);
    let mut offset = header.options_offset() + 8;
    for _ in 0..count {
        if offset + ENTRY_HEADER as u64 > whole.size() || images.len() >= MOST_IMAGES {
            return Ok(false);
        }
        let inner = EntryHeader::read(&mut whole, offset)?;
        images.push(inner.image());
        let record = whole.at(offset + ENTRY_HEADER as u64, 8)?;
        let with_options = (number(record, 0, 4) + number(record, 4, 4) + 4).next_multiple_of(8);
        offset += if inner.options_offset() == 0 { ENTRY_HEADER as u64 } else { with_options.max(ENTRY_HEADER as u64) };
    }
    Ok(count > 0)
}
