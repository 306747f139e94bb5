//! Codecs, archive readers, and package readers and writers. Nothing here knows a recipe.

pub mod archive;
pub mod decode;
pub mod digest;
pub mod encode;
pub mod payload;
mod pipeline;
pub mod repodata;
pub mod rpm;
