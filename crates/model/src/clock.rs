//! The time of a build, which never comes from the clock.

use crate::{Result, bad_input};

/// 2000-01-01. Zip files cannot hold a time before 1980.
const FALLBACK_TIME: u64 = 946_684_800;

/// `own` is the time that the recipe or its sources give.
pub fn build_time(own: Option<u64>) -> Result<u64> {
    match std::env::var("SOURCE_DATE_EPOCH").ok().filter(|value| !value.is_empty()) {
        Some(value) => value.trim().parse::<u32>().map(u64::from).map_err(|_| {
            bad_input!("SOURCE_DATE_EPOCH is `{value}`").help("set it to a number of seconds since 1970, or unset it")
        }),
        None => Ok(own.filter(|&time| time > 0).unwrap_or(FALLBACK_TIME)),
    }
}
