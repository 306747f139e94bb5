//! A file that is edited as plain text, and yet keeps its bytes: its line ends, its byte order mark, its encoding.

use std::io::Write;
use std::path::{Path, PathBuf};

use hoist_engine::scratch::StagedFile;
use hoist_model::{Error, Location, Result, bad_input, failed, text};
use similar::{DiffTag, TextDiff};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

#[derive(Clone)]
pub struct Document {
    pub path: PathBuf,
    /// Its lines end in `\n`, the last one too.
    pub text: String,
    /// `None` if the file does not exist.
    bytes: Option<Vec<u8>>,
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        let mut text = text::read(path)?;
        let bytes = fs_err::read(path)?;
        if bytes.contains(&0) {
            return Err(bad_input!("{} is binary or UTF-16", path.display()).help("save it as UTF-8"));
        }
        text.extend((!text.is_empty() && !text.ends_with('\n')).then_some('\n'));
        Ok(Self { path: path.into(), text, bytes: Some(bytes) })
    }

    pub fn read_or_start(path: &Path) -> Result<Self> {
        if path.exists() { Self::read(path) } else { Ok(Self { path: path.into(), text: String::new(), bytes: None }) }
    }

    pub fn line(&self, line: usize) -> Location {
        Location { file: self.path.as_path().into(), line: line.max(1) }
    }

    pub fn change_to(&self, text: String) -> Change {
        Change { document: self.clone(), text }
    }
}

pub struct Change {
    document: Document,
    text: String,
}

impl Change {
    pub fn path(&self) -> &Path {
        &self.document.path
    }

    pub(super) fn holds(&self, placeholder: &str) -> bool {
        self.text.contains(placeholder)
    }

    pub(super) fn fill_in(&mut self, placeholder: &str, checksum: &str) {
        self.text = self.text.replace(placeholder, checksum);
    }

    fn compare<T>(&self, with: impl FnOnce(&TextDiff<str>) -> T) -> T {
        let [old, new] = [&self.document.text, &self.text].map(|text| Vec::from_iter(text.split_inclusive('\n')));
        with(&TextDiff::configure().newline_terminated(true).diff_slices(&old, &new))
    }

    pub fn diff(&self) -> String {
        let name = self.path().display().to_string();
        self.compare(|diff| {
            diff.unified_diff()
                .header(if self.document.bytes.is_some() { &name } else { "/dev/null" }, &name)
                .to_string()
        })
    }

    /// The lines that stay are copied from the old bytes.
    fn bytes(&self) -> Result<Vec<u8>> {
        let all = self.document.bytes.as_deref().unwrap_or_default();
        let (mark, body) = all.split_at(if all.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 });
        let last = if body.contains(&b'\r') && !body.contains(&b'\n') { b'\r' } else { b'\n' };
        let old = Vec::from_iter(body.split_inclusive(|&byte| byte == last));
        let is_crlf = 2 * old.iter().filter(|line| line.ends_with(b"\r\n")).count() >= old.len().max(1);
        let (end, new) =
            (if is_crlf { &b"\r\n"[..] } else { &[last] }, Vec::from_iter(self.text.split_terminator('\n')));
        let mut bytes = mark.to_vec();
        for (tag, from, to) in self.compare(|diff| Vec::from_iter(diff.ops().iter().map(|step| step.as_tag_tuple()))) {
            if tag == DiffTag::Equal {
                bytes.extend(old[from].concat());
                bytes.extend(
                    end.iter()
                        .filter(|_| !body[..].ends_with(&[last]) && bytes.last() != Some(&last))
                        .collect::<Vec<_>>(),
                );
            } else if new[to.clone()].iter().any(|line| line.contains('\u{fffd}')) {
                return Err(bad_input!("a line to be edited is not UTF-8")
                    .at(&self.document.line(from.start + 1))
                    .help("save the file as UTF-8"));
            } else {
                bytes.extend(new[to].iter().flat_map(|line| [line.as_bytes(), end].concat()));
            }
        }
        let lacks_last_end = body.last().is_some_and(|&byte| byte != last) && bytes.ends_with(end);
        bytes.truncate(bytes.len() - if lacks_last_end { end.len() } else { 0 });
        Ok(bytes)
    }
}

/// All are whole before any takes its name. The recipe comes first in the list, and is published last.
pub fn write_all(changes: &[Change]) -> Result<()> {
    let stage = |change: &Change| {
        let path = fs_err::canonicalize(change.path()).or_else(|_| std::path::absolute(change.path()))?;
        if fs_err::read(&path).ok() != change.document.bytes {
            return Err(failed!("{} was changed while hoist worked on it", path.display()).help("run this again"));
        }
        let mut file = StagedFile::create(path.parent().unwrap_or(&path))?;
        file.write_all(&change.bytes()?)?;
        if let Ok(old) = fs_err::metadata(&path) {
            use std::os::unix::fs::{MetadataExt, fchown};
            // Only root may give a file away, but any member of a group may keep the group.
            let _ = (fchown(file.file(), None, Some(old.gid())), fchown(file.file(), Some(old.uid()), None));
            file.file().set_permissions(old.permissions())?;
        }
        Ok::<_, Error>((file.close()?, path))
    };
    let staged = changes.iter().rev().map(stage).collect::<Result<Vec<_>>>()?;
    staged.into_iter().try_for_each(|(file, path)| file.publish(&path))
}

#[test]
fn only_the_new_lines_differ_however_the_file_was_saved() {
    for (old, new) in [
        (&b"a\nb\n"[..], &b"a\nnew\nb\nend\n"[..]),
        (b"\xef\xbb\xbfa\r\nb\r\n", b"\xef\xbb\xbfa\r\nnew\r\nb\r\nend\r\n"),
        (b"a\r\nb", b"a\r\nnew\r\nb\r\nend"),
        (b"a\rb\r", b"a\rnew\rb\rend\r"),
        (b"a\n\xe9\r\nb\n", b"a\nnew\n\xe9\r\nb\nend\n"),
    ] {
        let text = text::decode(old, 0, "").unwrap().trim_end().to_owned() + "\n";
        let document = Document { path: PathBuf::new(), text, bytes: Some(old.into()) };
        assert_eq!(document.change_to(document.text.replace("a\n", "a\nnew\n") + "end\n").bytes().unwrap(), new);
    }
}
