//! Fuzzes the parser that `HOIST_FUZZ` names.

#![no_main]
// The macro writes a file for debugging with the standard library.
#![allow(clippy::disallowed_methods)]

use std::sync::LazyLock;

use hoist_harness::{PARSERS, Parser, feed};

static PARSER: LazyLock<Parser> = LazyLock::new(|| {
    let name = std::env::var("HOIST_FUZZ").unwrap_or_default();
    PARSERS.into_iter().find(|parser| parser.0 == name).expect("HOIST_FUZZ names a parser").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    feed(*PARSER, bytes);
});
