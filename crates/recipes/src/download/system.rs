//! Splits a download into a distribution's runtime, devel and static packages.
//!
//! Builds for two CUDA majors have the same sonames, as NVIDIA's own packages do. So all of one major share a private
//! prefix, as MPI's implementations each have one, and a modulefile or pkg-config leads there.

use std::collections::BTreeMap;

use hoist_engine::image::SearchPaths;
use hoist_engine::modules::{modulefile, usual_variables};
use hoist_model::{
    ChangelogEntry, Dependency, Distribution, Entry, Field, FileFlags, Hook, Kind, Module, Package, Relation, Result,
    Script, Sense, Tree, Variable, paths,
};

use super::{Download, python};
use crate::found::{self, Flavour};
use crate::prefix::{add_directories, moves};

#[derive(serde::Deserialize)]
struct Layout {
    library: [String; 3],
    other: [String; 3],
    libraries: String,
    licenses: String,
    documents: String,
    modulefiles: String,
}

/// Where and as what a download is installed.
pub struct Placement<'a> {
    pub distribution: &'a Distribution,
    pub is_deb: bool,
    pub release: &'a str,
    pub prefix: Option<&'a str>,
    /// Puts a private prefix's libraries on the loader's path.
    pub is_system_wide: bool,
}

const RUNTIME: usize = 0;
const DEVEL: usize = 1;
const STATIC: usize = 2;

impl Placement<'_> {
    fn layout(&self) -> Layout {
        let mut all: BTreeMap<String, Layout> =
            toml::from_str(include_str!("../../data/layouts.toml")).expect("every test of a download reads it");
        let family = all
            .keys()
            .find(|&family| if self.is_deb { family == "debian" } else { self.distribution.has_macro_set(family) });
        all.remove(&family.cloned().unwrap_or("redhat".into())).expect("the key was just found")
    }
}

impl Download {
    /// Also gives the search paths that lead to the files.
    pub fn packages(&self, placement: &Placement) -> Result<(Vec<Package>, SearchPaths)> {
        let (layout, identity) = (placement.layout(), &self.identity);
        let libraries = match identity.cpu.as_str() {
            "noarch" => "/usr/lib".into(),
            cpu => layout.libraries.replace("{cpu}", &cpu.replace("ppc64le", "powerpc64le")),
        };
        let names = self.names(&layout);
        let site_packages = match placement.distribution.macro_text("python3_version") {
            _ if placement.is_deb || placement.distribution.is_debian() => {
                Some("/usr/lib/python3/dist-packages".to_owned())
            }
            version => version.map(|version| format!("{libraries}/python{version}/site-packages")),
        };
        let fits_usr = self.tree.keys().all(|path| {
            ["bin", "sbin", "include", "lib", "share"].contains(&path.split('/').next().unwrap_or_default())
        }) && self.placeholders.is_empty()
            && (site_packages.is_some() || !self.is_python);
        let private = placement.prefix.map(|prefix| prefix.trim_end_matches('/').to_owned()).or(match identity.cuda {
            Some(major) => Some(format!("{libraries}/cuda-{major}")),
            None => (!fits_usr).then(|| format!("{libraries}/{}", identity.name)),
        });
        let prefix = private.as_deref().unwrap_or("/usr");
        let files = self.files_at(prefix)?;
        let own_documents = format!("share/doc/{}", identity.name);
        let destination = |path: &str| {
            let inside = |directory: &str, place: &str| {
                Some(format!(
                    "{place}{}",
                    path.strip_prefix(directory).filter(|rest| rest.is_empty() || rest.starts_with('/'))?
                ))
            };
            let document = || {
                let is_licence = files.get(path).is_some_and(|entry| entry.flags.contains(FileFlags::LICENSE));
                inside(
                    &own_documents,
                    &format!("{}/{}", if is_licence { &layout.licenses } else { &layout.documents }, names[RUNTIME]),
                )
            };
            let public = || {
                inside(python::SITE_PACKAGES, site_packages.as_deref().unwrap_or_default())
                    .or_else(|| inside("lib", &libraries))
            };
            path.starts_with(&own_documents)
                .then(document)
                .flatten()
                .or_else(|| private.is_none().then(public)?)
                .unwrap_or_else(|| [prefix, "/", path].concat())
        };
        let mut parts = [Vec::new(), Vec::new(), Vec::new()];
        for step in moves(&files, |path| Some(destination(path)))? {
            parts[self.part_of(step.from, &step.entry)].push((step.to, step.entry));
        }
        let mut trees = parts.map(Tree::from_iter);

        let flavoured =
            format!("{}{}", identity.name, identity.cuda.map(|major| format!("-cuda{major}")).unwrap_or_default());
        let mut add = |part: usize, path: String, text: String| {
            trees[part].insert(path, self.made.add(text.as_bytes())?.dated(self.time));
            Ok::<_, hoist_model::Error>(())
        };
        let mut module = Module {
            id: hoist_model::ModuleName::new(&identity.name, &identity.version.replace('~', ""))?,
            ..self.module()?
        };
        module.variables = usual_variables(&self.module()?.id, &files);
        if private.is_some() {
            let path = format!("{}/{flavoured}/{}", layout.modulefiles, module.id.version);
            module.id.name.clone_from(&flavoured);
            add(RUNTIME, path, modulefile::text(&[(prefix.into(), &module)]))?;
            if let Some(text) = self.pkg_config(prefix, &flavoured) {
                add(DEVEL, format!("{libraries}/pkgconfig/{flavoured}.pc"), text)?;
            }
            if placement.is_system_wide {
                add(RUNTIME, format!("/etc/ld.so.conf.d/{}.conf", names[RUNTIME]), format!("{prefix}/lib\n"))?;
            }
        }
        let is_ours = |directory: &str| {
            private.iter().any(|prefix| directory == prefix || paths::below(directory, prefix).is_some())
                || directory.split('/').any(|part| part == names[RUNTIME] || part == flavoured)
                || private.is_none() && !is_shared(directory, &libraries)
        };
        trees.iter_mut().for_each(|tree| add_directories(tree, self.time, is_ours));
        let mut packages = self.describe(names.clone(), trees, placement);
        let is_public = private.is_none() || placement.is_system_wide;
        found::add_dependencies(
            &mut packages,
            &Flavour { cuda: identity.cuda, is_public, library_directory: Some(&destination("lib")) },
        )?;
        let described = format!("{libraries}/pkgconfig/{flavoured}.pc");
        if let Some(devel) = packages.iter_mut().find(|package| package.tree.contains_key(&described)) {
            let name = format!("pkgconfig({flavoured})");
            devel.dependencies.insert(Dependency::exactly(Relation::Provides, &name, identity.version.clone()));
        }
        // dpkg's trigger covers the public directories. rpmlint expects the scripts of any package with a library.
        let has_library = files.keys().any(|path| path.contains(".so.") && path.contains("lib/lib"));
        if has_library && (!placement.is_deb || private.is_some() && is_public) {
            let ldconfig = Script::ldconfig_if_present();
            for hook in [Hook::PostInstall, Hook::PostRemove] {
                packages[RUNTIME].dependencies.extend(ldconfig.needs(hook.sense()));
                packages[RUNTIME].scripts.insert(hook, ldconfig.clone());
            }
        }
        let is_searched = |variable: &&Variable| private.is_some() && variable.is_list && variable.name != "MANPATH";
        let search = module.variables.iter().filter(is_searched).map(|variable| {
            (variable.name.clone(), format!("{prefix}/{}", variable.path).trim_end_matches('/').into())
        });
        Ok((packages, search.collect()))
    }

    /// The library that is named like the download, with the number in its soname.
    fn main_library(&self) -> Option<(&str, &str)> {
        let stem = self.identity.name.strip_prefix("lib").unwrap_or(&self.identity.name);
        let mut sonames = self
            .tree
            .iter()
            .filter(|(path, _)| paths::parent(path) == "lib")
            .filter_map(|(_, entry)| entry.analysis.binary.as_ref()?.soname.as_deref());
        sonames.find_map(|soname| {
            soname.strip_prefix("lib")?.split_once(".so.").filter(|parts| parts.0.eq_ignore_ascii_case(stem))
        })
    }

    fn names(&self, layout: &Layout) -> [String; 3] {
        let (name, cuda) =
            (&self.identity.name, self.identity.cuda.map(|major| format!("-cuda{major}")).unwrap_or_default());
        let number = self.main_library().map(|(stem, number)| {
            if stem.ends_with(|last: char| last.is_ascii_digit()) { format!("-{number}") } else { number.into() }
        });
        let fill = |template: String| {
            let name = if template.starts_with("lib") { name.strip_prefix("lib").unwrap_or(name) } else { name };
            let python = if self.is_python { "python3-" } else { "" };
            format!(
                "{python}{}",
                template
                    .replace("{name}", name)
                    .replace("{so}", number.as_deref().unwrap_or_default())
                    .replace("{cuda}", &cuda)
            )
        };
        if number.is_some() { &layout.library } else { &layout.other }.clone().map(fill)
    }

    fn part_of(&self, path: &str, entry: &Entry) -> usize {
        let name = paths::file_name(path);
        // nvcc links every program with these.
        let is_compilers = ["libcudart_static.a", "libcudadevrt.a", "libculibos.a"].contains(&name);
        let is_for_linker = paths::parent(path) == "lib"
            && name.ends_with(".so")
            && matches!(entry.kind, Kind::Symlink(_))
            && !name.starts_with("libnccl-");
        let is_for_building = ["include", "lib/stubs", "lib/pkgconfig", "lib/cmake", "share/pkgconfig", "share/cmake"]
            .iter()
            .any(|&top| path == top || paths::below(path, top).is_some());
        match name.ends_with(".a") && !entry.is_directory() {
            _ if self.is_python => RUNTIME,
            true if !is_compilers && path.starts_with("lib") => STATIC,
            _ if is_compilers || is_for_linker || is_for_building || path.starts_with("targets/") => DEVEL,
            _ => RUNTIME,
        }
    }

    fn pkg_config(&self, prefix: &str, name: &str) -> Option<String> {
        let (library, _) = self.main_library().filter(|_| self.tree.keys().any(|path| path.starts_with("include/")))?;
        let (summary, version) = (self.identity.summary.replace(['$', '#', '\\'], " "), &self.identity.version);
        let prefix = prefix.replace(' ', "\\ ");
        Some(format!(
            "prefix={prefix}\nlibdir=${{prefix}}/lib\n\nName: {name}\nDescription: {summary}\nVersion: {version}\nCflags: -I${{prefix}}/include\n\
             Libs: -L${{libdir}} -l{library}\n"
        ))
    }

    fn describe(&self, names: [String; 3], trees: [Tree; 3], placement: &Placement) -> Vec<Package> {
        let identity = &self.identity;
        let release = format!("{}{}", placement.release, placement.distribution.macro_text("dist").unwrap_or_default());
        let cuda = identity.cuda.map(|major| format!(" for CUDA {major}")).unwrap_or_default();
        let roles = [
            ("", "files that programs need at run time"),
            (" (development files)", "headers and the links to build against"),
            (" (static libraries)", "static libraries"),
        ];
        let mut packages = Vec::<Package>::new();
        for (part, ((name, tree), (suffix, role))) in names.into_iter().zip(trees).zip(roles).enumerate() {
            if part != RUNTIME && tree.values().all(Entry::is_directory) {
                continue;
            }
            let summary = shorten(identity.summary.trim_end_matches('.'), 79 - suffix.len()) + suffix;
            let description = format!(
                "Version {} of {}{cuda}, as its vendor built it.\nThis package holds the {role}.",
                identity.version, identity.name
            );
            let fields = [
                (Field::Summary, summary),
                (Field::Description, description),
                (Field::License, identity.license.clone()),
                (Field::Url, identity.url.clone()),
                (Field::Group, if part == RUNTIME { "System/Libraries" } else { "Development/Libraries" }.into()),
            ];
            let mut package = Package {
                name,
                version: identity.version.clone(),
                release: release.clone(),
                arch: identity.cpu.clone(),
                build_time: Some(self.time),
                fields: fields.into_iter().filter(|field| !field.1.is_empty()).collect(),
                tree,
                ..Package::default()
            };
            found::complete(&mut package, &packages.first().map_or(String::new(), |first| first.name.clone()));
            let author = format!("hoist - {}", package.full_version());
            package.changelog.push(ChangelogEntry {
                time: self.time,
                author,
                text: "- Packaged from the vendor's download.".into(),
            });
            package.dependencies.extend(
                packages
                    .last()
                    .map(|before| Dependency::exactly(Relation::Requires, &before.name, before.full_version())),
            );
            package
                .dependencies
                .extend(self.is_python.then(|| Dependency::new(Relation::Requires, "python3", Sense::empty())));
            packages.push(package);
        }
        // A compiler is of no use without its headers.
        if let ([runtime, devel, ..], true) = (packages.as_mut_slice(), self.tree.contains_key("bin/nvcc")) {
            runtime.dependencies.insert(Dependency::exactly(Relation::Recommends, &devel.name, devel.full_version()));
        }
        packages
    }
}

/// Directories under `/usr` that the system owns.
fn is_shared(directory: &str, libraries: &str) -> bool {
    let usual = [
        "pkgconfig",
        "cmake",
        "doc",
        "packages",
        "licenses",
        "man",
        "info",
        "locale",
        "python3",
        "site-packages",
        "dist-packages",
    ];
    let name = paths::file_name(directory);
    directory.matches('/').count() <= 2
        || directory == libraries
        || usual.contains(&name)
        || name.starts_with("python3.")
        || paths::parent(directory).ends_with("/share/man")
}

fn shorten(text: &str, limit: usize) -> String {
    let start: String = text.chars().take(limit + 1).collect();
    if start.chars().count() <= limit {
        start
    } else {
        start.rsplit_once(' ').map_or(&*start, |parts| parts.0).trim_end_matches([':', ',', '.']).into()
    }
}
