//! Moves unpacked files to where a script asked for them.

use std::path::Path;

use hoist_model::Result;

use crate::scratch;

/// Moves all that `from` holds into `into`, replacing files as tar would. A symlink in the way is replaced, never followed.
pub fn merge(from: &Path, into: &Path) -> Result<()> {
    fs_err::create_dir_all(into)?;
    let mut pending = vec![(from.to_owned(), into.to_owned())];
    while let Some((from, into)) = pending.pop() {
        for entry in fs_err::read_dir(from)?.collect::<Result<Vec<_>, _>>()? {
            let (source, target) = (entry.path(), into.join(entry.file_name()));
            let is_directory = entry.file_type()?.is_dir();
            match fs_err::symlink_metadata(&target).map(|existing| existing.is_dir()) {
                Ok(true) if is_directory => {
                    pending.push((source, target));
                    continue;
                }
                Ok(true) => fs_err::remove_dir(&target)?,
                Ok(false) => fs_err::remove_file(&target)?,
                Err(_) => {}
            }
            fs_err::rename(source, target)?;
        }
    }
    Ok(scratch::remove_all(from)?)
}
