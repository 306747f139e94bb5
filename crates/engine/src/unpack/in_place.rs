//! An archive's files as a tree whose contents stay in its pack, so that nothing is copied out.

use std::collections::HashMap;

use hoist_formats::archive::{Archive, MemberKind};
use hoist_model::{Compression, Content, Entry, Kind, Phase, Result, Tree};
use rayon::prelude::*;

use super::layout::Layout;
use super::pack::{Pack, Packed};
use super::{Fingerprint, HeadStart};
use crate::Engine;
use crate::scratch::Scratch;

/// What a tree needs for as long as its contents are read.
pub struct Held {
    _files: Scratch,
    pub head_start: Option<HeadStart>,
}

impl From<Scratch> for Held {
    fn from(files: Scratch) -> Self {
        Self { _files: files, head_start: None }
    }
}

impl Engine {
    /// Paths are relative, and modes and owners are as the archive states them.
    pub fn archive_tree(&self, archive: &Archive, ahead: Option<Compression>) -> Result<(Tree, Held)> {
        let name = archive.name.file_name().unwrap_or_default().to_string_lossy();
        let take = |pack: &Pack, layout: &Layout| {
            // A name of its own keeps the pack if another run trims the cache.
            let own = self.cache.scratch("pack");
            self.cache.create()?;
            if fs_err::hard_link(pack.file.path(), own.path()).is_err() {
                std::io::copy(&mut pack.file.file(), &mut fs_err::File::create_new(own.path())?)?;
            }
            let content =
                |packed: &Packed| Content { offset: packed.offset, ..Content::new(own.path(), packed.size()) };
            let task = self.reporter.start(Phase::Unpack, &format!("{name} (verify)"), None);
            let is_sound = |packed: &Packed| {
                let found = content(packed).open().ok().and_then(|file| Fingerprint::of(file, &task).ok());
                found.is_some_and(|found| found.hash == packed.hash)
            };
            let is_whole = pack.is_fresh || pack.members.par_iter().with_max_len(1).all(is_sound);
            task.advance(0)?;
            let tree = is_whole.then(|| tree(layout, content));
            Ok(tree.map(|tree| (tree, own)))
        };
        // The writers come next, so only a decoder that leaves cores idle gives time to compress ahead.
        let ahead = ahead.filter(|_| !archive.keeps_all_threads_busy());
        let ((tree, files), head_start) = self.with_pack(archive, &name, ahead, take)?;
        Ok((tree, Held { _files: files, head_start }))
    }
}

fn tree(layout: &Layout, content: impl Fn(&Packed) -> Content) -> Tree {
    let mut links = HashMap::<usize, usize>::new();
    layout.values().flatten().for_each(|packed| *links.entry(packed.member.index).or_default() += 1);
    let newest = layout.values().flatten().map(|packed| packed.member.mtime).max().unwrap_or(0);
    let entry = |packed: &Packed| {
        let member = &packed.member;
        let kind = match &member.kind {
            MemberKind::File { .. } => {
                let link_group = (links[&member.index] > 1).then_some((packed.offset, member.index as u64));
                Kind::File(Content { link_group, ..content(packed) })
            }
            MemberKind::Symlink(target) => Kind::Symlink(String::from_utf8_lossy(target).into_owned()),
            MemberKind::Fifo => Kind::Fifo,
            MemberKind::Directory | MemberKind::HardLink(_) => Kind::Directory,
        };
        let mut entry = Entry::new(kind, member.mode as u16 & 0o7777, member.mtime);
        if let Some([owner, group]) = &member.owners {
            (entry.owner, entry.group) = (owner.as_str().into(), group.as_str().into());
        }
        entry
    };
    let implied = || Entry::new(Kind::Directory, 0o755, newest);
    layout.iter().map(|(path, node)| (path.to_string_lossy().into_owned(), node.map_or_else(implied, entry))).collect()
}
