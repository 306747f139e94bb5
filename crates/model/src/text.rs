//! Reads a user's text file, however it was saved.

use std::{fmt::Display, io::Read, path::Path};

use crate::{Error, Result, bad_input};

pub(crate) const SIZE_LIMIT: u64 = 256 << 20;

/// Honours a byte order mark and gives lines that end in `\n`. Bytes that are not text become U+FFFD.
pub fn read(path: &Path) -> Result<String> {
    let file = fs_err::File::open(path).map_err(|error| Error::from(error).in_input())?;
    decode(&file, file.metadata()?.len(), path.display())
}

/// `size` is how long the text is likely to be, and `name` what an error calls it.
pub fn decode(file: impl Read, size: u64, name: impl Display) -> Result<String> {
    let mut bytes = Vec::with_capacity(size.min(SIZE_LIMIT) as usize + 1);
    file.take(SIZE_LIMIT + 1).read_to_end(&mut bytes).map_err(|error| Error::from(error).in_input())?;
    if bytes.len() as u64 > SIZE_LIMIT {
        return Err(bad_input!("{name} is over 256 MiB, the limit for a text file"));
    }
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    // Among other line ends, a lone carriage return is data, as in a sed pattern.
    Ok(if !text.contains('\r') {
        text.into_owned()
    } else {
        text.replace(if text.contains('\n') { "\r\n" } else { "\r" }, "\n")
    })
}
