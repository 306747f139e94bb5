//! hoist's own macros for a target.

use std::path::{Path, PathBuf};

use hoist_model::{Distribution, Result, bad_input};
use hoist_spec::Macros;

use crate::distributions::{COMMON_SETS, macro_texts};

/// A change to the macros, from the command line.
#[derive(Clone)]
pub enum Setting {
    Define(String),
    /// A value that stays text, such as a path.
    Literal(&'static str, String),
    Undefine(String),
    Load(PathBuf),
    /// `--with` or, for `false`, `--without`.
    Feature(String, bool),
}

impl Setting {
    pub fn apply(&self, macros: &Macros) -> Result<()> {
        match self {
            Self::Define(text) => {
                macros.define(text).map_err(|error| error.note(format!("it is in --define '{text}'")))?
            }
            Self::Literal(name, value) => macros.set_literal(name, value),
            Self::Undefine(name) => macros.undefine(name),
            Self::Load(path) => macros.load_file(path)?,
            Self::Feature(name, is_on) => {
                let word = if *is_on { "with" } else { "without" };
                macros.set(&format!("_{word}_{}", name.replace('-', "_")), &format!("--{word}-{name}"));
            }
        }
        Ok(())
    }
}

/// Each architecture with its family, and the two halves of its `%_isa`.
const ARCHITECTURES: [(&str, &str, &str, &str); 12] = [
    ("x86_64", "x86_64", "x86", "64"),
    ("aarch64", "aarch64", "aarch", "64"),
    ("ppc64le", "ppc64le", "ppc", "64"),
    ("ppc64", "ppc64", "ppc", "64"),
    ("riscv64", "riscv64", "riscv", "64"),
    ("s390x", "s390x", "s390", "64"),
    ("loongarch64", "loongarch64", "loongarch", "64"),
    ("armv7hl", "arm", "armv7hl", "32"),
    ("i686", "i386", "x86", "32"),
    ("i586", "i386", "x86", "32"),
    ("i386", "i386", "x86", "32"),
    ("noarch", "noarch", "", ""),
];

pub fn host_arch() -> &'static str {
    match std::env::consts::ARCH {
        "powerpc64" if cfg!(target_endian = "little") => "ppc64le",
        "powerpc64" => "ppc64",
        "x86" => "i686",
        "arm" => "armv7hl",
        same => same,
    }
}

/// rpm's name for an architecture, given that or Debian's or NVIDIA's.
pub fn canonical_arch(name: &str) -> Result<&'static str> {
    let wanted = hoist_gpu::cpu::usual_name(name);
    let mut known = ARCHITECTURES.iter().map(|row| row.0);
    known.clone().find(|&arch| arch == wanted).ok_or_else(|| {
        bad_input!("`{name}` is not a known architecture")
            .help(format!("choose from {}", known.by_ref().collect::<Vec<_>>().join(", ")))
    })
}

pub fn load(macros: &Macros, distribution: &Distribution, arch: &str) -> Result<()> {
    let arch = canonical_arch(arch)?;
    let load = |(name, text): &(&str, &str)| macros.load(text, Path::new(&format!("<{name} macros>")));
    COMMON_SETS.iter().for_each(load);
    set_target(macros, arch);
    macros.set_literal("_host_cpu", host_arch());
    for &(_, family, isa_name, bits) in ARCHITECTURES.iter().filter(|row| row.0 == arch) {
        macros.set_literal("_arch", family);
        macros.set_literal("_build_arch", family);
        macros.set_literal("_lib", if bits == "64" { "lib64" } else { "lib" });
        macros.set("_isa", "%{?__isa:(%{__isa})}");
        if !bits.is_empty() {
            macros.set_literal("__isa_name", isa_name);
            macros.set_literal("__isa_bits", bits);
            macros.set("__isa", "%{__isa_name}-%{__isa_bits}");
        }
    }
    macro_texts(distribution)?.iter().for_each(load);
    Ok(())
}

pub fn set_target(macros: &Macros, arch: &str) {
    macros.set_literal("_target_cpu", arch);
    macros.set_literal("_target_os", "linux");
    macros.set_literal("_target", &format!("{arch}-linux"));
}
