//! Small operations on a recipe's text.

use std::ops::Range;

pub type Edit = (Range<usize>, String);

/// Of edits that overlap, the one that starts first counts. Insertions at one place keep their order.
pub fn apply(text: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|edit| (edit.0.start, !edit.0.is_empty(), std::cmp::Reverse(edit.0.end)));
    let (mut made, mut done) = (String::new(), 0);
    for (range, new) in edits {
        if range.start >= done {
            made.extend([&text[done..range.start], &new]);
            done = range.end;
        }
    }
    made + &text[done..]
}

pub fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |end| end + 1)
}

/// Just after the line's newline.
pub fn line_end(text: &str, at: usize) -> usize {
    text[at..].find('\n').map_or(text.len(), |end| at + end + 1)
}

pub fn line_number(text: &str, at: usize) -> usize {
    1 + text[..at].matches('\n').count()
}

/// Where a version stands as a whole, and not as a part of a longer number.
pub fn find_whole<'a>(text: &'a str, version: &'a str) -> impl Iterator<Item = usize> {
    let goes_on = |rest: &mut dyn Iterator<Item = u8>| match rest.next() {
        Some(b'.') => rest.next().is_some_and(|next| next.is_ascii_digit()),
        next => next.is_some_and(|next| next.is_ascii_digit()),
    };
    let places = text.match_indices(version).map(|found| found.0).filter(move |_| !version.is_empty());
    places
        .filter(move |&at| !goes_on(&mut text[..at].bytes().rev()) && !goes_on(&mut text[at + version.len()..].bytes()))
}

pub fn replace_whole(text: &str, old: &str, new: &str) -> String {
    apply(text, find_whole(text, old).map(|at| (at..at + old.len(), new.into())).collect())
}

/// The old version and the new, with each mark that a name may have for their dots.
pub fn spellings(old: &str, new: &str) -> impl Iterator<Item = (String, String)> {
    let marks = [".", "_", "-"].into_iter().filter(|_| old.contains('.'));
    marks.map(|mark| (old.replace('.', mark), new.replace('.', mark)))
}

/// The first `count` of a version's dotted parts.
pub fn first_parts(version: &str, count: usize) -> &str {
    version.match_indices('.').nth(count.saturating_sub(1)).map_or(version, |dot| &version[..dot.0])
}

/// Replaces a version where it stands whole, and the starts of it that name a series, such as 1.2 of 1.2.3.
pub fn replace_series(text: &str, old: &str, new: &str) -> String {
    let counts = 2..=old.split('.').count();
    let pairs = counts.map(|count| (first_parts(old, count), first_parts(new, count)));
    let pairs = [(old, new)].into_iter().chain(pairs);
    apply(
        text,
        pairs.flat_map(|(old, new)| find_whole(text, old).map(move |at| (at..at + old.len(), new.into()))).collect(),
    )
}

/// Where a new member goes among versions that are sorted one way or the other, starting from its model's place.
pub fn sorted_place<T: Ord>(versions: &[T], model: usize, new: &T) -> usize {
    let count = |is_rising: bool| {
        versions.array_windows().filter(|[one, next]| one != next && (one < next) == is_rising).count()
    };
    let is_rising = count(true) > count(false);
    let precedes = |other: &T| if is_rising { other <= new } else { other >= new };
    let start = model - versions[..model].iter().rev().take_while(|other| !precedes(other)).count();
    start + versions[start..].iter().take_while(|other| precedes(other)).count()
}

#[test]
fn a_new_version_keeps_the_order() {
    assert_eq!(sorted_place(&[5, 3, 3, 1], 2, &4), 1);
    assert_eq!(sorted_place(&[5, 3, 3, 1], 1, &3), 3);
    assert_eq!(sorted_place(&[1, 3, 5], 1, &4), 2);
    assert_eq!(sorted_place(&[3], 0, &4), 0);
    assert_eq!(replace_series("v1.2/a-1.2.3.tgz 11.2 1.2.30", "1.2.3", "1.3.0"), "v1.3/a-1.3.0.tgz 11.2 1.2.30");
}
