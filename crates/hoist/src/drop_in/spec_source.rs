//! Gets the spec out of what rpmbuild was given.
//!
//! rpmbuild unpacks into `SPECS` and `SOURCES` and later deletes from there, whatever had those names before.
//! hoist uses a directory of its own.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use hoist_engine::scratch::Scratch;
use hoist_engine::{Engine, unpack};
use hoist_formats::archive::{Archive, MemberKind};
use hoist_model::{Result, Task, bad_input};
use hoist_recipes::spec::Setting;

use crate::setup;

#[derive(Clone, Copy)]
pub enum Origin {
    Spec,
    Tarball,
    SourceRpm,
}

impl Origin {
    /// The first letter of `-ba`, `-ta` or `-ra`.
    pub fn of_letter(letter: u8) -> Option<Self> {
        [(b'b', Self::Spec), (b't', Self::Tarball), (b'r', Self::SourceRpm)]
            .into_iter()
            .find(|row| row.0 == letter)
            .map(|row| row.1)
    }
}

pub struct SpecSource {
    pub spec: PathBuf,
    /// Says where the sources are, if not in the usual place.
    pub settings: Vec<Setting>,
    pub cookie: Option<String>,
    _scratch: Scratch,
}

impl SpecSource {
    pub fn open(engine: &Engine, origin: Origin, operand: &str) -> Result<Self> {
        let (path, scratch) = (setup::existing(Path::new(operand))?, engine.cache.scratch("sources"));
        if !matches!(origin, Origin::Spec) {
            engine.cache.create()?;
            fs_err::create_dir_all(scratch.path())?;
        }
        let (spec, sources, cookie) = match origin {
            Origin::Spec => (path.clone(), None, None),
            Origin::Tarball => (extract_spec(&path, scratch.path(), engine.threads)?, path.parent(), None),
            Origin::SourceRpm => {
                let unpacked = unpack::unpack_source_rpm(&path, scratch.path(), scratch.path(), engine.threads)?;
                (unpacked.spec, Some(scratch.path()), unpacked.cookie)
            }
        };
        let settings =
            Vec::from_iter(sources.map(|directory| Setting::Literal("_sourcedir", directory.display().to_string())));
        Ok(Self { spec, settings, cookie, _scratch: scratch })
    }
}

/// Of several specs, takes the one nearest the top, if there is just one such.
fn extract_spec(archive: &Path, directory: &Path, threads: usize) -> Result<PathBuf> {
    let opened = Archive::at(archive)?
        .ok_or_else(|| bad_input!("{} is not an archive", archive.display()).help("use -b for a spec"))?;
    let found = Mutex::new(Vec::new());
    opened.read(threads, &Task::default(), &|member, data| {
        let path = PathBuf::from(OsStr::from_bytes(&member.path));
        let is_spec = path.extension().is_some_and(|extension| extension == "spec") || path.ends_with("Specfile");
        if is_spec && matches!(member.kind, MemberKind::File { size: ..0x100_0000 }) {
            let mut bytes = Vec::new();
            data.read_to_end(&mut bytes)?;
            found.lock().unwrap_or_else(PoisonError::into_inner).push((path.components().count(), path, bytes));
        }
        Ok(())
    })?;
    let mut found = found.into_inner().unwrap_or_else(PoisonError::into_inner);
    found.sort();
    let refuse =
        |problem: String| Err(bad_input!("{} holds {problem}", archive.display()).help("build a spec with -b instead"));
    match found.as_slice() {
        [] => refuse("no spec".into()),
        [first, second, ..] if first.0 == second.0 => {
            refuse(format!("both {} and {}", first.1.display(), second.1.display()))
        }
        [(_, path, bytes), ..] => {
            let spec = directory.join(path.file_name().unwrap_or_default());
            Ok(fs_err::write(&spec, bytes).map(|()| spec)?)
        }
    }
}
