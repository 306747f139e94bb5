//! Writes a repository's metadata.

mod listing;
mod swap;

use std::path::Path;
use std::time::UNIX_EPOCH;

use hoist_formats::digest::Algorithm;
use hoist_formats::encode::PieceEncoder;
use hoist_formats::repodata::{self, DOCUMENTS};
use hoist_model::{Codec, Compression, Result, check_interrupt, text};
use rayon::prelude::*;

use crate::Engine;
use crate::scratch::{self, Scratch};

const INDEX: &str = "repomd.xml";
/// Under the repository.
pub const PUBLIC_KEY: &str = "repodata/repomd.xml.key";

pub struct Repository {
    pub packages: usize,
    /// How many had to be read.
    pub new_packages: usize,
    pub unsigned: Vec<String>,
}

impl Engine {
    pub fn write_repository(&self, directory: &Path) -> Result<Repository> {
        let current = directory.join("repodata");
        scratch::sweep(directory);
        let (listed, new_packages) = listing::update(self, directory, &current)?;
        let earlier = Some(current.join(INDEX))
            .filter(|path| path.exists())
            .map(|path| text::read(&path))
            .transpose()?
            .unwrap_or_default();
        let next = Scratch::new(directory, "repodata");
        fs_err::create_dir(next.path())?;
        let write = |name: &str, bytes: &[u8]| scratch::write_whole(&next.path().join(name), bytes);

        let time = UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs());
        let record = |index: usize| {
            let (plain, mut packed) =
                (repodata::document(index, listed.iter().map(|package| &package.elements)), Vec::new());
            // Every client reads gzip.
            PieceEncoder::new(Compression { codec: Codec::Gzip, level: 6 })?.encode(
                plain.as_bytes(),
                false,
                &mut packed,
            )?;
            let [stored, open] =
                [&packed, plain.as_bytes()].map(|bytes| (Algorithm::Sha256.of_bytes(bytes), bytes.len()));
            let name = format!("{}-{}.xml.gz", stored.0, DOCUMENTS[index].0);
            write(&name, &packed).map(|()| repodata::record(DOCUMENTS[index].0, &name, &stored, &open, time))
        };
        let records = (0..DOCUMENTS.len()).into_par_iter().map(record).collect::<Result<Vec<_>>>()?;
        let index = repodata::index(&records, &earlier, time);
        write(INDEX, index.as_bytes())?;
        listing::save(&listed, next.path())?;
        match &self.signing_key {
            Some(key) => {
                write("repomd.xml.asc", &key.armoured_signature(index.as_bytes())?)?;
                write("repomd.xml.key", &key.armoured_public_key()?)?;
            }
            None if current.join("repomd.xml.asc").exists() => {
                return Err(hoist_model::bad_input!(
                    "{} is signed, so its clients would refuse an unsigned update",
                    directory.display()
                )
                .help("pass --sign-key or --gpg-key; to stop signing, remove repodata/repomd.xml.asc"));
            }
            None => {}
        }
        carry_over(&current, next.path(), &earlier)?;
        check_interrupt()?;
        swap::replace(&current, &next)?;
        let unsigned =
            listed.iter().filter(|package| !package.is_signed).map(|package| package.location.clone()).collect();
        Ok(Repository { packages: listed.len(), new_packages, unsigned })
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
