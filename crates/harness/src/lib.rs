//! Feeds bytes to each of hoist's parsers. Any of them may refuse, and none may panic, hang or eat the memory.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::LazyLock;

use hoist_formats::archive::Archive;
use hoist_formats::{deb, makeself, rpm};
use hoist_gpu::facts::{Depth, Facts};
use hoist_gpu::knowledge::Knowledge;
use hoist_model::{Content, Entry, Kind, Reporter, Result, Task, Tree, bad_input};
use hoist_recipes::block::{Block, Selection, versions::Wanted};
use hoist_spec::{Access, FileRule, Host, Macros, Output, ParseOptions, Spec};

pub type Parser = fn(&Path, &[u8]) -> Result<()>;

/// `.ci/fuzz/seeds` makes a directory of examples for each.
pub const PARSERS: [(&str, Parser); 12] = [
    ("archive", |path, _| Archive::at(path)?.iter().try_for_each(drain)),
    ("block", block),
    ("control", control),
    ("cpio", cpio),
    ("deb", |path, _| deb::Parts::of(path).and_then(|parts| drain(&parts.control).and(drain(&parts.data)))),
    ("fatbin", fatbin),
    ("listing", |_, bytes| hoist_recipes::bump::exercise(&String::from_utf8_lossy(bytes))),
    ("macros", |_, bytes| macros().expand(&String::from_utf8_lossy(bytes)).map(drop)),
    ("makeself", |path, _| {
        makeself::Installer::open(&Content::of_file(path)?, path, &Task::default())?.archives.iter().try_for_each(drain)
    }),
    ("rpm", package),
    ("spack", |_, bytes| hoist_recipes::spack::exercise(&String::from_utf8_lossy(bytes))),
    ("spec", spec),
];

/// Whether the parser took the bytes.
pub fn feed(parser: Parser, bytes: &[u8]) -> bool {
    thread_local!(static FILE: tempfile::NamedTempFile = tempfile::NamedTempFile::new().expect("there is a temporary directory"));
    FILE.with(|file| {
        // Cutting a file to nothing would make ext4 flush it.
        std::os::unix::fs::FileExt::write_all_at(file.as_file(), bytes, 0)
            .and_then(|()| file.as_file().set_len(bytes.len() as u64))
            .expect("there is room");
        parser(file.path(), bytes).is_ok()
    })
}

/// Runs no command and shows no file.
#[derive(Default)]
struct Closed(Reporter);

impl Host for Closed {
    fn reporter(&self) -> &Reporter {
        &self.0
    }

    fn shell(&self, _: &str, _: &[u8]) -> Result<Output> {
        Ok(Output { stdout: b"1\n".into(), status: 0 })
    }

    fn resolve(&self, path: &Path, _: Access) -> Result<PathBuf> {
        Err(bad_input!("{} is out of reach", path.display()))
    }

    fn environment(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    fn set_variable(&self, _: &str, _: Option<&str>) {}

    fn cpus(&self) -> usize {
        1
    }
}

fn macros() -> Macros {
    let macros = Macros::new(Rc::new(Closed::default()));
    [("_target_cpu", "x86_64"), ("_target_os", "linux"), ("_builddir", "/build"), ("_sourcedir", "/sources")]
        .into_iter()
        .for_each(|(name, value)| macros.set(name, value));
    macros
}

fn spec(path: &Path, _: &[u8]) -> Result<()> {
    let options =
        ParseOptions { build_root: None, shares_build_directory: false, is_lenient: false, wants_headers_only: false };
    let spec = Spec::parse(path, &macros(), &options)?;
    for line in spec.packages()?.iter().flat_map(|declared| &declared.files).flat_map(|files| &files.lines) {
        for pattern in FileRule::parse(&line.text).into_iter().flat_map(|rule| rule.patterns) {
            hoist_spec::glob::matches(&pattern, "/usr/lib64/libexample.so.1");
        }
    }
    spec.source_package().map(drop)
}

fn block(path: &Path, _: &[u8]) -> Result<()> {
    let selection = Selection {
        system: Some("one".into()),
        is_elsewhere: true,
        cpu: "x86_64".into(),
        variant: None,
        with: Vec::new(),
    };
    Block::read("/".as_ref(), None, Some(path), &Reporter::default())?
        .plan(&Wanted::All, &selection, &Reporter::default())
        .map(drop)
}

fn drain(archive: &Archive) -> Result<()> {
    archive.read(1, &Task::default(), &|_, data| Ok(std::io::copy(data, &mut std::io::sink()).map(drop)?))
}

fn control(path: &Path, _: &[u8]) -> Result<()> {
    let files = Tree::from([("control".into(), Entry::new(Kind::File(Content::of_file(path)?), 0o644, 0))]);
    deb::import(&files, Tree::new()).map(drop)
}

/// A bare header gets past the digests that guard those of a whole package.
fn package(path: &Path, bytes: &[u8]) -> Result<()> {
    if let Ok((header, _)) = rpm::Header::read(&mut &bytes[..]) {
        return rpm::import::import(&header, |_| PathBuf::new()).map(drop);
    }
    let reader = rpm::Reader::open(path)?;
    reader.package(|_| PathBuf::new())?;
    reader.read_files(1, |_, _, _, _| Ok(()))
}

fn cpio(_: &Path, mut bytes: &[u8]) -> Result<()> {
    while let Some(member) = rpm::cpio::read_member(&mut bytes)? {
        let size = if let rpm::cpio::Member::Named { size, .. } = member { size } else { 0 };
        bytes = bytes.get(size as usize..).unwrap_or_default();
        rpm::cpio::skip_padding(&mut bytes, size)?;
    }
    Ok(())
}

fn fatbin(path: &Path, _: &[u8]) -> Result<()> {
    static KNOWLEDGE: LazyLock<Knowledge> = LazyLock::new(|| Knowledge::with(Default::default(), &[]));
    let facts = Facts::read("libexample.so.1", &Content::of_file(path)?, Depth::Symbols, &KNOWLEDGE)
        .ok_or_else(|| bad_input!("it is no binary"))?;
    hoist_gpu::summary::Summary::of([&facts].into_iter(), &KNOWLEDGE);
    Ok(())
}
