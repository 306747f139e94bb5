//! One build's settings, from the layers of `config.yaml`.

use std::collections::BTreeMap;

use hoist_model::{Location, Result};
use serde::Serialize;

use super::versions::extended_regex;
use crate::yaml::Node;

const KEYS: [&str; 30] = [
    "build_functions",
    "build_requires",
    "build_variants",
    "compile_in_sourcetree",
    "configure_args",
    "configure_args+",
    "configure_with",
    "default_variant",
    "docfiles",
    "docfiles+",
    "download_dir",
    "group",
    "group_deps",
    "kernels",
    "modulefile",
    "overlay",
    "patch_files",
    "patch_files+",
    "relstage",
    "runtime_deps",
    "script",
    "sources",
    "sub_packages",
    "suffix",
    "systems",
    "target_cpus",
    "urls",
    "use_flags",
    "use_overlays",
    "variant",
];
pub const STEPS: [&str; 4] = ["prep", "configure", "compile", "install"];
pub const LEVELS: [&str; 4] = ["compiler", "mpi", "hdf5", "hdf5_serial"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    #[default]
    Unstable,
    Stable,
    Deprecated,
    Removed,
}

impl Stage {
    pub fn name(self) -> &'static str {
        ["unstable", "stable", "deprecated", "removed"][self as usize]
    }
}

#[derive(Clone, Serialize)]
pub struct Source {
    pub url: String,
    pub name: String,
    pub unpacker: &'static str,
    pub strip_dirs: u32,
    pub unpack_dir: String,
    pub patch_file: String,
    pub patch_strip: u32,
    #[serde(skip)]
    pub location: Location,
}

#[derive(Clone, Serialize)]
pub struct SubPackage {
    pub name: String,
    pub version: String,
    pub build_args: Vec<String>,
    #[serde(skip)]
    pub location: Location,
}

/// What is serialized decides the build's result.
#[derive(Clone, Default, Serialize)]
pub struct Config {
    pub group: String,
    #[serde(skip)]
    pub overlay: String,
    #[serde(skip)]
    pub use_overlays: Vec<String>,
    #[serde(skip)]
    pub relstage: Stage,
    pub suffix: String,
    #[serde(skip)]
    pub systems: Vec<String>,
    #[serde(skip)]
    pub target_cpus: Vec<&'static str>,
    #[serde(skip)]
    pub kernels: Vec<&'static str>,
    #[serde(skip)]
    pub variant: Vec<String>,
    #[serde(skip)]
    pub default_variant: String,
    #[serde(skip)]
    pub stops_at_first: bool,
    pub use_flags: Vec<String>,
    pub build_requires: Vec<String>,
    pub runtime_deps: Vec<String>,
    /// Each level's modules, as `NAME/VERSION`.
    #[serde(skip)]
    pub group_deps: BTreeMap<&'static str, Vec<String>>,
    pub urls: Vec<Source>,
    pub patch_files: Vec<String>,
    #[serde(skip)]
    pub download_dir: String,
    pub configure_with: &'static str,
    pub configure_args: Vec<String>,
    pub compile_in_sourcetree: bool,
    pub docfiles: Vec<String>,
    pub build_functions: BTreeMap<&'static str, Vec<String>>,
    #[serde(skip)]
    pub modulefile: String,
    pub sub_packages: Vec<SubPackage>,
    /// Where each key was last set.
    #[serde(skip)]
    pub locations: BTreeMap<&'static str, Location>,
}

impl Config {
    pub fn usual() -> Self {
        Self { group: "Tools".into(), overlay: "base".into(), configure_with: "auto", ..Self::default() }
    }

    /// A later layer replaces a whole value. Only a key that ends in `+` adds to one.
    pub fn with(mut self, layer: Option<&Node>) -> Result<Self> {
        for (key, value) in layer.map_or(Ok(&[][..]), Node::map)? {
            let name = key.word("a key of a config", &KEYS)?;
            self.locations.insert(name, key.location.clone());
            self.set(name, value)?;
        }
        Ok(self)
    }

    /// Each variant of a version's entry with where it is written, or else the entry itself.
    pub fn variants<'a>(&self, key: &'a Node, entry: &'a Node) -> Result<Vec<(Self, &'a Location)>> {
        match entry.get("variants").map_or(Ok(&[][..]), Node::list)? {
            [] => Ok(vec![(self.clone(), &key.location)]),
            listed => listed.iter().map(|variant| Ok((self.clone().with(Some(variant))?, &variant.location))).collect(),
        }
    }

    fn set(&mut self, key: &str, value: &Node) -> Result<()> {
        let words = |what, valid: &[&'static str]| {
            value.list()?.iter().map(|item| item.word(what, valid)).collect::<Result<Vec<_>>>()
        };
        let string_or =
            |usual: &str| Ok::<_, hoist_model::Error>(if value.is_null() { usual } else { value.string()? }.to_owned());
        match key {
            "group" => self.group = path_part(value, string_or("Tools")?)?,
            "overlay" => self.overlay = string_or("base")?,
            "use_overlays" => self.use_overlays = value.texts()?,
            "relstage" => {
                self.relstage =
                    match value.word("a release stage", &["unstable", "stable", "deprecated", "remove", "removed"])? {
                        "unstable" => Stage::Unstable,
                        "stable" => Stage::Stable,
                        "deprecated" => Stage::Deprecated,
                        _ => Stage::Removed,
                    }
            }
            "suffix" => self.suffix = path_part(value, format!("v{}", value.string()?))?.split_off(1),
            "systems" => {
                value.list()?.iter().try_for_each(|item| {
                    extended_regex(item.text()?).map(drop).map_err(|error| error.at(&item.location))
                })?;
                self.systems = value.texts()?;
            }
            "target_cpus" => self.target_cpus = words("a CPU", &["x86_64", "aarch64", "arm64", "any"])?,
            "kernels" => self.kernels = words("a kernel", &["linux", "darwin", "any"])?,
            "variant" => self.variant = value.texts()?,
            "default_variant" => self.default_variant = value.string()?.into(),
            "build_variants" => {
                self.stops_at_first = value.word("a way to build variants", &["all", "first_match"])? != "all"
            }
            "use_flags" => self.use_flags = value.texts()?,
            "build_requires" => self.build_requires = value.texts()?,
            "runtime_deps" => self.runtime_deps = value.texts()?,
            "group_deps" => self.group_deps = value.map()?.iter().map(level).collect::<Result<_>>()?,
            "urls" | "sources" => {
                self.urls = value.list()?.iter().filter(|item| !item.is_null()).map(source).collect::<Result<_>>()?
            }
            "patch_files" => self.patch_files = value.texts()?,
            "patch_files+" => self.patch_files.extend(value.texts()?),
            "download_dir" => self.download_dir = value.string()?.into(),
            "configure_with" => {
                self.configure_with = value.word("a way to configure", &["auto", "autotools", "cmake"])?
            }
            "configure_args" => self.configure_args = value.texts()?,
            "configure_args+" => self.configure_args.extend(value.texts()?),
            "compile_in_sourcetree" => {
                self.compile_in_sourcetree = !value.is_null()
                    && ["true", "yes"].contains(&value.word("true or false", &["true", "false", "yes", "no"])?)
            }
            "docfiles" => self.docfiles = value.texts()?,
            "docfiles+" => self.docfiles.extend(value.texts()?),
            "build_functions" => {
                let step = |(key, functions): &(Node, Node)| Ok((key.word("a step", &STEPS)?, functions.texts()?));
                self.build_functions = value.map()?.iter().map(step).collect::<Result<_>>()?;
            }
            "modulefile" => self.modulefile = value.string()?.into(),
            "sub_packages" => self.sub_packages = value.list()?.iter().map(sub_package).collect::<Result<_>>()?,
            // Pmodules takes `script`, and never uses it.
            _ => drop(value.string()?),
        }
        Ok(())
    }

    pub fn functions(&self, step: &str) -> Vec<String> {
        let usual = || ["pre_", "", "post_"].map(|when| format!("pbuild::{when}{step}")).into();
        self.build_functions.get(step).cloned().unwrap_or_else(usual)
    }
}

/// Holds text that names a directory to what cannot lead elsewhere.
pub fn path_part(node: &Node, text: String) -> Result<String> {
    hoist_model::ModuleName::new(&text, &text).map_err(|_| {
        node.error(format!("`{}` cannot be a part of a module's name", node.text().unwrap_or_default()))
            .help("use letters, digits and . _ + -")
    })?;
    Ok(text)
}

fn level((key, modules): &(Node, Node)) -> Result<(&'static str, Vec<String>)> {
    let mut all = Vec::new();
    for (name, versions) in modules.map()? {
        for version in versions.list()? {
            all.push(format!(
                "{}/{}",
                path_part(name, name.text()?.into())?,
                path_part(version, version.text()?.into())?
            ));
        }
    }
    Ok((key.word("a level of the hierarchy", &LEVELS)?, all))
}

fn fields<'a>(node: &'a Node, what: &str, valid: &[&'static str]) -> Result<BTreeMap<&'static str, &'a Node>> {
    node.map()?.iter().map(|(key, value)| Ok((key.word(what, valid)?, value))).collect()
}

fn source(node: &Node) -> Result<Source> {
    let fields = fields(
        node,
        "a key of a source",
        &["url", "name", "unpacker", "strip_dirs", "unpack_dir", "patch_file", "patch_strip"],
    )?;
    let text = |key| fields.get(key).map_or(Ok(""), |value| value.text()).map(String::from);
    let number = |key, usual| {
        fields.get(key).map_or(Ok(usual), |value| {
            value.text()?.parse().map_err(|_| value.error(format!("{key} is a whole number")))
        })
    };
    let source = Source {
        url: text("url")?,
        name: text("name")?,
        unpacker: fields
            .get("unpacker")
            .map_or(Ok("tar"), |value| value.word("an unpacker", &["tar", "7z", "none"]))?,
        strip_dirs: number("strip_dirs", 1)?,
        unpack_dir: text("unpack_dir")?,
        patch_file: text("patch_file")?,
        patch_strip: number("patch_strip", 0)?,
        location: node.location.clone(),
    };
    if [&source.url, &source.name, &source.patch_file].iter().all(|text| text.is_empty()) {
        return Err(node.error("this source names no file").help("give it a url, a name or a patch_file"));
    }
    Ok(source)
}

fn sub_package(node: &Node) -> Result<SubPackage> {
    let fields = fields(node, "a key of a sub-package", &["name", "version", "build_args"])?;
    let needed = |key| {
        let value =
            fields.get(key).ok_or_else(|| node.error(format!("this sub-package has no {key}")).help("add one"))?;
        path_part(value, value.text()?.into())
    };
    let build_args = fields.get("build_args").map_or(Ok(Vec::new()), |value| value.texts())?;
    Ok(SubPackage { name: needed("name")?, version: needed("version")?, build_args, location: node.location.clone() })
}
