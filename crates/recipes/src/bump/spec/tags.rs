//! Finds the text behind a spec's Version and Release, through the macros that the spec defines.

use std::ops::Range;

use hoist_model::Location;
use hoist_spec::Spec;

use crate::bump::document::Document;
use crate::bump::names::file_name;
use crate::bump::plan::Addition;
use crate::bump::text::{Edit, find_whole, line_number, spellings};

const DEEPEST: usize = 16;

/// The value of each tag of this name.
fn values<'a>(text: &'a str, tag: &'a str) -> impl Iterator<Item = Range<usize>> {
    let preamble = &text[..super::changelog::start(text).unwrap_or(text.len())];
    let all = regex!(r"(?m)^[ \t]*([A-Za-z]+)\d*[ \t]*:[ \t]*(.*?)[ \t]*$").captures_iter(preamble);
    all.filter(move |found| found[1].eq_ignore_ascii_case(tag)).filter_map(|found| Some(found.get(2)?.range()))
}

pub fn location(document: &Document, tag: &str) -> Location {
    document.line(values(&document.text, tag).next().map_or(1, |value| line_number(&document.text, value.start)))
}

/// Each macro's name, and its body. One may be defined as in `%{!?name: %global name body}`.
fn definitions(text: &str) -> impl Iterator<Item = (&str, Range<usize>)> {
    let all =
        regex!(r"(?m)^[ \t]*(%\{[!?]+\w+:[ \t]*)?%(?:global|define)[ \t]+(\w+)[ \t]+(.*?)[ \t]*$").captures_iter(text);
    all.filter_map(|found| {
        let body = found.get(3)?;
        let own = if found.get(1).is_some() { body.as_str().strip_suffix('}')?.trim_end() } else { body.as_str() };
        Some((found.get(2)?.as_str(), body.start()..body.start() + own.len()))
    })
}

/// The stretches of plain text that a value is put together from. `None` if some of it is worked out.
fn leaves(text: &str, value: Range<usize>, spec: &Spec, depth: usize) -> Option<Vec<Range<usize>>> {
    let (mut found, mut done) = (Vec::new(), value.start);
    for call in regex!(r"%\{([!?]*)(\w+)(?::((?:[^{}]|\{[^{}]*\})*))?\}|%(\w+)").captures_iter(&text[value.clone()]) {
        let (whole, shift) = (call.get(0)?, |own: regex::Match| value.start + own.start()..value.start + own.end());
        found.push(done..shift(whole).start);
        done = shift(whole).end;
        let expanded = spec.macros.expand(whole.as_str()).ok().filter(|_| depth < DEEPEST)?;
        let name = call.get(2).or(call.get(4))?.as_str();
        let gives_it = |body: &Range<usize>| spec.macros.expand(&text[body.clone()]).is_ok_and(|own| own == expanded);
        let defined = || definitions(text).filter(|own| own.0 == name).map(|own| own.1).find(gives_it);
        if !expanded.is_empty() {
            found.extend(leaves(text, call.get(3).map(shift).or_else(defined)?, spec, depth + 1)?);
        }
    }
    found.push(done..value.end);
    found.retain(|leaf| !leaf.is_empty());
    found.iter().all(|leaf| !text[leaf.clone()].contains('%')).then_some(found)
}

/// Each stretch takes as many of the new version's parts as it had of the old one's, and the last takes the rest.
fn share_out(text: &str, leaves: &[Range<usize>], new: &str) -> Option<Vec<Edit>> {
    let (mut rest, mut edits) = (new, Vec::new());
    for (index, leaf) in leaves.iter().enumerate() {
        let own = &text[leaf.clone()];
        let runs = |text: &str| Vec::from_iter(regex!(r"\d+|[A-Za-z]+|.").find_iter(text).map(|run| run.end()));
        let length = if index + 1 == leaves.len() { rest.len() } else { *runs(rest).get(runs(own).len() - 1)? };
        edits.push((leaf.clone(), rest[..length].to_owned()));
        rest = &rest[length..];
    }
    edits.iter().all(|edit| !edit.1.is_empty()).then_some(edits)
}

pub fn set_version(text: &str, spec: &Spec, new: &str) -> Option<Vec<Edit>> {
    let old = &spec.main().package.version;
    let own =
        values(text, "version").filter(|value| spec.macros.expand(&text[value.clone()]).is_ok_and(|its| its == *old));
    let written = own.filter(|value| !text[value.clone()].contains("{version}") && &text[value.clone()] != "%version");
    let edits = written.map(|value| share_out(text, &leaves(text, value, spec, 0)?, new)).collect::<Option<Vec<_>>>();
    // A version that is worked out may come from a macro with other marks in it, and a file may be named with those.
    let respelt = definitions(text).filter_map(|(_, body)| {
        let body = body.start + usize::from(text[body.clone()].starts_with('v'))..body.end;
        let (_, new) = spellings(old, new).find(|own| own.0 == text[body.clone()])?;
        Some((body, new))
    });
    Some(Vec::from_iter(edits.unwrap_or_default().concat().into_iter().chain(respelt)))
        .filter(|edits| !edits.is_empty())
}

/// `None` if the release holds no number to reset. One that the build system counts needs no edit.
pub fn reset_release(text: &str) -> Option<Vec<Edit>> {
    fn number(text: &str, value: Range<usize>, depth: usize) -> Option<Vec<Range<usize>>> {
        regex!(r"%\{?[!?]*(\w+)|\d+(\.\d+)*").captures_iter(&text[value.clone()]).find_map(|found| {
            match found.get(1).map(|name| name.as_str()) {
                None => found.get(0).map(|own| {
                    Vec::from_iter((own.as_str() != "0").then_some(value.start + own.start()..value.start + own.end()))
                }),
                Some("autorelease") => Some(Vec::new()),
                Some(name) if depth < DEEPEST && regex!("rel|build|Rel|REL|revision").is_match(name) => {
                    definitions(text).filter(|own| own.0 == name).find_map(|own| number(text, own.1, depth + 1))
                }
                Some(_) => None,
            }
        })
    }
    let first = values(text, "release").next()?;
    let same = values(text, "release").filter(|value| text[value.clone()] == text[first.clone()]);
    Some(
        same.map(|value| number(text, value, 0))
            .collect::<Option<Vec<_>>>()?
            .concat()
            .into_iter()
            .map(|own| (own, "1".into()))
            .collect(),
    )
}

/// Puts in the numbers of a file's name that no macro derives: a build id, a driver's version, or the version itself.
pub fn follow_file(text: &str, addition: &Addition) -> Vec<Edit> {
    let (old, new) = (file_name(&addition.model.url), file_name(&addition.url));
    let [old, new] =
        [&old, &new].map(|name| Vec::from_iter(regex!(r"\d+(\.\d+)*").find_iter(name).map(|run| run.as_str())));
    let own = (addition.model.version.as_str(), addition.version.as_str());
    let pairs = old
        .iter()
        .copied()
        .zip(new.iter().copied())
        .filter(|pair| old.len() == new.len() && pair.0 != pair.1 && pair.0.len() > 2);
    let line = values(text, "source")
        .find(|value| line_number(text, value.start) == addition.model.location.line)
        .unwrap_or_default();
    let edits = |(old, new): (&str, &str)| {
        let in_line = find_whole(&text[line.clone()], old).map(|at| line.start + at..line.start + at + old.len());
        let in_macros = definitions(text).map(|own| own.1).filter(|body| text[body.clone()] == *old && old != own.0);
        Vec::from_iter(in_line.chain(in_macros).map(|range| (range, new.to_owned())))
    };
    let spelt = Vec::from_iter(spellings(own.0, own.1));
    pairs.chain(spelt.iter().map(|(old, new)| (old.as_str(), new.as_str()))).flat_map(edits).collect()
}
