//! Numbers with a decimal point or a decimal comma, and perhaps with their thousands marked.

use serde_json::Value;

/// What a file's unambiguous numbers say about one such as `1,234`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Notation {
    decimal_point: bool,
    decimal_comma: bool,
    grouping_comma: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    NotANumber,
    /// Its mark may be a decimal one or stand between thousands.
    Ambiguous,
}

impl Notation {
    pub fn of(cells: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let mut notation = Self::default();
        for cell in cells {
            let cell = cell.as_ref();
            match readings(cell) {
                [Some(_), None] => {
                    notation.decimal_point |= cell.contains('.');
                    notation.grouping_comma |= cell.contains(',');
                }
                [None, Some(_)] => notation.decimal_comma = true,
                _ => {}
            }
        }
        notation
    }

    /// Semicolons hint at decimal commas, so there `1.234` needs another number's word.
    pub fn between_semicolons(self) -> Self {
        let is_open = !(self.decimal_point || self.decimal_comma || self.grouping_comma);
        Self {
            decimal_point: self.decimal_point || is_open,
            decimal_comma: self.decimal_comma || is_open,
            ..self
        }
    }

    pub fn number(self, cell: &str) -> Result<f64, Doubt> {
        let has_point = self.decimal_point || self.grouping_comma;
        match readings(cell) {
            [None, None] => Err(Doubt::NotANumber),
            [Some(only), None] | [None, Some(only)] => Ok(only),
            [Some(one), Some(other)] if one == other => Ok(one),
            [_, Some(by_comma)] if self.decimal_comma && !has_point => Ok(by_comma),
            [Some(by_point), _]
                if !self.decimal_comma && (self.grouping_comma || !cell.contains(',')) =>
            {
                Ok(by_point)
            }
            _ => Err(Doubt::Ambiguous),
        }
    }

    /// A parameter's value: a number, a list, a truth value or text.
    pub fn value(self, cell: &str) -> Value {
        let number = match self.number(cell) {
            // Parameters are counts, which have no decimals.
            Err(Doubt::Ambiguous) => readings(cell).into_iter().flatten().reduce(f64::max),
            number => number.ok(),
        };
        match number {
            Some(number) => exact(number).map_or(number.into(), Value::from),
            None => serde_json::from_str(&cell.to_lowercase()).unwrap_or_else(|_| cell.into()),
        }
    }
}

/// A count has no decimals, so `1.024` is clear. With an exponent it must have every digit.
pub fn count(cell: &str) -> Option<u64> {
    if let Some((mantissa, exponent)) = cell.split_once(['E', 'e']) {
        let (_, decimals) = mantissa.split_once(['.', ',']).unwrap_or_default();
        if decimals.len() < exponent.parse().ok()? {
            return None;
        }
    }
    readings(cell).into_iter().flatten().filter_map(exact).max()
}

fn exact(number: f64) -> Option<u64> {
    (number as u64 as f64 == number).then_some(number as u64)
}

/// With a decimal point, and with a decimal comma.
fn readings(cell: &str) -> [Option<f64>; 2] {
    [('.', ','), (',', '.')].map(|(decimal, grouping)| {
        let (whole, decimals) = cell.split_once(decimal).unwrap_or((cell, ""));
        let marks = [grouping, ' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}'];
        let groups: Vec<&str> = whole.split(marks).collect();
        let is_digits = |group: &&str| group.bytes().all(|byte| byte.is_ascii_digit());
        let is_grouped_well = (1..=3).contains(&groups[0].len())
            && !groups[0].starts_with('0')
            && groups[1..].iter().all(|group| group.len() == 3)
            && groups.iter().all(is_digits);
        let point = if decimals.is_empty() { "" } else { "." };
        let number = (groups.concat() + point + decimals).parse::<f64>().ok();
        number.filter(|number| number.is_finite() && (groups.len() == 1 || is_grouped_well))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_is_whole_and_has_all_its_digits() {
        for spelled in ["1000", "1.000", "1,000", "1'000", "1.000,00", "1,000E+03"] {
            assert_eq!(count(spelled), Some(1000), "{spelled}");
        }
        for spelled in ["", "-1", "1.5", "1.00E+03", "1.0005E+03", "10 00"] {
            assert_eq!(count(spelled), None, "{spelled}");
        }
    }

    #[test]
    fn a_doubtful_mark_is_settled_by_the_other_numbers_or_refused() {
        for (cell, other, expected) in [
            ("12,5", "", Ok(12.5)),
            ("0,461", "", Ok(0.461)),
            ("1.234,5", "", Ok(1234.5)),
            ("1\u{a0}234,5", "", Ok(1234.5)),
            ("1,234.5", "", Ok(1234.5)),
            ("1,07E+09", "", Ok(1.07e9)),
            ("1.234", "", Ok(1.234)),
            ("1.234", "2,5", Ok(1234.0)),
            ("1,234", "2,5", Ok(1.234)),
            ("1,234", "2,500.1", Ok(1234.0)),
            ("1,234", "2.5", Err(Doubt::Ambiguous)),
            ("1,234", "", Err(Doubt::Ambiguous)),
            ("1,23,4", "", Err(Doubt::NotANumber)),
            ("inf", "", Err(Doubt::NotANumber)),
        ] {
            assert_eq!(Notation::of([other]).number(cell), expected, "{cell}");
        }
    }
}
