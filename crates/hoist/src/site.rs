//! The site file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use hoist_engine::modules::ModuleTree;
use hoist_gpu::check::Waiver;
use hoist_gpu::knowledge::{Knowledge, Tables};
use hoist_gpu::node::Node;
use hoist_model::{Distribution, Location, Result, bad_input, text};

const DEFAULT_NAME: &str = "site.toml";

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Site {
    /// `false` is as `--no-sandbox`.
    pub sandbox: Option<bool>,
    /// As `--bind`.
    pub bind: Vec<PathBuf>,
    pub cache_limit: Option<ByteSize>,
    /// As `--sign-key`.
    pub sign_key: Option<PathBuf>,
    /// As `--gpg-key`.
    pub gpg_key: Option<String>,
    pub driver_libraries: Vec<String>,
    pub distributions: BTreeMap<String, Distribution>,
    nodes: BTreeMap<String, Node>,
    pub waivers: Vec<Waiver>,
    gpu: Tables,
    /// As `--tree`.
    pub tree: Option<PathBuf>,
    /// As `--maintainer`.
    pub maintainer: Option<String>,
    /// The deb that stands for a soname, a path or an RPM's name.
    pub debian_names: BTreeMap<String, String>,
}

impl Site {
    pub fn read(given: Option<&Path>) -> Result<Self> {
        let Some(path) = given.or(Some(Path::new(DEFAULT_NAME)).filter(|path| path.exists())) else {
            return Ok(Self::default());
        };
        let text = text::read(path)?;
        let mut site: Self = toml::from_str(&text).map_err(|error| {
            let line =
                1 + error.span().map_or(0, |span| text.bytes().take(span.start).filter(|&byte| byte == b'\n').count());
            bad_input!("{}", error.message()).at(&Location { file: path.into(), line })
        })?;
        site.bind
            .iter_mut()
            .chain(&mut site.sign_key)
            .chain(&mut site.tree)
            .for_each(|bound| *bound = path.with_file_name("").join(&*bound));
        Ok(site)
    }

    pub fn nodes(&self) -> Vec<Node> {
        self.nodes.iter().map(|(name, node)| Node { name: name.clone(), ..node.clone() }).collect()
    }

    pub fn tree(&self, given: Option<&Path>) -> Result<ModuleTree> {
        let root = given.or(self.tree.as_deref());
        ModuleTree::at(root.ok_or_else(|| {
            bad_input!("there is no module tree").help("name one with --tree DIR, or `tree` in the site file")
        })?)
    }

    pub fn knowledge(&self) -> Knowledge {
        Knowledge::with(self.gpu.clone(), &self.driver_libraries)
    }
}
