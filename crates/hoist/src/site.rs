//! The site file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use hoist_engine::modules::ModuleTree;
use hoist_gpu::check::Waiver;
use hoist_gpu::knowledge::{Knowledge, Tables};
use hoist_gpu::node::Node;
use hoist_model::{Distribution, Location, Result, bad_input, text};

use crate::commands::build::{Entry, Partition, hash_of};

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
    /// As `-o`, `--sources`, `--recipes` and `--externals` of `hoist build`.
    pub output: Option<PathBuf>,
    pub sources: Vec<PathBuf>,
    pub recipes: Vec<PathBuf>,
    pub externals: Option<PathBuf>,
    /// A stack's packages go in a repository for each distribution.
    pub repository: bool,
    packages: BTreeMap<String, toml::Spanned<Entry>>,
    /// By CPU.
    pub slurm: BTreeMap<String, Partition>,
    #[serde(skip)]
    pub path: Option<PathBuf>,
    /// Hashes of the keys that decide what a build writes, and of those that decide a check's verdict.
    #[serde(skip)]
    pub settings: String,
    #[serde(skip)]
    pub judging: String,
    /// Where each line of the file ends.
    #[serde(skip)]
    line_ends: Vec<usize>,
}

/// Also gives the text.
pub fn read_toml<T: serde::de::DeserializeOwned>(path: &Path) -> Result<(T, String)> {
    let text = text::read(path)?;
    let value = toml::from_str(&text).map_err(|error| {
        let line =
            1 + error.span().map_or(0, |span| text.bytes().take(span.start).filter(|&byte| byte == b'\n').count());
        bad_input!("{}", error.message()).at(&Location { file: path.into(), line })
    })?;
    Ok((value, text))
}

impl Site {
    pub fn read(given: Option<&Path>) -> Result<Self> {
        let Some(path) = given.or(Some(Path::new(DEFAULT_NAME)).filter(|path| path.exists())) else {
            return Ok(Self::default());
        };
        let (mut site, text) = read_toml::<Self>(path)?;
        if let Some(cpu) = site.slurm.keys().find(|&cpu| hoist_recipes::spec::canonical_arch(cpu).ok() != Some(cpu)) {
            return Err(bad_input!("{} has [slurm.{cpu}], and that is no CPU", path.display())
                .help("write [slurm.x86_64] or [slurm.aarch64]"));
        }
        let table: toml::Table = text.parse().unwrap_or_default();
        let of = |keys: &str| hash_of(&Vec::from_iter(keys.split(' ').map(|key| table.get(key))));
        site.settings = of("bind debian-names distributions driver-libraries gpu maintainer sandbox");
        (site.judging, site.path) = (of("nodes waivers"), Some(path.into()));
        site.line_ends = text.match_indices('\n').map(|end| end.0).collect();
        site.bind
            .iter_mut()
            .chain(&mut site.sign_key)
            .chain(&mut site.tree)
            .chain(&mut site.output)
            .chain(&mut site.sources)
            .chain(&mut site.recipes)
            .chain(&mut site.externals)
            .for_each(|bound| *bound = path.with_file_name("").join(&*bound));
        Ok(site)
    }

    /// In the file's order.
    pub fn packages(&self) -> impl Iterator<Item = (&str, &Entry, Location)> {
        let mut all = Vec::from_iter(&self.packages);
        all.sort_by_key(|pair| pair.1.span().start);
        all.into_iter().map(|(name, entry)| {
            let line = 1 + self.line_ends.partition_point(|&end| end < entry.span().start);
            (name.as_str(), entry.get_ref(), Location { file: self.path.clone().unwrap_or_default().into(), line })
        })
    }

    pub fn has_package(&self, name: &str) -> bool {
        self.packages.contains_key(name)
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
