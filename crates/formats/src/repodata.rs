//! The XML by which dnf and zypper know a repository's packages.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Write};

use hoist_model::{Dependency, Entry, Field, FileFlags, Package, Relation, Sense};
use rpm_version::Evr;
use serde::{Deserialize, Serialize};

use crate::rpm::{Reader, tag};

/// Clients show only the newest, and a kernel has thousands.
const CHANGELOG_ENTRIES: usize = 10;
const DECLARATION: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n";
const NAMESPACE: &str = "http://linux.duke.edu/metadata";

/// Each document's kind, its root element and its namespace.
pub const DOCUMENTS: [(&str, &str, &str); 3] =
    [("primary", "metadata", "common"), ("filelists", "filelists", "filelists"), ("other", "otherdata", "other")];

/// One package's elements, in the order of [`DOCUMENTS`].
#[derive(Clone, Serialize, Deserialize)]
pub struct Elements(pub [String; 3]);

/// What is known of a package's file.
pub struct Stored<'a> {
    pub location: &'a str,
    pub sha256: &'a str,
    pub mtime: i64,
}

/// Text in an element or an attribute. XML cannot hold most control characters at all.
pub struct Text<'a>(pub &'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let is_special = |next: char| matches!(next, '&' | '<' | '>' | '"' | '\0'..='\x08' | '\x0b'..='\x1f' | '\u{fffe}' | '\u{ffff}');
        let mut rest = self.0;
        while let Some((at, special)) = rest.match_indices(is_special).next() {
            f.write_str(&rest[..at])?;
            f.write_str(match special {
                "&" => "&amp;",
                "<" => "&lt;",
                ">" => "&gt;",
                "\"" => "&quot;",
                _ => "",
            })?;
            rest = &rest[at + special.len()..];
        }
        f.write_str(rest)
    }
}

pub fn elements(reader: &Reader, package: &Package, stored: &Stored) -> Elements {
    let arch = Text(if package.source.is_some() { "src" } else { &package.arch });
    let (name, epoch) = (Text(&package.name), package.epoch.unwrap_or(0));
    let version =
        format!("<version epoch=\"{epoch}\" ver=\"{}\" rel=\"{}\"/>\n", Text(&package.version), Text(&package.release));
    let start = format!("<package pkgid=\"{}\" name=\"{name}\" arch=\"{arch}\">\n{version}", stored.sha256);
    let files: String = package.tree.iter().map(file).collect();
    let changes = package.changelog.iter().take(CHANGELOG_ENTRIES).rev().map(|entry| {
        format!(
            "<changelog author=\"{}\" date=\"{}\">{}</changelog>\n",
            Text(&entry.author),
            entry.time,
            Text(&entry.text)
        )
    });
    let head = format!("<package type=\"rpm\">\n<name>{name}</name>\n<arch>{arch}</arch>\n{version}");
    let bodies =
        [head + &primary(reader, package, stored), start.clone() + &files, start + &String::from_iter(changes)];
    Elements(bodies.map(|body| body + "</package>\n"))
}

fn primary(reader: &Reader, package: &Package, stored: &Stored) -> String {
    let fields = |names: &[(&str, Field)]| -> String {
        names.iter().map(|&(name, field)| format!("<{name}>{}</{name}>\n", Text(package.field(field)))).collect()
    };
    let (header, seals) = (&reader.header, &reader.signature);
    let installed = header.number(tag::LONGSIZE, 0).or(header.number(tag::SIZE, 0));
    let archive = (seals.number(tag::LONGARCHIVESIZE, 0).or(seals.number(tag::signature::PAYLOADSIZE, 0)))
        .or(header.number(tag::PAYLOADSIZEALT, 0));
    let mut text = format!("<checksum type=\"sha256\" pkgid=\"YES\">{}</checksum>\n", stored.sha256);
    text += &fields(&[
        ("summary", Field::Summary),
        ("description", Field::Description),
        ("packager", Field::Packager),
        ("url", Field::Url),
    ]);
    let _ = write!(
        text,
        "<time file=\"{}\" build=\"{}\"/>\n<size package=\"{}\" installed=\"{}\" archive=\"{}\"/>\n<location href=\"{}\"/>\n<format>\n",
        stored.mtime,
        package.build_time.unwrap_or(0),
        reader.payload_start + reader.payload_length,
        installed.unwrap_or(0),
        archive.unwrap_or(0),
        Text(stored.location),
    );
    text += &fields(&[
        ("rpm:license", Field::License),
        ("rpm:vendor", Field::Vendor),
        ("rpm:group", Field::Group),
        ("rpm:buildhost", Field::BuildHost),
        ("rpm:sourcerpm", Field::SourcePackage),
    ]);
    let header_start = reader.payload_start - reader.header_bytes.len() as u64;
    let _ = writeln!(text, "<rpm:header-range start=\"{header_start}\" end=\"{}\"/>", reader.payload_start);
    for relation in Relation::ALL.into_iter().filter(|&relation| relation != Relation::OrderWithRequires) {
        let mut seen = BTreeSet::new();
        let listed =
            package.related(relation).filter(|item| relation != Relation::Requires || !is_met_anyway(item, package));
        let entries: String = listed.map(entry).filter(|entry| seen.insert(entry.clone())).collect();
        if !entries.is_empty() {
            let _ = writeln!(text, "<rpm:{0}>\n{entries}</rpm:{0}>", relation.name());
        }
    }
    text.extend(package.tree.iter().filter(|(path, _)| is_primary(path)).map(file));
    text + "</format>\n"
}

/// The paths that a client resolves without fetching the file lists.
fn is_primary(path: &str) -> bool {
    path.starts_with("/etc/") || path.contains("bin/") || path == "/usr/lib/sendmail"
}

/// By rpm, or by the package itself.
fn is_met_anyway(need: &Dependency, package: &Package) -> bool {
    let first = Dependency::new(Relation::Provides, &need.name, Sense::empty());
    let mut provided = package
        .dependencies
        .range(first..)
        .take_while(|own| own.relation == Relation::Provides && own.name == need.name);
    let is_same = |own: &Dependency| own.version == need.version && own.sense.operator() == need.sense.operator();
    need.name.starts_with("rpmlib(")
        || package.source.is_none()
            && (is_primary(&need.name) && package.tree.contains_key(&need.name) || provided.any(is_same))
}

fn entry(dependency: &Dependency) -> String {
    let mut text = format!("<rpm:entry name=\"{}\"", Text(&dependency.name));
    let flags = [("<", "LT"), ("<=", "LE"), ("=", "EQ"), (">=", "GE"), (">", "GT")];
    if let Some((_, flags)) =
        flags.iter().find(|row| row.0 == dependency.sense.operator() && !dependency.version.is_empty())
    {
        let version = Evr::parse(&dependency.version);
        let epoch = Some(version.epoch()).filter(|epoch| !epoch.is_empty()).unwrap_or("0");
        let _ = write!(text, " flags=\"{flags}\" epoch=\"{}\" ver=\"{}\"", Text(epoch), Text(version.version()));
        if !version.release().is_empty() {
            let _ = write!(text, " rel=\"{}\"", Text(version.release()));
        }
    }
    let early = Sense::PREREQ | Sense::PRE | Sense::POST | Sense::PRETRANS | Sense::POSTTRANS;
    text + if dependency.relation == Relation::Requires && dependency.sense.intersects(early) {
        " pre=\"1\"/>\n"
    } else {
        "/>\n"
    }
}

fn file((path, entry): (&String, &Entry)) -> String {
    let kind = match entry.flags.contains(FileFlags::GHOST) {
        _ if entry.is_directory() => " type=\"dir\"",
        true => " type=\"ghost\"",
        false => "",
    };
    format!("<file{kind}>{}</file>\n", Text(path))
}

pub fn document<'a>(index: usize, packages: impl ExactSizeIterator<Item = &'a Elements>) -> String {
    let (_, root, namespace) = DOCUMENTS[index];
    let count = packages.len();
    let mut text = format!(
        "{DECLARATION}<{root} xmlns=\"{NAMESPACE}/{namespace}\" xmlns:rpm=\"{NAMESPACE}/rpm\" packages=\"{count}\">\n"
    );
    text.extend(packages.map(|elements| elements.0[index].as_str()));
    text + &format!("</{root}>\n")
}

/// A document's SHA-256 and length.
pub type Measure = (String, usize);

/// The element of `repomd.xml` for one document.
pub fn record(
    kind: &str,
    file_name: &str,
    (sha256, size): &Measure,
    (open_sha256, open_size): &Measure,
    time: u64,
) -> String {
    format!(
        "<data type=\"{kind}\">\n<checksum type=\"sha256\">{sha256}</checksum>\n\
         <open-checksum type=\"sha256\">{open_sha256}</open-checksum>\n<location href=\"repodata/{file_name}\"/>\n\
         <timestamp>{time}</timestamp>\n<size>{size}</size>\n<open-size>{open_size}</open-size>\n</data>\n"
    )
}

/// The text of `repomd.xml`. What other tools added to `earlier`, such as groups or advisories, stays.
pub fn index(records: &[String], earlier: &str, time: u64) -> String {
    let is_ours = |rest: &&str| DOCUMENTS.iter().any(|document| rest.starts_with(document.0));
    let others = earlier.split("<data type=\"").skip(1).filter(|rest| !is_ours(rest));
    let others = others.filter_map(|rest| Some(format!("<data type=\"{}</data>\n", rest.split_once("</data>")?.0)));
    let records: String = records.iter().cloned().chain(others).collect();
    format!(
        "{DECLARATION}<repomd xmlns=\"{NAMESPACE}/repo\" xmlns:rpm=\"{NAMESPACE}/rpm\">\n<revision>{time}</revision>\n{records}</repomd>\n"
    )
}
