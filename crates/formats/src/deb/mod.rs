//! Debian's package format: an ar archive of a version, a tar of metadata and a tar of files.

mod ar;
mod documents;
mod import;
pub mod index;
mod relations;
mod scripts;
mod translate;
mod writer;

pub use ar::{Parts, is_deb};
pub use import::import;
pub use relations::Libraries;
pub use scripts::only_runs_ldconfig;
pub use translate::{from_rpm, to_rpm};
pub use writer::{file_name, write};

/// Each architecture's name in rpm and in dpkg, where they differ.
const ARCHITECTURES: [(&str, &str); 7] = [
    ("x86_64", "amd64"),
    ("aarch64", "arm64"),
    ("ppc64le", "ppc64el"),
    ("i686", "i386"),
    ("armv7hl", "armhf"),
    ("loongarch64", "loong64"),
    ("noarch", "all"),
];

pub fn architecture(rpm_name: &str) -> &str {
    ARCHITECTURES.iter().find(|row| row.0 == rpm_name).map_or(rpm_name, |row| row.1)
}

/// Where dpkg may keep the checksums of the installed package that rpm would call `rpm_name`.
pub fn file_lists(rpm_name: &str, cpu: &str) -> [String; 2] {
    let start = format!("var/lib/dpkg/info/{}", relations::name(rpm_name));
    [format!("{start}.md5sums"), format!("{start}:{}.md5sums", architecture(cpu))]
}

const RELATIONS: [(&str, hoist_model::Relation); 7] = {
    use hoist_model::Relation::*;
    [
        ("Depends", Requires),
        ("Recommends", Recommends),
        ("Suggests", Suggests),
        ("Enhances", Enhances),
        ("Conflicts", Conflicts),
        ("Replaces", Obsoletes),
        ("Provides", Provides),
    ]
};

const SCRIPTS: [(&str, hoist_model::Hook); 4] = {
    use hoist_model::Hook::*;
    [("preinst", PreInstall), ("postinst", PostInstall), ("prerm", PreRemove), ("postrm", PostRemove)]
};
