//! Decides where each member lands, before anything is written, so that none can land outside.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use hoist_formats::archive::MemberKind;
use hoist_model::paths::MOST_SYMLINKS;
use hoist_model::{Result, bad_input};

use super::pack::Packed;

const LONGEST_PATH: usize = 4096;
/// Each directory that a name implies is kept under its whole path.
const MOST_PATH_BYTES: usize = 512 << 20;

/// Relative paths whose every parent is a directory of the layout. A hard link maps to the file that it shares.
/// `None` is a directory that the archive only implies.
pub type Layout<'a> = BTreeMap<PathBuf, Option<&'a Packed>>;

pub fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub fn arrange(members: &[Packed]) -> Result<Layout<'_>> {
    let (mut layout, mut room) = (Layout::new(), MOST_PATH_BYTES);
    for mut packed in members {
        let name = as_path(&packed.member.path);
        let refuse = |problem| {
            bad_input!("the archive's member {} {problem}", name.display())
                .help("the archive is unsafe or damaged: get it again from its maker")
        };
        let path = place(&mut layout, &mut room, name).map_err(refuse)?;
        if let MemberKind::HardLink(target) = &packed.member.kind {
            let target = place(&mut layout, &mut room, as_path(target)).map_err(refuse)?;
            let shared = layout.get(&target).copied().flatten().filter(|shared| !is_directory(Some(shared)));
            packed = shared.ok_or_else(|| refuse("is a hard link to a file that the archive lacks"))?;
        }
        let replaces_directory = path.as_os_str().is_empty() || layout.get(&path).is_some_and(|&old| is_directory(old));
        if replaces_directory && !is_directory(Some(packed)) {
            return Err(refuse("would replace a directory"));
        }
        layout.insert(path, Some(packed));
    }
    layout.remove(Path::new(""));
    Ok(layout)
}

pub fn is_directory(node: Option<&Packed>) -> bool {
    node.is_none_or(|packed| packed.member.kind == MemberKind::Directory)
}

/// The path that `name` leads to, through the archive's own symlinks. Adds the directories on the way.
fn place(layout: &mut Layout, room: &mut usize, name: &Path) -> Result<PathBuf, &'static str> {
    const OUTSIDE: &str = "would land outside its directory";
    if name.as_os_str().len() > LONGEST_PATH {
        return Err("has a path of over 4096 bytes");
    }
    if name.components().any(|part| part == Component::ParentDir) {
        return Err(OUTSIDE);
    }
    // As tar does, take an absolute name for a relative one.
    let mut pending: Vec<_> = name.components().filter(|part| matches!(part, Component::Normal(_))).rev().collect();
    let (mut path, mut symlinks) = (PathBuf::new(), 0);
    while let Some(part) = pending.pop() {
        match part {
            Component::Normal(part) => path.push(part),
            Component::CurDir => continue,
            Component::ParentDir if path.pop() => continue,
            _ => return Err(OUTSIDE),
        }
        if pending.is_empty() {
            break;
        }
        match layout.get(&path).map(|node| node.map(|packed| &packed.member.kind)) {
            None => {
                *room = room
                    .checked_sub(path.as_os_str().len() + 200)
                    .ok_or("takes the archive past 512 MiB of directories' names, the limit")?;
                layout.insert(path.clone(), None);
            }
            Some(None | Some(MemberKind::Directory)) => {}
            Some(Some(MemberKind::Symlink(target))) if symlinks < MOST_SYMLINKS => {
                symlinks += 1;
                path.pop();
                pending.extend(as_path(target).components().rev());
            }
            Some(_) => return Err("lies under something that is not a directory"),
        }
    }
    Ok(path)
}

#[cfg(test)]
mod tests {
    use hoist_formats::archive::Member;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn members() -> impl Strategy<Value = Vec<Packed>> {
        let path = || r"/?((a|b|a|b|\.|\.\.)/){0,2}[ab]".prop_map(String::into_bytes);
        let kind = prop_oneof![
            Just(MemberKind::File { size: 0 }),
            Just(MemberKind::Directory),
            path().prop_map(MemberKind::Symlink),
            path().prop_map(MemberKind::HardLink),
        ];
        let member = |(path, kind)| Packed {
            member: Member { index: 0, path, kind, mode: 0, mtime: 0, owners: None },
            offset: 0,
            hash: [0; 32],
        };
        proptest::collection::vec((path(), kind).prop_map(member), 1..5)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 4096, ..Default::default() })]

        #[test]
        fn every_accepted_member_lies_under_real_directories(members in members()) {
            let layout = arrange(&members).unwrap_or_default();
            for path in layout.keys() {
                prop_assert!(path.components().all(|part| matches!(part, Component::Normal(_))));
                for parent in path.ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty()) {
                    prop_assert!(is_directory(layout[parent]));
                }
            }
        }
    }
}
