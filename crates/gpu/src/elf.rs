//! Reads an ELF file's headers and dynamic section, and no more of it.

use std::io::{Read, Seek};
use std::ops::Range;

use hoist_model::{Binary, BinaryKind, VersionNeed};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, SectionTable};
use object::read::{ReadCache, ReadRef, archive::ArchiveFile};
use object::{Endianness, FileKind, elf};

pub const MAGIC: &[u8] = b"\x7fELF";
pub const ARCHIVE_MAGIC: &[u8] = b"!<arch>\n";

/// `None` for a file that is not well-formed ELF.
pub fn read(file: impl Read + Seek) -> Option<Binary> {
    parse(&ReadCache::new(file))
}

/// Reads the first object of a static library.
pub fn read_archive(file: impl Read + Seek) -> Option<Binary> {
    let data = ReadCache::new(file);
    ArchiveFile::parse(&data).ok()?.members().map_while(Result::ok).take(16).find_map(|member| {
        let (offset, size) = member.file_range();
        parse(data.range(offset, size))
    })
}

/// Each section's name and place in the file. Compressed sections and those with no bytes are left out.
pub fn sections(file: impl Read + Seek) -> Option<Vec<(String, Range<u64>)>> {
    fn list<'a, Elf: FileHeader<Endian = Endianness>>(data: impl ReadRef<'a>) -> Option<Vec<(String, Range<u64>)>> {
        let header = Elf::parse(data).ok()?;
        let endian = header.endian().ok()?;
        let table = header.sections(endian, data).ok()?;
        let describe = |section: &Elf::SectionHeader| {
            let (offset, size) = section.file_range(endian)?;
            let range = offset..offset.checked_add(size).filter(|&end| Ok(end) <= data.len())?;
            let is_plain = section.compression(endian, data).ok()?.is_none();
            is_plain.then_some((text(table.section_name(endian, section).ok()?), range))
        };
        Some(table.iter().filter_map(describe).collect())
    }
    let data = &ReadCache::new(file);
    match FileKind::parse(data).ok()? {
        FileKind::Elf32 => list::<elf::FileHeader32<Endianness>>(data),
        _ => list::<elf::FileHeader64<Endianness>>(data),
    }
}

pub(crate) fn parse<'a>(data: impl ReadRef<'a>) -> Option<Binary> {
    match FileKind::parse(data).ok()? {
        FileKind::Elf32 => parse_class::<elf::FileHeader32<Endianness>>(data),
        FileKind::Elf64 => parse_class::<elf::FileHeader64<Endianness>>(data),
        _ => return None,
    }
    .ok()
}

pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn parse_class<'a, Elf: FileHeader<Endian = Endianness>>(data: impl ReadRef<'a>) -> object::Result<Binary> {
    let header = Elf::parse(data)?;
    let endian = header.endian()?;
    let mut binary = Binary {
        kind: match header.e_type(endian) {
            elf::ET_EXEC => BinaryKind::Executable,
            elf::ET_DYN => BinaryKind::Shared,
            _ => BinaryKind::Object,
        },
        is_64_bit: header.is_class_64(),
        is_little_endian: header.is_little_endian(),
        cpu: cpu(header.e_machine(endian), header.is_class_64(), header.is_little_endian()),
        has_interpreter: header.program_headers(endian, data)?.iter().any(|part| part.p_type(endian) == elf::PT_INTERP),
        ..Binary::default()
    };
    let sections = header.sections(endian, data)?;
    for section in sections.iter() {
        match sections.section_name(endian, section).unwrap_or_default() {
            b".debug_info" | b".zdebug_info" => binary.has_debug_info = true,
            b".modinfo" => binary.is_kernel_module = true,
            b".note" => binary.has_loaded_note |= section.sh_flags(endian).contains(elf::SHF_ALLOC),
            _ => {}
        }
        binary.has_symbol_table |= section.sh_type(endian) == elf::SHT_SYMTAB;
        // Vendors put notes of their own layout here, which must not hide the rest of the file.
        let mut notes = section.notes(endian, data).ok().flatten();
        while let Some(Ok(Some(note))) = notes.as_mut().map(|notes| notes.next()) {
            if note.name() == elf::ELF_NOTE_GNU && note.n_type(endian) == elf::NT_GNU_BUILD_ID {
                binary.build_id = Some(hex::encode(note.desc()));
            }
        }
    }
    read_dynamic(&sections, endian, data, &mut binary)?;
    read_versions(&sections, endian, data, &mut binary)?;
    Ok(binary)
}

fn read_dynamic<'a, Elf: FileHeader<Endian = Endianness>, R: ReadRef<'a>>(
    sections: &SectionTable<'a, Elf, R>,
    endian: Endianness,
    data: R,
    binary: &mut Binary,
) -> object::Result<()> {
    let table = sections.dynamic_table(endian, data)?;
    let (mut has_classic_hash, mut has_gnu_hash) = (false, false);
    for entry in table.iter() {
        match entry.tag {
            elf::DT_NEEDED => binary.needed.push(text(table.string(entry)?)),
            elf::DT_SONAME => binary.soname = Some(text(table.string(entry)?)),
            elf::DT_RPATH | elf::DT_RUNPATH => {
                binary.has_runpath |= entry.tag == elf::DT_RUNPATH;
                binary.run_path.extend(text(table.string(entry)?).split(':').map(String::from));
            }
            elf::DT_DEBUG => binary.has_debug_entry = true,
            elf::DT_HASH => has_classic_hash = true,
            elf::DT_GNU_HASH => has_gnu_hash = true,
            _ => {}
        }
    }
    binary.needs_gnu_hash = has_gnu_hash && !has_classic_hash;
    Ok(())
}

fn read_versions<'a, Elf: FileHeader<Endian = Endianness>, R: ReadRef<'a>>(
    sections: &SectionTable<'a, Elf, R>,
    endian: Endianness,
    data: R,
    binary: &mut Binary,
) -> object::Result<()> {
    if let Some((mut definitions, link)) = sections.gnu_verdef(endian, data)? {
        let strings = sections.strings(endian, data, link)?;
        let mut library = None;
        while let Some((definition, mut names)) = definitions.next()? {
            let Some(name) = names.next()? else { continue };
            let name = text(name.name(endian, strings)?);
            if definition.vd_flags.get(endian).contains(elf::VER_FLG_BASE) {
                library = Some(name);
            } else if let Some(library) = &library {
                binary.defined_versions.push((library.clone(), name));
            }
        }
    }
    if let Some((mut needs, link)) = sections.gnu_verneed(endian, data)? {
        let strings = sections.strings(endian, data, link)?;
        while let Some((need, mut versions)) = needs.next()? {
            let library = text(need.file(endian, strings)?);
            while let Some(version) = versions.next()? {
                binary.needed_versions.push(VersionNeed {
                    library: library.clone(),
                    version: text(version.name(endian, strings)?),
                    weak: version.vna_flags.get(endian).contains(elf::VER_FLG_WEAK),
                });
            }
        }
    }
    Ok(())
}

fn cpu(machine: elf::Machine, is_64_bit: bool, is_little_endian: bool) -> Option<&'static str> {
    Some(match machine {
        elf::EM_NONE | elf::EM_CUDA | elf::EM_AMDGPU | elf::EM_BPF => return None,
        elf::EM_X86_64 => "x86_64",
        elf::EM_386 => "i386",
        elf::EM_AARCH64 => "aarch64",
        elf::EM_ARM => "arm",
        elf::EM_PPC64 if is_little_endian => "ppc64le",
        elf::EM_PPC64 => "ppc64",
        elf::EM_PPC => "ppc",
        elf::EM_S390 if is_64_bit => "s390x",
        elf::EM_RISCV if is_64_bit => "riscv64",
        elf::EM_LOONGARCH if is_64_bit => "loongarch64",
        _ => "another CPU",
    })
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn shell() -> Vec<u8> {
        fs_err::read("/bin/sh").unwrap()
    }

    #[test]
    fn reads_the_hosts_shell() {
        let binary = read(Cursor::new(shell())).unwrap();
        assert_eq!(binary.cpu, Some(std::env::consts::ARCH));
        assert!(binary.has_interpreter && binary.needed.iter().any(|name| name == "libc.so.6"));
        assert!(binary.needed_versions.iter().any(|need| need.version.starts_with("GLIBC_2.")));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_cut_file_is_not_elf_and_a_changed_one_never_panics(cut: usize, changes: [(u16, u8, bool); 8]) {
            let mut bytes = shell();
            let length = bytes.len();
            prop_assert!(read(Cursor::new(&bytes[..cut % length])).is_none());
            // The headers are at the two ends.
            for (offset, byte, from_end) in changes {
                let offset = usize::from(offset) % 4096;
                bytes[if from_end { length - 1 - offset } else { offset }] = byte;
            }
            let _ = (read(Cursor::new(&bytes)), sections(Cursor::new(&bytes)));
        }
    }
}
