//! The RPM package format, versions 4 and 6. New packages get version 4.

pub mod cpio;
mod describe;
mod describe_files;
mod header;
pub mod import;
mod query;
mod query_values;
mod reader;
pub mod reissue;
mod signature;
pub mod tag;
mod writer;

pub use describe::{describe, file_name};
pub use header::{Header, Value};
pub use query::QueryFormat;
pub use query_values::file_paths;
pub use reader::{Reader, is_rpm};
pub use signature::{Signature, Signer};
pub use writer::{Options, write};

/// The rpm release whose behaviour hoist follows.
const RPM_VERSION: &str = "4.20.1";
const LEAD_MAGIC: [u8; 4] = [0xed, 0xab, 0xee, 0xdb];
const LEAD_LENGTH: usize = 96;
