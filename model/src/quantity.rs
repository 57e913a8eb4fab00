//! Rates, durations and counts as people type them.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::limits;
use crate::mistake::Mistake;

const MILLION: u64 = 1_000_000;

/// Arrivals per unit of time, exact for any decimal of up to six places per second, minute or hour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rate {
    millionths_per_hour: u64,
}

impl Rate {
    pub const ZERO: Self = Self::per_second(0);
    pub const MAX: Self = Self::per_second(limits::RATE_PER_S);
    /// The product of [`Rate::ticks`] and nanoseconds that makes one arrival.
    pub(crate) const TICK_NANOS_PER_ARRIVAL: u128 = 3600 * MILLION as u128 * 1_000_000_000;

    pub const fn per_second(count: u64) -> Self {
        Self { millionths_per_hour: count.saturating_mul(3600 * MILLION) }
    }

    /// To six places.
    pub fn nearest(per_second: f64) -> Self {
        Self { millionths_per_hour: ((per_second * MILLION as f64).round() as u64).saturating_mul(3600) }.min(Self::MAX)
    }

    pub fn as_per_second(self) -> f64 {
        self.millionths_per_hour as f64 / (3600 * MILLION) as f64
    }

    pub(crate) fn ticks(self) -> u128 {
        self.millionths_per_hour.into()
    }

    pub(crate) fn tenth(self) -> Self {
        Self { millionths_per_hour: self.millionths_per_hour / 10 }
    }
}

impl FromStr for Rate {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        let not_a_rate = || Mistake::new(format!("`{text}` is not a rate"), "Write it like 50, 0.5/s or 600/m.");
        let spelt = text.trim().to_lowercase().replace("rps", "/s").replace("qps", "/s").replace("rpm", "/m");
        let (number, unit) = spelt.split_once('/').unwrap_or((&spelt, "s"));
        let units_per_hour = match unit.trim() {
            "s" | "sec" | "second" => 3600,
            "m" | "min" | "minute" => 60,
            "h" | "hour" => 1,
            _ => return Err(not_a_rate()),
        };
        u64::try_from(parse_millionths(number).ok_or_else(not_a_rate)?.saturating_mul(units_per_hour))
            .ok()
            .map(|millionths_per_hour| Self { millionths_per_hour })
            .filter(|rate| *rate <= Self::MAX)
            .ok_or_else(|| Mistake::new(format!("`{text}` is too high a rate"), format!("The limit is {}.", Self::MAX)))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (per_hour, unit) = [(3600, "s"), (60, "m")]
            .into_iter()
            .find(|(per_hour, _)| self.millionths_per_hour.is_multiple_of(*per_hour))
            .unwrap_or((1, "h"));
        write!(f, "{}/{unit}", (self.millionths_per_hour / per_hour) as f64 / MILLION as f64)
    }
}

/// A decimal of up to six places, in millionths. Commas may only group thousands, so that `1,5` is not read as 15.
pub fn parse_millionths(text: &str) -> Option<u128> {
    let text = text.trim().replace('_', "");
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let mut groups = whole.split(',');
    let leading = groups.next()?;
    let grouped_well = !whole.contains(',')
        || ((1..=3).contains(&leading.len()) && !leading.starts_with('0') && groups.all(|group| group.len() == 3));
    let digits = format!("{}{fraction:0<6}", whole.replace(',', ""));
    let is_decimal = !(whole.is_empty() && fraction.is_empty()) && digits.bytes().all(|byte| byte.is_ascii_digit());
    (grouped_well && is_decimal && fraction.len() <= 6).then(|| digits.parse().unwrap_or(u128::MAX))
}

pub fn parse_count(text: &str) -> Result<u64, Mistake> {
    let millionths = parse_millionths(text)
        .filter(|_| !text.contains('.'))
        .ok_or_else(|| Mistake::new(format!("`{text}` is not a whole number"), "Write it like 200."))?;
    u64::try_from(millionths / u128::from(MILLION))
        .ok()
        .filter(|count| *count <= limits::INSTANCES)
        .ok_or_else(|| Mistake::new(format!("`{text}` is too many"), format!("The limit is {}.", limits::INSTANCES)))
}

/// A count from 1 to `most`.
pub fn parse_count_up_to<Count: TryFrom<u64> + PartialOrd + fmt::Display>(
    text: &str,
    most: Count,
) -> Result<Count, Mistake> {
    let count = Some(parse_count(text)?).filter(|count| *count > 0).and_then(|count| Count::try_from(count).ok());
    count
        .filter(|count| *count <= most)
        .ok_or_else(|| Mistake::new(format!("`{text}` is out of range"), format!("Use 1 to {most}.")))
}

pub fn parse_duration(text: &str) -> Result<Duration, Mistake> {
    match humantime::parse_duration(text.trim()).or_else(|_| humantime::parse_duration(&text.trim().to_lowercase())) {
        Ok(duration) if duration <= limits::DURATION => Ok(duration),
        Ok(_) => Err(Mistake::new(format!("`{text}` is too long"), "The limit is 30 days; minutes are a small m.")),
        Err(_) if parse_millionths(text).is_some() => {
            Err(Mistake::new(format!("`{text}` has no unit"), format!("Write {text}s, {text}ms or {text}m.")))
        }
        Err(_) => Err(Mistake::new(format!("`{text}` is not a duration"), "Write it like 500ms, 1.5s or 1m30s.")),
    }
}

/// A duration in the form that [`parse_duration`] reads.
pub fn show_duration(duration: Duration) -> String {
    if duration.subsec_nanos() != 0 && (1..60).contains(&duration.as_secs()) {
        return format!("{duration:?}");
    }
    humantime::format_duration(duration).to_string().replace(' ', "")
}

/// Nanoseconds since the measured duration began. The warm-up lies at negative offsets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Offset(pub i64);

impl Offset {
    pub const ZERO: Self = Self(0);
    /// Before any other.
    pub const EVER: Self = Self(i64::MIN);
    pub const NEVER: Self = Self(i64::MAX);
    const SECOND: i64 = 1_000_000_000;

    pub fn from_seconds(seconds: i64) -> Self {
        Self(seconds.saturating_mul(Self::SECOND))
    }

    #[inline]
    pub fn of(instant: Instant, origin: Instant) -> Self {
        match instant.checked_duration_since(origin) {
            Some(after) => Self::ZERO + after,
            None => Self::ZERO - (origin - instant),
        }
    }

    pub fn instant(self, origin: Instant) -> Option<Instant> {
        origin.checked_add(self.since(Self::ZERO))?.checked_sub(Self::ZERO.since(self))
    }

    /// The whole second that this offset lies in.
    pub fn second(self) -> i64 {
        self.0.div_euclid(Self::SECOND)
    }

    /// The time from `earlier` to this offset, or zero if it is not earlier.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0).max(0) as u64)
    }
}

fn nanos(duration: Duration) -> i64 {
    i64::try_from(duration.as_nanos()).unwrap_or(i64::MAX)
}

impl Add<Duration> for Offset {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(nanos(duration)))
    }
}

impl Sub<Duration> for Offset {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(nanos(duration)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_read_as_typed() {
        for (typed, shown) in [
            ("50", "50/s"),
            ("600/m", "10/s"),
            ("20 /s", "20/s"),
            ("1,000", "1000/s"),
            (".5", "0.5/s"),
            ("1.1/s", "1.1/s"),
            ("1/min", "1/m"),
            ("0", "0/s"),
            ("20 RPS", "20/s"),
        ] {
            assert_eq!(typed.parse::<Rate>().unwrap().to_string(), shown);
        }
    }

    #[test]
    fn what_is_no_rate_is_refused() {
        let huge = "9".repeat(60);
        for typed in ["", ".", "fast", "-1", "1e3", "NaN", "1,5", "0,500", "5/d", "1.0000001", "200000000", &huge] {
            assert!(typed.parse::<Rate>().is_err(), "{typed}");
        }
    }

    #[test]
    fn durations_read_back_what_they_show() {
        for typed in ["1m30s", "1.5s", "1.281s", "250ms", "2h", "0s"] {
            assert_eq!(show_duration(parse_duration(typed).unwrap()), typed);
        }
        assert_eq!(parse_duration("10").unwrap_err().cause, "`10` has no unit");
        assert!(parse_duration("1M").is_err());
        assert_eq!(parse_duration("1H 30S"), parse_duration("1h30s"));
    }

    #[test]
    fn counts_are_whole_and_unambiguous() {
        assert_eq!(parse_count("1,000"), Ok(1000));
        assert!(parse_count("1.000").is_err());
        assert_eq!(
            ["0", "1,000", "1,001", "70000"].map(|text| parse_count_up_to(text, 1000u16).ok()),
            [None, Some(1000), None, None]
        );
    }
}
