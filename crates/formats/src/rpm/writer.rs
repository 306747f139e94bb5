//! Streams one package to a file. The headers come first there, but are written last, into a gap left for them.

use std::collections::BTreeSet;
use std::io::{Read, Seek, SeekFrom, Write};

use hoist_model::{Codec, Dependency, Package, Relation, Result, Task, failed};

use super::describe::{dependency_tags, describe, set_dependencies};
use super::describe_files::Files;
use super::header::{Header, Value};
use super::signature::{self, Signer};
use super::{LEAD_LENGTH, LEAD_MAGIC, RPM_VERSION, cpio, tag};
use crate::digest::{Algorithm, for_each_chunk};
use crate::payload;

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub payload: payload::Options<'a>,
    pub file_digest: Algorithm,
    /// Adds the MD5 by which build systems identify a package. It costs a second pass, and rpm does not need it.
    pub with_md5: bool,
    pub signer: Option<&'a dyn Signer>,
}

pub fn write(
    package: &Package,
    output: &mut (impl Read + Write + Seek + Send),
    options: &Options,
    task: &Task,
) -> Result<()> {
    let files = Files::of(package);
    write_with(main_header(package, &files, options), package, &files, output, options, task)
}

/// `header` is complete but for its digests.
pub(super) fn write_with(
    mut header: Header,
    package: &Package,
    files: &Files,
    output: &mut (impl Read + Write + Seek + Send),
    options: &Options,
    task: &Task,
) -> Result<()> {
    let (layout, pushed) = cpio::lay_out(files, options.payload.compression);
    let archive_length = layout.length();

    // Digests have a fixed width, so stand-ins give the header its final length.
    let stand_ins = vec![options.file_digest.of_bytes(b""); pushed.len()];
    let stand_in = Algorithm::Sha256.of_bytes(b"");
    set_digests(&mut header, files, &pushed, &stand_ins, [&stand_in, &stand_in]);
    let header_start = (LEAD_LENGTH + signature::LENGTH) as u64;
    output.seek(SeekFrom::Start(header_start + header.encode(tag::HEADERIMMUTABLE)?.len() as u64))?;
    let needs = payload::Needs { file_digest: Some(options.file_digest), whole_digests: true, one_frame: false };
    let written = payload::write(layout, &mut *output, needs, &options.payload, task)?;

    let payload_digests = [&written.compressed_sha256, &written.plain_sha256];
    set_digests(&mut header, files, &pushed, &written.file_digests, payload_digests);
    let header = header.encode(tag::HEADERIMMUTABLE)?;
    output.seek(SeekFrom::Start(header_start))?;
    output.write_all(&header)?;

    let mut seals = signature::digests(&header, written.compressed_length, false);
    seals.set_size(tag::signature::PAYLOADSIZE, tag::LONGARCHIVESIZE, archive_length);
    if options.with_md5 {
        let mut hasher = Algorithm::Md5.hasher();
        for_each_chunk(header.as_slice().chain(&mut *output), |chunk| {
            hasher.update(chunk);
            task.advance(0)
        })?;
        seals.set(tag::signature::MD5, Value::Binary(hasher.finish_raw()));
    }
    options.signer.map_or(Ok(()), |signer| signature::sign(&mut seals, &header, false, signer))?;
    let seals = signature::encode(seals, false)?;
    if seals.len() > signature::LENGTH {
        return Err(failed!("the signature is over 4 KiB").help("use an RSA, ECDSA or EdDSA key"));
    }
    output.rewind()?;
    output.write_all(&lead(package))?;
    Ok(output.write_all(&seals)?)
}

pub(super) fn main_header(package: &Package, files: &Files, options: &Options) -> Header {
    let mut header = describe(package);
    let mut dependencies = package.dependencies.clone();
    dependencies.extend(needed_features(package, files, options));
    let requires = dependencies.iter().filter(|dependency| dependency.relation == Relation::Requires);
    set_dependencies(&mut header, dependency_tags(Relation::Requires), requires);
    files.describe(&mut header);
    if package.source.is_none() {
        files.describe_analysis(&mut header, &dependencies);
    }
    header.set_size(tag::SIZE, tag::LONGSIZE, package.installed_size());
    if options.file_digest != Algorithm::Md5 {
        header.set_numbers(tag::FILEDIGESTALGO, [options.file_digest.number()]);
    }
    let compression = options.payload.compression;
    header.set_text(tag::PAYLOADFORMAT, "cpio");
    if compression.codec != Codec::None {
        header.set_text(tag::PAYLOADCOMPRESSOR, compression.codec.name());
    }
    header.set_text(tag::PAYLOADFLAGS, compression.level.to_string());
    header.set_numbers(tag::PAYLOADDIGESTALGO, [Algorithm::Sha256.number()]);
    header.set_text(tag::RPMVERSION, RPM_VERSION);
    header.set_text(tag::ENCODING, "utf-8");
    header
}

/// What an rpm must be able to do to read this package.
fn needed_features(package: &Package, files: &Files, options: &Options) -> BTreeSet<Dependency> {
    let codec = options.payload.compression.codec;
    let mut features = features([
        ("CompressedFileNames", "3.0.4-1", true),
        ("PayloadFilesHavePrefix", "4.0-1", package.source.is_none()),
        ("FileDigests", "4.6.0-1", options.file_digest != Algorithm::Md5),
        ("FileCaps", "4.6.1-1", files.has_capabilities()),
        ("LargeFiles", "4.12.0-1", files.are_large()),
        ("PartialHardlinkSets", "4.0.4-1", files.has_hard_links()),
        ("PayloadIsBzip2", "3.0.5-1", codec == Codec::Bzip2),
        ("PayloadIsLzma", "4.4.6-1", codec == Codec::Lzma),
        ("PayloadIsXz", "5.2-1", codec == Codec::Xz),
        ("PayloadIsZstd", "5.4.18-1", codec == Codec::Zstd),
    ]);
    features.extend(metadata_features(package));
    features
}

pub(super) fn metadata_features(package: &Package) -> BTreeSet<Dependency> {
    let triggers = package.triggers.iter().flat_map(|trigger| &trigger.conditions);
    let dependencies = package.dependencies.iter().chain(triggers);
    let some_version_has = |mark: char| {
        dependencies.clone().any(|item| item.version.contains(mark) || item.is_rich() && item.name.contains(mark))
    };
    features([
        ("RichDependencies", "4.12.0-1", dependencies.clone().any(Dependency::is_rich)),
        ("TildeInVersions", "4.10.0-1", some_version_has('~')),
        ("CaretInVersions", "4.15.0-1", some_version_has('^')),
    ])
}

/// Each row is a feature, the rpm that brought it, and whether it is needed.
fn features<const N: usize>(rows: [(&str, &str, bool); N]) -> BTreeSet<Dependency> {
    rows.into_iter().filter(|row| row.2).map(|(name, since, _)| Dependency::rpm_feature(name, since)).collect()
}

/// `digests[n]` belongs to the entry `pushed[n]` and to its hard links.
fn set_digests(header: &mut Header, files: &Files, pushed: &[usize], digests: &[String], payload: [&String; 2]) {
    let mut by_first_link = vec![""; files.entries.len()];
    for (&first, digest) in pushed.iter().zip(digests) {
        by_first_link[first] = digest;
    }
    header.set_texts(tag::FILEDIGESTS, files.first_links.iter().map(|&first| by_first_link[first]));
    header.set_texts(tag::PAYLOADDIGEST, [payload[0]]);
    header.set_texts(tag::PAYLOADDIGESTALT, [payload[1]]);
}

/// Only file(1) reads more of the lead than its magic.
fn lead(package: &Package) -> [u8; LEAD_LENGTH] {
    let mut lead = [0; LEAD_LENGTH];
    lead[..4].copy_from_slice(&LEAD_MAGIC);
    lead[4] = 3;
    lead[7] = package.source.is_some().into();
    lead[9] = match package.arch.as_str() {
        "x86_64" | "i386" | "i586" | "i686" => 1,
        "ppc64" | "ppc64le" => 16,
        "aarch64" => 19,
        _ => 0,
    };
    set_lead_name(&mut lead, package);
    // Linux, and a signature in header form.
    lead[77] = 1;
    lead[79] = 5;
    lead
}

pub(super) fn set_lead_name(lead: &mut [u8; LEAD_LENGTH], package: &Package) {
    let name = format!("{}-{}", package.name, package.full_version());
    let length = name.len().min(65);
    lead[10..76].fill(0);
    lead[10..10 + length].copy_from_slice(&name.as_bytes()[..length]);
}
