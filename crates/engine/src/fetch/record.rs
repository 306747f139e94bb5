//! The checksums of first downloads: one small file for each URL, so that no lock is needed.
//!
//! Users keep these across releases. Format 1 is the line `SHA256-IN-HEX  URL`, in a file that is named by the
//! SHA-256 of the URL without its credentials and fragment.

use std::path::{Path, PathBuf};

use hoist_formats::digest::Algorithm;
use hoist_model::{Result, bad_input, text};
use url::Url;

use super::Checksum;
use crate::scratch;

pub struct Record(PathBuf);

/// Names what a URL points at.
pub fn key(url: &Url) -> String {
    let mut url = url.clone();
    let _ = (url.set_username(""), url.set_password(None));
    url.set_fragment(None);
    Algorithm::Sha256.of_bytes(url.as_str().as_bytes())
}

impl Record {
    pub fn of(directory: &Path, url: &Url) -> Self {
        Self(directory.join("checksums-v1").join(key(url)))
    }

    pub fn read(&self) -> Result<Option<Checksum>> {
        if !self.0.try_exists()? {
            return Ok(None);
        }
        let checksum = Checksum::sha256(text::read(&self.0)?.split_ascii_whitespace().next().unwrap_or_default());
        checksum.map(Some).ok_or_else(|| {
            bad_input!("the recorded checksum in {} is damaged", self.0.display())
                .help("restore that file, or pass --accept-changed to record the source afresh")
        })
    }

    pub fn write(&self, checksum: &Checksum, shown_url: &str) -> Result<()> {
        scratch::write_whole(&self.0, format!("{}  {shown_url}\n", checksum.hex).as_bytes())
            .map_err(|error| error.help("point XDG_STATE_HOME at a writable directory"))
    }
}
