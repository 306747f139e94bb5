//! The symlinks by which the loader and the linker find a library, which a wheel cannot hold.

use hoist_model::{Entry, Kind, Tree, paths};

pub fn add(tree: &mut Tree, cudnn_version: Option<&str>) {
    let is_library = |(path, entry): (&String, &Entry)| {
        let soname = entry.analysis.binary.as_ref()?.soname.clone().filter(|name| !name.contains('/'))?;
        (paths::parent(path) == "lib").then(|| (paths::file_name(path).to_owned(), soname))
    };
    // Of several majors, the linker gets the last.
    for (mut file, soname) in Vec::from_iter(tree.iter().filter_map(is_library)).into_iter().rev() {
        let Some(stem) = paths::library_stem(&soname).filter(|&stem| paths::library_stem(&file) == Some(stem)) else {
            continue;
        };
        // cuDNN asks for its parts by their whole version first. Without those names, it takes another cuDNN's.
        let whole = cudnn_version
            .filter(|_| stem.starts_with("libcudnn") && file == soname)
            .map(|version| format!("{stem}.so.{version}"));
        if let Some(whole) = whole.filter(|whole| !tree.contains_key(&format!("lib/{whole}"))) {
            let moved = tree.remove(&format!("lib/{file}"));
            tree.extend(moved.map(|entry| (format!("lib/{whole}"), entry)));
            file = whole;
        }
        let for_linker = stem.starts_with("lib").then(|| (format!("{stem}.so"), soname.clone()));
        for (link, target) in [(soname.clone(), file)].into_iter().chain(for_linker) {
            tree.entry(format!("lib/{link}")).or_insert(Entry::new(Kind::Symlink(target), 0o777, 0));
        }
    }
}
