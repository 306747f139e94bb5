//! The symlinks by which a debugger finds a binary, and its debug file, from a build id.

use std::collections::HashMap;

use hoist_model::{BinaryKind, Entry, FileFlags, Kind, Package, Result, bad_input};

use super::Build;

const MAIN_LINKS: &str = "/usr/lib/.build-id";
const DEBUG_LINKS: &str = "/usr/lib/debug/.build-id";

/// A vendor's file gets no link, since every package that ships it would claim the same one. Nor does an excluded file.
pub fn add_links(build: &Build, packages: &mut [Package]) -> Result<()> {
    let macros = &build.recipe.spec.macros;
    let style = macros.value("_build_id_links")?;
    if !["", "none", "alldebug", "separate", "compat"].contains(&style.as_str()) {
        return Err(bad_input!("%_build_id_links is `{style}`").help("set it to none, alldebug, separate or compat"));
    }
    // Before 4.20, rpm made the links even without a debug package.
    if style == "none" || !macros.is_true("__debug_package")? && !build.recipe.is_old_layout {
        return Ok(());
    }
    let (time, suffix) = (build.clock()?.time, macros.expand("-%{VERSION}-%{RELEASE}.%{_arch}")?);
    // Files with one id are numbered, across all the packages.
    let mut numbers = HashMap::<(bool, String), Vec<String>>::new();
    for package in packages.iter_mut().filter(|package| package.arch != "noarch") {
        let mut links = Vec::new();
        for (path, entry) in &package.tree {
            let is_debug = path.starts_with("/usr/lib/debug/");
            let Some(id) = build_id(entry).filter(|_| is_debug || entry.analysis.is_executable && style != "alldebug")
            else {
                continue;
            };
            let holders = numbers.entry((is_debug, id.to_owned())).or_default();
            let number = holders.iter().position(|holder| holder == path).unwrap_or(holders.len());
            holders.extend((number == holders.len()).then(|| path.clone()));
            let name =
                format!("{}/{}{}", &id[..2], &id[2..], if number > 0 { format!(".{number}") } else { String::new() });
            if !is_debug {
                links.push((format!("{MAIN_LINKS}/{name}"), format!("../../../..{path}")));
                continue;
            }
            links.push((format!("{DEBUG_LINKS}/{name}.debug"), format!("../../../../..{path}")));
            let binary =
                path["/usr/lib/debug".len()..].strip_suffix(".debug").map(|rest| rest.trim_end_matches(&suffix));
            match (style.as_str(), binary) {
                ("compat" | "", _) => {
                    links.push((format!("{DEBUG_LINKS}/{name}"), format!("../../../.build-id/{name}")))
                }
                ("alldebug", Some(binary)) => {
                    links.push((format!("{DEBUG_LINKS}/{name}"), format!("../../../../..{binary}")))
                }
                _ => {}
            }
        }
        for (link, target) in links {
            let mut add = |path: &str, kind, mode, class: &str| {
                let entry = package.tree.entry(path.to_owned()).or_insert_with(|| Entry::new(kind, mode, time));
                entry.flags |= FileFlags::ARTIFACT;
                entry.analysis.class = class.to_owned();
            };
            link.rmatch_indices('/')
                .take(2)
                .for_each(|(end, _)| add(&link[..end], Kind::Directory, 0o755, "directory"));
            add(&link, Kind::Symlink(target), 0o777, "");
        }
    }
    Ok(())
}

fn build_id(entry: &Entry) -> Option<&str> {
    let binary =
        entry.analysis.binary.as_ref().filter(|binary| binary.kind != BinaryKind::Object || binary.is_kernel_module)?;
    binary.build_id.as_deref().filter(|id| (32..=128).contains(&id.len()) && !entry.analysis.is_prebuilt)
}
