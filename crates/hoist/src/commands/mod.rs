//! One file for each command.

pub mod build;
pub mod cache;
mod input;
pub mod repack;
pub mod repo;
pub mod show;
