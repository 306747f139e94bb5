//! Finds, fetches and lays out a package's source, resources and patches.

use std::path::{Component, Path, PathBuf};

use hoist_engine::fetch::{Checksum, redact};
use hoist_engine::{Engine, host, scratch, unpack};
use hoist_model::{Location, Origin, Result, bad_input, failed, paths};
use serde::Deserialize;

use super::Options;
use super::recipe::Source;

/// What only a recipe's code can say of its source.
#[derive(Deserialize)]
pub struct Addresses {
    pub urls: Vec<String>,
    pub git: Option<String>,
    pub has_code: bool,
}

pub struct Wanted {
    pub source: Source,
    pub urls: Vec<String>,
    /// Its path in a Spack mirror, without an ending.
    pub in_mirror: String,
    /// Where its branch stands.
    pub commit: Option<String>,
    pub location: Location,
}

pub struct Fetched {
    /// `None` for what git checks out.
    pub path: Option<PathBuf>,
    pub origin: Origin,
    pub wanted: Wanted,
}

fn checksum(hex: &str) -> Result<Checksum> {
    Checksum::parse(hex)
        .ok_or_else(|| bad_input!("`{hex}` is not a checksum").help("give the 64 digits that sha256sum prints"))
}

impl Wanted {
    fn url(&self) -> &str {
        self.urls.first().or(self.source.git.as_ref()).map_or("", String::as_str)
    }

    /// Its repository, unless it has an archive's address.
    pub fn git(&self) -> Option<&str> {
        self.source.git.as_deref().filter(|_| self.urls.is_empty())
    }

    /// The repository and the branch, for a source that follows one.
    pub fn branch(&self) -> Option<(&str, &str)> {
        self.git().zip(self.source.branch())
    }

    pub fn revision(&self) -> &str {
        self.commit.as_deref().unwrap_or(self.source.revision())
    }

    pub fn file_name(&self) -> String {
        paths::file_name(self.url().split(['?', '#']).next().unwrap_or_default().trim_end_matches("/download"))
            .to_owned()
    }

    /// Its paths in a Spack mirror.
    pub fn places(&self) -> Vec<String> {
        let (file, stated) = (self.file_name(), self.source.checksum.as_deref().and_then(Checksum::parse));
        let ending = file
            .rfind(".tar.")
            .or(file.rfind('.'))
            .filter(|_| !self.urls.is_empty())
            .map_or(".tar.gz", |at| &file[at..]);
        let by_sum = stated.iter().map(|sum| format!("_source-cache/archive/{}/{}", &sum.hex[..2], sum.hex));
        let bare = by_sum.clone().filter(|_| !self.source.expand);
        by_sum.chain([self.in_mirror.clone()]).map(|path| path + ending).chain(bare).collect()
    }

    pub fn fetch(self, engine: &Engine, options: &Options) -> Result<Fetched> {
        let (url, file) = (self.url(), self.file_name());
        let sha256 = self.source.checksum.clone().filter(|hex| hex.len() == 64);
        let path = self.find(engine, options, &file).map_err(|error| error.at(&self.location))?;
        Ok(Fetched { path, origin: Origin { file, url: Some(redact(url)), sha256 }, wanted: self })
    }

    pub fn local(&self, engine: &Engine, options: &Options) -> Option<PathBuf> {
        let names = [self.places(), vec![self.file_name()]].concat();
        let mut all = options.sources.iter().flat_map(|directory| names.iter().map(|name| directory.join(name)));
        all.find(|path| path.is_file() && !engine.sandbox.is_secret(path))
    }

    fn find(&self, engine: &Engine, options: &Options, file: &str) -> Result<Option<PathBuf>> {
        let stated = self.source.checksum.as_deref().map(checksum).transpose()?;
        let in_mirror = self.places();
        if let Some(path) = self.local(engine, options) {
            return stated.map_or(Ok(()), |sum| engine.verify(&path, &sum)).map(|()| Some(path));
        }
        let mirrored =
            options.mirrors.iter().map(|mirror| format!("{}/{}", mirror.trim_end_matches('/'), in_mirror[0]));
        let mut problem = match &self.source.other {
            Some(tool) => bad_input!("hoist lacks Spack's `{tool}` sources"),
            None => bad_input!("{} is not among the sources, and cannot be downloaded", self.in_mirror),
        };
        for url in mirrored.chain(self.urls.iter().cloned()) {
            match engine.fetch(&url, stated.as_ref()) {
                Ok(path) => return Ok(Some(path)),
                Err(error) => problem = error,
            }
        }
        let is_in_git = self.source.other.is_none() && self.git().is_some();
        if is_in_git && !engine.fetch.offline {
            return Ok(None);
        }
        let file = if is_in_git { &in_mirror[0] } else { file };
        Err(problem.help(format!("put {file} in a directory that you name with --sources")))
    }
}

impl Fetched {
    /// Makes `into`, which does not exist yet. Gives the name of the archive's one top directory, which is left out.
    pub fn lay_out(&self, engine: &Engine, into: &Path) -> Result<Option<PathBuf>> {
        let (staged, name) = (into.with_extension("unpacked"), &self.origin.file);
        let Some(path) = &self.path else {
            return check_out(self.wanted.url(), self.wanted.revision(), self.wanted.source.submodules, into)
                .map(|()| Some(name.trim_end_matches(".git").into()));
        };
        let expands = self.wanted.source.expand && !name.ends_with(".whl");
        if !expands || engine.unpack(path, name, &staged, None)?.is_none() {
            if expands && [".tar", ".tgz", ".zip", ".gz", ".xz", ".bz2"].iter().any(|ending| name.contains(ending)) {
                return Err(bad_input!("{name} is damaged, or is no tar or zip")
                    .at(&self.wanted.location)
                    .help("check the file, or give it expand=False"));
            }
            fs_err::create_dir_all(into)?;
            return Ok(fs_err::copy(path, into.join(name)).map(|_| None)?);
        }
        let inside = Vec::from_iter(
            fs_err::read_dir(&staged)?
                .flatten()
                .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")),
        );
        let top = if let [one] = &inside[..] {
            Some(one).filter(|one| one.file_type().is_ok_and(|kind| kind.is_dir()))
        } else {
            None
        };
        fs_err::rename(top.map_or(staged.clone(), |top| top.path()), into)?;
        scratch::remove_all(&staged)?;
        Ok(top.map(|top| top.file_name().into()))
    }

    /// Puts a resource under `source`.
    pub fn place(
        &self,
        engine: &Engine,
        source: &Path,
        destination: &str,
        placement: &serde_json::Value,
    ) -> Result<()> {
        let staged = source.with_file_name("resource");
        scratch::remove_all(&staged)?;
        let top = self.lay_out(engine, &staged)?.unwrap_or_default();
        let pairs = match placement.as_object() {
            Some(pairs) => {
                pairs.iter().map(|(from, to)| (from.as_str(), to.as_str().unwrap_or_default().into())).collect()
            }
            None => vec![("", placement.as_str().map_or(top, PathBuf::from))],
        };
        for (from, to) in pairs {
            let inside = |top: &Path, path: &Path| {
                let whole = PathBuf::from_iter(top.join(path).components());
                let is_plain = path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
                let is_linked = whole.ancestors().take_while(|above| *above != top).any(Path::is_symlink);
                Some(whole)
                    .filter(|_| is_plain && !is_linked)
                    .ok_or_else(|| bad_input!("{} leads out of the source", path.display()).at(&self.wanted.location))
            };
            let (from, to) = (inside(&staged, from.as_ref())?, inside(source, &Path::new(destination).join(to))?);
            fs_err::create_dir_all(if from.is_dir() { &to } else { to.parent().unwrap_or(source) })?;
            if from.is_dir() { unpack::merge(&from, &to)? } else { fs_err::rename(from, to)? }
        }
        Ok(())
    }
}

pub fn check_out(url: &str, wanted: &str, has_submodules: bool, into: &Path) -> Result<()> {
    let directory = into.to_string_lossy();
    let steps: [&[&str]; 3] = [
        &["clone", "--quiet", "--no-checkout", "--", url, &directory],
        &["-C", &directory, "checkout", "--quiet", wanted.trim_start_matches('-'), "--"],
        &["-C", &directory, "submodule", "update", "--quiet", "--init", "--recursive"],
    ];
    steps[..2 + usize::from(has_submodules)].iter().try_for_each(|arguments| {
        let problem = |said: Option<String>| said.unwrap_or("git is not installed".into()).replace(url, &redact(url));
        host::output("git", arguments)
            .map(drop)
            .map_err(|said| failed!("cannot check out {wanted} of {}: {}", redact(url), problem(said)))
    })
}
