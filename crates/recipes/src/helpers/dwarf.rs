//! Points a binary's debug information at the installed sources, and lists those.

use std::collections::BTreeSet;
use std::io::Cursor;
use std::path::{Component, Path, PathBuf};
use std::process::Command;

use gimli::{EndianSlice, RunTimeEndian};
use hoist_gpu::elf;
use hoist_model::{Binary, Result, failed};

/// The sections that hold paths as plain strings.
const PATH_SECTIONS: [&str; 4] = [".debug_str", ".debug_line_str", ".debug_line", ".debug_info"];

/// Replaces the directory `from` with `to`, and gives the source files and directories under it, relative to it.
///
/// The binary also gets a build id that covers `seed`, since equal code in two releases must not claim one link.
pub fn relocate(path: &Path, binary: &Binary, from: &str, to: &str, seed: &str) -> Result<BTreeSet<PathBuf>> {
    let load = || {
        let bytes = fs_err::read(path)?;
        let sections =
            elf::sections(Cursor::new(&bytes)).ok_or_else(|| failed!("{} is not well-formed ELF", path.display()))?;
        Ok::<_, hoist_model::Error>((bytes, sections))
    };
    let (mut bytes, mut sections) = load()?;
    if binary.has_debug_info && !sections.iter().any(|section| section.0 == ".debug_info") {
        super::execute(Command::new("objcopy").arg("--decompress-debug-sections").arg(path))?;
        (bytes, sections) = load()?;
    }
    let range = |name: &str| {
        sections
            .iter()
            .find(|section| section.0 == name)
            .map_or(0..0, |section| section.1.start as usize..section.1.end as usize)
    };
    let endian = if binary.is_little_endian { RunTimeEndian::Little } else { RunTimeEndian::Big };
    let named = source_files(|name| EndianSlice::new(&bytes[range(name)], endian))
        .map_err(|error| failed!("cannot read the debug information of {}: {error}", path.display()))?;

    // Offsets into these sections stay right only if lengths do, so extra slashes pad the new path.
    if let Some((parent, name)) = to.rsplit_once('/').filter(|_| to.len() <= from.len()) {
        let padded = format!("{parent}{}{name}", "/".repeat(1 + from.len() - to.len()));
        for section in PATH_SECTIONS.map(range) {
            let section = &mut bytes[section];
            for start in memchr::memmem::find_iter(section, from).collect::<Vec<_>>() {
                if matches!(section.get(start + from.len()), Some(0 | b'/')) {
                    section[start..start + from.len()].copy_from_slice(padded.as_bytes());
                }
            }
        }
    }
    // The id ends the note, after three words and "GNU".
    let note = range(".note.gnu.build-id");
    if binary.build_id.as_ref().is_some_and(|id| 16 + id.len() / 2 == note.len()) {
        let id = note.start + 16..note.end;
        bytes[id.clone()].fill(0);
        blake3::Hasher::new().update(seed.as_bytes()).update(&bytes).finalize_xof().fill(&mut bytes[id]);
    }
    fs_err::write(path, bytes)?;
    // A debugger can follow `build/../main.c` only if `build` exists.
    let passed =
        named.iter().flat_map(|file| file.ancestors().filter(|path| path.ends_with("..")).filter_map(Path::parent));
    Ok(named
        .iter()
        .map(PathBuf::as_path)
        .chain(passed)
        .filter_map(|file| Some(without_dots(file).strip_prefix(from).ok()?.to_owned()))
        .collect())
}

fn source_files<'a>(section: impl Fn(&str) -> EndianSlice<'a, RunTimeEndian>) -> gimli::Result<BTreeSet<PathBuf>> {
    let dwarf = gimli::Dwarf::load(|id| Ok::<_, gimli::Error>(section(id.name())))?;
    let (mut files, mut units) = (BTreeSet::new(), dwarf.units());
    while let Some(header) = units.next()? {
        let unit = dwarf.unit(header)?;
        let Some(lines) = unit.line_program.as_ref().map(|program| program.header()) else { continue };
        let text = |value| dwarf.attr_string(&unit, value).map(|text| text.to_string_lossy().into_owned());
        for file in lines.file_names() {
            let mut path =
                PathBuf::from(&*unit.comp_dir.map(|directory| directory.to_string_lossy()).unwrap_or_default());
            path.extend(file.directory(lines).map(text).transpose()?);
            files.insert(path.join(text(file.path_name())?));
        }
    }
    Ok(files)
}

fn without_dots(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, part| {
        match part {
            Component::ParentDir => drop(plain.pop()),
            other => plain.push(other),
        }
        plain
    })
}
