//! The 8-bit float E4M3: a sign, four exponent bits and three fraction bits.

pub(crate) const SMALLEST: f64 = 1.0 / 512.0;
const SIGN: u8 = 0x80;
const NAN: u8 = 0x7f;
const LARGEST: f64 = 448.0;

pub(crate) fn decode(bits: u8) -> f64 {
    let (exponent, fraction) = (bits >> 3 & 0xf, u32::from(bits & 7));
    let size = match exponent {
        _ if bits & NAN == NAN => f64::NAN,
        0 => f64::from(fraction) * SMALLEST,
        _ => f64::from((8 + fraction) << (exponent - 1)) * SMALLEST,
    };
    if bits & SIGN == 0 { size } else { -size }
}

/// To nearest, with ties to even. What is too large saturates.
pub(crate) fn encode(value: f64) -> u8 {
    if value.is_nan() {
        return NAN;
    }
    let units = value.abs().min(LARGEST) / SMALLEST;
    let shift = (units as u32 >> 3).max(1).ilog2();
    let steps = (units / f64::from(1 << shift)).round_ties_even();
    (8 * shift as u8 + steps as u8) | if value.is_sign_negative() { SIGN } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_value_round_trips_and_ties_go_to_even() {
        assert_eq!([0x38, 0x7e, 0x81].map(decode), [1.0, 448.0, -SMALLEST]);
        for bits in (0..=u8::MAX).filter(|bits| bits & NAN != NAN) {
            assert_eq!(encode(decode(bits)), bits);
        }
        assert_eq!(
            [17.0, 19.0, 31.5].map(encode).map(decode),
            [16.0, 20.0, 32.0]
        );
    }
}
