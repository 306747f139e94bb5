//! Compares hoist's packages with rpmbuild's, tag by tag, as rpm itself reads them.

use std::collections::{BTreeMap, BTreeSet};

use super::{Rpm, Scene};

/// Tags that may differ, with the reason.
pub type Allowed = &'static [(&'static [&'static str], &'static str)];

pub const ALWAYS: Allowed = &[
    (&["Payloaddigest", "Payloadflags", "Sigsize"], "hoist compresses in pieces, with a longer window"),
    (&["Sha1header", "Sha256header"], "they cover the tags that differ"),
    (&["Sigmd5", "Sourcepkgid"], "the same; and `hoist build` leaves the MD5 out, since it costs a pass"),
    (&["Dirnames", "Dirindexes"], "rpmbuild lists some directories twice; the whole paths are compared instead"),
    (&["Classdict", "Fileclass"], "they hold libmagic's wording, which changes with its version and decides nothing"),
];

/// Where a file is listed twice, excluded or absent.
pub const RENUMBERED: Allowed = &[
    (&["Fileinodes", "Payloaddigestalt"], "rpmbuild's inode numbers skip the entries that it drops"),
    (&["Filedevices"], "rpmbuild gives device 0 to a ghost that the build did not make"),
];

pub const ZSTD: Allowed =
    &[(&["Dependsdict"], "rpmbuild numbers dependencies before it adds PayloadIsZstd, so later ones are off by one")];

pub const DIVIDED_DEBUGINFO: Allowed = &[(&["Headeri18ntable"], "rpmbuild forgets it in a subpackage's debuginfo")];

pub const OLDER_RPM: Allowed = &[(&["Rpmversion"], "hoist follows 4.20.1")];

fn tags(scene: &Scene, package: &str) -> BTreeMap<String, String> {
    let xml = scene.run(Rpm::New.tool("rpm"), &["-qp", "--xml", package]).ok().stdout;
    let tag = |text: &str| {
        let (name, value) = text.split_once("\">").unwrap();
        (name.to_owned(), value.split("</rpmTag>").next().unwrap().replace("\n\t", " "))
    };
    let paths = scene.run(Rpm::New.tool("rpm"), &["-qpl", package]).ok().stdout;
    xml.split("<rpmTag name=\"").skip(1).map(tag).chain([("Filenames".into(), paths)]).collect()
}

pub fn differing_tags(scene: &Scene, one: &str, other: &str) -> BTreeSet<String> {
    let (one, other) = (tags(scene, one), tags(scene, other));
    one.keys().chain(other.keys()).filter(|tag| one.get(*tag) != other.get(*tag)).cloned().collect()
}

/// Checks that two directories hold the same packages, but for the allowed tags.
#[track_caller]
pub fn assert_same_packages(scene: &Scene, ours: &str, theirs: &str, allowed: &[Allowed]) {
    let by_name = |directory| -> BTreeMap<String, String> {
        scene.files(directory).into_iter().map(|path| (path.rsplit('/').next().unwrap().to_owned(), path)).collect()
    };
    let (ours, theirs) = (by_name(ours), by_name(theirs));
    assert_eq!(Vec::from_iter(ours.keys()), Vec::from_iter(theirs.keys()));
    assert!(!ours.is_empty());
    let allowed: BTreeSet<_> =
        allowed.iter().chain([&ALWAYS]).flat_map(|set| set.iter()).flat_map(|row| row.0).copied().collect();
    let mut differences = String::new();
    for (name, path) in &ours {
        let (ours, theirs) = (tags(scene, path), tags(scene, &theirs[name]));
        for tag in ours.keys().chain(theirs.keys()).collect::<BTreeSet<_>>() {
            if ours.get(tag) != theirs.get(tag) && !allowed.contains(tag.as_str()) {
                let shown = |value: Option<&String>| {
                    value.map(|text| {
                        text.replace("<string>", "")
                            .replace("<integer>", "")
                            .replace("</string>", ";")
                            .replace("</integer>", ";")
                    })
                };
                differences += &format!(
                    "{name}, {tag}:\n     hoist: {:.3000}\n  rpmbuild: {:.3000}\n",
                    shown(ours.get(tag)).unwrap_or_default(),
                    shown(theirs.get(tag)).unwrap_or_default()
                );
            }
        }
    }
    assert!(differences.is_empty(), "\n{differences}");
}

/// Checks that each reader of RPMs accepts the packages in `dist`, and that the two archive readers agree.
#[track_caller]
pub fn assert_readable(scene: &Scene) {
    for package in scene.files("dist") {
        for rpm in [Rpm::Old, Rpm::New] {
            assert!(
                scene
                    .run(rpm.tool("rpm"), &["--dbpath", &scene.at("keys"), "-K", &package])
                    .ok()
                    .stdout
                    .ends_with("digests OK\n")
            );
        }
        let names = scene.shell(&format!("rpm2cpio '{package}' | cpio -t --quiet"));
        assert_eq!(scene.shell(&format!("bsdtar -tf '{package}'")), names);
    }
}
