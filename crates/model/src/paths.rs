//! Paths inside packages, which are text and lead nowhere on this machine.

use std::collections::BTreeSet;

/// As Linux has it.
pub const MOST_SYMLINKS: usize = 40;

/// A name is too short for `rfind` to repay its setting up.
fn last_slash(path: &str) -> Option<usize> {
    path.bytes().rposition(|byte| byte == b'/')
}

pub fn parent(path: &str) -> &str {
    last_slash(path).map_or("", |at| &path[..at])
}

pub fn file_name(path: &str) -> &str {
    last_slash(path).map_or(path, |at| &path[at + 1..])
}

/// The directories above a path, the nearest first, without the root.
pub fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(parent(path)), |path| Some(parent(path))).take_while(|path| !path.is_empty())
}

/// All directories above the paths. It is quickest where neighbours come together, as in a tree.
pub fn directories<'a>(paths: impl IntoIterator<Item = &'a String>) -> BTreeSet<&'a str> {
    let (mut all, mut last) = (BTreeSet::new(), "");
    for path in paths {
        if std::mem::replace(&mut last, parent(path)) != last {
            ancestors(path).all(|above| all.insert(above));
        }
    }
    all
}

/// The rest of `path`, if it lies below `directory`.
pub fn below<'a>(path: &'a str, directory: &str) -> Option<&'a str> {
    path.strip_prefix(directory)?.strip_prefix('/')
}

/// Where a path leads, without `.` and `..`. `link` gives a symlink's target. `None` for a loop.
pub fn resolve<'a>(path: &'a str, link: impl Fn(&str) -> Option<&'a str>) -> Option<String> {
    let start = usize::from(!path.starts_with('/'));
    let (mut pending, mut resolved, mut followed) = (Vec::from_iter(path.rsplit('/')), String::new(), 0);
    while let Some(part) = pending.pop() {
        match part {
            "" | "." => {}
            ".." => resolved.truncate(parent(&resolved).len()),
            _ => {
                resolved.extend(["/", part]);
                let Some(target) = link(&resolved[start..]) else { continue };
                followed += 1;
                if followed > MOST_SYMLINKS {
                    return None;
                }
                resolved.truncate(if target.starts_with('/') { 0 } else { parent(&resolved).len() });
                pending.extend(target.rsplit('/'));
            }
        }
    }
    Some(resolved.get(start..).unwrap_or_default().to_owned())
}

/// What a symlink at `from` must say to reach `to`.
pub fn relative(from: &str, to: &str) -> String {
    let parts = |path| str::split(path, '/').filter(|part| !part.is_empty()).collect::<Vec<_>>();
    let (from, to) = (parts(parent(from)), parts(to));
    let shared = from.iter().zip(&to).take_while(|(left, right)| left == right).count();
    let steps: Vec<_> = from[shared..].iter().map(|_| "..").chain(to[shared..].iter().copied()).collect();
    if steps.is_empty() { ".".into() } else { steps.join("/") }
}

/// One word for a shell, whatever it holds.
pub fn shell_quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A library's name up to its `.so`.
pub fn library_stem(name: &str) -> Option<&str> {
    name.split_once(".so.").map(|parts| parts.0).or(name.strip_suffix(".so"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_lead_where_they_were_made_to() {
        for (from, to) in [("/usr/lib/a", "/usr/lib/b"), ("/usr/bin/a", "/opt/x/b"), ("lib64", "lib"), ("a/b/c", "a")] {
            let target = relative(from, to);
            assert_eq!(resolve(from, |path| (path == from).then_some(&target)).unwrap(), to);
        }
        assert_eq!(resolve("/a/b", |path| (path == "/a").then_some("a")), None);
        assert_eq!(resolve("/x/../../a//./b", |_| None).unwrap(), "/a/b");
    }
}
