//! The command line, but for the drop-ins, which keep their tools' own syntax.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use hoist_recipes::spec::Setting;

use crate::commands::{build, bump, cache, check, diff, inspect, module, probe, repack, repo, show};

/// Packages the GPU software stack.
#[derive(Parser)]
#[command(name = "hoist", version, max_term_width = 120)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub shared: Shared,
}

#[derive(Subcommand)]
pub enum Command {
    /// Build recipes and vendor downloads into packages, images and modules
    Build(Box<build::Arguments>),
    /// Say what a recipe means for a target: packages, sources, dependencies, steps
    Show(Box<show::Arguments>),
    /// Add new releases to a recipe, in place
    Bump(Box<bump::Arguments>),
    /// List the CPU, CUDA release, GPU code and libraries of a package, an archive, a directory or a binary
    Inspect(inspect::Arguments),
    /// Say whether packages will run on each class of nodes
    Check(check::Arguments),
    /// Say what changed between two packages, GPU support included
    Diff(diff::Arguments),
    /// Describe this machine as a node class for the site file
    Probe(probe::Arguments),
    /// Reissue finished RPMs with other tags, dependencies, scriptlets or files
    Repack(repack::Arguments),
    /// Sign finished RPMs in place
    Sign(repack::SignArguments),
    /// Write dnf's, zypper's and apt's metadata for the packages in a directory
    Repo(repo::Arguments),
    /// List and remove the modules of a tree
    Module(module::Arguments),
    /// Show and trim the cache
    Cache(cache::Arguments),
    /// Print the completions for a shell
    Completions(crate::manual::Completions),
    /// Write the manual pages, or print the command reference
    Manual(crate::manual::Manual),
    /// Stand in for rpmbuild, with its flags
    Rpmbuild,
    /// Stand in for rpmspec, with its flags
    Rpmspec,
    /// Stand in for rpmrebuild, with its flags
    Rpmrebuild,
    /// Stand in for Pmodules' modbuild, with its flags
    Modbuild,
}

#[derive(Args, Default)]
#[command(next_help_heading = "General")]
pub struct Shared {
    /// The site file [default: site.toml, if there is one]
    #[arg(long, global = true, value_name = "FILE")]
    pub site: Option<PathBuf>,
    /// How many threads and processes to run at once [default: one for each CPU]
    #[arg(short, long, global = true, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Print only results, warnings and errors
    #[arg(short, long, global = true)]
    pub quiet: bool,
}

/// What decides how a recipe is read.
#[derive(Args, Default, Clone, serde::Serialize, serde::Deserialize)]
#[command(next_help_heading = "Reading the recipe")]
pub struct Reading {
    /// Look here for sources, by file name, before any download
    #[arg(long, value_name = "DIR")]
    pub sources: Vec<PathBuf>,
    /// Define a macro
    #[arg(short = 'D', long, value_name = "'MACRO VALUE'")]
    pub define: Vec<String>,
    /// Load a macro file
    #[arg(long, value_name = "FILE")]
    pub load: Vec<PathBuf>,
    /// Turn on a %bcond feature. For a block, build only with this compiler, MPI or HDF5
    #[arg(long, value_name = "FEATURE")]
    pub with: Vec<String>,
    /// Turn off a %bcond feature
    #[arg(long, value_name = "FEATURE")]
    pub without: Vec<String>,
    #[command(flatten)]
    pub confining: Confining,
}

#[derive(Args, Default, Clone, serde::Serialize, serde::Deserialize)]
#[command(next_help_heading = "Sandbox")]
pub struct Confining {
    /// Let the recipe's code use the network
    #[arg(long)]
    pub network: bool,
    /// Run the recipe's code unconfined, in your own environment
    #[arg(long)]
    pub no_sandbox: bool,
    /// Let the recipe's code read this path too
    #[arg(long, value_name = "PATH")]
    pub bind: Vec<PathBuf>,
    /// Set a variable for the recipe's code; a name alone passes yours on
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub env: Vec<String>,
    /// Run the recipe's code inside this root file system
    #[arg(long, value_name = "DIR", conflicts_with = "no_sandbox")]
    pub root: Option<PathBuf>,
}

impl Reading {
    pub fn settings(&self) -> Vec<Setting> {
        let features = |names: &[String], is_on| {
            names.iter().map(|name| Setting::Feature(name.clone(), is_on)).collect::<Vec<_>>()
        };
        let (loads, defines) =
            (self.load.iter().cloned().map(Setting::Load), self.define.iter().cloned().map(Setting::Define));
        loads.chain(defines).chain(features(&self.with, true)).chain(features(&self.without, false)).collect()
    }
}
