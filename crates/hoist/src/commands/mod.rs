//! One file for each command.

pub mod build;
pub mod bump;
pub mod cache;
pub mod check;
pub mod diff;
mod input;
pub mod inspect;
pub mod module;
pub mod probe;
pub mod repack;
pub mod repo;
pub mod show;
mod show_block;
mod show_spack;
