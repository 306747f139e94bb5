//! Where an ELF file keeps its data, and how it is mapped.

use std::ops::Range;

use hoist_model::{Binary, Window};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::read::{ReadCache, ReadRef};
use object::{Endianness, FileKind, elf};

use crate::code::Place;
use crate::symbols::Symbols;

/// A loaded segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// Its address less its offset in the file.
    pub shift: u64,
    pub alignment: u64,
}

/// A stretch that may hold GPU code or the names of libraries.
pub struct Region {
    pub range: Range<u64>,
    pub place: Place,
}

#[derive(Default)]
pub struct Outline {
    pub binary: Binary,
    pub regions: Vec<Region>,
    pub segments: Vec<Segment>,
    pub symbols: Symbols,
    /// A separate debug file, which keeps the headers of another and none of its code.
    pub is_debug_file: bool,
    pub lacks_sections: bool,
}

/// `None` for a file that is cut off or malformed.
pub fn read(window: &Window, with_symbols: bool) -> Option<Outline> {
    let data = &ReadCache::new(window.part(0, u64::MAX));
    let outline = match FileKind::parse(data).ok()? {
        FileKind::Elf32 => read_class::<elf::FileHeader32<Endianness>>(data, with_symbols),
        _ => read_class::<elf::FileHeader64<Endianness>>(data, with_symbols),
    };
    Some(Outline { binary: crate::elf::parse(data)?, ..outline? })
}

fn read_class<'a, Elf: FileHeader<Endian = Endianness>>(data: impl ReadRef<'a>, with_symbols: bool) -> Option<Outline> {
    let (header, length) = (Elf::parse(data).ok()?, data.len().ok()?);
    let endian = header.endian().ok()?;
    let table = header.sections(endian, data).ok()?;
    let within = |(offset, size): (u64, u64)| Some(offset..offset.checked_add(size).filter(|&end| end <= length)?);
    let mut outline = Outline { lacks_sections: table.len() <= 1, ..Outline::default() };
    for section in table.iter() {
        let name = table.section_name(endian, section).ok()?;
        let Some(extent) = section.file_range(endian) else {
            outline.is_debug_file |= name == b".text";
            continue;
        };
        let is_data = section.sh_type(endian) == elf::SHT_PROGBITS
            && !section.sh_flags(endian).contains(elf::SHF_EXECINSTR)
            && ![&b".debug"[..], b".zdebug", b".eh_frame", b".gcc_except_table"]
                .iter()
                .any(|start| name.starts_with(start));
        let place = match name {
            b".nv_fatbin" => Place::Linked,
            b"__nv_relfatbin" => Place::Relocatable,
            _ if is_data => Place::Embedded,
            _ => continue,
        };
        outline.regions.push(Region { range: within(extent)?, place });
    }
    // Sections never overlap. Ones that do would be read again and again.
    outline.regions.retain(|region| !region.range.is_empty());
    outline.regions.sort_by_key(|region| region.range.start);
    if outline.regions.array_windows().any(|[first, second]| first.range.end > second.range.start) {
        return None;
    }
    if outline.is_debug_file {
        return Some(outline);
    }
    if outline.lacks_sections {
        outline.regions.push(Region { range: 0..length, place: Place::Embedded });
    }
    for segment in header.program_headers(endian, data).ok()?.iter().filter(|part| part.p_type(endian) == elf::PT_LOAD)
    {
        let range = within(segment.file_range(endian))?;
        let shift = Into::<u64>::into(segment.p_vaddr(endian)).wrapping_sub(range.start);
        outline.segments.push(Segment { shift, alignment: segment.p_align(endian).into() });
    }
    if with_symbols {
        outline.symbols = Symbols::read(&table, endian, data)?;
    }
    Some(outline)
}
