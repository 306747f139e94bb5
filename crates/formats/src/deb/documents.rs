//! The files that Debian's policy asks of every package, and that an RPM has no need of.

use std::io::Write;

use hoist_model::{BinaryKind, Entry, Field, FileFlags, Package, Result, paths};

/// Where the loader looks unasked, so that a library there needs ldconfig.
fn is_public_directory(directory: &str) -> bool {
    let rest = directory.strip_prefix("/usr").unwrap_or(directory);
    ["/lib", "/lib64"].contains(&rest) || paths::parent(rest) == "/lib" && rest.contains("-linux-gnu")
}

/// For `shlibs`, by which other packages find that they depend on this one.
pub fn public_libraries(package: &Package) -> String {
    let public = package.tree.iter().filter(|(path, _)| is_public_directory(paths::parent(path)));
    let sonames = public.filter_map(|(_, entry)| entry.analysis.binary.as_ref()?.soname.as_deref());
    let parts = sonames.filter_map(|soname| soname.split_once(".so.").or(soname.strip_suffix(".so")?.rsplit_once('-')));
    let epoch = package.epoch.map(|epoch| format!("{epoch}:")).unwrap_or_default();
    let lines = parts
        .map(|(library, version)| format!("{library} {version} {} (>= {epoch}{})\n", package.name, package.version));
    std::collections::BTreeSet::from_iter(lines).into_iter().collect()
}

pub fn copyright(package: &Package, siblings: &[Package]) -> String {
    let files = siblings.iter().flat_map(|sibling| &sibling.tree);
    let licences = files.filter(|(_, entry)| entry.flags.contains(FileFlags::LICENSE) && entry.content().is_some());
    let places: String =
        licences.map(|(path, _)| format!("The terms and the copyright holders are in {path}\n")).collect();
    let licence = package.field(Field::License);
    // Policy wants the common licences named by their place on the system.
    let common =
        [("Apache", "Apache-2.0"), ("LGPL", "LGPL"), ("GPL", "GPL")].into_iter().filter(|row| licence.contains(row.0));
    let common: String = common.map(|row| format!("See also /usr/share/common-licenses/{}\n", row.1)).collect();
    let source = Some(package.field(Field::Url)).filter(|url| !url.is_empty()).map(|url| format!("Source: {url}\n"));
    format!("{}License: {licence}\n{places}{common}", source.unwrap_or_default())
}

pub fn changelog(package: &Package) -> Result<Vec<u8>> {
    let time = jiff::Timestamp::from_second(package.build_time.unwrap_or(0) as i64).unwrap_or_default();
    let change = package.changelog.first().map_or("- Packaged by hoist.", |entry| &entry.text);
    let lines: String = change
        .lines()
        .map(|line| format!("  {}\n", line.strip_prefix('-').map_or(line.into(), |rest| format!("*{rest}"))))
        .collect();
    let mut file = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    let (version, date) = (package.full_version(), time.strftime("%a, %d %b %Y %H:%M:%S +0000"));
    write!(
        file,
        "{} ({version}) unstable; urgency=medium\n\n{lines}\n -- {}  {date}\n",
        package.name,
        package.field(Field::Packager)
    )?;
    Ok(file.finish()?)
}

/// What lintian would have changed in a vendor's binary, which its licence forbids.
pub fn overrides(package: &Package) -> String {
    let tags = |(path, entry): (&String, &Entry)| {
        let binary = entry
            .analysis
            .binary
            .as_ref()
            .filter(|binary| entry.analysis.is_prebuilt && binary.kind != BinaryKind::Object)?;
        let tags = [
            ("unstripped-binary-or-object", binary.has_symbol_table),
            ("custom-library-search-path", binary.run_path.iter().any(|directory| directory != "$ORIGIN")),
            ("shared-library-lacks-prerequisites", binary.needed.is_empty()),
            ("embedded-library", entry.size() > 1 << 16),
        ];
        let path =
            path.trim_start_matches('/').replace(|next: char| next.is_whitespace() || "[]*\\".contains(next), "?");
        Some(tags.into_iter().filter(|row| row.1).map(|row| format!("{} *[{path}]\n", row.0)).collect::<String>())
    };
    let lines: String = package.tree.iter().filter_map(tags).collect();
    if lines.is_empty() { lines } else { format!("# These files are the vendor's, unchanged.\n{lines}") }
}
