//! What a cubin, the ELF file of one target's machine code, says of itself.

use object::read::elf::{FileHeader, SectionHeader};
use object::{Endianness, elf};

use crate::code::{Scope, Target};
use crate::release::Release;

type Header = elf::FileHeader64<Endianness>;
const LITTLE: Endianness = Endianness::Little;

/// From this version of the format on, the header's fields have other meanings.
const NEW_ABI: u8 = 8;

fn header(cubin: &[u8]) -> Option<&Header> {
    Header::parse(cubin).ok().filter(|header| header.e_machine(LITTLE) == elf::EM_CUDA)
}

fn word(cubin: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*cubin.get(offset..)?.first_chunk()?))
}

pub fn is_cubin(head: &[u8]) -> bool {
    header(head).is_some()
}

/// The release that compiled it. A note names that; an older cubin has it for its ELF version.
pub fn toolkit(cubin: &[u8]) -> Option<Release> {
    const WORDS: &[u8] = b"Cuda compilation tools, release ";
    if let Some(start) = memchr::memmem::find(cubin, WORDS) {
        return Release::leading(&cubin[start + WORDS.len()..]);
    }
    let version = header(cubin).and(word(cubin, 20)).filter(|version| (50..200).contains(version))?;
    Some(Release::new(version / 10, version % 10))
}

pub fn has_no_kernel(cubin: &[u8]) -> bool {
    let Some(table) = header(cubin).and_then(|header| header.sections(LITTLE, cubin).ok()) else { return false };
    let is_code = |section| table.section_name(LITTLE, section).map_or(true, |name| name.starts_with(b".text"));
    table.section_by_name(LITTLE, b".symtab").is_some() && !table.iter().any(is_code)
}

/// Only a container records the suffix `f`, which changes nothing for machine code.
pub fn target(cubin: &[u8]) -> Option<Target> {
    /// An attribute in `.nv.compat`: its format, its number and its value.
    const IS_EXACT: [u8; 3] = [2, 9, 1];
    let (header, flags) = (header(cubin)?, word(cubin, 48)?);
    let table = header.sections(LITTLE, cubin).ok()?;
    let attributes = table.section_by_name(LITTLE, b".nv.compat").and_then(|found| found.1.data(LITTLE, cubin).ok());
    let (sm, is_exact) = match header.e_ident.abi_version {
        NEW_ABI.. => (flags >> 8, flags & 8 != 0 || attributes.is_some_and(|bytes| bytes.starts_with(&IS_EXACT))),
        _ => (flags, flags & 0x800 != 0),
    };
    Some(Target { sm: sm & 0xff, scope: if is_exact { Scope::Exact } else { Scope::Plain } })
}
