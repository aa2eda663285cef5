use std::collections::BTreeMap;

use proptest::prelude::*;

use super::{Style, check, neighbours};
use crate::requests::{FORM, PATH, of_body, of_head};

/// Each name's values, in order.
type Fields = BTreeMap<Vec<u8>, Vec<Vec<u8>>>;

fn fields() -> impl Strategy<Value = Vec<Fields>> {
    let text = |longest| {
        prop::collection::vec(prop::sample::select(&b"aA41 +%&=\0\xFE\xFF"[..]), 0..=longest)
    };
    let group = |pairs: Vec<(Vec<u8>, Vec<u8>)>| {
        let mut fields = Fields::new();
        pairs.into_iter().for_each(|(name, value)| fields.entry(name).or_default().push(value));
        fields
    };
    neighbours((text(1), text(3))).prop_map(move |lists| lists.into_iter().map(group).collect())
}

fn write(fields: &Fields, style: &mut Style) -> String {
    let mut turns: Vec<_> =
        fields.iter().flat_map(|(name, values)| vec![name; values.len()]).collect();
    style.shuffle(&mut turns);
    let mut left = fields.clone();
    let pair = |name: &Vec<u8>| {
        let value = left.entry(name.clone()).or_default().remove(0);
        escape(name, style) + "=" + &escape(&value, style)
    };
    turns.into_iter().map(pair).collect::<Vec<_>>().join("&")
}

fn escape(bytes: &[u8], style: &mut Style) -> String {
    let spell = |&byte: &u8| match style.below(3) {
        0 if byte == b' ' => "+".to_owned(),
        0 if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        1 => format!("%{byte:02x}"),
        _ => format!("%{byte:02X}"),
    };
    bytes.iter().map(spell).collect()
}

#[test]
fn queries_are_the_same_exactly_when_each_names_values_are() {
    check(fields(), |fields, style| of_head(PATH, &write(fields, style), &[]));
}

#[test]
fn forms_are_the_same_exactly_when_each_names_values_are() {
    check(fields(), |fields, style| of_body(FORM, write(fields, style)));
}
