//! How a flow writes a length of time.

use std::time::Duration;

const LONGEST: Duration = Duration::from_hours(24 * 365);

/// `90s`, `10m` or `1h`. Zero is none, and neither is more than a year.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    let seconds = match unit {
        "s" => 1,
        "m" => 60,
        "h" => 3600,
        _ => return None,
    };
    let duration = Duration::from_secs(number.parse::<u64>().ok()?.checked_mul(seconds)?);
    (!duration.is_zero() && duration <= LONGEST).then_some(duration)
}
