//! Turns what the user named into a recipe to read.

use std::path::{Path, PathBuf};

use hoist_engine::scratch::Scratch;
use hoist_engine::{Engine, unpack};
use hoist_formats::rpm;
use hoist_model::{Distribution, Result, bad_input};
use hoist_recipes::Distributions;
use hoist_recipes::spec::{Mode, Request, StepOutput, canonical_arch};

use crate::cli::Reading;
use crate::setup;

pub struct Input {
    pub spec: PathBuf,
    /// Holds a source RPM's files for as long as they are needed.
    _unpacked: Option<Scratch>,
}

impl Input {
    pub fn open(engine: &Engine, path: &Path) -> Result<Self> {
        if setup::existing(path)?.is_dir() || hoist_formats::archive::Archive::at(path)?.is_some() {
            return Err(bad_input!("{} is not a recipe", path.display()).help("give a spec or a .src.rpm"));
        }
        if !rpm::is_rpm(path) {
            return Ok(Self { spec: path.to_owned(), _unpacked: None });
        }
        engine.cache.create()?;
        let scratch = engine.cache.scratch("sources");
        let unpacked = unpack::unpack_source_rpm(path, scratch.path(), scratch.path(), engine.threads)?;
        Ok(Self { spec: unpacked.spec, _unpacked: Some(scratch) })
    }
}

pub fn request(
    reading: &Reading,
    known: &Distributions,
    distribution: &Distribution,
    arch: Option<&str>,
) -> Result<Request> {
    // People are used to telling rpmbuild where the sources are in this way.
    let defined = reading.define.iter().filter_map(|text| text.trim_start_matches('%').strip_prefix("_sourcedir "));
    let directories = reading.sources.iter().map(PathBuf::as_path).chain(defined.map(|path| Path::new(path.trim())));
    Ok(Request {
        mode: Mode::Native {
            distribution: distribution.clone(),
            source_directories: directories.map(setup::existing).collect::<Result<_>>()?,
        },
        arch: arch.map(canonical_arch).transpose()?.map(String::from),
        settings: reading.settings(),
        output: StepOutput::Logged,
        distributions: Some(known.clone()),
    })
}
