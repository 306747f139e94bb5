//! Turns the paths that a user names into the members of a stack.

use std::path::Path;

use hoist_gpu::knowledge::Knowledge;
use hoist_gpu::stack::{Member, Root, Stack};
use hoist_model::{Content, Entry, Kind, Result, Tree, paths};

use super::{Imported, Shape, owners};
use crate::Engine;

const PACKAGE_ENDINGS: [&str; 4] = [".rpm", ".deb", ".whl", ".conda"];

impl Imported {
    /// Its name and version, or else the name of its file.
    pub fn title(&self, given: &Path) -> String {
        match self.package.name.as_str() {
            "" => given.display().to_string(),
            name => format!("{name} {}", self.package.version),
        }
    }

    /// The files that a directory's symlinks lead to outside it, as those of a Spack view do.
    pub fn linked_from_outside(&self) -> Tree {
        let links = self.package.tree.iter().filter(|(_, entry)| matches!(entry.kind, Kind::Symlink(_)));
        let target = |(path, _): (&String, _)| {
            let real = fs_err::canonicalize(self.path.join(path)).ok()?;
            let is_elsewhere = real.is_file() && !real.starts_with(&self.path) && !real.starts_with("/usr/bin");
            let content = is_elsewhere.then(|| Content::of_file(&real).ok())??;
            Some((real.to_str()?.to_owned(), Entry::new(Kind::File(content), 0o755, 0)))
        };
        links.filter(|_| matches!(self.shape, Shape::Directory)).filter_map(target).collect()
    }

    /// The packages in a directory that holds no library itself, as a repository or a wheelhouse does.
    pub fn packages_inside(&self) -> Vec<&str> {
        let names = || self.package.tree.keys().map(String::as_str);
        let holds_libraries =
            names().any(|path| paths::library_stem(paths::file_name(path)).is_some() && !is_package(path));
        names().filter(|path| matches!(self.shape, Shape::Directory) && !holds_libraries && is_package(path)).collect()
    }
}

fn is_package(path: &str) -> bool {
    PACKAGE_ENDINGS.iter().any(|ending| path.ends_with(ending)) && !path.ends_with(".src.rpm")
}

impl Engine {
    /// Adds what lies at `path`, as the user's path of number `position`.
    pub fn survey(&self, path: &Path, position: usize, knowledge: &Knowledge, stack: &mut Stack) -> Result<()> {
        let mut imported = self.import(path, path, None)?;
        imported.unreadable.iter().for_each(|problem| self.reporter.warn(problem));
        for inner in imported.packages_inside() {
            self.survey(&path.join(inner), position, knowledge, stack)?;
        }
        let real = imported.path.to_string_lossy().into_owned();
        let (root, base) = match imported.shape {
            Shape::Directory => (Root::Host, real.trim_end_matches('/')),
            Shape::File => (Root::Host, paths::parent(&real)),
            Shape::Rpm | Shape::Deb => (Root::System, ""),
            Shape::Wheel(_) => (Root::Environment, "/site-packages"),
            Shape::Conda(_) => (Root::Environment, "/prefix"),
            Shape::Archive | Shape::Installer { .. } => (Root::Archive(stack.members.len()), "/archive"),
        };
        let identity = Some(imported.package.name.clone()).filter(|name| !name.is_empty());
        let (name, source) = (imported.title(path), path.display().to_string());
        let whole = Member { name, source, position, root, base: base.into(), identity };
        let mut tree = imported.linked_from_outside();
        tree.append(&mut imported.package.tree);
        if whole.identity.is_some() {
            return stack.add(vec![(whole, tree)], knowledge);
        }
        let member = |(owner, tree): (Option<owners::Owner>, Tree)| match owner {
            Some(owner) => {
                let source = path.join(owner.place).components().collect::<std::path::PathBuf>().display().to_string();
                (Member { name: owner.name, identity: Some(owner.identity), source, ..whole.clone() }, tree)
            }
            None => (whole.clone(), tree),
        };
        stack.add(owners::split(tree, base).into_iter().map(member).collect(), knowledge)
    }
}
