//! A binary's dynamic symbols. Exports are kept as hashes, since a tree has millions.

use std::hash::BuildHasher;

use object::read::ReadRef;
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym};
use object::{Endianness, elf};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::elf::text;

/// Longer than any compiler's names. It bounds the work on a table with no terminator.
const LONGEST_NAME: usize = 16 << 10;

pub struct Import {
    pub name: String,
    /// The library that it was linked against, if that versions its symbols.
    pub library: Option<String>,
}

#[derive(Default)]
pub struct Symbols {
    /// Those that must be found.
    pub imports: Vec<Import>,
    exports: Vec<u64>,
    /// The prefixes that a good share of the exports have.
    namespaces: Vec<u64>,
    /// cuDNN's version, from the constant that some of its libraries export.
    pub cudnn_version: Option<String>,
}

fn hash(name: &[u8]) -> u64 {
    FxBuildHasher.hash_one(name)
}

/// `nccl` for `ncclAllReduce`, `fi` for `fi_getinfo`, `c10` for a C++ name in that namespace.
fn namespace(name: &[u8]) -> Option<&[u8]> {
    if let Some(nested) = name.strip_prefix(b"_ZNK").or(name.strip_prefix(b"_ZN")) {
        let (digits, rest) = nested.split_at(nested.iter().take_while(|byte| byte.is_ascii_digit()).count());
        return rest.get(..str::from_utf8(digits).ok()?.parse().ok()?).filter(|word| !word.starts_with(b"__"));
    }
    let is_same_case =
        |byte: &&u8| byte.is_ascii_alphabetic() && byte.is_ascii_lowercase() == name[0].is_ascii_lowercase();
    let length = name.iter().take_while(is_same_case).count();
    (length >= 2 && length < name.len()).then(|| &name[..length])
}

impl Symbols {
    pub fn read<'a, Elf: FileHeader<Endian = Endianness>, R: ReadRef<'a>>(
        sections: &SectionTable<'a, Elf, R>,
        endian: Endianness,
        data: R,
    ) -> Option<Self> {
        let table = sections.symbols(endian, data, elf::SHT_DYNSYM).ok()?;
        if table.is_empty() {
            return Some(Self::default());
        }
        // One read for all names.
        let strings = sections.section(table.string_section()).ok()?.data(endian, data).ok()?;
        let name_at = |offset: u32| {
            let rest = strings.get(offset as usize..)?;
            Some(&rest[..memchr::memchr(0, &rest[..rest.len().min(LONGEST_NAME)])?])
        };
        let versions = sections.versions(endian, data).ok()?;
        let (mut symbols, mut namespaces) = (Self::default(), FxHashMap::<u64, usize>::default());
        for (index, symbol) in table.enumerate().filter(|(_, symbol)| !symbol.is_local()) {
            let Some(name) = name_at(symbol.st_name(endian)).filter(|name| !name.is_empty()) else { continue };
            if !symbol.is_undefined(endian) {
                symbols.exports.push(hash(name));
                namespace(name).into_iter().for_each(|word| *namespaces.entry(hash(word)).or_default() += 1);
                if name.starts_with(b"cudnn_") && name.ends_with(b"_version") {
                    let value = constant(sections, symbol, endian, data);
                    symbols.cudnn_version = value.map(|[patch, minor, major, _]| format!("{major}.{minor}.{patch}"));
                }
            } else if !symbol.is_weak() {
                let version =
                    versions.as_ref().and_then(|all| all.version(all.version_index(endian, index).index()).ok()?);
                symbols
                    .imports
                    .push(Import { name: text(name), library: version.and_then(|found| found.file()).map(text) });
            }
        }
        symbols.exports.sort_unstable();
        let is_common = |count: usize| count * 10 >= symbols.exports.len();
        symbols.namespaces = namespaces.into_iter().filter(|pair| is_common(pair.1)).map(|pair| pair.0).collect();
        Some(symbols)
    }

    pub fn defines(&self, name: &str) -> bool {
        self.exports.binary_search(&hash(name.as_bytes())).is_ok()
    }

    /// Whether a symbol is named like this library's own.
    pub fn would_own(&self, name: &str) -> bool {
        namespace(name.as_bytes()).is_some_and(|word| self.namespaces.contains(&hash(word)))
    }
}

/// The bytes of a four-byte object.
fn constant<'a, Elf: FileHeader<Endian = Endianness>, R: ReadRef<'a>>(
    sections: &SectionTable<'a, Elf, R>,
    symbol: &Elf::Sym,
    endian: Endianness,
    data: R,
) -> Option<[u8; 4]> {
    let address: u64 = symbol.st_value(endian).into();
    let offset = sections.iter().find_map(|section| {
        let (start, size) = section.file_range(endian)?;
        start.checked_add(address.checked_sub(section.sh_addr(endian).into()).filter(|&inside| inside < size)?)
    })?;
    let bytes = data.read_bytes_at(offset, 4).ok().filter(|_| symbol.st_type() == elf::STT_OBJECT)?;
    bytes.try_into().ok()
}
