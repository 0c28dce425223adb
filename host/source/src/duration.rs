//! Reading a length of time. There is one parser, and two narrower uses of it.

use std::time::Duration;

use jiff::SignedDuration;

const LONGEST_TIMEOUT: Duration = Duration::from_hours(24 * 365);

/// Parses a time above zero, such as `90`, `1.5`, `20m` or `1h30m`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let unit = if text.parse::<f64>().is_ok() { "s" } else { "" };
    let time: SignedDuration = format!("{text}{unit}").parse().ok()?;
    time.is_positive().then(|| time.unsigned_abs())
}

/// Parses the value of `--timeout`. It is a year at most, and must come to whole seconds, because a
/// run records it in seconds.
pub fn parse_timeout(text: &str) -> Option<Duration> {
    parse_duration(text).filter(|time| time.subsec_nanos() == 0 && *time <= LONGEST_TIMEOUT)
}

/// Parses a flow file's `timeout`, which the format limits to digits and then `s`, `m` or `h`.
pub fn parse_flow_timeout(text: &str) -> Option<Duration> {
    let digits = text.strip_suffix(['s', 'm', 'h'])?;
    parse_timeout(text).filter(|_| digits.bytes().all(|byte| byte.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_use_takes_its_own_spellings() {
        let two_years = 2 * 365 * 24 * 3600;
        // Each row has the seconds that a limit, `--timeout` and a flow file make of the text.
        for (text, expected) in [
            ("90s", [Some(90); 3]),
            ("010m", [Some(600); 3]),
            ("1h", [Some(3600); 3]),
            ("90", [Some(90), Some(90), None]),
            ("1.5h", [Some(5400), Some(5400), None]),
            ("1h30m", [Some(5400), Some(5400), None]),
            ("1.5", [Some(1), None, None]),
            ("17520h", [Some(two_years), None, None]),
        ] {
            let times = [parse_duration(text), parse_timeout(text), parse_flow_timeout(text)];
            assert_eq!(times.map(|time| Some(time?.as_secs())), expected, "{text}");
        }
    }

    #[test]
    fn what_is_not_a_time_above_zero_is_refused() {
        for text in ["", "m", "0", "0s", "-5", "5м", "inf", "soon", "9999999999999999999h"] {
            let times = [parse_duration(text), parse_timeout(text), parse_flow_timeout(text)];
            assert_eq!(times, [None; 3], "{text}");
        }
    }
}
