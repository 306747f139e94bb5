//! apt's metadata, as a flat repository.
//!
//! A client reads `InRelease` or `Release`, and then the lists by their hashes. So it never sees half an update.

use std::path::Path;

use hoist_formats::deb::index;
use hoist_formats::digest::Algorithm;
use hoist_model::{Result, check_interrupt};

use super::{APT_KEY, Repository, gzip, listing, now, unsigned_update};
use crate::Engine;
use crate::scratch::write_whole;

const BY_HASH: &str = "by-hash/SHA256";

impl Engine {
    pub(super) fn write_apt_index(&self, directory: &Path) -> Result<Option<Repository>> {
        let list = directory.join("by-hash/.listing-v1");
        let describe = |location: &str, task: &_| index::paragraph(&directory.join(location), location, task);
        let (listed, new_packages) = listing::update(self, directory, "deb", &list, describe)?;
        if listed.is_empty() && !list.exists() {
            return Ok(None);
        }
        let plain: String = listed.iter().map(|package| package.described.as_str()).collect();
        let packed = gzip(&plain)?;
        let lists = [("Packages", plain.as_bytes()), ("Packages.gz", &packed)];
        let (release, earlier) =
            (index::release(&lists, now()), fs_err::read_to_string(directory.join("Release")).unwrap_or_default());
        let signed = match &self.signing_key {
            Some(key) => vec![
                (APT_KEY, key.armoured_public_key()?),
                ("Release.gpg", key.armoured_signature(release.as_bytes())?),
                ("InRelease", key.clear_signed(&release)?),
            ],
            None if ["InRelease", "Release.gpg"].iter().any(|name| directory.join(name).exists()) => {
                return Err(unsigned_update(directory, "InRelease and Release.gpg"));
            }
            None => Vec::new(),
        };
        check_interrupt()?;
        let by_hash = lists.map(|(_, bytes)| (format!("{BY_HASH}/{}", Algorithm::Sha256.of_bytes(bytes)), bytes));
        let files = by_hash
            .iter()
            .map(|(name, bytes)| (name.as_str(), *bytes))
            .chain(lists)
            .chain([("Release", release.as_bytes())]);
        for (name, bytes) in files.chain(signed.iter().map(|(name, bytes)| (*name, bytes.as_slice()))) {
            write_whole(&directory.join(name), bytes)?;
        }
        listing::save(&listed, &list)?;
        // What the last index names stays, for clients that have just read it.
        for old in fs_err::read_dir(directory.join(BY_HASH))?.flatten() {
            let name = old.file_name().to_string_lossy().into_owned();
            if !name.starts_with('.') && !release.contains(&name) && !earlier.contains(&name) {
                fs_err::remove_file(old.path())?;
            }
        }
        Ok(Some(Repository { packages: listed.len(), new_packages, unsigned: Vec::new() }))
    }
}
