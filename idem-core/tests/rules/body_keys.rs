//! A body that shows a key is honoured or refused, and one that does not is let through.

use bytes::Bytes;
use idem_core::{Body, Key, KeyError, Reading, Selection};

use crate::requests::*;

const FIELD: &str = "idempotencyKey";
const ALL_TYPES: [&str; 6] = [JSON, FORM, MULTIPART, "text/plain", "application/xml", ""];

/// `KEY` stands for the field's name.
fn reading(content_type: &str, body: &str) -> Reading {
    read(content_type, body.replace("KEY", FIELD), Some(FIELD), &Selection::default())
}

#[track_caller]
fn assert_key(
    content_type: &str,
    bodies: &[impl AsRef<str>],
    expected: Result<Option<Key>, KeyError>,
) {
    for body in bodies.iter().map(AsRef::as_ref) {
        assert_eq!(reading(content_type, body).key, expected, "{body:?} as {content_type:?}");
    }
}

fn single(parameters: &str) -> String {
    multipart(&[part(parameters, "k")])
}

#[test]
fn a_key_in_json_is_honoured_whatever_the_label() {
    let bodies = [
        r#"{"a":{"KEY":"x"},"KEY":"k"}"#,
        r#"{"idempotency\u004bey":"\u006b"}"#,
        "\u{feff} \n{\"KEY\":\"k\"}",
        r#"{"a":1,"a":2,"KEY":"k"}"#,
        &format!(r#"{{"a":{},"KEY":"k"}}"#, "9".repeat(5000)),
    ];
    for content_type in ALL_TYPES {
        assert_key(content_type, &bodies, Ok(Some(key("k"))));
    }
}

#[test]
fn a_key_in_a_form_is_honoured() {
    let bodies = ["a=1&KEY=k", "idempotency%4Bey=%6B", "KEY[]=x&KEY=k", r#"{"a":"&KEY=k&"}"#];
    assert_key(FORM, &bodies, Ok(Some(key("k"))));
}

#[test]
fn a_key_in_a_part_is_honoured() {
    let parameters = [r#"name="KEY""#, "name=KEY\r\nContent-Type: text/plain"];
    assert_key(MULTIPART, &parameters.map(single), Ok(Some(key("k"))));
}

#[test]
fn a_key_is_found_even_where_a_selection_leaves_its_field_out() {
    let mut selection = Selection::default();
    selection.only("/amount").unwrap();
    selection.ignore("/key").unwrap();
    assert_eq!(read(JSON, r#"{"key":"k"}"#, Some("key"), &selection).key, Ok(Some(key("k"))));
}

#[test]
fn the_keys_field_is_not_compared_so_the_key_can_move_to_the_header() {
    let a = part("name=a", "1");
    for (content_type, with, without) in [
        (JSON, r#"{"KEY":"k","a":1}"#, r#"{"a":1}"#),
        (JSON, r#"{"KEY":null,"a":1}"#, r#"{"a":1}"#),
        (FORM, "KEY=k&a=1", "a=1"),
        (MULTIPART, &multipart(&[&part("name=KEY", "k"), &a]), &multipart(&[&a])),
    ] {
        assert_eq!(reading(content_type, with).meaning, reading(content_type, without).meaning);
    }
}

#[test]
fn on_a_route_without_a_key_field_it_is_a_field_like_any_other() {
    for body in [r#"{"idempotencyKey":"k"}"#, r#"{"idempotencyKey":1}"#, "{"] {
        assert_eq!(read(JSON, body, None, &Selection::default()).key, Ok(None));
        assert_ne!(of_body(JSON, body), of_body(JSON, "{}"));
    }
}

#[test]
fn a_body_without_the_field_has_no_key() {
    for content_type in ALL_TYPES {
        assert_key(content_type, &["", "{}", "[1]"], Ok(None));
    }
    let json =
        [r#"{"KEY":null}"#, r#"{"a":{"KEY":"k"}}"#, r#"{"a":"KEY"}"#, r#"[{"KEYs":1}]"#, "7"];
    assert_key(JSON, &json, Ok(None));
    let forms = [
        "a=KEY",
        "metadata[KEY]=k",
        "a%5B0%5D%5BKEY%5D=k",
        "dirección.KEY=k",
        "old_KEY=k&KEY2=k",
        "return_url=%2Fdone%3FKEY%3Dk",
        "note=send+%22KEY%22%0A",
    ];
    assert_key(FORM, &forms, Ok(None));
    let uploads = [
        single(r#"name="metadata[KEY]""#),
        single(r#"name=file; filename="KEY""#),
        multipart(&[part("name=file", "{\"KEY\":\"k\"}\0")]),
    ];
    assert_key(MULTIPART, &uploads, Ok(None));
}

#[test]
fn a_short_field_name_is_not_seen_inside_other_words() {
    for (content_type, body) in [(FORM, "monkey=1&api_key=2&key-id=3"), (JSON, r#"["keyboard"]"#)] {
        assert_eq!(read(content_type, body, Some("key"), &Selection::default()).key, Ok(None));
    }
}

#[test]
fn a_field_that_is_no_valid_key_is_refused() {
    let long = "k".repeat(256);
    for (text, error) in
        [("", KeyError::Empty), ("a b", KeyError::Character), (&long, KeyError::TooLong)]
    {
        assert_key(JSON, &[format!(r#"{{"KEY":"{text}"}}"#)], Err(error));
        assert_key(FORM, &[format!("KEY={text}")], Err(error));
        assert_key(MULTIPART, &[multipart(&[part("name=KEY", text)])], Err(error));
    }
    let values = ["17", "true", r#"["k"]"#, "{}"];
    assert_key(JSON, &values.map(|value| format!(r#"{{"KEY":{value}}}"#)), Err(KeyError::NotText));
}

#[test]
fn a_field_given_twice_is_refused_even_if_both_agree() {
    let json = [r#"{"KEY":"k","KEY":"k"}"#, r#"{"KEY":"k","idempotency\u004bey":null}"#];
    assert_key(JSON, &json, Err(KeyError::Repeated));
    assert_key(FORM, &["KEY=k&KEY=k"], Err(KeyError::Repeated));
    let twice = multipart(&[part("name=KEY", "k"), part("name=KEY", "k")]);
    assert_key(MULTIPART, &[twice], Err(KeyError::Repeated));
}

#[test]
fn a_key_in_any_other_shape_is_refused_whatever_the_label() {
    let too_deep = format!(r#"{{"KEY":"k","a":{}{}}}"#, "[".repeat(128), "]".repeat(128));
    let bodies = [
        r#"{"KEY":"k","#,
        r#"{"idempotency\u004bey":"k","#,
        r#"{"KEY":"k","a":"\ud800"}"#,
        "{}\n{\"KEY\":\"k\"}",
        "{a:'x=1',KEY:'k'}",
        r#"[{"KEY":"k"}]"#,
        r#"[{"idempotency\u004bey":"k"}]"#,
        r#""{\"KEY\":\"k\"}""#,
        r#""{\"idempotency\\u004bey\":\"k\"}""#,
        "%7B%22KEY%22%3A%22k%22%7D",
        r#"<?xml version="1.0"?><KEY>k</KEY>"#,
        "a: 1\nKEY: k",
        "a=1;KEY=k",
        "a=1\nKEY=k",
        "?KEY=k",
        "\u{feff}KEY=k",
        "KEY[]=k",
        "KEY%5B0%5D=k",
        "[KEY]=k",
        &single("name=KEY").replace("--b", "--other"),
        &too_deep,
    ];
    for content_type in ALL_TYPES {
        assert_key(content_type, &bodies, Err(KeyError::UnreadableBody));
    }
}

#[test]
fn a_key_in_utf_16_or_utf_32_is_refused_whatever_the_label() {
    for text in
        [r#"{"idempotencyKey":"k"}"#, "\u{feff}{\"idempotencyKey\":\"k\"}", "idempotencyKey=k"]
    {
        let encodings: [Vec<u8>; 3] = [
            text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            text.chars().flat_map(|letter| u32::from(letter).to_le_bytes()).collect(),
        ];
        for bytes in &encodings {
            for content_type in ALL_TYPES {
                let reading = read(content_type, bytes, Some(FIELD), &Selection::default());
                assert_eq!(reading.key, Err(KeyError::UnreadableBody), "{text} as {content_type}");
            }
        }
    }
}

#[test]
fn a_key_that_only_some_multipart_parsers_would_see_is_refused() {
    let (keyed, other) = (single("name=KEY"), single("name=a"));
    let bodies = [
        single("name*=UTF-8''KEY"),
        single(r#"filename="a; name=KEY; b"; name=file"#),
        single(r#"NAME = "KEY""#),
        single(r#"filename="a\"; name=b"; name="KEY""#),
        single(r#"name="idempotency%4Bey""#),
        single(r#"name="idempotency\Key""#),
        single("name='KEY'"),
        single(r#"name="KEY[]""#),
        single("name=a; name=KEY"),
        single("name=KEY\r\nContent-Disposition: form-data; name=a"),
        single("\r\n name=KEY"),
        multipart(&["Content-Type: application/json\r\n\r\n{\"KEY\":\"k\"}"]),
        multipart(&[format!("\r\n{}", part("name=KEY", "k"))]),
        keyed.replace("\r\n", "\n"),
        keyed.replace("--b--", ""),
        format!("{other}{keyed}"),
        format!("KEY=k\r\n{other}"),
    ];
    assert_key(MULTIPART, &bodies, Err(KeyError::UnreadableBody));
}

#[test]
fn a_body_that_cannot_be_read_is_refused_since_it_may_hold_a_key() {
    for (content_type, body) in [(JSON, "{"), (JSON, " "), ("text/plain", "a"), (MULTIPART, "a")] {
        assert_key(content_type, &[body], Err(KeyError::UnreadableBody));
    }
    for (bytes, expected) in [("{}", Err(KeyError::EncodedBody)), ("", Ok(None))] {
        let body = Body { bytes: &Bytes::from(bytes), content_type: JSON, encoded: true };
        assert_eq!(body.read(Some(FIELD), &Selection::default()).key, expected);
    }
}
