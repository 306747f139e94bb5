//! Tells what each file is from its first bytes and, for a binary, its headers.

use hoist_gpu::{elf, facts::NEVER_BINARY};
use hoist_model::{Analysis, Binary, BinaryKind, Content, Entry, Kind, Package, Phase, Result, Tree};
use rayon::prelude::*;

use crate::Engine;

/// rpm goes by these endings without reading the file.
const BY_ENDING: [(&str, &str, &str); 8] = [
    (".pm", "Perl5 module source text", "text/plain"),
    (".c", "C Code", "text/x-c"),
    (".h", "C Header", "text/x-c"),
    (".la", "libtool library file", "text/plain"),
    (".pc", "pkgconfig file", "text/plain"),
    (".html", "HTML document", "text/html"),
    (".png", "PNG image data", "image/png"),
    (".svg", "SVG Scalable Vector Graphics image", "image/svg+xml"),
];

/// The kinds that rpm's own dependency generators look for.
const BY_START: [(&[u8], &str, &str); 6] = [
    (elf::ARCHIVE_MAGIC, "current ar archive", "application/x-archive"),
    (b"\0\x01\0\0\0", "TrueType Font data", "font/sfnt"),
    (b"ttcf", "TrueType font collection data", "font/ttf"),
    (b"OTTO", "OpenType font data", "application/vnd.ms-opentype"),
    (b"Caml1999", "OCaml file", "application/octet-stream"),
    (b"PK\x03\x04", "Zip archive data", "application/zip"),
];

impl Engine {
    pub fn scan(&self, packages: &mut [Package]) -> Result<()> {
        self.scan_entries(packages.iter_mut().flat_map(|package| &mut package.tree).collect())
    }

    /// For files that came from an archive, and that no build has looked at.
    pub fn scan_tree(&self, tree: &mut Tree) -> Result<()> {
        for entry in tree.values_mut() {
            entry.analysis.is_executable = entry.content().is_some() && entry.mode & 0o111 != 0;
            entry.analysis.is_prebuilt = true;
        }
        // Such trees hold these by the thousand. Only one that may be run is worth opening.
        let is_inert = |path: &str, entry: &Entry| {
            NEVER_BINARY.iter().any(|ending| path.ends_with(ending))
                && entry.content().is_some()
                && !entry.analysis.is_executable
                && !path.contains("bin/")
                && !path.contains("scripts/")
        };
        self.scan_entries(tree.iter_mut().filter(|(path, entry)| !is_inert(path, entry)).collect())
    }

    fn scan_entries(&self, mut entries: Vec<(&String, &mut Entry)>) -> Result<()> {
        let task = self.reporter.start(Phase::Scan, &format!("{} files", entries.len()), None);
        entries.par_iter_mut().try_for_each(|(path, entry)| {
            match &entry.kind {
                Kind::Directory => entry.analysis.class = "directory".into(),
                // A ghost may have no file behind it.
                Kind::File(content) if content.path.as_os_str().is_empty() => {}
                Kind::File(content) => {
                    let found = analyse(path, content)?;
                    let Analysis { is_executable, is_prebuilt, dependencies, .. } = std::mem::take(&mut entry.analysis);
                    entry.analysis = Analysis { is_executable, is_prebuilt, dependencies, ..found };
                }
                _ => {}
            }
            task.advance(0)
        })
    }
}

/// `name` is the file's installed path.
pub fn analyse(name: &str, content: &Content) -> Result<Analysis> {
    let known = |class: &str, media_type| Analysis { class: class.into(), media_type, ..Analysis::default() };
    if let Some(&(_, class, media_type)) = BY_ENDING.iter().find(|row| name.ends_with(row.0)) {
        return Ok(known(class, media_type));
    }
    let mut file = content.open()?;
    let head = &*file.at(0, 512)?.to_vec();
    if head.starts_with(elf::MAGIC) {
        return Ok(elf::read(file).map(of_binary).unwrap_or_default());
    }
    if let Some(&(start, class, media_type)) = BY_START.iter().find(|row| head.starts_with(row.0)) {
        let binary = (start == elf::ARCHIVE_MAGIC).then(|| elf::read_archive(file)).flatten().map(Box::new);
        return Ok(Analysis { binary, ..known(class, media_type) });
    }
    Ok(match head {
        [] => known("empty", "inode/x-empty"),
        [b'#', b'!', rest @ ..] => of_script(String::from_utf8_lossy(rest).lines().next().unwrap_or_default().trim()),
        _ if head.contains(&0) => known("", "application/octet-stream"),
        _ if head.is_ascii() => known("ASCII text", "text/plain"),
        _ => known("Unicode text", "text/plain"),
    })
}

fn of_binary(binary: Binary) -> Analysis {
    let (kind, media_type) = match binary.kind {
        BinaryKind::Executable => ("executable", "application/x-executable"),
        BinaryKind::Shared if binary.has_debug_entry => ("pie executable", "application/x-pie-executable"),
        BinaryKind::Shared => ("shared object", "application/x-sharedlib"),
        BinaryKind::Object => ("relocatable", "application/x-object"),
    };
    let class = format!(
        "ELF {}-bit {} {kind}, {}, {}",
        if binary.is_64_bit { 64 } else { 32 },
        if binary.is_little_endian { "LSB" } else { "MSB" },
        binary.cpu.unwrap_or("no machine"),
        if binary.has_symbol_table { "not stripped" } else { "stripped" },
    );
    Analysis { class, media_type, binary: Some(Box::new(binary)), ..Analysis::default() }
}

fn of_script(command: &str) -> Analysis {
    let mut programs = command.split_ascii_whitespace().map(|word| word.rsplit('/').next().unwrap_or(word));
    let (language, media_type) = match programs.find(|&program| program != "env").unwrap_or_default() {
        "sh" => ("POSIX shell", "text/x-shellscript"),
        "bash" => ("Bourne-Again shell", "text/x-shellscript"),
        program if program.starts_with("python") => ("Python", "text/x-script.python"),
        program if program.starts_with("perl") => ("Perl", "text/x-perl"),
        program => (program, "text/plain"),
    };
    let class = format!("{} script, text executable", language.escape_debug());
    Analysis { class, media_type, interpreter: Some(command.to_owned()), ..Analysis::default() }
}
