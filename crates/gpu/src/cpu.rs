//! No package lies about its CPU.

use hoist_model::{Package, Result, failed};

/// The CPU family, as `Binary::cpu` names it, that packages of this architecture run on.
pub fn family(arch: &str) -> &str {
    match arch {
        "i486" | "i586" | "i686" => "i386",
        _ if arch.starts_with("x86_64") => "x86_64",
        _ if arch.starts_with("armv") => "arm",
        _ => arch,
    }
}

/// The name that rpm and the kernel have for a CPU that Debian, conda or NVIDIA call otherwise.
pub fn usual_name(name: &str) -> String {
    match name.to_ascii_lowercase().as_str() {
        "amd64" | "x86-64" => "x86_64",
        "arm64" | "sbsa" => "aarch64",
        "ppc64el" => "ppc64le",
        same => same,
    }
    .to_owned()
}

/// Refuses a package whose binaries are all for another CPU.
pub fn check(package: &Package) -> Result<()> {
    // Firmware runs on a device, whatever CPU that has.
    let mut binaries = (package.tree.iter())
        .filter_map(|(path, entry)| Some((path, entry.analysis.binary.as_ref()?.cpu?)))
        .filter(|(path, _)| !path.contains("/lib/firmware/"))
        .peekable();
    let Some(&(path, cpu)) = binaries.peek() else { return Ok(()) };
    if binaries.any(|(_, cpu)| cpu == family(&package.arch)) {
        return Ok(());
    }
    let remedy = match package.arch.as_str() {
        "noarch" => "drop `BuildArch: noarch`".to_owned(),
        _ => format!("build it with --arch {cpu}, or from sources for {}", package.arch),
    };
    Err(failed!("{} is labelled {}, but its binaries are for {cpu}, such as {path}", package.name, package.arch)
        .help(format!("{remedy}; for a cross toolkit or a sysroot, pass --allow-foreign-binaries")))
}
