//! Runs the program as a user would, with real tools as the judges.

#[path = "../support/mod.rs"]
mod support;

mod archives;
mod bad_input;
mod block_faults;
mod block_plans;
mod blocks;
mod bump;
mod bump_listings;
mod cache;
mod checking;
mod compiling;
mod debs;
mod downloads;
mod drop_ins;
mod failures;
mod fixtures;
mod hardening;
mod images;
mod inspecting;
mod installing;
mod language;
mod manifests;
mod manual;
mod modbuild;
mod modules;
mod mutations;
mod packages;
mod publishing;
mod repack;
mod reports;
mod sandbox;
mod server;
mod site;
mod slurm;
mod spack;
mod stacks;
mod targets;
mod vendors;
