//! Turns what the user named into a file on this machine, of a known kind.

use std::path::{Path, PathBuf};

use hoist_engine::fetch::{self, Checksum};
use hoist_engine::scratch::Scratch;
use hoist_engine::{Engine, import, unpack};
use hoist_formats::{deb, rpm};
use hoist_gpu::elf;
use hoist_model::{Content, Distribution, Result, bad_input, paths};
use hoist_recipes::Distributions;
use hoist_recipes::block::{self, versions::Wanted};
use hoist_recipes::outline::SourceFile;
use hoist_recipes::spec::{Mode, Request, StepOutput, canonical_arch};

use crate::cli::Reading;
use crate::setup;

const PACKAGE_ENDINGS: [&str; 13] =
    ["bin", "bz2", "conda", "deb", "gz", "rpm", "run", "tar", "tgz", "whl", "xz", "zip", "zst"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Spec,
    Block,
    /// `spack:SPEC`, a `spack.lock` or a `spec.json`.
    Spack,
    /// An archive, a wheel, an installer, a conda package, a binary or a directory.
    Download,
    Manifest,
    /// A binary RPM or a deb.
    Finished,
}

pub struct Input {
    pub kind: Kind,
    /// On this machine. For a source RPM, that of its spec.
    pub path: PathBuf,
    /// The name that it has for the user, which a download in the cache lacks.
    pub name: PathBuf,
    pub url: Option<String>,
    /// What follows the `@` of a block.
    pub versions: Wanted,
    /// Holds a source RPM's files for as long as they are needed.
    _unpacked: Option<Scratch>,
}

impl Input {
    /// Fetches nothing where a URL's name tells.
    pub fn kind(engine: &Engine, given: &str, sources: &[PathBuf]) -> Result<Kind> {
        let name = fetch::is_url(given)
            .then(|| as_source(given))
            .transpose()?
            .map(|source| source.name.to_ascii_lowercase())
            .unwrap_or_default();
        match name.rsplit('.').next().unwrap_or_default() {
            "deb" => Ok(Kind::Finished),
            ending if ending != "rpm" && PACKAGE_ENDINGS.contains(&ending) => Ok(Kind::Download),
            _ if Path::new(given).is_file() => kind_of(given.as_ref(), given.as_ref()),
            _ => Ok(Self::open(engine, given, sources)?.kind),
        }
    }

    /// A URL's file is looked for in `sources` first, and held to a `#sha256=` at the URL's end.
    pub fn open(engine: &Engine, given: &str, sources: &[PathBuf]) -> Result<Self> {
        if given.starts_with("spack:") {
            let (path, name) = (PathBuf::new(), given.into());
            return Ok(Self { kind: Kind::Spack, path, name, url: None, versions: Wanted::All, _unpacked: None });
        }
        let url = Some(given.to_owned()).filter(|given| fetch::is_url(given));
        let versioned = given
            .rsplit_once('@')
            .filter(|(directory, _)| !Path::new(given).exists() && block::is_block(directory.as_ref()));
        let (given, versions) = versioned.map_or(Ok((given, Wanted::All)), |(directory, text)| {
            Wanted::new(text).map(|wanted| (directory, wanted))
        })?;
        let (path, name) =
            url.as_ref().map_or_else(|| Ok((given.into(), given.into())), |url| obtain(engine, url, sources))?;
        let mut input = Self { kind: kind_of(&path, &name)?, path, name, url, versions, _unpacked: None };
        if input.kind == Kind::Spec && rpm::is_rpm(&input.path) {
            engine.cache.create()?;
            let scratch = input._unpacked.insert(engine.cache.scratch("sources"));
            input.path = unpack::unpack_source_rpm(&input.path, scratch.path(), scratch.path(), engine.threads)?.spec;
        }
        Ok(input)
    }
}

pub fn as_source(url: &str) -> Result<SourceFile> {
    let parsed =
        url::Url::parse(url).map_err(|error| bad_input!("{} is not a valid URL: {error}", fetch::redact(url)))?;
    // As a file URL, the last part is decoded as a path is.
    let last = format!("file:///{}", paths::file_name(parsed.path()));
    let name = url::Url::parse(&last).ok().and_then(|last| Some(PathBuf::from(last.to_file_path().ok()?.file_name()?)));
    let name = name.ok_or_else(|| bad_input!("{} names no file", fetch::redact(url)))?;
    let stated = parsed.fragment().and_then(|fragment| fragment.strip_prefix("sha256="));
    let malformed = || bad_input!("the #sha256= of {} is not 64 hexadecimal digits", fetch::redact(url));
    let checksum = stated.map(|hex| Checksum::sha256(hex).ok_or_else(malformed)).transpose()?;
    let (name, checksum) = (name.to_string_lossy().into(), checksum.map(|checksum| checksum.hex));
    Ok(SourceFile { name, urls: vec![url.into()], checksum, ..SourceFile::default() })
}

fn obtain(engine: &Engine, url: &str, sources: &[PathBuf]) -> Result<(PathBuf, PathBuf)> {
    let source = as_source(url)?;
    let (name, checksum) = (PathBuf::from(source.name), source.checksum.as_deref().and_then(Checksum::parse));
    match sources.iter().map(|directory| directory.join(&name)).find(|path| path.is_file()) {
        Some(path) => checksum.map_or(Ok(()), |checksum| engine.verify(&path, &checksum)).map(|()| (path, name)),
        None => Ok((engine.fetch(url, checksum.as_ref())?, name)),
    }
}

fn kind_of(path: &Path, name: &Path) -> Result<Kind> {
    if setup::existing(path)?.is_dir() {
        return Ok(if block::is_block(path) { Kind::Block } else { Kind::Download });
    }
    let head = Content::of_file(path)?.open()?.at(0, 512)?.to_vec();
    let has_ending = |endings: &[&str]| {
        name.extension().is_some_and(|own| endings.iter().any(|ending| own.eq_ignore_ascii_case(ending)))
    };
    Ok(match () {
        () if rpm::is_rpm(path) => {
            if rpm::Reader::open(path)?.is_source() {
                Kind::Spec
            } else {
                Kind::Finished
            }
        }
        () if deb::is_deb(&head) => Kind::Finished,
        () if import::is_container(path)? || head.starts_with(elf::MAGIC) => Kind::Download,
        () if hoist_recipes::spack::is_lock(name, &head) => Kind::Spack,
        () if has_ending(&["json"]) => Kind::Manifest,
        () if !has_ending(&["spec"])
            && (head.contains(&0) || head.starts_with(b"#!") || has_ending(&PACKAGE_ENDINGS)) =>
        {
            return Err(bad_input!("{} is damaged, or is nothing that hoist knows", name.display()).help(
                "give a spec, an RPM, a deb, a wheel, a conda package, a makeself installer, a tar, a zip, a directory or a redistrib_*.json",
            ));
        }
        () => Kind::Spec,
    })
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
