//! Writes the real prefix into the files of a conda package that hold the one it was built in.

use std::borrow::Cow;

use hoist_engine::import::Placeholder;
use hoist_engine::scratch::MadeFiles;
use hoist_model::{Result, Tree, bad_input};
use memchr::memmem;

pub fn replace<'a>(
    mut tree: Cow<'a, Tree>,
    placeholders: &[Placeholder],
    prefix: &str,
    made: &MadeFiles,
) -> Result<Cow<'a, Tree>> {
    for Placeholder { path, text, is_binary } in placeholders {
        let Some(entry) = tree.to_mut().get_mut(path) else { continue };
        let Some(bytes) = entry.content().map(|content| content.bytes(path)).transpose()? else { continue };
        if *is_binary && prefix.len() > text.len() {
            return Err(bad_input!("{path} has room for a prefix of {} bytes, and {prefix} is longer", text.len())
                .help("use a shorter one"));
        }
        let substitute = |part: &[u8]| {
            let (mut changed, mut done) = (Vec::new(), 0);
            for start in memmem::find_iter(part, text) {
                changed.extend([&part[done..start], prefix.as_bytes()].concat());
                done = start + text.len();
            }
            changed.extend(&part[done..]);
            // In a binary, what follows a string must not move.
            changed.resize(if *is_binary { part.len() } else { changed.len() }, 0);
            changed
        };
        entry.kind =
            made.add(&Vec::from_iter(bytes.split_inclusive(|&byte| byte == 0).flat_map(substitute)))?.kind.clone();
    }
    Ok(tree)
}
