//! Opens any download, finished package or directory as a tree of files, with what it says of itself.

mod directory;
mod owners;
mod survey;

use std::path::{Path, PathBuf};

use hoist_formats::archive::Archive;
pub use hoist_formats::conda::Placeholder;
use hoist_formats::makeself::{self, Installer};
pub use hoist_formats::wheel::Wheel;
use hoist_formats::{conda, deb, rpm, wheel};
use hoist_model::{Compression, Content, Entry, Error, Kind, Package, Phase, Result, Tree, bad_input, paths};

pub use self::directory::{list, read_entry};
use crate::Engine;
use crate::unpack::Held;

#[derive(Clone, Debug)]
pub enum Shape {
    Directory,
    /// Any other file, as a tree of one.
    File,
    Archive,
    Wheel(Wheel),
    Conda(Vec<Placeholder>),
    Installer {
        label: String,
    },
    Rpm,
    Deb,
}

impl Shape {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Directory => "directory",
            Self::File => "file",
            Self::Archive => "archive",
            Self::Wheel(_) => "wheel",
            Self::Conda(_) => "conda package",
            Self::Installer { .. } => "installer",
            Self::Rpm => "RPM",
            Self::Deb => "deb",
        }
    }
}

pub struct Imported {
    pub shape: Shape,
    /// Its paths are absolute for an RPM or a deb, and else relative. What the file does not state is empty.
    pub package: Package,
    /// With no symlink in it.
    pub path: PathBuf,
    /// What a directory holds that could not be listed.
    pub unreadable: Vec<Error>,
    held: Vec<Held>,
}

impl Imported {
    /// Frees the cores for the writers.
    pub fn stop_compressing_ahead(&self) {
        self.held.iter().filter_map(|held| held.head_start.as_ref()).for_each(|head_start| head_start.stop());
    }

    /// Takes away the one directory that holds all of an archive, and gives its name.
    pub fn strip_top_directory(&mut self) -> Option<String> {
        let tree = &mut self.package.tree;
        let (top, entry) = tree.first_key_value().filter(|_| matches!(self.shape, Shape::Archive))?;
        let is_layout = ["bin", "include", "lib", "lib64", "share", "usr", "opt"].contains(&top.as_str());
        let holds_all = entry.is_directory() && tree.keys().skip(1).all(|path| paths::below(path, top).is_some());
        let top = (holds_all && !is_layout).then(|| top.clone())?;
        *tree = std::mem::take(tree)
            .into_iter()
            .filter_map(|(path, entry)| Some((paths::below(&path, &top)?.into(), entry)))
            .collect();
        Some(top)
    }
}

/// Whether [`Engine::import`] would find more than one file in this one.
pub fn is_container(path: &Path) -> Result<bool> {
    let content = Content::of_file(path)?;
    let head = content.open()?.at(0, 4096)?.to_vec();
    Ok(rpm::is_rpm(path)
        || deb::is_deb(&head)
        || makeself::is_installer(&head)
        || Archive::within(content, path)?.is_some())
}

impl Engine {
    /// `name` is what the user calls it, and `ahead` the compression that its files are likely to get.
    pub fn import(&self, path: &Path, name: &Path, ahead: Option<Compression>) -> Result<Imported> {
        let real = fs_err::canonicalize(path).map_err(|error| Error::from(error).in_input())?;
        let (package, unreadable, held) = Default::default();
        let mut imported = Imported { shape: Shape::Directory, package, path: real.clone(), unreadable, held };
        if real.is_dir() {
            (imported.package.tree, imported.unreadable) = directory::list(&real)?;
            return Ok(imported);
        }
        if !real.is_file() {
            return Err(
                bad_input!("{} is neither a file nor a directory", name.display()).help("save it to a file first")
            );
        }
        let mut opener = Opener { engine: self, name, ahead, held: &mut imported.held };
        (imported.shape, imported.package) = opener.open(path, Content::of_file(&real)?)?;
        Ok(imported)
    }
}

struct Opener<'a> {
    engine: &'a Engine,
    name: &'a Path,
    ahead: Option<Compression>,
    held: &'a mut Vec<Held>,
}

impl Opener<'_> {
    fn open(&mut self, path: &Path, content: Content) -> Result<(Shape, Package)> {
        let bare = |shape, tree| (shape, Package { tree, ..Package::default() });
        let head = content.open().map_err(|error| Error::from(error).in_input())?.at(0, 4096)?.to_vec();
        if rpm::is_rpm(path) {
            let original = self.engine.open_rpm(path)?;
            self.engine.unpack_rpm(&original)?;
            let (package, files) = original.into_parts();
            self.held.push(files.into());
            return Ok((Shape::Rpm, package));
        }
        if deb::is_deb(&head) {
            let parts = deb::Parts::of(path)?;
            let (control, data) = (self.tree(&parts.control)?, self.tree(&parts.data)?);
            let package = deb::import(&control, data).map_err(|error| self.blame(error))?;
            return Ok((Shape::Deb, package));
        }
        if makeself::is_installer(&head) {
            let (label, tree) = self.installer(&content)?;
            // CUDA 5.5 to 8.0 wrap the toolkit's own installer beside the driver's and the samples'.
            let inner =
                tree.iter().find(|(path, _)| path.starts_with("run_files/cuda-linux") && path.ends_with(".run"));
            if let Some(inner) = inner.and_then(|(_, entry)| entry.content().cloned()) {
                self.engine.reporter.note("this installer holds several; only the toolkit's is read");
                return self.installer(&inner).map(|(label, tree)| bare(Shape::Installer { label }, tree));
            }
            return Ok(bare(Shape::Installer { label }, tree));
        }
        let Some(archive) = Archive::within(content.clone(), self.name)? else {
            let name = content.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            return Ok(bare(Shape::File, Tree::from([(name, Entry::new(Kind::File(content), 0o755, 0))])));
        };
        let tree = self.tree(&archive)?;
        let mut tree = self.open_conda_parts(tree)?;
        if let Some((package, wheel)) = wheel::describe(&tree).map_err(|error| self.blame(error))? {
            return Ok((Shape::Wheel(wheel), Package { tree, ..package }));
        }
        if let Some((package, placeholders)) = conda::describe(&tree).map_err(|error| self.blame(error))? {
            tree.retain(|path, _| path != "info" && !path.starts_with("info/") || path.starts_with("info/licenses/"));
            return Ok((Shape::Conda(placeholders), Package { tree, ..package }));
        }
        Ok(bare(Shape::Archive, tree))
    }

    fn blame(&self, error: Error) -> Error {
        error.note(format!("it is in {}", self.name.display()))
    }

    fn tree(&mut self, archive: &Archive) -> Result<Tree> {
        let (tree, held) = self.engine.archive_tree(archive, self.ahead)?;
        self.held.push(held);
        Ok(tree)
    }

    fn overlay(&mut self, archives: &[Archive]) -> Result<Tree> {
        archives.iter().try_fold(Tree::new(), |mut all, archive| {
            all.append(&mut self.tree(archive)?);
            Ok(all)
        })
    }

    fn installer(&mut self, content: &Content) -> Result<(String, Tree)> {
        let installer =
            Installer::open(content, self.name, &self.engine.reporter.start(Phase::Unpack, "checksum", None))?;
        Ok((installer.label, self.overlay(&installer.archives)?))
    }

    /// A `.conda` file is a zip of two tars.
    fn open_conda_parts(&mut self, outer: Tree) -> Result<Tree> {
        let part = |start: &str| {
            outer.iter().find(|(path, _)| path.starts_with(start) && path.ends_with(".tar.zst"))?.1.content()
        };
        let (Some(info), Some(files), 3) = (part("info-"), part("pkg-"), outer.len()) else { return Ok(outer) };
        let archives = [info, files].map(|content| Archive::within(content.clone(), self.name));
        let archives = archives.into_iter().collect::<Result<Option<Vec<_>>>>()?;
        self.overlay(&archives.ok_or_else(|| bad_input!("{} is a damaged conda package", self.name.display()))?)
    }
}
