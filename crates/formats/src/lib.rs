//! Codecs, archive readers, and package readers and writers. Nothing here knows a recipe.

pub mod archive;
pub mod conda;
pub mod deb;
pub mod decode;
pub mod digest;
pub mod encode;
pub mod makeself;
pub mod oci;
pub mod payload;
mod pipeline;
pub mod repodata;
pub mod rpm;
pub mod sbom;
pub mod squashfs;
pub mod stanza;
pub mod tarball;
pub mod wheel;
