//! Text for and from people: the wording that messages share, and sizes and zones as they are typed.

mod redact;

use std::fmt::Display;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use itertools::Itertools;

pub(crate) use self::redact::redact;

/// The most names that a message lists. It counts the rest.
pub(crate) const MOST_NAMES: usize = 5;

/// `1234567` as `1,234,567`.
pub(crate) fn thousands(number: u64) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev();
    groups.map(String::from_utf8_lossy).join(",")
}

/// `1 file` or `2,000 files`.
pub(crate) fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    let plural = if number == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", thousands(number))
}

/// `1.5 MB`, in powers of ten.
pub(crate) fn size(bytes: u64) -> String {
    match bytes.max(1).ilog(1000).min(4) {
        0 => count(bytes, "byte"),
        power => format!(
            "{:.1} {}B",
            bytes as f64 / 1000f64.powi(power as i32),
            ["k", "M", "G", "T"][power as usize - 1]
        ),
    }
}

/// Reads `500MB` in powers of ten, or `2GiB` in powers of two.
pub(crate) fn parse_size(text: &str) -> Result<u64, String> {
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) =
        lower.split_at(lower.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(lower.len()));
    let unit = unit.strip_suffix('b').unwrap_or(unit);
    let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1000f64), |prefix| (prefix, 1024.0));
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == prefix);
    let bytes = number
        .trim()
        .parse::<f64>()
        .ok()
        .zip(power)
        .map(|(number, power)| number * base.powi(power as i32));
    bytes
        .filter(|bytes| *bytes >= 1.0)
        .map(|bytes| bytes as u64)
        .ok_or(format!("\"{text}\" is not a size such as 500MB or 2GiB"))
}

/// A zone's name as Arrow knows it.
pub(crate) fn parse_zone(text: &str) -> Result<Arc<str>, String> {
    let name = if text.trim().eq_ignore_ascii_case("utc") { "UTC" } else { text.trim() };
    match name.parse::<Tz>() {
        Ok(_) => Ok(name.into()),
        Err(_) => Err(format!("\"{text}\" is not a time zone such as UTC, Asia/Tokyo or +02:00")),
    }
}

/// The first few of `items`, and how many more there are.
pub(crate) fn few<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(MOST_NAMES).join(separator);
    match items.count() {
        0 => shown,
        rest => format!("{shown}{separator}and {} more", thousands(rest as u64)),
    }
}

/// The few of `names` that `typed` most plausibly stands for, best first.
pub(crate) fn nearest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let typed = typed.to_lowercase();
    let reach = 1 + typed.len() / 3;
    let scored = names.into_iter().filter_map(|name| {
        let lower = name.to_lowercase();
        let near = lower.len().abs_diff(typed.len()) <= reach;
        let distance = near.then(|| strsim::osa_distance(&typed, &lower));
        let inside = (typed.len() > 2 && lower.contains(&typed)).then_some(reach);
        Some((distance.filter(|d| *d <= reach).or(inside)?, name))
    });
    let best = scored.k_smallest(3).map(|(_, name)| name.to_owned());
    best.dedup().collect()
}

/// A closing line that suggests `names`, or nothing if there are none.
pub(crate) fn suggestion(names: &[String]) -> String {
    if names.is_empty() {
        return String::new();
    }
    let quoted = names.iter().map(|name| format!("\"{name}\""));
    format!("\n  hint: did you mean {}?", quoted.format(" or "))
}

/// `name` as an option's value spells it: in double quotes unless it is a plain word or path.
pub(crate) fn option_name(name: &str) -> String {
    let plain = |c: char| c.is_alphanumeric() || c == '_' || c == '.';
    if !name.is_empty() && name.chars().all(plain) {
        name.to_owned()
    } else {
        format!("\"{}\"", name.replace('"', "\"\""))
    }
}

/// `name => 'value'`, ready to paste into SQL.
pub(crate) fn option(name: &str, value: &str) -> String {
    format!("{name} => '{}'", value.replace('\'', "''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_lists_are_counted() {
        assert_eq!(few(1..=2, ", "), "1, 2");
        assert_eq!(few(1..=2005, ", "), "1, 2, 3, 4, 5, and 2,000 more");
    }

    #[test]
    fn only_near_names_are_suggested() {
        let names = ["amount", "Amounts", "country", "total_amount"];
        assert_eq!(nearest("amuont", names), ["amount", "Amounts"]);
        assert!(nearest("zip", names).is_empty());
    }
}
