//! Front ends: each turns one kind of recipe into packages. None knows an output format.

mod distributions;
pub mod download;
pub mod found;
pub mod helpers;
pub mod prefix;
pub mod reissue;
pub mod spec;

pub use distributions::Distributions;
