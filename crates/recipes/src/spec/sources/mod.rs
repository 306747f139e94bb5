//! Finds, verifies and hands over a spec's sources: only those that its scripts name.

pub(crate) mod checksums;
mod mentions;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hoist_engine::Engine;
use hoist_engine::fetch::{Checksum, is_url, redact};
use hoist_engine::sandbox::{Sandbox, Wanted};
use hoist_model::{Result, bad_input, check_interrupt};
use hoist_spec::{Source, glob};

pub use self::mentions::Need;
use self::mentions::mentioned_words;

pub struct Sources {
    engine: Arc<Engine>,
    spec: PathBuf,
    /// Where to look, and the directory in which scripts get copies. A drop-in's scripts use the user's own.
    gathering: Option<(Vec<PathBuf>, String)>,
    checksums: OnceCell<Result<BTreeMap<String, Checksum>>>,
}

impl Sources {
    pub fn gathered(engine: &Arc<Engine>, spec: &Path, directories: &[PathBuf], view: String) -> Self {
        let beside = spec.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut search = directories.to_vec();
        search.push(beside.to_owned());
        search.extend(Some(beside.join("../SOURCES")).filter(|usual| usual.is_dir()));
        Self { gathering: Some((search, view)), ..Self::in_place(engine, spec) }
    }

    pub fn in_place(engine: &Arc<Engine>, spec: &Path) -> Self {
        Self { engine: engine.clone(), spec: spec.to_owned(), gathering: None, checksums: OnceCell::new() }
    }

    /// The directory that holds scripts' copies, as they see it.
    pub fn view(&self) -> Option<&str> {
        self.gathering.as_ref().map(|gathering| gathering.1.as_str())
    }

    /// A verified file that holds the source. Scripts must not get this very file, unless it is a drop-in's.
    pub fn obtain(&self, source: &Source, may_download: bool) -> Result<PathBuf> {
        let checksum = self.checksum(&source.file_name)?;
        let local = match self.gathering {
            Some(_) => self.find(&source.file_name),
            None => Some(PathBuf::from(&source.path)).filter(|path| path.exists()),
        };
        let remedy = match self.gathering {
            Some(_) => {
                format!("put {} beside the spec, or in a directory that you name with --sources", source.file_name)
            }
            None => format!("put it at {}", source.path),
        };
        let obtained = match local {
            Some(path) => checksum.map_or(Ok(()), |checksum| self.engine.verify(&path, checksum)).map(|()| path),
            None if may_download && is_url(&source.origin) => self.download(source, checksum),
            None => Err(bad_input!("{}{} is missing: {}", source.kind.tag(), source.number, redact(&source.origin))),
        };
        obtained
            .iter()
            .try_for_each(|path| self.engine.sandbox.refuse_secret(path))
            .map_err(|error| error.at(&source.location))?;
        obtained.map_err(|error| error.at(&source.location).help(remedy))
    }

    fn download(&self, source: &Source, checksum: Option<&Checksum>) -> Result<PathBuf> {
        let path = self.engine.fetch(&source.origin, checksum)?;
        if self.gathering.is_none() {
            let mut file =
                hoist_engine::scratch::StagedFile::create(Path::new(&source.path).parent().unwrap_or(&path))?;
            std::io::copy(&mut fs_err::File::open(&path)?, &mut file)?;
            file.close()?.publish(source.path.as_ref())?;
        }
        Ok(path)
    }

    pub fn checksum(&self, name: &str) -> Result<Option<&Checksum>> {
        Ok(self.checksums.get_or_init(|| checksums::beside(&self.spec)).as_ref().map_err(Clone::clone)?.get(name))
    }

    fn search(&self) -> &[PathBuf] {
        self.gathering.as_ref().map_or(&[], |gathering| &gathering.0)
    }

    pub fn find(&self, name: &str) -> Option<PathBuf> {
        // A spec that lies in the user's home gets none of the dot files there.
        let is_home = |directory: &Path| {
            fs_err::canonicalize(directory).ok() == std::env::home_dir().and_then(|home| home.canonicalize().ok())
        };
        let directories = self.search().iter().filter(|directory| !(name.starts_with('.') && is_home(directory)));
        directories
            .map(|directory| directory.join(name))
            .find(|path| !name.trim_matches('.').is_empty() && path.exists())
    }

    /// Gives scripts the local file or directory of this name, if there is one. The spec need not declare it.
    pub fn offer(&self, sandbox: &Sandbox, name: &str) -> Result<()> {
        let (Some(view), Some(path)) = (self.view(), self.find(name)) else { return Ok(()) };
        let view = Path::new(view).join(name);
        if sandbox.resolve(&view, Wanted::Write)?.exists() {
            return Ok(());
        }
        self.checksum(name)?.map_or(Ok(()), |checksum| self.engine.verify(&path, checksum))?;
        hand_over(sandbox, &path, &view)
    }

    /// Offers what a command names in the source directory, patterns included, and makes sure that the directory exists.
    pub fn offer_mentioned(&self, sandbox: &Sandbox, text: &str) -> Result<()> {
        let Some(view) = self.view() else { return Ok(()) };
        sandbox.create_directory(Path::new(view))?;
        mentioned_words(text, view).try_for_each(|word| self.offer_matching(sandbox, word))
    }

    pub fn offer_matching(&self, sandbox: &Sandbox, pattern: &str) -> Result<()> {
        self.matching(pattern)?.iter().try_for_each(|name| self.offer(sandbox, name))
    }

    pub fn matching(&self, pattern: &str) -> Result<Vec<String>> {
        let mut list = |_: &str, _: &str, matches: &dyn Fn(&str) -> bool| {
            let entries = self.search().iter().flat_map(fs_err::read_dir).flatten().flatten();
            Ok(entries.filter_map(|entry| entry.file_name().into_string().ok()).filter(|name| matches(name)).collect())
        };
        let found = glob::candidates(pattern, &mut list)?;
        Ok(found.iter().filter_map(|path| path.strip_prefix("./")).map(String::from).collect())
    }
}

/// Copies a file or a tree to where scripts see it, so that they may change it. Only the executable bit is kept.
pub fn hand_over(sandbox: &Sandbox, from: &Path, view: &Path) -> Result<()> {
    sandbox.create_directory(view.parent().unwrap_or(view))?;
    let target = sandbox.resolve(view, Wanted::Write)?;
    if target.exists() {
        return Ok(());
    }
    // The tree may hold the cache, and so this very copy.
    let holds_copy = |entry: &walkdir::DirEntry| {
        entry.depth() > 0 && entry.path().canonicalize().is_ok_and(|real| target.starts_with(real))
    };
    for entry in
        walkdir::WalkDir::new(from).into_iter().filter_entry(|entry| !entry.file_type().is_dir() || !holds_copy(entry))
    {
        let entry = entry.map_err(std::io::Error::from)?;
        if sandbox.policy().is_secret(entry.path()) {
            continue;
        }
        let inside = entry.path().strip_prefix(from).unwrap_or(Path::new(""));
        let copy: PathBuf = target.components().chain(inside.components()).collect();
        if entry.depth() > 0 && entry.path_is_symlink() {
            fs_err::os::unix::fs::symlink(fs_err::read_link(entry.path())?, copy)?;
            continue;
        }
        let metadata = fs_err::metadata(entry.path())?;
        if metadata.is_dir() {
            fs_err::create_dir(&copy)?;
        } else {
            fs_err::copy(entry.path(), &copy)?;
        }
        fs_err::set_permissions(copy, PermissionsExt::from_mode(plain_mode(&metadata).into()))?;
        check_interrupt()?;
    }
    Ok(())
}

/// A mode that does not depend on the umask under which the file was saved.
pub fn plain_mode(metadata: &std::fs::Metadata) -> u16 {
    if metadata.permissions().mode() & 0o100 != 0 { 0o755 } else { 0o644 }
}
