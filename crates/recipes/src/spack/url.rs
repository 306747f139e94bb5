//! Makes one version's address from another's.

use hoist_model::{Result, bad_input};

/// `known` has the recipe's versions, one of which `url` is likely to be for.
pub fn with_version(url: &str, version: &str, known: &[String]) -> Result<String> {
    let start = url.find("://").and_then(|scheme| Some(scheme + 3 + url[scheme + 3..].find('/')?)).unwrap_or(0);
    let (host, path) = url.split_at(start);
    let endings =
        regex!(r"(-py[23][\w.]*-\w+-\w+\.whl|\.(tar|t?gz|t?bz2?|t?xz|zst|zip|Z|jar|sh|run|gem)|/download)+([?#].*)?$");
    let stem = endings.replace(path, "");
    let is_whole = |text: &str, old: &str, at: usize| {
        let is_number = |rest: &mut dyn Iterator<Item = char>| match rest.next() {
            Some('.') => rest.next().is_some_and(|next| next.is_ascii_digit()),
            next => next.is_some_and(|next| next.is_ascii_digit()),
        };
        !is_number(&mut text[..at].chars().rev()) && !is_number(&mut text[at + old.len()..].chars())
    };
    let spellings = known.iter().flat_map(|own| [own.clone(), own.replace('.', "_"), own.replace('.', "-")]);
    let is_there = |old: &String| old.len() > 2 && stem.match_indices(old).any(|(at, _)| is_whole(&stem, old, at));
    let by_shape = || {
        let shapes = [
            regex!(r"\d+([._-]\d+)+([-._]?(rc|alpha|beta|dev|post|p|[a-z])\d*)?$"),
            regex!(r"\d+([._]\d+)+[a-z]?\d*"),
            regex!(r"\d+[a-z]?$"),
            regex!(r"\d{4,}"),
        ];
        let found = shapes.into_iter().find_map(|shape| shape.find_iter(&stem).last())?.as_str();
        // In `hdf5-1.8.2`, the first number ends the name.
        Some(
            found
                .split_once('-')
                .filter(|(first, rest)| !first.contains('.') && rest.contains('.'))
                .map_or(found, |parts| parts.1)
                .to_owned(),
        )
    };
    let old = spellings
        .filter(is_there)
        .filter(|old| old.contains(|next: char| next.is_ascii_digit()))
        .max_by_key(String::len);
    let old = old
        .into_iter()
        .chain(by_shape())
        .max_by_key(|old| old.matches(['.', '_']).count() * 100 + old.len())
        .ok_or_else(|| {
            bad_input!("there is no version in {url}, so the address of {version} is not known")
                .help("give that version a url")
        })?;
    let (mut made, mut done) = (host.to_owned(), 0);
    for (at, _) in path.match_indices(&old).filter(|(at, _)| is_whole(path, &old, *at)) {
        made.extend([&path[done..at], version]);
        done = at + old.len();
    }
    Ok(made + &path[done..])
}

#[test]
fn only_the_version_is_replaced() {
    for (url, made) in [
        ("https://h3.org/v1.2.3/a-1.2.3.tar.bz2", "https://h3.org/v9.8/a-9.8.tar.bz2"),
        ("https://h/hdf5-1.8.2.tgz", "https://h/hdf5-9.8.tgz"),
        ("https://h/p/pip-20.2-py3-none-any.whl", "https://h/p/pip-9.8-py3-none-any.whl"),
        ("https://h/x264/archive/20240102.zip", "https://h/x264/archive/9.8.zip"),
        ("https://h/a-1.0rc1.tar.gz/download", "https://h/a-9.8.tar.gz/download"),
    ] {
        assert_eq!(with_version(url, "9.8", &["1.2".into()]).unwrap(), made);
    }
}
