//! Finds, fetches and verifies a build's sources and patches.

use std::path::{Path, PathBuf};

use hoist_engine::Engine;
use hoist_engine::fetch::{Checksum, redact};
use hoist_engine::scratch::StagedFile;
use hoist_model::{Location, Origin, Result, bad_input, paths};
use regex::{Captures, Regex};

use super::config::Source;
use super::{Block, Build, versions};

/// A file that the build needs.
pub struct Named {
    pub name: String,
    pub url: String,
    pub location: Location,
}

impl Build {
    /// The variables that its script finds exported, and that its sources' names may use.
    pub(super) fn variables(&self) -> Vec<(&'static str, String)> {
        let own = [
            ("P", self.name.clone()),
            ("GROUP", self.config.group.clone()),
            ("module_name", self.name.clone()),
            ("module_version", self.full_version()),
            ("module_release", self.config.relstage.name().into()),
        ];
        versions::parts(&self.version).into_iter().chain(own).collect()
    }

    /// `$X` and `${X}`. A variable that is not the build's own comes from `more`.
    pub(super) fn substitute(&self, text: &str, more: &dyn Fn(&str) -> Option<String>) -> String {
        let own = self.variables();
        substitute(text, &|name| {
            own.iter().find(|pair| pair.0 == name).map(|pair| pair.1.clone()).or_else(|| more(name))
        })
    }

    /// `None` for an entry that is only a patch.
    pub fn file_of(&self, source: &Source, more: &dyn Fn(&str) -> Option<String>) -> Option<Named> {
        let (url, name) = (self.substitute(&source.url, more), self.substitute(&source.name, more));
        let name = if name.is_empty() { paths::file_name(&url).to_owned() } else { name };
        (!name.is_empty() || !url.is_empty()).then(|| Named { name, url, location: source.location.clone() })
    }
}

pub fn substitute(text: &str, value: &dyn Fn(&str) -> Option<String>) -> String {
    static VARIABLE: std::sync::LazyLock<Regex> = std::sync::LazyLock::new(|| {
        Regex::new(r"\$(?:([A-Za-z_][A-Za-z0-9_]*)|\{([A-Za-z_][A-Za-z0-9_]*)\})").expect("it is constant")
    });
    if !text.contains('$') {
        return text.into();
    }
    VARIABLE
        .replace_all(text, |found: &Captures| {
            found.get(1).or(found.get(2)).and_then(|name| value(name.as_str())).unwrap_or_default()
        })
        .into_owned()
}

pub struct Finder<'a> {
    pub engine: &'a Engine,
    pub block: &'a Block,
    /// Looked in before the block and its `files`.
    pub directories: Vec<PathBuf>,
    /// Where a download is kept under its name, as modbuild keeps it.
    pub distfiles: Option<&'a Path>,
}

impl Finder<'_> {
    pub fn local(&self, name: &str) -> Option<PathBuf> {
        let own = [self.block.directory.clone(), self.block.directory.join("files")];
        self.directories
            .iter()
            .chain(&own)
            .map(|directory| directory.join(name))
            .find(|path| path.is_file() && !self.engine.sandbox.is_secret(path))
    }

    pub fn check_name(name: &str, location: &Location) -> Result<()> {
        if name.is_empty() || name.starts_with('/') || name.split('/').any(|part| part == "..") {
            return Err(bad_input!("`{name}` is no name of a file in the block or among its sources")
                .at(location)
                .help("give the entry a plain `name`"));
        }
        Ok(())
    }

    pub fn obtain(&self, file: &Named) -> Result<(PathBuf, Origin)> {
        Self::check_name(&file.name, &file.location)?;
        let stated = self.block.checksums.get(&file.name).filter(|node| !node.is_null());
        let checksum = stated.map(|node| {
            Checksum::sha256(node.text()?)
                .ok_or_else(|| node.error("this is not a SHA-256").help("give the 64 digits that sha256sum prints"))
        });
        let checksum = checksum.transpose()?;
        let path = match self.local(&file.name) {
            Some(path) => {
                checksum.as_ref().map_or(Ok(()), |checksum| self.engine.verify(&path, checksum)).map(|()| path)
            }
            None if file.url.is_empty() => Err(bad_input!("{} is missing, and has no url", file.name)),
            None => self.download(file, checksum.as_ref()),
        };
        let path = path.map_err(|error| {
            let location =
                stated.filter(|_| error.message.contains("checksum")).map_or(&file.location, |node| &node.location);
            error
                .at(location)
                .help(format!(
                    "put {} in the block's files, or in a directory that you name with --sources or --distdir",
                    file.name
                ))
                .tool_status(42)
        })?;
        if checksum.is_none() {
            self.engine.reporter.note(&format!("{} has no entry in shasums", file.name));
        }
        let url = Some(redact(&file.url)).filter(|url| !url.is_empty());
        Ok((path, Origin { file: file.name.clone(), url, sha256: checksum.map(|checksum| checksum.hex) }))
    }

    fn download(&self, file: &Named, checksum: Option<&Checksum>) -> Result<PathBuf> {
        let fetched = self.engine.fetch(&file.url, checksum)?;
        let Some(directory) = self.distfiles else { return Ok(fetched) };
        let mut copy = StagedFile::create(directory)?;
        std::io::copy(&mut fs_err::File::open(&fetched)?, &mut copy)?;
        copy.close()?.publish(&directory.join(&file.name)).map(|()| directory.join(&file.name))
    }
}
