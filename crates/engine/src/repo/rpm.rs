//! dnf's and zypper's metadata.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use hoist_formats::digest::Algorithm;
use hoist_formats::repodata::{self, DOCUMENTS, Elements, Stored};
use hoist_formats::rpm::Reader;
use hoist_model::{Result, Task, check_interrupt, text};
use rayon::prelude::*;

use serde::{Deserialize, Serialize};

use super::{Repository, gzip, listing, now, unsigned_update};
use crate::scratch::{self, Scratch};
use crate::{Engine, swap};

const INDEX: &str = "repomd.xml";
const LIST: &str = ".listing-v1";

#[derive(Serialize, Deserialize)]
struct Described {
    is_signed: bool,
    elements: Elements,
}

impl Engine {
    /// `is_wanted` asks for the metadata even if there is no package.
    pub(super) fn write_repodata(&self, directory: &Path, is_wanted: bool) -> Result<Option<Repository>> {
        let current = directory.join("repodata");
        let (listed, new_packages) = listing::update(self, directory, "rpm", &current.join(LIST), |location, task| {
            describe(directory, location, task)
        })?;
        if listed.is_empty() && !is_wanted && !current.exists() {
            return Ok(None);
        }
        let earlier = Some(current.join(INDEX))
            .filter(|path| path.exists())
            .map(|path| text::read(&path))
            .transpose()?
            .unwrap_or_default();
        let next = Scratch::new(directory, "repodata");
        fs_err::create_dir(next.path())?;
        let write = |name: &str, bytes: &[u8]| scratch::write_whole(&next.path().join(name), bytes);

        let time = now();
        let record = |index: usize| {
            let plain = repodata::document(index, listed.iter().map(|package| &package.described.elements));
            let packed = gzip(&plain)?;
            let [stored, open] =
                [&packed, plain.as_bytes()].map(|bytes| (Algorithm::Sha256.of_bytes(bytes), bytes.len()));
            let name = format!("{}-{}.xml.gz", stored.0, DOCUMENTS[index].0);
            write(&name, &packed).map(|()| repodata::record(DOCUMENTS[index].0, &name, &stored, &open, time))
        };
        let records = (0..DOCUMENTS.len()).into_par_iter().map(record).collect::<Result<Vec<_>>>()?;
        let index = repodata::index(&records, &earlier, time);
        write(INDEX, index.as_bytes())?;
        listing::save(&listed, &next.path().join(LIST))?;
        match &self.signing_key {
            Some(key) => {
                write("repomd.xml.asc", &key.armoured_signature(index.as_bytes())?)?;
                write("repomd.xml.key", &key.armoured_public_key()?)?;
            }
            None if current.join("repomd.xml.asc").exists() => {
                return Err(unsigned_update(directory, "repodata/repomd.xml.asc"));
            }
            None => {}
        }
        carry_over(&current, next.path(), &earlier)?;
        check_interrupt()?;
        swap::replace(&current, &next)?;
        let unsigned = listed
            .iter()
            .filter(|package| !package.described.is_signed)
            .map(|package| package.location.clone())
            .collect();
        Ok(Some(Repository { packages: listed.len(), new_packages, unsigned }))
    }
}

/// Keeps what the last index names, for clients that have just read it, and all that is not a document.
fn carry_over(current: &Path, next: &Path, earlier: &str) -> Result<()> {
    for entry in walkdir::WalkDir::new(current).min_depth(1).into_iter().flatten() {
        let name = entry.file_name().to_string_lossy();
        let is_document =
            name.split_once('-').is_some_and(|(start, _)| start.len() >= 32 && hex::decode(start).is_ok());
        let copy = next.join(entry.path().strip_prefix(current).unwrap_or(entry.path()));
        if entry.file_type().is_dir() {
            fs_err::create_dir(copy)?;
        } else if !copy.exists()
            && (!is_document || earlier.contains(&*name))
            && fs_err::hard_link(entry.path(), &copy).is_err()
        {
            fs_err::copy(entry.path(), copy)?;
        }
    }
    Ok(())
}

fn describe(directory: &Path, location: &str, task: &Task) -> Result<Described> {
    let reader = Reader::open(&directory.join(location))?;
    let (package, mtime) = (reader.package(|_| Default::default())?, fs_err::metadata(&reader.path)?.mtime());
    let mut whole = Algorithm::Sha256.hasher();
    whole.update(&reader.head()?);
    // A large package's two digests are worth a thread each.
    reader.check_payload(if reader.payload_length > 32 << 20 { 2 } else { 1 }, task, |chunk| {
        whole.update(chunk);
        Ok(())
    })?;
    let elements = repodata::elements(&reader, &package, &Stored { location, sha256: &whole.finish(), mtime });
    Ok(Described { is_signed: reader.is_signed(), elements })
}
