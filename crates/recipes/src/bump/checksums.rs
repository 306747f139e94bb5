//! Finds the checksum of each added file.

use std::path::{Path, PathBuf};

use hoist_engine::Engine;
use hoist_engine::fetch::{Algorithm, Checksum, redact};
use hoist_model::{Content, Result, bad_input};

use super::plan::Addition;
use super::{Options, names};

/// Gives an addition's checksum, and its file with its model's if both are at hand.
pub fn settle(
    engine: &Engine,
    options: &Options,
    recipe: &Path,
    addition: &Addition,
) -> Result<(Option<String>, Option<[PathBuf; 2]>)> {
    let at_hand = |name: &str, hex: Option<&str>| {
        let directories = options.sources.iter().cloned().chain([recipe.with_file_name("")]);
        let local = directories
            .map(|directory| directory.join(name))
            .find(|path| path.is_file() && !engine.sandbox.is_secret(path));
        local.or_else(|| engine.cached(&Checksum::parse(hex?)?))
    };
    let stated = addition.offer.sha256.as_deref();
    let find = || addition.offer.local.clone().or_else(|| at_hand(&addition.file_name, stated));
    let (mut new, mut checksum) = (None, addition.known_checksum().map(String::from));
    if let (None, Some(algorithm)) = (&checksum, addition.algorithm) {
        let stated = stated.and_then(Checksum::sha256);
        let path = match find() {
            Some(path) => stated.map_or(Ok(()), |stated| engine.verify(&path, &stated)).map(|()| path),
            None => engine.fetch(addition.offer.download.as_deref().unwrap_or(&addition.url), stated.as_ref()),
        };
        let remedy = format!(
            "name a listing with --from, or put {} in a directory that you name with --sources",
            addition.file_name
        );
        let path = path.map_err(|error| error.help(remedy))?;
        refuse_web_page(&path, addition)?;
        let is_hashed = algorithm == Algorithm::Sha256 && path.starts_with(engine.cache.root());
        checksum = match path.file_name().and_then(|name| name.to_str()?.strip_prefix("sha256-")).filter(|_| is_hashed)
        {
            Some(hex) => Some(hex.into()),
            None => Some(engine.remember(&path, algorithm)?.hex),
        };
        new = Some(path);
    }
    let old = at_hand(&names::file_name(&addition.model.url), addition.model.checksum.as_deref());
    Ok((checksum, old.and_then(|old| Some([old, new.or_else(find)?]))))
}

/// A login page comes with status 200 too.
fn refuse_web_page(path: &Path, addition: &Addition) -> Result<()> {
    let head = Content::of_file(path)?.open()?.at(0, 64)?.trim_ascii_start().to_ascii_lowercase();
    if names::is_download(&addition.file_name)
        && [&b"<!doctype html"[..], b"<html"].iter().any(|start| head.starts_with(start))
    {
        return Err(bad_input!("{} is a web page, and not the release", redact(&addition.url))
            .help("it may need a login; download it yourself, and name its directory with --sources"));
    }
    Ok(())
}
