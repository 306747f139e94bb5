//! The variables by which programs find what a prefix holds.

use hoist_model::{ModuleName, Tree, Variable, paths};

/// Directories, and the lists that each goes in front of.
const SEARCHED: [(&str, &[&str]); 7] = [
    ("sbin", &["PATH"]),
    ("bin", &["PATH"]),
    ("include", &["CPATH"]),
    ("share/man", &["MANPATH"]),
    ("share/pkgconfig", &["PKG_CONFIG_PATH"]),
    ("lib/pkgconfig", &["PKG_CONFIG_PATH"]),
    ("lib64/pkgconfig", &["PKG_CONFIG_PATH"]),
];

/// `tree` has paths relative to the prefix.
pub fn usual_variables(id: &ModuleName, tree: &Tree) -> Vec<Variable> {
    let list = |name: &str, path: &str| Variable { name: name.into(), path: path.into(), is_list: true };
    let holds_files = |directory: &str| tree.range(format!("{directory}/")..format!("{directory}0")).next().is_some();
    let mut variables = vec![Variable { is_list: false, ..list(&format!("{}_HOME", id.variable_stem()), "") }];
    for (directory, names) in SEARCHED.into_iter().filter(|row| holds_files(row.0)) {
        variables.extend(names.iter().map(|name| list(name, directory)));
    }
    let is_library = |path: &&String| paths::library_stem(paths::file_name(path)).is_some() || path.ends_with(".a");
    let is_library_directory = |directory: &&str| {
        ["lib", "lib64"].contains(directory)
            || directory.strip_prefix("lib/").is_some_and(|rest| rest.ends_with("-linux-gnu"))
    };
    let directories = tree
        .range("lib".to_owned().."lic".to_owned())
        .map(|own| own.0)
        .filter(is_library)
        .map(|path| paths::parent(path))
        .filter(is_library_directory);
    for directory in std::collections::BTreeSet::from_iter(directories) {
        variables.extend(["LD_LIBRARY_PATH", "LIBRARY_PATH"].map(|name| list(name, directory)));
    }
    let is_pythons = |directory: &&str| {
        directory.matches('/').count() == 2
            && ["/site-packages", "/dist-packages"].iter().any(|end| directory.ends_with(end))
    };
    let pythons = paths::directories(tree.keys()).into_iter().filter(is_pythons);
    variables.extend(pythons.map(|directory| list("PYTHONPATH", directory)));
    variables.push(list("CMAKE_PREFIX_PATH", ""));
    variables
}
