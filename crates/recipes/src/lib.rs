//! Front ends: each turns one kind of recipe into packages. None knows an output format.

pub mod block;
mod distributions;
pub mod download;
pub mod found;
pub mod helpers;
mod linking;
pub mod modules;
pub mod prefix;
pub mod reissue;
pub mod spack;
pub mod spec;
mod yaml;

pub use distributions::Distributions;
