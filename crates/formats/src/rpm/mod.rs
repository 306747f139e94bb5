//! The RPM package format, version 4.

mod cpio;
mod describe;
mod describe_files;
mod header;
mod query;
mod query_values;
mod reader;
pub mod tag;
mod writer;

pub use describe::{describe, file_name};
pub use header::{Header, Value};
pub use query::QueryFormat;
pub use reader::{Reader, is_rpm};
pub use writer::{Options, write};

/// The rpm release whose behaviour hoist follows.
const RPM_VERSION: &str = "4.20.1";
const LEAD_MAGIC: [u8; 4] = [0xed, 0xab, 0xee, 0xdb];
const LEAD_LENGTH: usize = 96;
