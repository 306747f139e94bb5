//! Streams one deb to a file. Its metadata comes first there, but is written last, into a gap left for it.

use std::collections::BTreeSet;
use std::io::{Seek, SeekFrom, Write};

use hoist_model::{Codec, Content, Dependency, Entry, Field, FileFlags, Kind, Package, Result, Sense, Task, bad_input};

use super::{RELATIONS, SCRIPTS, ar, architecture};
use crate::digest::Algorithm;
use crate::payload::{self, Needs, Options};
use crate::stanza::Stanza;
use crate::tarball;

/// MD5 is a sixth of the work, and dpkg writes the list itself as it unpacks a deb that has none.
const LARGEST_SUMMED: u64 = 64 << 20;

pub fn file_name(package: &Package) -> String {
    let version = format!("{}-{}", package.version, package.release);
    format!("{}_{}_{}.deb", package.name, version.trim_end_matches('-'), architecture(&package.arch))
}

/// `package` is in Debian's dialect.
pub fn write(package: &Package, output: &mut (impl Write + Seek + Send), options: &Options, task: &Task) -> Result<()> {
    let codec = options.compression.codec;
    if matches!(codec, Codec::Bzip2 | Codec::Lzma) {
        return Err(bad_input!("dpkg has given up {}", codec.name()).help("use --compress with zstd, xz, gzip or none"));
    }
    let time = package.build_time.unwrap_or(0);
    let tree = tarball::with_parents(&package.tree, time);
    if let Some(path) = tree.keys().find(|path| path.contains('\n')) {
        return Err(bad_input!("a deb cannot hold {path:?}, whose name has a line break").help("rename it"));
    }
    let (layout, files) = tarball::lay_out(&tree, "./", options.compression);
    let has_md5sums = tree.values().map(Entry::size).sum::<u64>() <= LARGEST_SUMMED;
    let head = |digests: &dyn Fn(usize) -> String, data_length| {
        let summed = files.iter().filter(|(path, _)| has_md5sums && !tree[*path].flags.contains(FileFlags::CONFIG));
        let control =
            control_tar(package, summed.map(|(path, pushed)| format!("{}  {path}\n", digests(*pushed))).collect())?;
        let data = ar::header(&format!("data.{}", tarball::extension(codec)), time, data_length)?;
        let [version, listing] =
            [ar::header("debian-binary", time, 4)?, ar::header("control.tar.gz", time, control.len() as u64)?];
        Ok::<_, hoist_model::Error>(
            [
                ar::MAGIC,
                version.as_bytes(),
                b"2.0\n",
                listing.as_bytes(),
                &control,
                &b"\n"[..control.len() % 2],
                data.as_bytes(),
            ]
            .concat(),
        )
    };
    // The metadata is wrapped in gzip but not compressed, so stand-ins for the digests give it its final length.
    let stand_in = Algorithm::Md5.of_bytes(b"");
    output.seek(SeekFrom::Start(head(&|_| stand_in.clone(), 0)?.len() as u64))?;
    let needs = Needs { file_digest: has_md5sums.then_some(Algorithm::Md5), whole_digests: false, one_frame: true };
    let written = payload::write(layout, &mut *output, needs, options, task)?;
    output.write_all(&b"\n"[..written.compressed_length as usize % 2])?;
    output.rewind()?;
    Ok(output.write_all(&head(&|pushed| written.file_digests[pushed].clone(), written.compressed_length)?)?)
}

fn control_tar(package: &Package, md5sums: String) -> Result<Vec<u8>> {
    let is_conffile = |entry: &Entry| entry.flags.contains(FileFlags::CONFIG) && entry.content().is_some();
    let conffiles: String =
        package.tree.iter().filter(|(_, entry)| is_conffile(entry)).map(|(path, _)| format!("{path}\n")).collect();
    let texts = [("control", control(package).to_string()), ("conffiles", conffiles), ("md5sums", md5sums)];
    let mut members: Vec<_> = texts.into_iter().map(|(name, text)| (name, 0o644, text.into_bytes())).collect();
    for (name, script) in SCRIPTS.iter().filter_map(|(name, hook)| Some((*name, package.scripts.get(hook)?))) {
        members.push((name, 0o755, format!("#!{}\n{}", script.interpreter.join(" "), script.body).into_bytes()));
    }
    for (name, entry) in &package.deb.files {
        members.extend(
            entry
                .content()
                .map(|content| content.bytes(name))
                .transpose()?
                .map(|bytes| (name.as_str(), entry.mode, bytes)),
        );
    }
    let time = package.build_time.unwrap_or(0);
    let mut tar = tarball::header("./", &Entry::new(Kind::Directory, 0o755, time), None);
    for (name, mode, bytes) in members.into_iter().filter(|member| !member.2.is_empty()) {
        let entry = Entry::new(Kind::File(Content::new("", bytes.len() as u64)), mode, time);
        tar.extend(
            [tarball::header(&format!("./{name}"), &entry, None), bytes, tarball::padding(entry.size())].concat(),
        );
    }
    let mut wrapped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    wrapped.write_all(&[&tar[..], &tarball::END].concat())?;
    Ok(wrapped.finish()?)
}

fn control(package: &Package) -> Stanza {
    // In KiB, with one for each entry that is not a file.
    let size: u64 =
        package.tree.values().map(|entry| entry.content().map_or(1, |content| content.size.div_ceil(1024))).sum();
    let mut stanza = Stanza(package.deb.fields.clone());
    if stanza.0.is_empty() {
        stanza.push("Package", &package.name);
        stanza.push("Version", package.full_version().trim_end_matches('-'));
        stanza.push("Architecture", architecture(&package.arch));
        stanza.push("Maintainer", package.field(Field::Packager));
        let list = |relation, is_early: bool| {
            let items = package.related(relation).filter(|item| item.sense.contains(Sense::PRE) == is_early);
            Vec::from_iter(BTreeSet::from_iter(items.map(written))).join(", ")
        };
        stanza.push("Pre-Depends", list(hoist_model::Relation::Requires, true));
        RELATIONS.into_iter().for_each(|(name, relation)| stanza.push(name, list(relation, false)));
        stanza.push("Section", package.field(Field::Group));
        stanza.push("Priority", "optional");
        stanza.push("Homepage", package.field(Field::Url).lines().next().unwrap_or_default());
        stanza.push("Description", format!("{}\n{}", package.field(Field::Summary), package.field(Field::Description)));
    }
    stanza.0.insert(stanza.0.len().min(4), ("Installed-Size".into(), size.to_string()));
    stanza
}

pub(super) fn written(dependency: &Dependency) -> String {
    match dependency.sense.operator() {
        _ if dependency.version.is_empty() => dependency.name.clone(),
        strict @ ("<" | ">") => format!("{} ({strict}{strict} {})", dependency.name, dependency.version),
        operator => format!("{} ({operator} {})", dependency.name, dependency.version),
    }
}
