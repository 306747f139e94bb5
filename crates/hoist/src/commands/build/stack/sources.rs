//! Finds, fetches and gathers the stack's sources.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hoist_engine::fetch::{Checksum, in_parallel, redact};
use hoist_engine::scratch::StagedFile;
use hoist_engine::{Engine, host};
use hoist_model::{Result, bad_input, failed};
use hoist_recipes::outline::SourceFile;

use super::super::Arguments;
use super::Stack;

/// The value of a source that is nowhere. Its build says so, or does without.
pub const MISSING: &str = "missing";

fn local(source: &SourceFile, arguments: &Arguments) -> Option<PathBuf> {
    let names = || source.places.iter().chain([&source.name]).filter(|name| !name.is_empty());
    let mut given = arguments.reading.sources.iter().flat_map(|directory| names().map(|name| directory.join(name)));
    let by_url = || {
        url::Url::parse(source.urls.first().filter(|url| url.starts_with("file:") && source.revision.is_none())?)
            .ok()?
            .to_file_path()
            .ok()
    };
    source.local.clone().or_else(|| given.find(|path| path.is_file())).or_else(by_url)
}

fn git_value(source: &SourceFile) -> Option<String> {
    let (revision, _) = source.revision.as_ref()?;
    let branch = source.branch.iter().filter(|&branch| branch != revision).map(|branch| format!("{branch}@"));
    Some(format!("git:{}{revision}", String::from_iter(branch)))
}

/// Gives a verified file, and its checksum.
pub fn fetch(engine: &Engine, source: &SourceFile, arguments: &Arguments) -> Result<(PathBuf, String)> {
    let stated = source.checksum.as_deref().and_then(Checksum::parse);
    let mirrors = arguments
        .blocks
        .mirror
        .iter()
        .filter(|_| source.is_lazy)
        .filter_map(|mirror| Some(format!("{}/{}", mirror.trim_end_matches('/'), source.places.first()?)));
    let mut found = local(source, arguments).ok_or_else(|| bad_input!("{} is missing, and has no URL", source.name));
    if let (Ok(path), Some(stated)) = (&found, &stated) {
        engine.verify(path, stated)?;
    }
    for url in mirrors.chain(source.urls.iter().cloned()) {
        found = found.or_else(|_| engine.fetch(&url, stated.as_ref()));
    }
    let path = found
        .map_err(|error| error.help(format!("put {} in a directory that you name with --sources", source.name)))?;
    engine.sandbox.refuse_secret(&path)?;
    let by_name = path
        .file_name()
        .and_then(|name| name.to_str()?.strip_prefix("sha256-"))
        .filter(|_| path.starts_with(engine.cache.root()));
    let value = source.checksum.clone().or(by_name.map(String::from)).or_else(|| engine.cache.digest_all(&path, &[]));
    Ok((path, value.unwrap_or(MISSING.into())))
}

impl Stack<'_> {
    /// What stands for a source in a key and in the lock file. `None` until its first download.
    pub(super) fn source_value(&self, source: &SourceFile, arguments: &Arguments) -> Result<Option<String>> {
        Ok(match (&source.checksum, git_value(source), source.urls.first()) {
            (_, Some(value), _) => Some(value),
            (Some(stated), ..) => Some(stated.to_ascii_lowercase()),
            _ if let Some(path) = local(source, arguments) => {
                Some(self.engine.cache.digest_all(&path, &self.own_places).unwrap_or(MISSING.into()))
            }
            (_, _, Some(url)) => self.engine.known_checksum(url)?.or(source.is_optional.then(|| MISSING.into())),
            _ => Some(MISSING.into()),
        })
    }

    /// Whether it is worth getting before its build starts, which then holds no core while it waits.
    pub(super) fn wants_fetching(&self, source: &SourceFile, value: Option<&str>, arguments: &Arguments) -> bool {
        let is_cached = || value.and_then(Checksum::parse).is_some_and(|checksum| self.engine.seems_cached(&checksum));
        let is_due = value.is_none() || !source.is_lazy || self.arguments.stacking.slurm;
        is_due
            && !source.urls.is_empty()
            && source.revision.is_none()
            && local(source, arguments).is_none()
            && !is_cached()
    }

    /// Puts every source in a directory for `--sources`. Gives each one's value, and its file there.
    pub(super) fn gather(
        &self,
        sources: &[(&SourceFile, &Arguments)],
        directory: &Path,
    ) -> Result<Vec<(String, Option<PathBuf>)>> {
        let (engine, checkouts) = (self.engine, self.engine.cache.scratch("git"));
        let obtain = |(source, arguments): &(&SourceFile, &Arguments)| match git_value(source) {
            Some(value) => local(source, arguments)
                .map_or_else(|| pack_checkout(source, checkouts.path()), Ok)
                .map(|path| (path, value)),
            None => fetch(engine, source, arguments),
        };
        let (mut gathered, mut taken) = (Vec::new(), BTreeMap::new());
        for ((source, arguments), found) in sources.iter().zip(in_parallel(sources, obtain)) {
            let (path, value) = match found {
                Err(error) if source.is_optional && error.notes.is_empty() => (PathBuf::new(), MISSING.into()),
                found => found?,
            };
            let place = directory.join(source.places.first().filter(|_| source.is_lazy).unwrap_or(&source.name));
            // What lies beside a recipe travels with it.
            let is_copied = path.is_file()
                && (!source.urls.is_empty()
                    || !source.places.is_empty()
                    || arguments.reading.sources.iter().any(|given| path.starts_with(given)));
            let digest = engine.cache.digest(&path);
            if is_copied && taken.insert(place.clone(), digest.clone()).is_some_and(|other| other != digest) {
                return Err(bad_input!("two different sources are both named {}", source.name)
                    .help("give one another name in its recipe"));
            } else if is_copied && engine.cache.digest(&place) != digest {
                let mut copy = StagedFile::create(place.parent().unwrap_or(directory))?;
                std::io::copy(&mut fs_err::File::open(&path)?, &mut copy)?;
                copy.close()?.publish(&place)?;
            }
            gathered.push((value, is_copied.then_some(place)));
        }
        Ok(gathered)
    }
}

/// As a Spack mirror keeps a source from git.
fn pack_checkout(source: &SourceFile, under: &Path) -> Result<PathBuf> {
    let (top, (revision, has_submodules)) =
        (hoist_engine::scratch::unique_path(under, "git"), source.revision.clone().unwrap_or_default());
    fs_err::create_dir_all(&top)?;
    hoist_recipes::spack::check_out(&source.urls[0], &revision, has_submodules, &top.join("source"))?;
    let (archive, directory) = (top.join("source.tar.gz"), top.to_string_lossy());
    host::output("tar", &["-czf", &archive.to_string_lossy(), "-C", &directory, "--exclude=.git", "source"]).map_err(
        |said| failed!("cannot pack {}: {}", redact(&source.urls[0]), said.unwrap_or("tar is not installed".into())),
    )?;
    Ok(archive)
}
