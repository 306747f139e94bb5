//! Packages that are judged together.

use std::collections::HashMap;

use hoist_model::{Kind, Result, Tree, paths};
use rayon::prelude::*;

use crate::facts::{Depth, Facts};
use crate::knowledge::Knowledge;

/// The file system that a path is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Root {
    Host,
    /// That of a node with the RPMs and debs installed.
    System,
    /// That of an environment with the wheels and conda packages installed.
    Environment,
    /// That of the archive at this position.
    Archive(usize),
}

/// A row of the table.
#[derive(Clone)]
pub struct Member {
    pub name: String,
    /// The file or directory that it is in, as the user wrote it.
    pub source: String,
    /// Which of the user's paths it came from. Libraries of an earlier one win.
    pub position: usize,
    pub root: Root,
    /// What goes before its tree's paths.
    pub base: String,
    /// The package's name without its version, if it is a real package rather than loose files.
    pub identity: Option<String>,
}

pub struct File {
    pub root: Root,
    /// Absolute in its root.
    pub path: String,
    /// As messages name it.
    pub shown: String,
    /// `None` for a library that a run path leads to, outside the user's paths.
    pub member: Option<usize>,
    pub facts: Facts,
}

impl File {
    pub fn name(&self) -> &str {
        paths::file_name(&self.path)
    }
}

/// Where the loader looks besides the run paths.
#[derive(Default)]
pub struct Search {
    /// As `LD_LIBRARY_PATH`, on this machine.
    pub library_path: Vec<String>,
    /// Whether that is all. If not, every library directory of the stack is searched too.
    pub is_exact: bool,
}

#[derive(Default)]
pub struct Stack {
    pub members: Vec<Member>,
    pub files: Vec<File>,
    pub(crate) search: Search,
    /// Each symlink's target, and its member.
    pub(crate) links: HashMap<(Root, String), (String, usize)>,
}

impl Stack {
    pub fn searching(search: Search) -> Self {
        Self { search, ..Self::default() }
    }

    pub fn add(&mut self, parts: Vec<(Member, Tree)>, knowledge: &Knowledge) -> Result<()> {
        let read = parts.par_iter().map(|(_, tree)| Facts::of_tree(tree, Depth::Symbols, knowledge));
        for ((member, tree), files) in parts.iter().zip(read.collect::<Result<Vec<_>>>()?) {
            let (root, index) = (member.root, self.members.len());
            let place =
                |path: &str| if path.starts_with('/') { path.into() } else { format!("{}/{path}", member.base) };
            self.files.extend(files.into_iter().map(|(path, facts)| File {
                root,
                path: place(path),
                shown: path.to_owned(),
                member: Some(index),
                facts,
            }));
            for (path, entry) in tree {
                if let Kind::Symlink(target) = &entry.kind {
                    self.links.entry((root, place(path))).or_insert((target.clone(), index));
                }
            }
            self.members.push(member.clone());
        }
        Ok(())
    }

    pub(crate) fn member_of(&self, file: usize) -> Option<&Member> {
        self.files[file].member.map(|index| &self.members[index])
    }

    /// A file's path, with its package where that is not the one of `seen_from`.
    pub(crate) fn describe(&self, file: usize, seen_from: usize) -> String {
        match self.member_of(file).filter(|_| self.files[file].member != self.files[seen_from].member) {
            Some(member) => format!("{} of {}", self.files[file].shown, member.name),
            None => self.files[file].shown.clone(),
        }
    }
}
