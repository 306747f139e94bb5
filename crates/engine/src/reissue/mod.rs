//! Opens a finished RPM to be edited, and writes the result.

mod installed;

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;

use hoist_formats::digest::{Algorithm, for_each_chunk};
use hoist_formats::rpm::{self, Header, Reader, import, reissue, tag};
use hoist_model::{Compression, Entry, Package, Phase, Result, bad_input};

use crate::Engine;
use crate::publish::RpmSettings;
use crate::scratch::{self, FinishedFile, Scratch, StagedFile};

pub struct Original {
    /// The bytes of its files are in place only after [`Original::unpack`].
    pub package: Package,
    /// `None` for an installed package.
    pub reader: Option<Reader>,
    header: Header,
    /// Holds each file under its index, so that no path in the package decides where anything is written.
    contents: Scratch,
    unpacked: OnceCell<()>,
}

impl Original {
    /// `contents` is where its files are kept if they are needed.
    pub fn open(path: &Path, contents: Scratch) -> Result<Self> {
        let reader = Reader::open(path)?;
        let package = reader.package(|index| contents.path().join(index.to_string()))?;
        Ok(Self { package, header: reader.header.clone(), reader: Some(reader), contents, unpacked: OnceCell::new() })
    }

    /// The package, and what must be kept for as long as its files are needed.
    pub fn into_parts(self) -> (Package, Scratch) {
        (self.package, self.contents)
    }

    pub fn compression(&self) -> Compression {
        import::compression(&self.header)
    }

    pub fn unpack(&self, threads: usize, task: &hoist_model::Task) -> Result<()> {
        let Some(reader) = self.reader.as_ref().filter(|_| self.unpacked.get().is_none()) else { return Ok(()) };
        let refuse = |problem: String| bad_input!("cannot take {} apart: {problem}", reader.path.display());
        if let Some(path) = self.package.tree.keys().find(|path| path.contains(char::REPLACEMENT_CHARACTER)) {
            return Err(refuse(format!("the name {path} is not UTF-8")).help("edit only its metadata"));
        }
        reader.check_payload(threads, &Default::default(), |_| Ok(()))?;
        fs_err::create_dir_all(self.contents.path())?;
        let links = import::link_sets(&self.header);
        reader.read_files(threads, |_, index, _, data| {
            let Some((first, _)) = links[index] else { return Ok(()) };
            // All but one of a set of hard links are empty.
            let file = fs_err::OpenOptions::new()
                .create(true)
                .append(true)
                .open(self.contents.path().join(first.to_string()))?;
            let write = |chunk: &[u8]| {
                (&file).write_all(chunk).map_err(Into::into).and_then(|()| task.advance(chunk.len() as u64))
            };
            for_each_chunk(data, write).map(drop)
        })?;
        let is_whole = |entry: &Entry| {
            entry.content().is_none_or(|content| content.path.metadata().is_ok_and(|file| file.len() == content.size))
        };
        if let Some((path, _)) = self.package.tree.iter().find(|(_, entry)| !is_whole(entry)) {
            return Err(refuse(format!("its payload lacks {path}")).help("download or copy the package again"));
        }
        self.unpacked.get_or_init(|| ());
        Ok(())
    }
}

impl Engine {
    pub fn open_rpm(&self, path: &Path) -> Result<Original> {
        Original::open(path, self.cache.scratch("contents"))
    }

    pub fn unpack_rpm(&self, original: &Original) -> Result<()> {
        self.cache.create()?;
        let package = &original.package;
        original
            .unpack(self.threads, &self.reporter.start(Phase::Unpack, &package.name, Some(package.installed_size())))
    }

    /// The payload is copied as it is, unless the files changed or `compression` is given.
    pub fn stage_reissue(
        &self,
        original: &Original,
        edited: &Package,
        directory: &Path,
        compression: Option<Compression>,
    ) -> Result<FinishedFile> {
        let (name, pair) = (rpm::file_name(edited), [&original.package, edited]);
        let reusable =
            original.reader.as_ref().filter(|_| compression.is_none() && edited.tree == original.package.tree);
        scratch::sweep(directory);
        let (file, has_lost_signature) = if let Some(reader) = reusable {
            let task = self.reporter.start(Phase::Write, &name, Some(reader.payload_length));
            let mut file = StagedFile::create(directory)?;
            let is_resealed = reissue::with_same_payload(reader, pair, &mut file, self.signer(), self.threads, &task)?;
            (file, is_resealed)
        } else {
            self.unpack_rpm(original)?;
            if original.reader.is_none() {
                installed::check_files(self, original, edited)?;
            }
            self.name_losses(original, &name);
            // An rpm that knows no digest but MD5 must still be able to check the files.
            let file_digest =
                original.header.number(tag::FILEDIGESTALGO, 0).map_or(Algorithm::Md5, |_| Algorithm::Sha256);
            let settings =
                RpmSettings { file_digest, ..RpmSettings::new(compression.unwrap_or(original.compression())) };
            let task = self.reporter.start(Phase::Write, &name, Some(edited.installed_size()));
            let mut file = StagedFile::create(directory)?;
            reissue::with_new_payload(
                &original.header,
                pair,
                &mut file,
                &self.rpm_options(settings, self.threads),
                &task,
            )?;
            (file, true)
        };
        if has_lost_signature && original.reader.as_ref().is_some_and(Reader::is_signed) {
            match self.signing_key {
                Some(_) => self.reporter.note(&format!("{name} has your signature in place of the original's")),
                None => self.reporter.warn(
                    &bad_input!("the original's signature does not hold for {name}, and was removed")
                        .help("to sign it yourself, pass --sign-key or --gpg-key"),
                ),
            }
        }
        file.close()
    }

    fn name_losses(&self, original: &Original, name: &str) {
        let seals: BTreeSet<_> = original.reader.iter().flat_map(|reader| reader.signature.tags()).collect();
        let signs_files = seals.contains(&tag::signature::FILESIGNATURES)
            || seals.contains(&tag::signature::VERITYSIGNATURES)
            || original.header.get(tag::FILESIGNATURES).is_some();
        if signs_files {
            self.reporter.warn(&bad_input!(
                "{name} has a new payload, so it loses the IMA or fs-verity signatures of its files"
            ));
        }
        if original.header.get(tag::RPMFORMAT).is_some_and(|format| format.number(0) > Some(4)) {
            self.reporter.note(&format!("{name} has a new payload, so it is in format 4, without MIME types"));
        }
    }
}
