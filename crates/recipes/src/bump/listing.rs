//! The kinds of listing: a page of links, pip's JSON, NVIDIA's manifests, GitHub's answers and plain lines.

use std::path::{Path, PathBuf};

use hoist_engine::fetch::{Checksum, is_url};
use hoist_model::{Location, Result, bad_input};
use serde_json::Value;

/// A listed file.
#[derive(Clone, Debug, Default)]
pub struct Offer {
    /// Relative, where a saved listing does not say more. For a tag, its name.
    pub url: String,
    pub tag: Option<Tag>,
    pub sha256: Option<String>,
    pub is_yanked: bool,
    pub is_prerelease: bool,
    pub requires_python: Option<String>,
    /// A wheel's METADATA is at its URL with `.metadata` added.
    pub has_metadata: bool,
    /// The URL with the listing's credentials.
    pub download: Option<String>,
    pub local: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub enum Tag {
    /// With its commit. Any kind of file may be named after it.
    Plain(Option<String>),
    /// It stands only for the archive that GitHub makes, since a release lists its other files.
    OfRelease,
}

fn sha256(hex: Option<&str>) -> Option<String> {
    Checksum::sha256(hex?).map(|checksum| checksum.hex)
}

impl Offer {
    pub fn at(link: &str) -> Self {
        let (url, fragment) = link.trim().split_once('#').unwrap_or((link.trim(), ""));
        Self {
            url: url.into(),
            sha256: sha256(fragment.to_ascii_lowercase().strip_prefix("sha256=")),
            ..Self::default()
        }
    }
}

/// `name` is what an error calls the listing.
pub fn parse(text: &str, name: &Path) -> Result<Vec<Offer>> {
    let at = |line: usize| Location { file: name.into(), line: line.max(1) };
    match text.trim_start().bytes().next() {
        Some(b'{' | b'[') => {
            let malformed = |error: serde_json::Error| {
                bad_input!("the listing is not valid JSON: {error}").at(&at(error.line())).help("get it again")
            };
            Ok(from_json(&serde_json::from_str(text).map_err(malformed)?))
        }
        Some(b'<') => {
            from_html(text).ok_or_else(|| bad_input!("the listing is not HTML").at(&at(1)).help("get it again"))
        }
        _ => {
            let lines =
                text.lines().map(str::trim).zip(1..).filter(|line| !line.0.is_empty() && !line.0.starts_with('#'));
            let malformed = |number| {
                bad_input!("this line names no file")
                    .at(&at(number))
                    .help("write a URL on each line, with its SHA-256 if you have it")
            };
            lines.map(|(line, number)| from_line(line).ok_or_else(|| malformed(number))).collect()
        }
    }
}

/// A URL or a name, with its SHA-256 before it, after it or as its fragment.
fn from_line(line: &str) -> Option<Offer> {
    let words = line.split_ascii_whitespace().filter(|word| !["SHA256", "="].contains(word));
    let (sums, names): (Vec<_>, Vec<_>) = words.partition(|word| Checksum::parse(word).is_some());
    let [name] = names[..] else { return None };
    let offer = Offer::at(name.trim_matches(['*', '(', ')']));
    let sha256 = offer.sha256.clone().or(sums.into_iter().find_map(|hex| sha256(Some(hex))));
    (is_url(name) || name.contains('.')).then_some(Offer { sha256, ..offer })
}

fn from_html(text: &str) -> Option<Vec<Offer>> {
    let page = tl::parse(text, tl::ParserOptions::default()).ok()?;
    let tags = page.nodes().iter().filter_map(|node| node.as_tag());
    let link = |tag: &tl::HTMLTag| {
        let value = |name: &str| {
            let found = tag.attributes().iter().find(|pair| pair.0.eq_ignore_ascii_case(name))?;
            Some(html_escape::decode_html_entities(&found.1.unwrap_or_default()).into_owned())
        };
        Some(Offer {
            is_yanked: value("data-yanked").is_some(),
            requires_python: value("data-requires-python"),
            has_metadata: value("data-core-metadata")
                .or(value("data-dist-info-metadata"))
                .is_some_and(|text| text != "false"),
            ..Offer::at(&value("href")?)
        })
    };
    Some(tags.filter(|tag| tag.name().as_bytes().eq_ignore_ascii_case(b"a")).filter_map(link).collect())
}

/// Each format keeps a file as an object with its own key for the address, at some depth.
fn from_json(value: &Value) -> Vec<Offer> {
    let text = |key: &str| value[key].as_str();
    let is_set = |key: &str| ![&Value::Null, &Value::Bool(false)].contains(&&value[key]);
    if let Some(tag) = text("tag_name") {
        let archive = Offer { url: tag.into(), tag: Some(Tag::OfRelease), ..Offer::default() };
        let files = from_json(&value["assets"]).into_iter().chain([archive]).filter(|_| !is_set("draft"));
        return files.map(|offer| Offer { is_prerelease: is_set("prerelease"), ..offer }).collect();
    }
    if let Some(tag) = text("name").filter(|_| is_set("commit") || is_set("tarball_url")) {
        let commit = value["commit"]["sha"].as_str().and_then(Checksum::parse).map(|commit| commit.hex);
        return vec![Offer { url: tag.into(), tag: Some(Tag::Plain(commit)), ..Offer::default() }];
    }
    if let Some(link) = ["browser_download_url", "relative_path", "url"].into_iter().find_map(text) {
        let (offer, digest) = (Offer::at(link), text("digest").and_then(|digest| digest.strip_prefix("sha256:")));
        let stated = [&value["hashes"]["sha256"], &value["digests"]["sha256"], &value["sha256"]]
            .into_iter()
            .find_map(Value::as_str);
        return vec![Offer {
            sha256: sha256(stated.or(digest)).or(offer.sha256.clone()),
            is_yanked: is_set("yanked"),
            requires_python: text("requires-python").or(text("requires_python")).map(String::from),
            has_metadata: is_set("core-metadata") || is_set("dist-info-metadata"),
            ..offer
        }];
    }
    let inside =
        value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|object| object.values()));
    inside.flat_map(from_json).collect()
}
