use num_bigint::BigInt;
use proptest::prelude::*;

use super::{Style, check};
use crate::requests::{JSON, of_body};

/// Every number here is a whole multiple of ten to the minus this.
const SCALE: u32 = 60;

/// A number as written, equal to another by exact arithmetic.
#[derive(Debug)]
struct Number {
    text: String,
    scaled: BigInt,
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.scaled == other.scaled
    }
}

/// `digits` with a point `places` from their end, and an exponent.
fn number(digits: &BigInt, places: usize, exponent: i32) -> Number {
    let padded = format!("{:0>width$}", digits.magnitude().to_string(), width = places + 1);
    let (whole, fraction) = padded.split_at(padded.len() - places);
    let sign = if *digits < BigInt::ZERO { "-" } else { "" };
    let point = if places > 0 { "." } else { "" };
    let power = SCALE.strict_add_signed(exponent - places as i32);
    let exponent = if exponent == 0 { String::new() } else { format!("e{exponent}") };
    Number {
        text: format!("{sign}{whole}{point}{fraction}{exponent}"),
        scaled: digits * BigInt::from(10).pow(power),
    }
}

#[test]
fn numbers_are_the_same_exactly_when_decimal_arithmetic_says_so() {
    let base = prop_oneof![(-20..20_i128), any::<i128>()];
    // Small ranges, so that different spellings often meet at one value.
    let variant = (prop::sample::select(&[1, 1, 1, -1][..]), 0..8_u8, 0..3_u32, 0..3_usize, -2..3);
    let numbers = (base, 0..45_usize, prop::collection::vec(variant, 12)).prop_map(
        |(base, shift, variants)| {
            let spell = |(sign, nudge, zeros, places, exponent): (i32, u8, u32, usize, i32)| {
                let digits = BigInt::from(base) * sign * 10_i32.pow(zeros) + u8::from(nudge == 0);
                let shift = if nudge % 2 == 0 { shift } else { 0 };
                number(&digits, places + shift, exponent + shift as i32)
            };
            variants.into_iter().map(spell).collect()
        },
    );
    check(numbers, |number: &Number, style: &mut Style| {
        let text = number.text.replace("e-", style.pick(&["E-", "E-00"]));
        of_body(JSON, text.replace('e', style.pick(&["e", "E", "e+", "e+0"])))
    });
}
