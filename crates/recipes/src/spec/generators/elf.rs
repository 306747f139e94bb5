//! Sonames and symbol versions, named as rpm names them.

use hoist_model::{BinaryKind, Entry, Relation, Result};

pub fn dependencies(path: &str, entry: &Entry, relation: Relation) -> Result<Vec<String>> {
    let Some(binary) = entry.analysis.binary.as_ref().filter(|binary| binary.kind != BinaryKind::Object) else {
        return Ok(Vec::new());
    };
    let mut found = Vec::new();
    let mut add = |library: &str, version: &str| {
        // Other names are those of plug-ins, which nothing links to.
        let is_library = library.contains(".so")
            && ["lib", "ld.", "ld-", "ld64.", "ld64-"].iter().any(|start| library.starts_with(start));
        found.extend(is_library.then(|| match (binary.is_64_bit, version) {
            (true, _) => format!("{library}({version})(64bit)"),
            (false, "") => library.to_owned(),
            (false, _) => format!("{library}({version})"),
        }));
    };
    if relation == Relation::Provides {
        binary.defined_versions.iter().for_each(|(library, version)| add(library, version));
        if binary.kind == BinaryKind::Shared && !binary.has_debug_entry {
            add(binary.soname.as_deref().or(path.rsplit('/').next()).unwrap_or_default(), "");
        }
    // Taking away a program's executable bit is how packagers turn its requirements off.
    } else if entry.analysis.is_executable || !binary.has_interpreter {
        binary.needed_versions.iter().for_each(|need| add(&need.library, &need.version));
        binary.needed.iter().for_each(|library| add(library, ""));
        found.extend(binary.needs_gnu_hash.then(|| "rtld(GNU_HASH)".to_owned()));
    }
    Ok(found)
}
