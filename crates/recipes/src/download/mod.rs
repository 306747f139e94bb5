//! The front end for a bare download: what it is, and its files as one prefix with `bin`, `include` and `lib`.

mod arrange;
mod identity;
mod licence;
mod links;
pub mod manifest;
mod placeholders;
mod python;
mod system;

use std::borrow::Cow;
use std::path::Path;

use hoist_engine::Engine;
use hoist_engine::import::{Imported, Placeholder, Shape};
use hoist_engine::scratch::MadeFiles;
use hoist_gpu::knowledge::Knowledge;
use hoist_model::{Dependency, Field, Kind, Module, ModuleName, Relation, Result, Tree, bad_input, clock};
use rayon::prelude::*;

pub use self::identity::{Identity, Overrides};
pub use self::licence::of_files as licence_of_files;
pub use self::system::Placement;
use crate::prefix::Prefix;

pub struct Download {
    pub identity: Identity,
    pub time: u64,
    /// Paths are relative. Licences and other documents are under `share/doc/NAME`.
    pub tree: Tree,
    /// The sonames that its files cannot do without, whether linked or loaded.
    needs: Vec<String>,
    placeholders: Vec<Placeholder>,
    is_python: bool,
    made: MadeFiles,
    imported: Imported,
}

impl Download {
    /// `name` is that of the file, which may say what its contents do not.
    pub fn new(
        engine: &Engine,
        mut imported: Imported,
        name: &Path,
        overrides: &Overrides,
        knowledge: &Knowledge,
    ) -> Result<Self> {
        imported.unreadable.first().cloned().map_or(Ok(()), Err)?;
        let refuse = |problem: String| bad_input!("cannot package {}: {problem}", name.display());
        let top = imported.strip_top_directory();
        let mut tree = std::mem::take(&mut imported.package.tree);
        let is_odd = |text: &str| text.contains(|next: char| next == char::REPLACEMENT_CHARACTER || next.is_control());
        if let Some((path, _)) = tree
            .par_iter()
            .find_first(|(path, entry)| is_odd(path) || matches!(&entry.kind, Kind::Symlink(target) if is_odd(target)))
        {
            return Err(refuse(format!("the name {path:?} is not printable UTF-8"))
                .help("unpack it, rename that, and give the directory"));
        }
        if tree.values().all(|entry| entry.is_directory()) {
            return Err(refuse("it holds no file".into()));
        }
        let (time, made) =
            (clock::build_time(tree.values().map(|entry| entry.mtime).max())?, engine.cache.made_files());
        engine.scan_tree(&mut tree)?;
        let survey = identity::Survey::of(&tree, knowledge)?;
        if let Some((path, problem)) = &survey.damaged {
            return Err(refuse(format!("{path} is damaged: {problem}")).help("download or copy it again"));
        }
        let file_name = std::path::absolute(name)?.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let identity = Identity::find(&imported, [top.as_deref(), Some(&file_name)], &tree, &survey, overrides)
            .map_err(|error| error.note(format!("the input is {}", name.display())))?;
        let mut placeholders = if let Shape::Conda(listed) = &imported.shape { listed.clone() } else { Vec::new() };
        let is_python = matches!(&imported.shape, Shape::Wheel(wheel) if python::is_package(&tree, wheel));
        tree = match &imported.shape {
            Shape::Wheel(wheel) if is_python => python::install(tree, wheel, &identity.name, &made)?,
            shape => arrange::as_prefix(tree, shape, &identity.name, &mut placeholders, &engine.reporter)
                .map_err(|error| refuse(error.message.clone()))?,
        };
        links::add(&mut tree, survey.cudnn_version.as_deref());
        arrange::settle(&mut tree, time);

        let stated: Vec<_> = imported.package.related(Relation::Requires).map(Dependency::to_string).collect();
        if !stated.is_empty() {
            engine.reporter.note(&format!(
                "{} asks its own installer for what hoist does not add: {}",
                identity.name,
                stated.join("; ")
            ));
        }
        let identity = Identity { url: imported.package.field(Field::Url).into(), ..identity };
        Ok(Self { identity, time, tree, needs: survey.needs, placeholders, is_python, made, imported })
    }

    pub fn stop_compressing_ahead(&self) {
        self.imported.stop_compressing_ahead();
    }

    /// The files as they must be when they are installed at `prefix`.
    fn files_at(&self, prefix: &str) -> Result<Cow<'_, Tree>> {
        placeholders::replace(Cow::Borrowed(&self.tree), &self.placeholders, prefix, &self.made)
    }

    /// The same for a module.
    pub fn module_files_at(&self, prefix: &str) -> Result<Tree> {
        let mut tree = self.files_at(prefix)?.into_owned();
        python::with_any_interpreter(&mut tree, &self.made).map(|()| tree)
    }

    /// The module that it makes alone, with its files as they came.
    pub fn prefix(&self) -> Result<Prefix> {
        Ok(Prefix { module: self.module()?, tree: self.tree.clone(), needs: self.needs.clone() })
    }

    fn module(&self) -> Result<Module> {
        let Identity { name, version, cpu, cuda, license, summary, url } = self.identity.clone();
        let id = module_name(if name == "cuda-toolkit" { "cuda" } else { &name }, &version, cuda)?;
        Ok(Module { id, cpu, cuda, summary, url, license, ..Module::default() })
    }
}

/// Freeing a large tree is a tenth of the whole job, and nothing needs to wait for it.
impl Drop for Download {
    fn drop(&mut self) {
        let tree = std::mem::take(&mut self.tree);
        rayon::spawn(move || drop(tree));
    }
}

/// Builds for two CUDA majors get different versions, unless the version is CUDA's own.
pub fn module_name(name: &str, version: &str, cuda: Option<u32>) -> Result<ModuleName> {
    let says_it = |major: &u32| {
        name.starts_with("cuda") && version.split('.').next() == Some(&major.to_string())
            || version.ends_with(&format!("cuda{major}"))
    };
    let suffix = cuda.filter(|major| !says_it(major)).map(|major| format!("-cuda{major}")).unwrap_or_default();
    ModuleName::new(name, &format!("{}{suffix}", version.replace('~', "")))
}
