//! What is settled before resolving: the platform, and the compiler of each language.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hoist_engine::host;

use super::preferences::External;
use super::spec::{Setting, Wish};
use super::version::Version;

pub const LANGUAGES: [&str; 3] = ["c", "cxx", "fortran"];
/// Nodes of Spack's graphs that stand for what hoist takes from the host or makes itself.
pub const IMPLIED: [&str; 7] =
    ["compiler-wrapper", "gcc-runtime", "glibc", "libc", "fortran-rt", "libgfortran", "intel-oneapi-runtime"];
const OLD_NAMES: [(&str, &str); 5] = [
    ("clang", "llvm"),
    ("oneapi", "intel-oneapi-compilers"),
    ("intel", "intel-oneapi-compilers-classic"),
    ("rocmcc", "llvm-amdgpu"),
    ("arm", "acfl"),
];
const OTHER_COMPILERS: [&str; 12] =
    ["gcc", "apple-clang", "nvhpc", "cce", "aocc", "fj", "xl", "xl_r", "msvc", "nag", "pgi", "atfl"];

/// The package that `%NAME` means, if that is a compiler.
pub fn compiler_name(name: &str) -> Option<&str> {
    let renamed = OLD_NAMES.iter().find(|pair| pair.0 == name || pair.1 == name).map(|pair| pair.1);
    renamed.or(OTHER_COMPILERS.contains(&name).then_some(name))
}

pub fn os() -> String {
    let [name, version] = host::release(Path::new("/"));
    let version = if name == "ubuntu" { &version } else { version.split('.').next().unwrap_or_default() };
    format!("{name}{version}")
}

pub fn glibc() -> Option<Version> {
    static SAID: std::sync::LazyLock<String> =
        std::sync::LazyLock::new(|| host::output("getconf", &["GNU_LIBC_VERSION"]).unwrap_or_default());
    Version::new(SAID.split_whitespace().last()?).ok()
}

/// `None` unless the wish is for one of [`IMPLIED`].
pub fn implied_holds(wish: &Wish, glibc: Option<&Version>) -> Option<bool> {
    let holds = match wish.name.as_str() {
        "glibc" | "libc" => {
            wish.virtuals.iter().all(|name| name == "libc") && glibc.is_some_and(|own| wish.versions.contains(own))
        }
        name => name != "intel-oneapi-runtime" && wish.versions.is_any(),
    };
    IMPLIED.contains(&&*wish.name).then_some(holds)
}

/// `None` unless the setting is about the platform. hoist builds for a CPU's family, and for nothing narrower.
pub fn platform_holds(setting: &Setting, cpu: &str, os: &str) -> Option<bool> {
    let target = |range: &str| ["*", cpu].contains(&range.split(':').find(|end| !end.is_empty()).unwrap_or("*"));
    let holds = |value: &String| match setting.name.as_str() {
        "platform" => value == "linux",
        "os" | "operating_system" => value == os || value == "*",
        "target" => target(value),
        _ => {
            let parts = value.splitn(3, '-').enumerate().filter(|(_, part)| !["None", ""].contains(part));
            parts.into_iter().all(|(index, part)| [part == "linux" || target(part), part == os, target(part)][index])
        }
    };
    ["platform", "os", "operating_system", "target", "arch"]
        .contains(&&*setting.name)
        .then(|| setting.values.iter().any(holds))
}

/// Those of the system's own directories, which the sandbox shows.
pub fn compilers() -> Vec<External> {
    let detect = |(name, programs): (&str, [&str; 3])| {
        let paths = LANGUAGES
            .into_iter()
            .zip(programs)
            .map(|(language, program)| (language.to_owned(), Path::new("/usr/bin").join(program)));
        let compilers: BTreeMap<String, PathBuf> = paths.filter(|(_, path)| path.exists()).collect();
        let said = host::output(&compilers.get("c")?.to_string_lossy(), &["-dumpfullversion", "-dumpversion"]).ok()?;
        let (version, wish) = (Version::new(said.trim()).ok()?, Wish { name: name.into(), ..Wish::default() });
        Some(External { wish, version, prefix: "/usr".into(), compilers, location: None })
    };
    [("gcc", ["gcc", "g++", "gfortran"]), ("llvm", ["clang", "clang++", "flang"])]
        .into_iter()
        .filter_map(detect)
        .collect()
}
