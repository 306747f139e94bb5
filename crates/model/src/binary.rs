//! What an ELF file says of itself.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BinaryKind {
    Executable,
    /// A library, or a position-independent executable.
    Shared,
    #[default]
    Object,
}

/// A symbol version that a binary needs from a library.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VersionNeed {
    pub library: String,
    pub version: String,
    pub weak: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Binary {
    pub kind: BinaryKind,
    pub is_64_bit: bool,
    pub is_little_endian: bool,
    /// The CPU family. `None` for code that no CPU runs, such as a cubin or BPF.
    pub cpu: Option<&'static str>,
    pub has_interpreter: bool,
    /// `DT_DEBUG`, which tells an executable from a library.
    pub has_debug_entry: bool,
    /// Has a GNU hash table and no classic one.
    pub needs_gnu_hash: bool,
    pub has_symbol_table: bool,
    pub has_debug_info: bool,
    pub is_kernel_module: bool,
    /// Has a `.note` section that is loaded, so that removing it would break the file.
    pub has_loaded_note: bool,
    pub soname: Option<String>,
    pub needed: Vec<String>,
    pub run_path: Vec<String>,
    /// The run path is a `DT_RUNPATH`, which `LD_LIBRARY_PATH` overrides, and not a `DT_RPATH`.
    pub has_runpath: bool,
    /// Symbol versions that it defines, each after the name of its library.
    pub defined_versions: Vec<(String, String)>,
    pub needed_versions: Vec<VersionNeed>,
    /// In hexadecimal.
    pub build_id: Option<String>,
}
