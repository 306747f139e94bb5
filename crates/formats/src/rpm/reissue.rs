//! Writes an edited package. A tag is taken from the original unless the edit changed what it describes.

use std::collections::BTreeSet;
use std::io::{Read, Seek, Write};

use hoist_model::{Dependency, Package, Relation, Result, Task, TriggerScope};

use super::describe::{dependency_tags, describe, trigger_tags};
use super::describe_files::{Files, set_file_dependencies};
use super::header::Header;
use super::import;
use super::reader::Reader;
use super::signature::{self, Signer};
use super::tag::{self, Tag};
use super::writer::{self, Options};
use crate::digest::Algorithm;

/// What describes a payload, besides the tags that hoist's writer sets.
const OTHER_PAYLOAD_TAGS: [Tag; 20] = [
    tag::SIZE,
    tag::LONGSIZE,
    tag::ARCHIVESIZE,
    tag::FILESIZES,
    tag::LONGFILESIZES,
    tag::FILECAPS,
    tag::FILEDEPENDSX,
    tag::FILEDEPENDSN,
    tag::DEPENDSDICT,
    tag::FILESIGNATURES,
    tag::FILEMIMEINDEX,
    tag::MIMEDICT,
    tag::PAYLOADCOMPRESSOR,
    tag::PAYLOADSIZE,
    tag::PAYLOADSIZEALT,
    tag::PAYLOADSHA512,
    tag::PAYLOADSHA512ALT,
    tag::PAYLOADSHA3_256,
    tag::PAYLOADSHA3_256ALT,
    tag::RPMFORMAT,
];

/// The tags of the signature header that depend on the payload alone.
const PAYLOAD_SEALS: [Tag; 6] = [
    tag::signature::PAYLOADSIZE,
    tag::LONGARCHIVESIZE,
    tag::signature::FILESIGNATURES,
    tag::signature::FILESIGNATURELENGTH,
    tag::signature::VERITYSIGNATURES,
    tag::signature::VERITYSIGNATUREALGO,
];

/// Tags that are parallel lists, which change together or not at all.
fn groups(original: &Header) -> Vec<Vec<Tag>> {
    let mut groups: Vec<Vec<Tag>> = Relation::ALL.map(|relation| dependency_tags(relation).into()).into();
    for tags in TriggerScope::ALL.map(trigger_tags) {
        let rest = [tags.indexes, tags.bodies, tags.interpreters, tags.flags];
        groups.push(tags.conditions.into_iter().chain(rest).chain(tags.priorities).collect());
    }
    if original.texts(tag::HEADERI18NTABLE).len() > 1 {
        groups.push(vec![tag::HEADERI18NTABLE, tag::SUMMARY, tag::DESCRIPTION, tag::GROUP]);
    }
    groups
}

fn edited(original: &Header, before: &Header, after: &Header) -> Header {
    let mut changed: BTreeSet<Tag> =
        before.tags().chain(after.tags()).filter(|&tag| before.get(tag) != after.get(tag)).collect();
    for group in groups(original) {
        if group.iter().any(|tag| changed.contains(tag)) {
            changed.extend(group);
        }
    }
    let mut header = original.clone();
    changed.into_iter().for_each(|tag| header.copy(after, tag));
    header
}

/// Copies the payload as it is, and checks it on the way. Says whether that cost the original its signature.
pub fn with_same_payload(
    original: &Reader,
    [before, after]: [&Package; 2],
    output: &mut (impl Write + Send),
    signer: Option<&dyn Signer>,
    threads: usize,
    task: &Task,
) -> Result<bool> {
    let mut after = Package { tree: Default::default(), ..after.clone() };
    let old_needs = writer::metadata_features(before);
    after.dependencies.extend(writer::metadata_features(&after).difference(&old_needs).cloned());
    let mut header = edited(&original.header, &describe(before), &describe(&after));
    let relists = |relation| dependency_tags(relation).iter().any(|&tag| header.get(tag) != original.header.get(tag));
    if Relation::ALL.into_iter().any(relists) {
        renumber_file_dependencies(&original.header, &mut header)?;
    }
    // Only this tag ties the payload to a new header. In an older package, an MD5 of both did.
    if header.get(tag::PAYLOADDIGEST).is_none() && (signer.is_some() || header != original.header) {
        header.set_texts(tag::PAYLOADDIGEST, [original.check_payload(threads, &Task::default(), |_| Ok(()))?]);
        header.set_numbers(tag::PAYLOADDIGESTALGO, [Algorithm::Sha256.number()]);
    }

    let (is_same, is_v6) = (header == original.header, signature::is_v6(&header));
    let bytes = if is_same { original.header_bytes.clone() } else { header.encode(tag::HEADERIMMUTABLE)? };
    let mut seals = original.signature.clone();
    if !is_same {
        seals = signature::digests(&bytes, original.payload_length, is_v6);
        PAYLOAD_SEALS.into_iter().for_each(|tag| seals.copy(&original.signature, tag));
    }
    signer.map_or(Ok(()), |signer| signature::sign(&mut seals, &bytes, is_v6, signer))?;
    let mut lead = original.lead;
    writer::set_lead_name(&mut lead, &after);
    [&lead[..], &signature::encode(seals, is_v6)?, &bytes].iter().try_for_each(|part| output.write_all(part))?;
    original.check_payload(threads, task, |chunk| Ok(output.write_all(chunk)?))?;
    Ok(!is_same || signer.is_some())
}

/// Files refer to dependencies by their places in the lists.
fn renumber_file_dependencies(original: &Header, header: &mut Header) -> Result<()> {
    let lists = Relation::ALL.map(|relation| import::related(header, relation));
    let by_file = import::file_dependencies(original)?;
    set_file_dependencies(header, lists.iter().flatten(), by_file.iter().map(Vec::as_slice));
    Ok(())
}

/// Writes `after`'s files afresh, in format 4.
pub fn with_new_payload(
    original: &Header,
    [before, after]: [&Package; 2],
    output: &mut (impl Read + Write + Seek + Send),
    options: &Options,
    task: &Task,
) -> Result<()> {
    let mut after = after.clone();
    after.dependencies.retain(|need| !is_payload_feature(need));
    let files = Files::of(&after);
    let (fresh, described) = (writer::main_header(&after, &files, options), describe(&after));
    let mut header = edited(original, &describe(before), &described);
    let of_old_files = writer::main_header(before, &Files::of(before), options);
    let mut replaced: BTreeSet<Tag> =
        fresh.tags().filter(|&tag| described.get(tag).is_none() && header.get(tag) != fresh.get(tag)).collect();
    // With no file left, the new header has none of these.
    replaced.extend(of_old_files.tags().filter(|&tag| fresh.get(tag).is_none()));
    replaced.extend(OTHER_PAYLOAD_TAGS);
    replaced.extend(Relation::ALL.into_iter().flat_map(dependency_tags));
    // They describe the original's maker and text.
    replaced.retain(|&tag| tag != tag::RPMVERSION && tag != tag::ENCODING);
    replaced.into_iter().for_each(|tag| header.copy(&fresh, tag));
    writer::write_with(header, &after, &files, output, options, task)
}

fn is_payload_feature(need: &Dependency) -> bool {
    let feature = need.name.strip_prefix("rpmlib(").unwrap_or_default();
    ["PayloadIs", "LargeFiles", "FileCaps", "PartialHardlinkSets"].iter().any(|start| feature.starts_with(start))
}
