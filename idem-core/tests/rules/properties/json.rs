use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::select;

use super::{Style, check, neighbours};
use crate::requests::{JSON, of_body};

#[derive(Clone, Debug, PartialEq)]
enum Value {
    Word(&'static str),
    Integer(i8),
    Text(String),
    Array(Vec<Value>),
    Object(BTreeMap<String, Value>),
}

/// Pieces that look like syntax or tags, share prefixes, or make an object too long to keep inline.
fn texts() -> impl Strategy<Value = String> + Clone {
    let pieces = &["a", "s", "n", "#", "1", "\"", "\\", "\0", "\n", "ÿ", "😀", "{", "prefixed"][..];
    let piece =
        prop_oneof![40 => select(pieces).prop_map(String::from), 1 => Just("x".repeat(1015))];
    prop::collection::vec(piece, 0..3).prop_map(|pieces| pieces.concat())
}

fn values() -> BoxedStrategy<Value> {
    let leaf = prop_oneof![
        select(&["null", "true", "false"][..]).prop_map(Value::Word),
        (-1..12_i8).prop_map(Value::Integer),
        texts().prop_map(Value::Text),
    ];
    let tree = leaf.prop_recursive(3, 8, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::Array),
            prop::collection::btree_map(texts(), inner, 0..4).prop_map(Value::Object),
        ]
    });
    tree.boxed()
}

fn write(value: &Value, style: &mut Style) -> String {
    let text = match value {
        Value::Word(word) => (*word).to_owned(),
        Value::Integer(number) => format!("{number}{}", style.pick(&["", ".0", "e0", ".00E+0"])),
        Value::Text(text) => quote(text, style),
        Value::Array(elements) => {
            let elements: Vec<_> = elements.iter().map(|element| write(element, style)).collect();
            format!("[{}]", elements.join(","))
        }
        Value::Object(members) => {
            let member =
                |(name, value): (&String, _)| quote(name, style) + ":" + &write(value, style);
            let mut members: Vec<_> = members.iter().map(member).collect();
            style.shuffle(&mut members);
            format!("{{{}}}", members.join(","))
        }
    };
    let [before, after] = [(); 2].map(|()| style.pick(&["", "", " ", "\r\n\t"]));
    format!("{before}{text}{after}")
}

fn quote(text: &str, style: &mut Style) -> String {
    let mut quoted = String::from('"');
    for letter in text.chars() {
        match (letter, style.below(3)) {
            ('"' | '\\', 1..) => quoted.extend(['\\', letter]),
            ('\n', 1..) => quoted.push_str("\\n"),
            (' '.., 1..) => quoted.push(letter),
            _ => quoted.extend(
                letter.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")),
            ),
        }
    }
    quoted + "\""
}

#[test]
fn documents_are_the_same_exactly_when_their_values_are() {
    let documents = neighbours((texts(), values())).prop_map(|lists| {
        let shapes = |members: Vec<(String, Value)>| {
            let flat =
                members.iter().flat_map(|(name, value)| [Value::Text(name.clone()), value.clone()]);
            [Value::Array(flat.collect()), Value::Object(members.into_iter().collect())]
        };
        lists.into_iter().flat_map(shapes).collect()
    });
    check(documents, |value, style| of_body(JSON, write(value, style)));
}
