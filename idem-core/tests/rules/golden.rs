//! Stored formats. A change here turns every retry during a deploy into a mismatch or a second run.
//!
//! The expected values were computed from the description of each format, by a separate program.

use idem_core::{Fingerprint, RecordId, derived_key, stable_key};

use crate::requests::{
    FORM, JSON, MULTIPART, PATH, multipart, of_body, of_head, of_selected, part, scoped_key,
};

#[track_caller]
fn pin(Fingerprint(actual): Fingerprint, expected: &str) {
    assert_eq!(hex::encode(actual), expected);
}

#[test]
fn the_record_id_is_pinned() {
    assert_eq!(
        hex::encode(scoped_key().record_id().0),
        "f2f92d7507ccbde11a817b3daf5ac4ba3254cebde1f7c0966a89e31660f9f725"
    );
}

#[test]
fn a_raw_fingerprint_is_pinned_with_a_short_and_a_long_length() {
    pin(
        of_body("text/plain", "hello"),
        "b833f0cae1f00650edd61b743eba04a4c2ac9db3e8a72a07b58c5582f34dc9ac",
    );
    pin(
        of_body("text/plain", "x".repeat(255)),
        "6b1c3049643204ef0f8ad3720c64f4df4b262d50d01363ff11aac67bf630ac8e",
    );
}

#[test]
fn a_json_fingerprint_is_pinned() {
    let json = r#"{"tags": [true, false, null, 0, -100, {}], "note": "é", "amount": 10.50}"#;
    pin(of_body(JSON, json), "e1051f678668d0d29f0a92b7516aca72ae5c65c427ab611344b88ae36de9e16a");
}

#[test]
fn a_json_fingerprint_is_pinned_on_both_sides_of_the_inline_limit() {
    let of_note = |len| of_body(JSON, format!(r#"{{"note": "{}", "a": 1}}"#, "x".repeat(len)));
    pin(of_note(1012), "b1db1e94da5b4465790823304510afdcfb4dbe73b9ddad5ad4a910ec79b35db3");
    pin(of_note(1013), "7b95a17ca8b9b391d44f819b552f7eb400feef2ed0a6a6d1340c1584f1ca0cfa");
}

#[test]
fn a_fingerprint_of_selected_fields_is_pinned() {
    let json = r#"{"items": ["a", "b", "c"], "customer": {"name": "Ana", "id": 7}, "try": 2}"#;
    pin(
        of_selected(&["/customer", "/items/1"], &["/customer/name"], json),
        "af4505b1bc7633f2602ad493c799a2e22ed7965a7bb64c0f93ca226c7d97df40",
    );
}

#[test]
fn a_form_fingerprint_is_pinned() {
    pin(
        of_body(FORM, "b=2&a=x+y&b=%FF"),
        "7592d0e94010de3b4f554c8536d3161c472400fb823f905269e866c242f61526",
    );
}

#[test]
fn a_multipart_fingerprint_is_pinned() {
    let file = part("name=\"file\"; filename=\"a.txt\"\r\nContent-Type: text/plain", "hello");
    pin(
        of_body(MULTIPART, multipart(&[file])),
        "70059b11a95a103fb5ced6dc381fd6e5219475885cabef3cad8bcd79d218911c",
    );
}

#[test]
fn a_query_fingerprint_is_pinned() {
    pin(
        of_head(PATH, "b=2&a=x+y&b=1", &[]),
        "b95774a5cc9337dfbdeff7575d74405d9aa76e9d0ad3aaf69016487f08e4f56b",
    );
}

#[test]
fn a_fingerprint_with_headers_is_pinned() {
    pin(
        of_head(PATH, "", &[("x-account", b"acme"), ("x-account", b"\xFF")]),
        "0697bbcf961b76a450582e869547a496ca45fcc97eec9cde0ad89c69ace6cf3b",
    );
}

#[test]
fn the_derived_key_is_pinned() {
    assert_eq!(
        derived_key(RecordId([1; 32]), Fingerprint([2; 32]), "charge"),
        "57df0b2e-7710-83a1-b00a-e1b69e09d879"
    );
}

#[test]
fn the_stable_key_is_pinned() {
    assert_eq!(stable_key(&[b"order", b"17"]), "a29d90aa-8fad-838d-944c-cdc91a67ad0c");
}
