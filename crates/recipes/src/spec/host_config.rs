//! The macros that the host's rpm would load, for the drop-ins.

use std::path::{Path, PathBuf};

use hoist_engine::sandbox::Sandbox;
use hoist_model::{Result, text};
use hoist_spec::Macros;

use super::{Purpose, config};
use crate::Distributions;

/// rpm's scripts that start a process or two for each file. hoist's helpers of the same names do the same work.
const REPLACED_SCRIPTS: [&str; 5] =
    ["brp-compress", "brp-remove-la-files", "brp-strip", "brp-strip-comment-note", "brp-strip-static-archive"];

/// Says whether an rpm is installed. If none is, the built-in macros stand in for its files.
pub fn load(macros: &Macros, arch: &str, purpose: Purpose) -> Result<bool> {
    let directory = PathBuf::from(std::env::var_os("RPM_CONFIGDIR").unwrap_or_else(|| "/usr/lib/rpm".into()));
    let is_installed = directory.join("macros").is_file();
    let mut rc_files = vec![directory.join("rpmrc")];
    if is_installed {
        macros.set_literal("getconfdir", &directory.to_string_lossy());
        load_all(macros, [directory.join("macros")])?;
        if purpose != Purpose::Build {
            // hoist's own need no Lua interpreter. A distribution's, loaded below, still take their place.
            ["autosetup", "autopatch"].into_iter().for_each(|name| macros.undefine(name));
        }
        load_all(macros, listed(&directory.join("macros.d"), "macros.", ""))?;
        load_all(macros, [directory.join(format!("platform/{arch}-linux/macros"))])?;
        let attributes = listed(&directory.join("fileattrs"), "", ".attr");
        let names: Vec<_> = attributes.iter().filter_map(|path| path.file_stem()?.to_str()).collect();
        macros.set_literal("__hoist_file_attrs", &names.join(":"));
        load_all(macros, attributes)?;
        let vendor = directory.join(macros.value("_vendor")?);
        if vendor != directory {
            load_all(macros, [vendor.join("macros")])?;
            rc_files.push(vendor.join("rpmrc"));
        }
    } else {
        config::load(macros, &Distributions::upstream(), arch)?;
    }
    load_all(macros, listed(Path::new("/etc/rpm"), "macros.", ""))?;
    load_all(macros, ["/etc/rpm/macros".into(), format!("/etc/rpm/{arch}-linux/macros").into()])?;
    load_all(macros, user_file("macros", ".rpmmacros"))?;

    config::set_target(macros, arch);
    rc_files.push("/etc/rpmrc".into());
    rc_files.extend(user_file("rpmrc", ".rpmrc"));
    let compiles_for = if arch == "noarch" { config::host_arch() } else { arch };
    for path in rc_files.iter().filter(|path| path.is_file()) {
        let text = text::read(path)?;
        let flags = |line| {
            str::strip_prefix(line, "optflags:")?.trim_start().strip_prefix(compiles_for)?.strip_prefix([' ', '\t'])
        };
        text.lines().filter_map(flags).for_each(|flags| macros.set("optflags", flags.trim()));
    }
    if is_installed && purpose == Purpose::Build {
        use_own_helpers(macros, &directory);
    }
    avoid_shells(macros, purpose);
    Ok(is_installed)
}

fn load_all(macros: &Macros, paths: impl IntoIterator<Item = PathBuf>) -> Result<()> {
    paths.into_iter().filter(|path| path.is_file()).try_for_each(|path| macros.load_file(&path))
}

/// Leaves out the copies that editors and rpm itself make.
fn listed(directory: &Path, prefix: &str, suffix: &str) -> Vec<PathBuf> {
    let is_wanted = |name: &str| {
        let is_copy = [".rpmnew", ".rpmsave", ".rpmorig"].iter().any(|ending| name.ends_with(ending));
        name.starts_with(prefix) && name.ends_with(suffix) && name.ends_with(char::is_alphanumeric) && !is_copy
    };
    let entries = fs_err::read_dir(directory).into_iter().flatten().flatten();
    let mut paths: Vec<_> =
        entries.filter(|entry| entry.file_name().to_str().is_some_and(is_wanted)).map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// rpm 4.20 prefers `~/.config/rpm`, if that exists, to the dot files.
fn user_file(name: &str, dot_name: &str) -> Option<PathBuf> {
    let home = std::env::home_dir()?;
    let base = std::env::var_os("XDG_CONFIG_HOME").filter(|base| !base.is_empty());
    let directory = base.map_or_else(|| home.join(".config"), PathBuf::from).join("rpm");
    Some(if directory.is_dir() { directory.join(name) } else { home.join(dot_name) })
}

/// Two of rpm's macros start a shell at each use, which takes longer than reading a spec.
fn avoid_shells(macros: &Macros, purpose: Purpose) {
    let replace = |name, sign, body| {
        if macros.body(name).is_some_and(|old| old.starts_with("%(") && old.contains(sign)) {
            macros.set(name, body);
        }
    };
    let capped = "%[0%{?_smp_ncpus_max} > 0 && 0%{?_smp_ncpus_max} < %{getncpus} ? 0%{?_smp_ncpus_max} : %{getncpus}]";
    replace("_smp_build_ncpus", "ncpus_max=%{?_smp_ncpus_max}", capped);
    replace("__smp_use_ncpus", "ncpus_max=%{?_smp_ncpus_max}", capped);
    // It asks whether make is at least 4.0, which only a build needs to know.
    if purpose != Purpose::Build {
        replace("_make_output_sync", "--version -O", "-O");
    }
}

/// Only a macro that still names rpm's own script is changed.
fn use_own_helpers(macros: &Macros, directory: &Path) {
    macros.set("__rpmuncompress", "%{__hoist} uncompress");
    for script in REPLACED_SCRIPTS {
        let name = format!("__{}", script.replace('-', "_"));
        let body = macros.body(&name).unwrap_or_default();
        let (program, arguments) = body.split_once(' ').unwrap_or((&body, ""));
        if program == format!("%{{_rpmconfigdir}}/{script}") || Path::new(program) == directory.join(script) {
            macros.set(&name, &format!("%{{__hoist}} {script} {arguments}"));
        }
    }
}

/// With `HOIST_SANDBOX=on`, scripts still need rpm's directories.
pub fn share_directories(macros: &Macros, sandbox: &Sandbox, purpose: Purpose) -> Result<()> {
    for (name, is_writable) in
        [("_rpmconfigdir", false), ("_sourcedir", false), ("_builddir", true), ("_buildrootdir", true)]
    {
        let path = PathBuf::from(macros.value(name)?);
        if is_writable && purpose == Purpose::Build && path.is_absolute() {
            fs_err::create_dir_all(&path)?;
        }
        if path.is_absolute() && path.is_dir() && (!is_writable || purpose == Purpose::Build) {
            sandbox.share(&path, is_writable);
        }
    }
    Ok(())
}
