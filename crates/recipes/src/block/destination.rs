//! Where a block's module goes: into hoist's tree, or into Pmodules' overlays.

use std::path::{Path, PathBuf};

use hoist_engine::modules::{self, ModuleTree};
use hoist_engine::{place, prefix};
use hoist_model::{Module, ModuleName, Reporter, Result, failed, text};

use super::{Build, Refresh};
use crate::modules::Overlays;

pub enum Destination {
    Tree(ModuleTree),
    Pmodules(Overlays),
}

/// One build's places.
pub struct Places {
    pub id: ModuleName,
    pub prefix: PathBuf,
    pub modulefile: PathBuf,
    /// The overlay's, or the tree's.
    pub install_root: PathBuf,
}

fn beside(modulefile: &Path, kind: &str) -> PathBuf {
    modulefile.with_file_name(format!(".{kind}-{}", modulefile.file_name().unwrap_or_default().to_string_lossy()))
}

impl Destination {
    pub fn places(&self, build: &Build, cpu: &str) -> Result<Places> {
        match self {
            Self::Tree(tree) => {
                let above: String =
                    build.hierarchy.iter().map(|module| format!("-{}", module.replace('/', "-"))).collect();
                let id = ModuleName::new(&build.name, &(build.full_version() + &above))?;
                Ok(Places {
                    prefix: tree.prefix(&id, cpu),
                    modulefile: tree.modulefile(&id),
                    install_root: tree.root().into(),
                    id,
                })
            }
            Self::Pmodules(overlays) => {
                let overlay = overlays.get(&build.config.overlay).map_err(|error| error.at(build.at("overlay")))?;
                Ok(Places {
                    id: ModuleName::new(&build.name, &build.full_version())?,
                    prefix: overlay.install_root.join(build.prefix_path()),
                    modulefile: overlay
                        .modulefiles_root
                        .join(&build.config.group)
                        .join("modulefiles")
                        .join(build.modulefile_path()),
                    install_root: overlay.install_root.clone(),
                })
            }
        }
    }

    /// Whether the prefix is whole. One that another tool left without a modulefile or a stage is not.
    pub(super) fn is_installed(&self, places: &Places) -> Result<bool> {
        let is_published = matches!(self, Self::Pmodules(_))
            && [&places.modulefile, &beside(&places.modulefile, "release")].iter().any(|file| file.exists());
        Ok(modules::read_record(&places.prefix)?.is_some()
            || is_published && fs_err::read_dir(&places.prefix).is_ok_and(|mut inside| inside.next().is_some()))
    }

    /// Writes all that makes a prefix a module, and the modulefile last. `source` is the block's modulefile.
    pub(super) fn publish(
        &self,
        build: &Build,
        places: &Places,
        module: &Module,
        source: Option<&str>,
        refresh: Refresh,
    ) -> Result<()> {
        if modules::read_record(&places.prefix)?.is_some_and(|old| old != *module) {
            modules::write_record(module, &places.prefix)?;
        }
        let overlays = match self {
            Self::Tree(tree) => return tree.write_modulefile(&places.id),
            Self::Pmodules(overlays) => overlays,
        };
        let (config, file) = (&build.config, &places.modulefile);
        let lines = |names: &[String]| String::from_iter(names.iter().map(|name| format!("{name}\n")));
        let unloaded =
            Vec::from_iter(config.runtime_deps.iter().filter_map(|name| name.strip_prefix("R:")).map(String::from));
        let in_prefix = [
            (".dependencies", if config.overlay == "base" { lines(&module.requires) } else { String::new() }),
            (".install_dependencies", lines(&unloaded)),
        ];
        let in_prefix = in_prefix
            .into_iter()
            .filter(|_| places.prefix.exists())
            .map(|(name, text)| (places.prefix.join(name), text));
        let stage = config.relstage.name();
        // A plain item of a flow list cannot hold these.
        let item = |name: &String| {
            if name.contains([',', '[', ']', '{', '}', '#', ':', '\'', '"'])
                || name.starts_with(['*', '&', '!', '|', '>', '?'])
            {
                format!("'{}'", name.replace('\'', "''"))
            } else {
                name.clone()
            }
        };
        let systems = Some(Vec::from_iter(config.systems.iter().map(item)).join(", ")).filter(|list| !list.is_empty());
        let described =
            format!("relstage: {stage}\n{}", systems.map(|list| format!("systems: [{list}]\n")).unwrap_or_default());
        let sidecars = [("deps", lines(&module.requires)), ("release", format!("{stage}\n")), ("config", described)]
            .map(|(kind, text)| (beside(file, kind), text));
        let own = source
            .filter(|_| refresh.replaces_modulefile || !file.exists())
            .map(|text| (file.clone(), text.to_owned()));
        for (path, text) in in_prefix.chain(sidecars).chain(own) {
            match (text.is_empty(), text::read(&path).ok()) {
                (true, Some(_)) => fs_err::remove_file(path)?,
                (false, old) if old.as_ref() != Some(&text) => place::write_open_file(&path, &text)?,
                _ => {}
            }
        }
        let others = overlays.all.iter().filter(|other| refresh.clears_other_overlays && other.name != "base");
        let twins = others
            .map(|other| other.modulefiles_root.join(&config.group).join("modulefiles").join(build.modulefile_path()));
        twins.filter(|twin| twin != file).try_for_each(|twin| remove_modulefile(&twin))
    }

    /// False if there was nothing to remove.
    pub(super) fn remove(&self, build: &Build, places: &Places, cpu: &str, reporter: &Reporter) -> Result<bool> {
        let overlays = match self {
            Self::Tree(_) if modules::read_record(&places.prefix)?.is_none() => return Ok(false),
            Self::Tree(tree) => {
                return tree.remove(std::slice::from_ref(&places.id), Some(cpu), reporter).map(|_| true);
            }
            Self::Pmodules(overlays) => overlays,
        };
        if !places.prefix.exists() && !places.modulefile.exists() && !beside(&places.modulefile, "release").exists() {
            return Ok(false);
        }
        let users = overlays.users_of(&build.module(), &build.hierarchy, &places.modulefile);
        if !users.is_empty() {
            return Err(failed!("{} is needed by {}", build.module(), users.join(", "))
                .at(build.at("relstage"))
                .help("remove those first")
                .tool_status(5));
        }
        remove_modulefile(&places.modulefile)?;
        if fs_err::symlink_metadata(&places.prefix).is_ok() {
            prefix::remove(&places.prefix, reporter)?;
        }
        Ok(true)
    }
}

fn remove_modulefile(file: &Path) -> Result<()> {
    let all = [file.to_owned()].into_iter().chain(["release", "config", "deps"].map(|kind| beside(file, kind)));
    all.filter(|path| path.exists()).try_for_each(fs_err::remove_file)?;
    let _ = file.parent().map(fs_err::remove_dir);
    Ok(())
}
