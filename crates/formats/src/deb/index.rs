//! The text by which apt knows a flat repository's packages.

use std::io::Read;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use hoist_model::{Result, Task, bad_input, text};

use super::Parts;
use crate::digest::Algorithm;
use crate::stanza::Stanza;

/// A package's paragraph of `Packages`.
pub fn paragraph(path: &Path, location: &str, task: &Task) -> Result<String> {
    let control = Mutex::new(String::new());
    Parts::of(path)?.control.read(1, &Task::default(), &|member, data: &mut dyn Read| {
        if matches!(member.path.as_slice(), b"control" | b"./control") {
            *control.lock().unwrap_or_else(PoisonError::into_inner) = text::decode(data, 0, path.display())?;
        }
        Ok(())
    })?;
    let mut stanza = Stanza::parse(&control.into_inner().unwrap_or_else(PoisonError::into_inner));
    if ["Package", "Version", "Architecture"].iter().any(|name| stanza.get(name).is_none()) {
        return Err(bad_input!("{} lacks a name, a version or an architecture", path.display())
            .help("take it out of the repository"));
    }
    // A package must not say for itself where its file is, or what that hashes to.
    let is_ours = |name: &str| {
        ["filename", "size", "md5sum", "sha1", "sha256", "sha512"].contains(&name.to_ascii_lowercase().as_str())
    };
    stanza.0.retain(|field| !is_ours(&field.0));
    stanza.push("Filename", format!("./{location}"));
    stanza.push("Size", fs_err::metadata(path)?.len());
    stanza.push("SHA256", Algorithm::Sha256.of_file(path, task)?);
    Ok(format!("{stanza}\n"))
}

/// The text of `Release`, for these files by their names.
pub fn release(files: &[(&str, &[u8])], time: u64) -> String {
    let date = jiff::Timestamp::from_second(time as i64).unwrap_or_default().strftime("%a, %d %b %Y %H:%M:%S UTC");
    let lines =
        files.iter().map(|(name, bytes)| format!(" {} {} {name}\n", Algorithm::Sha256.of_bytes(bytes), bytes.len()));
    format!("Date: {date}\nAcquire-By-Hash: yes\nSHA256:\n{}", String::from_iter(lines))
}
