//! A binary must not need a newer glibc than its distribution has.

use hoist_model::{Binary, Distribution, Package, Result, compare_versions, failed};

use crate::cpu;

/// The oldest glibc that loads the binary.
pub fn needed(binary: &Binary) -> Option<&str> {
    (binary.needed_versions.iter().filter(|need| !need.weak))
        .filter_map(|need| match need.version.strip_prefix("GLIBC_")? {
            "ABI_DT_RELR" => Some("2.36"),
            version => version.starts_with(|first: char| first.is_ascii_digit()).then_some(version),
        })
        .max_by(|left, right| compare_versions(left, right))
}

/// The newest of the versions of libstdc++ among these, without its `GLIBCXX_`.
pub fn newest_glibcxx<'a>(versions: impl Iterator<Item = &'a String>) -> Option<&'a str> {
    let numbers = versions.filter_map(|version| version.strip_prefix("GLIBCXX_"));
    numbers.filter(|number| number.starts_with('3')).max_by(|left, right| compare_versions(left, right))
}

/// The oldest libstdc++ that loads the binary.
pub fn needed_glibcxx(binary: &Binary) -> Option<&str> {
    newest_glibcxx(binary.needed_versions.iter().filter(|need| !need.weak).map(|need| &need.version))
}

pub fn check(packages: &[Package], distribution: &Distribution) -> Result<()> {
    let Some(limit) = &distribution.glibc else { return Ok(()) };
    let binaries = packages.iter().flat_map(|package| {
        (package.tree.iter())
            .filter_map(|(path, entry)| Some((path, entry.analysis.binary.as_deref()?)))
            .filter(|(_, binary)| binary.cpu == Some(cpu::family(&package.arch)))
    });
    // A build that brings its own glibc, as a sysroot does, does not use the distribution's.
    if binaries.clone().any(|(_, binary)| binary.soname.as_deref() == Some("libc.so.6")) {
        return Ok(());
    }
    let needs = binaries.filter_map(|(path, binary)| Some((path, needed(binary)?)));
    match needs.max_by(|left, right| compare_versions(left.1, right.1)) {
        Some((path, version)) if compare_versions(version, limit).is_gt() => {
            let name = &distribution.name;
            Err(failed!("{path} needs glibc {version}, but {name} has {limit}").help(format!(
                "compile it inside a root file system of {name} with --root DIR, or use a vendor build for an older glibc"
            )))
        }
        _ => Ok(()),
    }
}
