//! The checksums that a recipe keeps beside its spec.

use std::collections::BTreeMap;
use std::path::Path;

use hoist_engine::fetch::{Algorithm, Checksum};
use hoist_model::{Location, Result, bad_input, text};

/// By file name, from a dist-git `sources` file and from Azure Linux's `NAME.signatures.json`.
pub fn beside(spec: &Path) -> Result<BTreeMap<String, Checksum>> {
    let mut checksums = BTreeMap::new();
    let listing = spec.with_file_name("sources");
    if listing.is_file() {
        for (line, number) in text::read(&listing)?.lines().map(str::trim).zip(1..) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let (name, checksum) = parse_line(line).ok_or_else(|| {
                let location = Location { file: listing.as_path().into(), line: number };
                bad_input!("this line is not a checksum")
                    .at(&location)
                    .help("write `SHA512 (FILE) = HEX`, or `HEX  FILE`")
            })?;
            checksums.insert(name.to_owned(), checksum);
        }
    }
    let signatures = spec.with_extension("signatures.json");
    if signatures.is_file() {
        #[derive(serde::Deserialize)]
        struct Signatures {
            #[serde(rename = "Signatures")]
            by_name: BTreeMap<String, String>,
        }
        let malformed = |problem: &dyn std::fmt::Display| bad_input!("cannot read {}: {problem}", signatures.display());
        let listed: Signatures = serde_json::from_str(&text::read(&signatures)?).map_err(|error| malformed(&error))?;
        for (name, hex) in listed.by_name {
            checksums
                .insert(name, Checksum::parse(&hex).ok_or_else(|| malformed(&format!("`{hex}` is not a checksum")))?);
        }
    }
    Ok(checksums)
}

/// Takes both forms that `sha256sum` and its like write.
pub fn parse_line(line: &str) -> Option<(&str, Checksum)> {
    let (first, rest) = line.split_once([' ', '\t'])?;
    let Some(algorithm) = Algorithm::from_name(first) else {
        let name = rest.trim_start().trim_start_matches('*');
        return Some((name.rsplit('/').next()?, Checksum::parse(first)?));
    };
    let (name, hex) = rest.trim_start().strip_prefix('(')?.rsplit_once(')')?;
    Some((
        name,
        Checksum::parse(hex.trim_start_matches([' ', '=', '\t'])).filter(|checksum| checksum.algorithm == algorithm)?,
    ))
}
