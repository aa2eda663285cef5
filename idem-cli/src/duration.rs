//! Reads a duration from a flag or a file.

use std::time::Duration;

/// humantime can panic at the limit of a `Duration`, which so few digits cannot reach.
const MOST_DIGITS: usize = 11;

pub(crate) fn parse(text: &str) -> Result<Duration, &'static str> {
    let is_short = text.bytes().filter(u8::is_ascii_digit).count() <= MOST_DIGITS;
    let duration = is_short.then(|| humantime::parse_duration(text).ok()).flatten();
    duration.ok_or("write a duration with its unit, such as 500ms, 60s or 5m")
}
