//! `%changelog`.

use hoist_model::{ChangelogEntry, Result, bad_input};

use crate::{Line, Macros};

const WEEKDAYS: [&str; 7] = ["Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"];
const MONTHS: [&str; 12] = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const MONTH_LENGTHS: [u8; 12] = [31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];

/// As in rpm, a malformed entry ends the changelog with a warning, and not the build.
pub fn parse(macros: &Macros, lines: &[Line]) -> Result<Vec<ChangelogEntry>> {
    let mut entries = Vec::<ChangelogEntry>::new();
    let is_blank = |line: &Line| line.text.trim_ascii().is_empty();
    let mut rest = &lines[lines.iter().take_while(|line| is_blank(line)).count()..];
    while let [header, after @ ..] = rest {
        // The first line of an entry's text may itself start with a star.
        let first = after.iter().take_while(|line| is_blank(line)).count();
        let more = after.iter().skip(first + 1).take_while(|line| !line.text.starts_with('*')).count();
        let body;
        (body, rest) = after.split_at(after.len().min(first + 1 + more));
        let text = super::joined(body).trim_ascii_start().to_owned();
        let problem = match heading(&header.text) {
            None => "does not start with `* Mon Jan 31 2022 Name`",
            Some(_) if text.is_empty() => "has no text",
            Some((time, _)) if entries.last().is_some_and(|newer| newer.time < time) => {
                "is newer than the one above it"
            }
            Some((time, author)) => {
                entries.push(ChangelogEntry { time, author: author.to_owned(), text });
                continue;
            }
        };
        macros.warn(bad_input!("this entry {problem}, so it and those below it are left out").at(&header.location));
        break;
    }
    let seconds = |name| macros.value(name).map(|value| value.parse().unwrap_or(0));
    let oldest = match (seconds("_changelog_trimage")?, entries.first()) {
        (age @ 1.., Some(newest)) => newest.time.saturating_sub(age),
        _ => seconds("_changelog_trimtime")?,
    };
    entries.retain(|entry| entry.time >= oldest);
    Ok(entries)
}

/// Reads `* Day Month DD [HH:MM:SS Zone] Year Author`. A bare date stands for noon in UTC.
fn heading(line: &str) -> Option<(u64, &str)> {
    let mut rest = line.trim_ascii().strip_prefix('*')?;
    let mut word = || {
        let word;
        (word, rest) = rest.trim_ascii_start().split_once(|next: char| next.is_ascii_whitespace())?;
        Some(word)
    };
    word().filter(|weekday| WEEKDAYS.contains(weekday))?;
    let month = word().and_then(|month| MONTHS.iter().position(|&name| name == month))?;
    let day = word()?.parse::<u8>().ok().filter(|&day| day <= MONTH_LENGTHS[month])?;
    let (mut year, mut clock, mut zone) = (word()?, jiff::civil::time(12, 0, 0, 0), jiff::tz::TimeZone::UTC);
    if year.contains(':') {
        clock = jiff::civil::Time::strptime("%H:%M:%S", year).ok()?;
        zone = jiff::tz::TimeZone::get(word()?).unwrap_or(zone);
        year = word()?;
    }
    let year = year.parse().ok().filter(|year| (1990..3000).contains(year))?;
    // Counting from the first lets February 29 of any year stand for the day after the 28th.
    let first = jiff::civil::Date::new(year, month as i8 + 1, 1).ok()?.to_datetime(clock);
    let seconds = zone.to_timestamp(first).ok()?.as_second() + (i64::from(day) - 1) * 86_400;
    Some((seconds as u64, rest.trim_ascii_start()))
}
