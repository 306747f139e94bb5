//! `Pmodules.yaml`: the overlays that modules are installed into.

use std::path::{Path, PathBuf};

use hoist_engine::modules::read_record;
use hoist_model::{Result, bad_input, text};

use crate::block::substitute;
use crate::yaml::{Node, suggest};

const USUAL_ROOT: &str = "/opt/psi";
const TOP_KEYS: [&str; 5] = ["DefaultGroups", "DefaultReleaseStages", "TmpDir", "DistfilesDir", "Overlays"];
const OVERLAY_KEYS: [&str; 9] = [
    "install_root",
    "modulefiles_root",
    "type",
    "layout",
    "default_relstage",
    "excludes",
    "conflicts",
    "groups",
    "path_config",
];
pub const HIERARCHICAL_GROUPS: [&str; 4] = ["Compiler", "MPI", "HDF5", "HDF5_serial"];

pub struct Overlay {
    pub name: String,
    pub install_root: PathBuf,
    pub modulefiles_root: PathBuf,
    /// `n` hides the same name and version below it, `h` the same name, and `r` its whole groups.
    pub hides: &'static str,
    /// That of a module with no stage file.
    pub usual_stage: &'static str,
}

pub struct Overlays {
    pub root: PathBuf,
    pub all: Vec<Overlay>,
}

impl Overlays {
    /// The root that the environment names, if it names one.
    pub fn named_root() -> Option<PathBuf> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        // Pmodules is itself the module Tools/Pmodules/VERSION.
        variable("PMODULES_ROOT").or_else(|| Some(variable("PMODULES_HOME")?.ancestors().nth(3)?.into()))
    }

    /// Reads the site's file, and then the user's.
    pub fn read(root: Option<PathBuf>) -> Result<Self> {
        let root = std::path::absolute(root.unwrap_or(USUAL_ROOT.into()))?;
        let own =
            std::env::var_os("PMODULES_CONFIG_FILE").filter(|name| !name.is_empty()).unwrap_or("Pmodules.yaml".into());
        let files =
            [root.join("config").join(own), std::env::home_dir().unwrap_or_default().join(".Pmodules/Pmodules.yaml")];
        if !files.iter().any(|file| file.exists()) {
            return Err(bad_input!("{} does not exist", files[0].display())
                .help("set PMODULES_ROOT to the directory that holds config/Pmodules.yaml")
                .tool_status(2));
        }
        let mut overlays = Self { root, all: Vec::new() };
        for file in files.iter().filter(|file| file.exists()) {
            Node::read(file).and_then(|document| overlays.add(&document)).map_err(|error| error.tool_status(3))?;
        }
        Ok(overlays)
    }

    fn add(&mut self, document: &Node) -> Result<()> {
        document.map()?.iter().try_for_each(|(key, _)| key.word("a key of Pmodules.yaml", &TOP_KEYS).map(drop))?;
        for (name, settings) in document.get("Overlays").map_or(Ok(&[][..]), Node::map)? {
            settings.map()?.iter().try_for_each(|(key, _)| key.word("a key of an overlay", &OVERLAY_KEYS).map(drop))?;
            let variable = |name: &str| {
                std::env::var(name).ok().or((name == "PMODULES_ROOT").then(|| self.root.display().to_string()))
            };
            let place = |key| {
                let path = |node: &Node| match PathBuf::from(substitute(node.string()?, &variable)) {
                    path if path.is_absolute() => Ok(path.components().collect::<PathBuf>()),
                    _ => Err(node.error("this is not an absolute path").help("set the variables that it uses")),
                };
                settings.get(key).map(path).transpose()
            };
            let word = |key, what, valid: &[&'static str]| {
                settings.get(key).map_or(Ok(valid[0]), |node| node.word(what, valid))
            };
            let install_root = place("install_root")?.unwrap_or(USUAL_ROOT.into());
            word("layout", "a layout", &["Pmodules", "Spack", "flat"])?;
            let overlay = Overlay {
                name: name.text()?.into(),
                modulefiles_root: place("modulefiles_root")?.unwrap_or(install_root.clone()),
                install_root,
                hides: word("type", "a type of overlay", &["n", "h", "r"])?,
                usual_stage: word("default_relstage", "a release stage", &["unstable", "stable", "deprecated"])?,
            };
            self.all.retain(|other| other.name != overlay.name);
            self.all.push(overlay);
        }
        Ok(())
    }

    pub fn get(&self, name: &str) -> Result<&Overlay> {
        self.all.iter().find(|overlay| overlay.name == name).ok_or_else(|| {
            bad_input!("Pmodules.yaml has no overlay `{name}`")
                .help(suggest(name, self.all.iter().map(|overlay| overlay.name.as_str())))
                .tool_status(2)
        })
    }

    /// The modules that need the one of this modulefile, which lies under `hierarchy`.
    pub fn users_of(&self, module: &str, hierarchy: &[String], modulefile: &Path) -> Vec<String> {
        let mut users = std::collections::BTreeSet::new();
        for overlay in &self.all {
            let files = groups(&overlay.modulefiles_root)
                .into_iter()
                .flat_map(|group| walkdir::WalkDir::new(group).into_iter().flatten());
            for found in files.filter(|found| {
                found.path() != modulefile
                    && found.path().is_file()
                    && !found.file_name().as_encoded_bytes().starts_with(b".")
            }) {
                let Some(placed) = Placed::of(found.path(), Some(self)) else { continue };
                let linked =
                    read_record(&placed.prefix).ok().flatten().map(|record| record.links_to).unwrap_or_default();
                let is_below =
                    placed.path.starts_with(&String::from_iter(hierarchy.iter().map(|above| format!("{above}/"))));
                if is_below && placed.dependencies().iter().chain(&linked).any(|name| name == module) {
                    users.insert(placed.path);
                }
            }
        }
        users.into_iter().collect()
    }
}

/// Each group's `modulefiles` under an overlay's root.
pub fn groups(root: &Path) -> Vec<PathBuf> {
    let all = fs_err::read_dir(root).into_iter().flatten().flatten().map(|group| group.path().join("modulefiles"));
    std::collections::BTreeSet::from_iter(all.filter(|directory| directory.is_dir())).into_iter().collect()
}

/// A modulefile in Pmodules' layout, from whose path the rest follows.
pub struct Placed {
    file: PathBuf,
    pub group: String,
    /// Under its group's `modulefiles`.
    pub path: String,
    pub root: PathBuf,
    pub prefix: PathBuf,
    usual_stage: &'static str,
}

impl Placed {
    pub fn of(file: &Path, overlays: Option<&Overlays>) -> Option<Self> {
        let top = file.ancestors().skip(1).find(|above| above.ends_with("modulefiles"))?;
        let (path, group, root) =
            (file.strip_prefix(top).ok()?.to_str()?, top.parent()?.file_name()?.to_str()?, top.parent()?.parent()?);
        let overlay =
            overlays.and_then(|overlays| overlays.all.iter().find(|overlay| overlay.modulefiles_root == root));
        let parts = Vec::from_iter(path.split('/'));
        let inverted = parts.rchunks(2).flatten();
        let prefix =
            overlay.map_or(root, |overlay| &overlay.install_root).join(group).join(PathBuf::from_iter(inverted));
        let usual_stage = overlay.map_or("unstable", |overlay| overlay.usual_stage);
        Some(Self { file: file.into(), group: group.into(), path: path.into(), root: root.into(), prefix, usual_stage })
    }

    fn beside(&self, kind: &str) -> Option<String> {
        text::read(&self.file.with_file_name(format!(".{kind}-{}", self.file.file_name()?.to_str()?))).ok()
    }

    /// `None` if it has no stage file.
    pub fn stated_stage(&self) -> Option<String> {
        let configured = self
            .beside("config")
            .and_then(|text| Some(text.lines().find_map(|line| line.strip_prefix("relstage:"))?.to_owned()));
        configured.or_else(|| self.beside("release")).map(|word| word.trim().to_ascii_lowercase())
    }

    pub fn stage(&self) -> String {
        self.stated_stage().unwrap_or(self.usual_stage.into())
    }

    pub fn dependencies(&self) -> Vec<String> {
        let listed =
            self.beside("deps").or_else(|| text::read(&self.prefix.join(".dependencies")).ok()).unwrap_or_default();
        listed
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .map(String::from)
            .collect()
    }
}
