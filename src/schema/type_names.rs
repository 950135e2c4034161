//! Types as people write them. Every name that is printed can be read back, and so can SQL's.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, IntervalUnit, TimeUnit};
use itertools::Itertools;

use crate::text::{few, option_name};

/// The first name is the one that is printed.
const SIMPLE: &[(&[&str], DataType)] = &[
    (&["null"], DataType::Null),
    (&["boolean", "bool"], DataType::Boolean),
    (&["int8", "tinyint"], DataType::Int8),
    (&["int16", "smallint"], DataType::Int16),
    (&["int32", "integer", "int"], DataType::Int32),
    (&["int64", "bigint", "long"], DataType::Int64),
    (&["uint8", "utinyint"], DataType::UInt8),
    (&["uint16", "usmallint"], DataType::UInt16),
    (&["uint32", "uinteger"], DataType::UInt32),
    (&["uint64", "ubigint"], DataType::UInt64),
    (&["float16"], DataType::Float16),
    (&["float32", "float", "real"], DataType::Float32),
    (&["float64", "double"], DataType::Float64),
    (&["string", "varchar", "text", "utf8", "char"], DataType::Utf8),
    (&["binary", "blob", "bytea", "varbinary"], DataType::Binary),
    (&["date", "date32"], DataType::Date32),
    (&["date64"], DataType::Date64),
    (&["interval"], DataType::Interval(IntervalUnit::MonthDayNano)),
];

const UNITS: [(&str, &str, TimeUnit); 4] = [
    ("s", "0", TimeUnit::Second),
    ("ms", "3", TimeUnit::Millisecond),
    ("us", "6", TimeUnit::Microsecond),
    ("ns", "9", TimeUnit::Nanosecond),
];

/// A type's full name.
pub(crate) fn type_name(data_type: &DataType) -> String {
    spell(data_type, false)
}

/// A type's name for a message, where a struct shows only its first few fields.
pub(crate) fn brief_type(data_type: &DataType) -> String {
    spell(data_type, true)
}

fn spell(data_type: &DataType, brief: bool) -> String {
    use DataType::*;
    let unit =
        |unit: &TimeUnit| UNITS.iter().find(|known| known.2 == *unit).map_or("", |known| known.0);
    let of = |field: &FieldRef| spell(field.data_type(), brief);
    match data_type {
        Utf8View | LargeUtf8 => spell(&Utf8, brief),
        BinaryView | LargeBinary => spell(&Binary, brief),
        Dictionary(_, values) => spell(values, brief),
        FixedSizeBinary(size) => format!("binary({size})"),
        Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => {
            format!("decimal({p},{s})")
        }
        Timestamp(u, None) => format!("timestamp({})", unit(u)),
        Timestamp(u, Some(zone)) => format!("timestamp({}, {zone})", unit(u)),
        Time32(u) | Time64(u) => format!("time({})", unit(u)),
        Duration(u) => format!("duration({})", unit(u)),
        List(item) | LargeList(item) => format!("list<{}>", of(item)),
        FixedSizeList(item, size) => format!("list<{}, {size}>", of(item)),
        Struct(fields) => {
            let mut fields =
                fields.iter().map(|field| format!("{}: {}", option_name(field.name()), of(field)));
            format!("struct<{}>", if brief { few(fields, ", ") } else { fields.join(", ") })
        }
        Map(entries, _) => {
            format!("map<{}>", children(entries.data_type()).iter().map(of).join(", "))
        }
        simple => match SIMPLE.iter().find(|(_, known)| known == simple) {
            Some((names, _)) => names[0].to_owned(),
            None => simple.to_string().to_lowercase(),
        },
    }
}

/// A struct's fields, and none for any other type.
pub(crate) fn children(data_type: &DataType) -> &[FieldRef] {
    match data_type {
        DataType::Struct(fields) => fields,
        _ => &[],
    }
}

pub(super) fn decimal(precision: u8, scale: i8) -> DataType {
    if precision <= 38 {
        DataType::Decimal128(precision, scale)
    } else {
        DataType::Decimal256(precision, scale)
    }
}

pub(super) fn time(unit: TimeUnit) -> DataType {
    if unit <= TimeUnit::Millisecond { DataType::Time32(unit) } else { DataType::Time64(unit) }
}

pub(super) fn map(key: &Field, value: &Field) -> DataType {
    let pair =
        vec![key.clone().with_name("key").with_nullable(false), value.clone().with_name("value")];
    DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
}

/// A cursor over an option's value, which reads names and types.
pub(crate) struct OptionParser<'a> {
    rest: &'a str,
    depth: usize,
}

type Parsed<T> = Result<T, String>;

impl<'a> OptionParser<'a> {
    /// Reads all of `text` as items with commas between them.
    pub fn list<T>(text: &'a str, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut parser = Self { rest: text, depth: 0 };
        let mut items = Vec::new();
        while !parser.rest.trim().is_empty() {
            items.push(item(&mut parser)?);
            if !parser.rest.trim().is_empty() {
                parser.expect(',')?;
            }
        }
        Ok(items)
    }

    pub fn expect(&mut self, mark: char) -> Parsed<()> {
        if self.eat(mark) { Ok(()) } else { Err(self.wanted(&format!("\"{mark}\""))) }
    }

    /// A name that ends at a space, unless it is in double quotes.
    pub fn name(&mut self) -> Parsed<String> {
        self.quoted_or(|c| c.is_whitespace() || ",:".contains(c))
    }

    /// A name that may hold spaces.
    pub fn phrase(&mut self) -> Parsed<String> {
        self.quoted_or(|c| ",=".contains(c))
    }

    pub fn data_type(&mut self) -> Parsed<DataType> {
        self.depth += 1;
        let depth = self.depth;
        let mut data_type = self.unsuffixed()?;
        while self.eat('[') {
            self.depth += 1;
            let size = self.until(|c| c == ']');
            data_type = self.list_of(data_type, size)?;
            self.expect(']')?;
        }
        self.depth = depth - 1;
        Ok(data_type)
    }

    fn unsuffixed(&mut self) -> Parsed<DataType> {
        self.check_depth()?;
        let word = self.until(|c| !c.is_alphanumeric() && c != '_').to_lowercase();
        if matches!(&*word, "list" | "array" | "struct" | "map") {
            return self.nested(&word);
        }
        let mut arguments = Vec::new();
        if self.eat('(') {
            arguments.extend(self.until(|c| c == ')').split(',').map(str::trim));
            self.expect(')')?;
        }
        let unit = || match arguments.first() {
            None => Ok(TimeUnit::Microsecond),
            Some(text) => {
                (UNITS.iter().find(|known| known.0.eq_ignore_ascii_case(text) || known.1 == *text))
                    .map(|known| known.2)
                    .ok_or(format!("\"{text}\" is not one of the units s, ms, us and ns"))
            }
        };
        Ok(match (&*word, &arguments[..]) {
            ("decimal" | "numeric", [precision, scale @ ..]) if scale.len() < 2 => {
                let precision = number(precision, 1..=76)?;
                decimal(
                    precision as u8,
                    number(scale.first().unwrap_or(&"0"), 0..=precision)? as i8,
                )
            }
            ("decimal" | "numeric", _) => {
                return Err("a decimal needs its digits, as in decimal(10,2)".into());
            }
            ("timestamp", [_, zone]) => {
                DataType::Timestamp(unit()?, Some(crate::text::parse_zone(zone)?))
            }
            ("timestamp" | "timestamptz" | "datetime", [] | [_]) => {
                let zoned = word == "timestamptz" || self.eat_words("with time zone");
                self.eat_words("without time zone");
                DataType::Timestamp(unit()?, zoned.then(|| "UTC".into()))
            }
            ("time", [] | [_]) => time(unit()?),
            ("duration", [] | [_]) => DataType::Duration(unit()?),
            ("binary", [size]) => DataType::FixedSizeBinary(number(size, 1..=i32::MAX)?),
            ("", _) => return Err(self.wanted("a type")),
            _ => {
                self.eat_words("precision");
                let known = SIMPLE.iter().find(|(names, _)| names.contains(&&*word));
                known.ok_or(format!("\"{word}\" is not a type"))?.1.clone()
            }
        })
    }

    fn nested(&mut self, word: &str) -> Parsed<DataType> {
        let close = if self.eat('(') { ')' } else { self.expect('<').map(|()| '>')? };
        let data_type = match word {
            "struct" => {
                let mut fields = Vec::new();
                while fields.is_empty() || self.eat(',') {
                    let name = self.name()?;
                    self.eat(':');
                    fields.push(Field::new(name, self.data_type()?, true));
                }
                DataType::Struct(fields.into())
            }
            "map" => {
                let key = Field::new("", self.data_type()?, false);
                self.expect(',')?;
                map(&key, &Field::new("", self.data_type()?, true))
            }
            _ => {
                let item = self.data_type()?;
                let size = if self.eat(',') { self.until(|c| c == close) } else { "" };
                self.list_of(item, size)?
            }
        };
        self.expect(close).map(|()| data_type)
    }

    fn list_of(&self, item: DataType, size: &str) -> Parsed<DataType> {
        self.check_depth()?;
        Ok(match size {
            "" => DataType::new_list(item, true),
            size => DataType::new_fixed_size_list(item, number(size, 1..=i32::MAX)?, true),
        })
    }

    fn check_depth(&self) -> Parsed<()> {
        if self.depth > 65 { Err("a type is nested more than 64 deep".into()) } else { Ok(()) }
    }

    fn quoted_or(&mut self, ends: impl Fn(char) -> bool) -> Parsed<String> {
        if !self.eat('"') {
            let name = self.until(ends);
            return if name.is_empty() { Err(self.wanted("a name")) } else { Ok(name.to_owned()) };
        }
        let mut name = String::new();
        loop {
            let (part, rest) = self.rest.split_once('"').ok_or("a double quote is not closed")?;
            name.push_str(part);
            self.rest = rest;
            let Some(rest) = rest.strip_prefix('"') else {
                return Ok(name);
            };
            name.push('"');
            self.rest = rest;
        }
    }

    fn until(&mut self, ends: impl Fn(char) -> bool) -> &'a str {
        let text = self.rest.trim_start();
        let (taken, rest) = text.split_at(text.find(ends).unwrap_or(text.len()));
        self.rest = rest;
        taken.trim_end()
    }

    fn eat(&mut self, mark: char) -> bool {
        self.rest.trim_start().strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    pub fn eat_words(&mut self, words: &str) -> bool {
        let before = self.rest;
        let found = words
            .split(' ')
            .all(|word| self.until(|c| !c.is_alphabetic()).eq_ignore_ascii_case(word));
        if !found {
            self.rest = before;
        }
        found
    }

    fn wanted(&self, what: &str) -> String {
        match self.rest.trim() {
            "" => format!("expected {what} at the end"),
            rest => format!("expected {what} at \"{}\"", rest.chars().take(20).collect::<String>()),
        }
    }
}

fn number(text: &str, range: std::ops::RangeInclusive<i32>) -> Parsed<i32> {
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.ok_or(format!("\"{text}\" is not a number from {} to {}", range.start(), range.end()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn respell(text: &str) -> Parsed<String> {
        Ok(OptionParser::list(text, OptionParser::data_type)?.iter().map(type_name).join("; "))
    }

    #[test]
    fn sql_names_are_read_and_printed_names_read_back() {
        for (typed, printed) in [
            ("BIGINT", "int64"),
            ("Double Precision", "float64"),
            ("varchar(20)", "string"),
            ("NUMERIC(50, 2)", "decimal(50,2)"),
            ("TIMESTAMP", "timestamp(us)"),
            ("timestamp(9) WITH TIME ZONE", "timestamp(ns, UTC)"),
            ("timestamp(ms, +02:00)", "timestamp(ms, +02:00)"),
            ("INT[3][]", "list<list<int32, 3>>"),
            (
                "STRUCT(a INT, \"b \"\"c\" MAP(TEXT, TIME))",
                "struct<a: int32, \"b \"\"c\": map<string, time(us)>>",
            ),
        ] {
            assert_eq!(respell(typed).as_deref(), Ok(printed));
            assert_eq!(respell(printed).as_deref(), Ok(printed));
        }
    }

    #[test]
    fn mistakes_are_named() {
        assert_eq!(respell("BIGGINT").unwrap_err(), "\"biggint\" is not a type");
        assert_eq!(respell("decimal(3,4)").unwrap_err(), "\"4\" is not a number from 0 to 3");
        assert!(respell(&"list<".repeat(100_000)).unwrap_err().contains("64 deep"));
        assert!(respell(&format!("int{}", "[]".repeat(100_000))).unwrap_err().contains("64 deep"));
    }
}
