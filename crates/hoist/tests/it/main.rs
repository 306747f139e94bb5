//! Runs the program as a user would, with real tools as the judges.

#[path = "../support/mod.rs"]
mod support;

mod archives;
mod bad_input;
mod cache;
mod compiling;
mod downloads;
mod drop_ins;
mod failures;
mod language;
mod packages;
mod publishing;
mod repack;
mod reports;
mod sandbox;
mod server;
mod targets;
