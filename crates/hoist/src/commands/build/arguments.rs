//! The options of `hoist build`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use hoist_engine::modules::ModuleTree;
use hoist_engine::{Engine, fetch};
use hoist_model::{Compression, Distribution, Result, bad_input};
use hoist_recipes::block::Selection;
use hoist_recipes::download::manifest::{Choice, Item, Manifest};
use hoist_recipes::download::{Overrides, Placement};
use hoist_recipes::spec::canonical_arch;
use hoist_recipes::{Distributions, spack};

use crate::cli::Reading;
use crate::commands::input::{Input, Kind};
use crate::setup;
use crate::signing::Signing;
use crate::site::Site;

#[derive(Args, Clone, serde::Serialize, serde::Deserialize)]
pub struct Arguments {
    /// Specs, source RPMs, blocks (DIR or DIR@VERSION), spack:SPEC, spack.lock, vendor downloads, redistrib_*.json, RPMs or debs, each a path or a URL [default: the site file's packages]
    #[arg(value_name = "INPUT")]
    pub inputs: Vec<String>,
    /// Where packages and images go [default: the site file's, else dist]
    #[arg(short = 'o', long = "output", value_name = "DIR")]
    pub given_output: Option<PathBuf>,
    #[arg(skip)]
    pub output: PathBuf,
    /// Each distribution has a directory there.
    #[arg(skip)]
    pub by_distribution: bool,
    /// Where RPMs go that are written only for other builds to see.
    #[arg(skip)]
    pub private_rpms: Option<PathBuf>,
    /// What to write [default: rpm; module for a block or Spack, or with --tree]
    #[arg(long, value_name = "FORMAT", value_delimiter = ',', ignore_case = true)]
    pub to: Vec<Format>,
    /// Distributions: el8, el9, el10, fedora, sles15, mageia, debian12, ubuntu22.04, ubuntu24.04 [default: none in particular]
    #[arg(long = "for", value_name = "DISTRIBUTION", value_delimiter = ',')]
    pub distributions: Vec<String>,
    /// CPU architectures [default: this machine's, or a download's own]
    #[arg(long, value_delimiter = ',')]
    pub arch: Vec<String>,
    /// fast, default, small, or CODEC:LEVEL with zstd, gzip, xz, bzip2, lzma or none
    #[arg(long, value_name = "HOW")]
    pub compress: Option<Compression>,
    /// Download nothing
    #[arg(long)]
    pub offline: bool,
    /// Download again, and accept a source that has changed since its first download
    #[arg(long)]
    pub accept_changed: bool,
    /// Allow a package whose binaries are all for another CPU, such as a sysroot
    #[arg(long)]
    pub allow_foreign_binaries: bool,
    /// Do not check BuildRequires
    #[arg(long)]
    pub nodeps: bool,
    /// Do not run %check
    #[arg(long)]
    pub nocheck: bool,
    /// Check the result against this node, as `hoist check` does; `none` for no check [default: the site's classes]
    #[arg(long, value_name = "NODE")]
    pub node: Vec<String>,
    /// List what would be written, and build nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Show the steps' output as they run
    #[arg(short, long)]
    pub verbose: bool,
    #[command(flatten)]
    pub stacking: Stacking,
    #[command(flatten)]
    pub writing: Writing,
    #[command(flatten)]
    pub naming: Naming,
    #[command(flatten)]
    pub blocks: Blocks,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub signing: Signing,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Rpm,
    /// The source RPM of a spec
    Srpm,
    Deb,
    /// A tar for each package
    Tar,
    /// An OCI image layout, with a layer for each package
    Oci,
    /// One image, for Apptainer and enroot
    Squashfs,
    /// A prefix and a modulefile in --tree
    Module,
}

#[derive(Args, Clone, serde::Serialize, serde::Deserialize)]
#[command(next_help_heading = "A whole stack")]
pub struct Stacking {
    /// Only these packages of the site file, and what they need
    #[arg(long, value_name = "NAME", value_delimiter = ',', conflicts_with = "inputs")]
    pub only: Vec<String>,
    /// Run each build as a Slurm job
    #[arg(long)]
    pub slurm: bool,
    /// The lock file [default: site.lock for the site's packages, else none]
    #[arg(long, value_name = "FILE")]
    pub lock: Option<PathBuf>,
    /// Refuse to depart from the lock file
    #[arg(long, conflicts_with = "accept_changed")]
    pub locked: bool,
    /// Only put all sources in this directory, for --offline --sources
    #[arg(long, value_name = "DIR", conflicts_with_all = ["slurm", "dry_run"])]
    pub fetch: Option<PathBuf>,
}

impl Arguments {
    /// Fills in what the site file says, and checks what can be checked before any work.
    pub fn settled(mut self, site: &Site) -> Result<Self> {
        self.output = self.given_output.clone().or(site.output.clone()).unwrap_or("dist".into());
        self.by_distribution = site.repository && self.is_stack();
        self.arch = self.arch.iter().map(|arch| canonical_arch(arch).map(String::from)).collect::<Result<_>>()?;
        self.reading.sources.iter().try_for_each(|directory| setup::existing(directory).map(drop))?;
        // A site's directory of sources may be one that only some machines have.
        self.reading.sources.extend(site.sources.iter().filter(|directory| directory.exists()).cloned());
        self.blocks.recipes.extend(site.recipes.iter().cloned());
        self.blocks.externals = self.blocks.externals.or(site.externals.clone());
        Ok(self)
    }

    pub fn is_stack(&self) -> bool {
        let Stacking { slurm, lock, locked, fetch, .. } = &self.stacking;
        self.inputs.len() != 1 || *slurm || *locked || lock.is_some() || fetch.is_some()
    }

    pub fn formats(&self, kind: Kind) -> Vec<Format> {
        let is_module = self.writing.tree.is_some() || [Kind::Block, Kind::Spack].contains(&kind);
        if self.to.is_empty() { vec![if is_module { Format::Module } else { Format::Rpm }] } else { self.to.clone() }
    }

    pub fn listed(&self, known: &Distributions) -> Result<Vec<Distribution>> {
        self.distributions.iter().map(|name| known.get(name)).collect()
    }

    pub fn module_tree(&self, site: &Site) -> Result<ModuleTree> {
        let usual = site.tree.is_none().then(|| self.output.join("modules"));
        site.tree(self.writing.tree.as_deref().or(usual.as_deref()))
    }

    pub fn fetch_policy(&self) -> Result<fetch::Policy> {
        let record = Some(setup::checksum_record()?);
        Ok(fetch::Policy { offline: self.offline, record, accept_changed: self.accept_changed, ..Default::default() })
    }

    pub fn spack_options(&self, installs: bool, stack: BTreeMap<PathBuf, (String, String)>) -> Result<spack::Options> {
        let sources = self.reading.sources.iter().map(|path| setup::existing(path)).collect::<Result<_>>()?;
        Ok(spack::Options {
            sources,
            mirrors: self.blocks.mirror.clone(),
            force: self.blocks.force,
            shows_output: self.verbose,
            installs,
            stack,
            ..Default::default()
        })
    }
}

impl Format {
    pub fn name(self) -> &'static str {
        ["rpm", "srpm", "deb", "tar", "oci", "squashfs", "module"][self as usize]
    }
}

#[derive(Args, Clone, serde::Serialize, serde::Deserialize)]
#[command(next_help_heading = "Writing")]
pub struct Writing {
    /// The module tree [default: the site file's, else modules under -o]
    #[arg(long, value_name = "DIR")]
    pub tree: Option<PathBuf>,
    /// Make one module or image of this name from all inputs
    #[arg(long, value_name = "NAME[/VERSION]")]
    pub merge: Option<String>,
    /// Load this module along with the new one
    #[arg(long, value_name = "MODULE")]
    pub requires: Vec<String>,
    /// Build an image on this OCI layout
    #[arg(long, value_name = "DIR[:TAG]")]
    pub base: Option<String>,
    /// Whom a package names, unless its recipe does
    #[arg(long, value_name = "'NAME <EMAIL>'")]
    pub maintainer: Option<String>,
    /// Also write a CycloneDX bill of materials
    #[arg(long)]
    pub sbom: bool,
}

#[derive(Args, Clone, serde::Serialize, serde::Deserialize)]
#[command(next_help_heading = "Vendor downloads")]
pub struct Naming {
    /// Instead of the name that the file gives
    #[arg(long)]
    pub name: Option<String>,
    /// Instead of its version
    #[arg(long)]
    pub version: Option<String>,
    /// Instead of its licence
    #[arg(long, alias = "licence")]
    pub license: Option<String>,
    /// Instead of its CUDA major, or `none`. Of a manifest, the ones to build [default: all]
    #[arg(long, value_name = "MAJOR", value_delimiter = ',')]
    pub cuda: Vec<String>,
    /// The packages' release [default: 1]
    #[arg(long)]
    pub release: Option<String>,
    /// Where the packages install [default: one prefix for each CUDA major, under the libraries' directory]
    #[arg(long, value_name = "DIR")]
    pub prefix: Option<String>,
    /// Put the packages' libraries on the loader's path for all programs
    #[arg(long)]
    ldconfig: bool,
    /// The components of a manifest to build [default: all but the driver's]
    #[arg(long, alias = "components", value_name = "NAME", value_delimiter = ',')]
    pub component: Vec<String>,
    /// Where a manifest's archives are [default: beside it, else at NVIDIA]
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
}

#[derive(Args, Clone, serde::Serialize, serde::Deserialize)]
#[command(next_help_heading = "Blocks and Spack")]
pub struct Blocks {
    /// Match `systems` against this name [default: this machine's, and its distribution's]
    #[arg(long, value_name = "NAME")]
    pub system: Option<String>,
    /// Only the variants of this name
    #[arg(long, value_name = "NAME")]
    pub variant: Option<String>,
    /// A repository of Spack recipes, or a tree of blocks in which to look for a missing dependency
    #[arg(long, value_name = "DIR")]
    pub recipes: Vec<PathBuf>,
    /// Spack's packages.yaml, with externals and preferences
    #[arg(long, value_name = "FILE")]
    pub externals: Option<PathBuf>,
    /// Try this Spack mirror before a recipe's own addresses
    #[arg(long, value_name = "URL")]
    pub mirror: Vec<String>,
    /// Resolve a Spack spec without regard to what the tree holds
    #[arg(long)]
    pub fresh: bool,
    /// Build even what is installed and unchanged
    #[arg(short, long)]
    pub force: bool,
}

impl Blocks {
    pub fn selection(&self, arches: &[String], reading: &Reading) -> Result<Selection> {
        let cpu = match arches {
            [] => std::env::consts::ARCH.into(),
            [one] => one.clone(),
            _ => {
                return Err(bad_input!("a block or a Spack spec is for one CPU at a time")
                    .help("run this on a machine of each, with the same tree"));
            }
        };
        Ok(Selection {
            system: self.system.clone(),
            is_elsewhere: true,
            cpu,
            variant: self.variant.clone(),
            with: reading.with.clone(),
        })
    }
}

impl Naming {
    fn majors(&self) -> Result<Vec<Option<u32>>> {
        let parse = |text: &String| match text.trim_start_matches("cuda").split('.').next().unwrap_or_default() {
            "none" => Ok(None),
            major => major
                .parse()
                .map(Some)
                .map_err(|_| bad_input!("--cuda {text} is no major release").help("give one such as 12, or none")),
        };
        self.cuda.iter().map(parse).collect()
    }

    /// Of several CPUs or majors, the file's own is taken.
    pub fn overrides(&self, arches: &[String]) -> Result<Overrides> {
        let is_plain = |text: &str, marks: &str| {
            !text.is_empty() && text.chars().all(|next| next.is_ascii_alphanumeric() || marks.contains(next))
        };
        if let Some(release) = self.release.as_ref().filter(|release| !is_plain(release, "._+~")) {
            return Err(bad_input!("`{release}` cannot be a release").help("use letters, digits and . _ + ~"));
        }
        let is_proper = |prefix: &str| {
            prefix.starts_with('/')
                && prefix.len() > 1
                && is_plain(prefix, "/._+-")
                && !prefix.contains("/.")
                && !prefix.contains("//")
        };
        if let Some(prefix) = self.prefix.as_ref().filter(|prefix| !is_proper(prefix)) {
            return Err(bad_input!("`{prefix}` cannot be a prefix")
                .help("give an absolute path of letters, digits and . _ + -"));
        }
        let (name, version, license, majors) =
            (self.name.clone(), self.version.clone(), self.license.clone(), self.majors()?);
        let (cpu, cuda) = (
            arches.first().filter(|_| arches.len() == 1).cloned(),
            majors.first().filter(|_| majors.len() == 1).copied(),
        );
        Ok(Overrides { name, version, cpu, cuda, license, summary: None })
    }

    pub fn placement<'a>(&'a self, distribution: &'a Distribution, is_deb: bool) -> Placement<'a> {
        let (release, prefix) = (self.release.as_deref().unwrap_or("1"), self.prefix.as_deref());
        Placement { distribution, is_deb, release, prefix, is_system_wide: self.ldconfig }
    }

    /// Where a manifest's archives are.
    pub fn base_of(&self, input: &Input, manifest: &Manifest) -> String {
        let beside = input.url.as_ref().map(|url| {
            let (address, query) = url.split_at(url.find(['?', '#']).unwrap_or(url.len()));
            format!("{}/{}", hoist_model::paths::parent(address), query.split('#').next().unwrap_or_default())
        });
        self.base_url.clone().or(beside).unwrap_or_else(|| manifest.usual_address())
    }

    pub fn choose(&self, engine: &Engine, input: &Input, arches: &[String]) -> Result<(Manifest, Vec<Item>)> {
        let manifest = Manifest::read(&input.path, &input.name.file_name().unwrap_or_default().to_string_lossy())?;
        let cpus = if arches.is_empty() { vec![std::env::consts::ARCH.to_owned()] } else { arches.to_vec() };
        let cuda_majors = &Vec::from_iter(self.majors()?.into_iter().flatten());
        let (items, notes) = manifest.choose(&Choice { components: &self.component, cpus: &cpus, cuda_majors })?;
        notes.iter().for_each(|note| engine.reporter.note(note));
        Ok((manifest, items))
    }
}
