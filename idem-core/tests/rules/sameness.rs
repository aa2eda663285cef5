//! The sameness table. Spellings in one group are the same request, and no two groups are.

use bytes::Bytes;
use idem_core::{Body, Meaning, Selection};

use crate::requests::*;

fn assert_json(groups: &[&[&str]]) {
    assert_groups(groups, |json| of_body(JSON, json));
}

#[test]
fn paths_are_compared_by_their_decoded_segments() {
    let groups: &[&[&str]] =
        &[&["/a/A", "/a/%41"], &["/a/a"], &["/a%2FA"], &["/a/A/"], &["/a+b"], &["/a%20b"]];
    assert_groups(groups, |path| of_head(path, "", &[]));
}

#[test]
fn queries_and_forms_are_compared_by_their_decoded_pairs() {
    let groups: &[&[&str]] = &[
        &["a=1&b=2", "b=2&a=1", "&a=1&&b=2&"],
        &["a=A", "a=%41", "%61=A"],
        &["a=a"],
        &["a=x+y", "a=x%20y"],
        &["a=x%2By"],
        &["a=1&a=2&b=3", "a=1&b=3&a=2"],
        &["a=2&a=1&b=3"],
        &["a=1"],
        &["a=1&a=1"],
        &["a=1%26b%3D2", "a=1%26b=2"],
        &["a%3D1"],
        &["a1="],
        &["a=", "a"],
        &["a=%FF", "a=%ff"],
        &["a=%FE"],
        &["a=%EF%BF%BD"],
        &["a=%zz", "a=%25zz"],
        &["[a]=1", "%5Ba%5D=1"],
    ];
    assert_groups(groups, |query| of_head(PATH, query, &[]));
    assert_groups(groups, |form| of_body(FORM, form));
}

#[test]
fn moving_text_between_the_parts_of_a_request_makes_another_request() {
    let requests = [
        of_head(PATH, "a=1", &[]),
        of_head(PATH, "", &[("a", b"1")]),
        of_head(PATH, "", &[("a", b"2")]),
        of_head(PATH, "", &[("b", b"1")]),
        of_head(PATH, "", &[("a", b"")]),
        of_head(PATH, "", &[]),
        of_head(&format!("{PATH}/a/1"), "", &[]),
        of_body(FORM, "a=1"),
        of_body("text/plain", "a=1"),
        of_body(JSON, "null"),
        of_body("text/plain", "n"),
    ];
    assert_eq!(std::collections::HashSet::from(requests).len(), requests.len());
}

#[test]
fn json_is_known_by_its_type_in_any_case_and_with_any_parameters() {
    for content_type in
        ["APPLICATION/JSON", "application/json ; charset=utf-8", "application/merge-patch+JSON"]
    {
        assert_eq!(of_body(content_type, "[ 1.0 ]"), of_body(JSON, "[1]"), "{content_type}");
    }
}

#[test]
fn json_whitespace_member_order_and_escapes_make_no_difference() {
    assert_json(&[
        &[r#"{"a":1,"b":[{"c":2,"d":3}]}"#, "\t{ \"b\" : [{\"d\":3, \"c\":2}],\r\n\"a\":1 }\n"],
        &[r#"{"é":"😀/\n"}"#, r#"{"\u00E9":"\ud83d\ude00\/\u000a"}"#],
        &[r#"{"customer_a":1,"customer_b":2}"#, r#"{"customer_b":2,"customer_a":1}"#],
        &[r#"{"a":1,"a\u0000":2}"#, r#"{"a\u0000":2,"a":1}"#],
        &["{}", "\u{feff}{}"],
    ]);
}

#[test]
fn json_order_types_and_structure_make_a_difference() {
    let documents = r#"[1,2] [2,1] [12] [[1],2] [[1,2]] 1 "1" true "true" "t" false null "" 0 [] {} [[]]
        [{}] [null] {"a":null} {"A":null} {"a":{}} {"a":"sb"} {"as":"b"} {"a":{"b":1}} {"a":{},"b":1}
        ["a","b"] ["ab"] ["asb"] "\u00e9" "e\u0301" "\u00ff""#;
    assert_distinct(&documents.split_whitespace().collect::<Vec<_>>(), |json| of_body(JSON, json));
}

#[test]
fn json_numbers_are_compared_exactly() {
    assert_json(&[
        &["1", "1.0", "1e0", "10E-1", "0.01e+2", "1e-0000000000000000000000000"],
        &["-1"],
        &["10", "1e1"],
        &["0", "-0", "0.00", "0e99999999999999999999"],
        &["9007199254740992"],
        &["9007199254740993"],
        &["0.1"],
        &["0.10000000000000000000000000000001"],
        &["1e400", "10e399"],
        &["1e401"],
        &["1e-400"],
        &["100e9223372036854775807"],
        &["0.01e-9223372036854775808"],
        &["1e99999999999999999999"],
        &["1e99999999999999999998"],
    ]);
}

#[test]
fn a_json_number_may_have_any_length() {
    let zeros = "0".repeat(5000);
    assert_json(&[
        &[&format!("[1{zeros},-2{zeros}.0e1,3]"), "[1e5000, -2e5001, 3]"],
        &[&format!("[1{zeros},-2{zeros}.1e1,3]")],
        &[&format!("1{zeros}1"), &format!(" 1{zeros}1.0 ")],
        &[&format!("1{zeros}2")],
    ]);
    for malformed in [format!("01{zeros}"), format!("1{zeros}."), format!("[1{zeros}e]")] {
        assert!(is_compared_by_bytes(JSON, malformed));
    }
}

#[test]
fn json_that_is_malformed_or_repeats_a_name_is_compared_by_bytes() {
    let documents = r#"{"a":1,"a":1} [{"b":{"a":1,"\u0061":2}}] {"a":1,} [1,] [1 {}{} 01 1. -
        +1 .5 1e NaN -Infinity nul "\ud800" "\udc00" "\ud800\u0041" "\x41" {a:1} 'a'"#;
    for json in documents.split_whitespace() {
        assert!(is_compared_by_bytes(JSON, json), "{json}");
    }
    let unprintable: [&[u8]; 6] =
        [b" ", b"\"\n\"", b"\"\xFF\"", b"{\"\xFE\":1}", b"\"\\n\xFF\"", b"\"\xED\xA0\x80\""];
    for json in unprintable {
        assert!(is_compared_by_bytes(JSON, json), "{json:?}");
    }
}

#[test]
fn json_over_128_deep_is_compared_by_bytes() {
    for (open, close) in [("[", "]"), (r#"{"a":"#, "}")] {
        let nested = |depth| format!("{}1{}", open.repeat(depth), close.repeat(depth));
        assert!(!is_compared_by_bytes(JSON, nested(128)));
        assert!(is_compared_by_bytes(JSON, nested(129)));
    }
}

#[test]
fn any_other_type_and_any_encoded_body_is_compared_by_bytes() {
    for content_type in ["", "json", "text/plain", "application/x-ndjson", "multipart/form-data"] {
        assert!(is_compared_by_bytes(content_type, "{}"), "{content_type}");
    }
    let encoded = Body { bytes: &Bytes::from("{}"), content_type: JSON, encoded: true };
    assert_eq!(encoded.read(None, &Selection::default()).meaning, Meaning::raw("{}"));
}

#[test]
fn an_empty_body_is_the_same_whatever_its_type() {
    for content_type in [JSON, FORM, MULTIPART] {
        assert_eq!(of_body(content_type, ""), of_body("", ""));
    }
}

#[test]
fn json_labelled_as_a_form_is_not_decoded_as_one() {
    let documents = [r#"{"n":"+1"}"#, r#"{"n":" 1"}"#, r#"["%41"]"#, r#"["A"]"#];
    assert_distinct(&documents, |json| of_body(FORM, json));
}

#[test]
fn the_multipart_boundary_makes_no_difference() {
    let body = multipart(&[part("name=a", "1"), part("name=b", "2")]);
    for (content_type, boundary) in [
        ("Multipart/Form-Data;charset=utf-8;BOUNDARY=XyZ", "XyZ"),
        (r#"multipart/form-data; boundary="a b;c""#, "a b;c"),
        (r#"multipart/mixed; boundary="----=_Part_1""#, "----=_Part_1"),
    ] {
        let resent = body.replace("--b", &format!("--{boundary}"));
        assert_eq!(of_body(content_type, resent), of_body(MULTIPART, &body), "{content_type}");
    }
}

#[test]
fn multipart_padding_and_the_order_and_case_of_headers_make_no_difference() {
    let group = [
        "--b\r\nA: 1\r\nB: 2\r\n\r\nx\r\n--b--\r\n",
        "--b\r\nb:2\r\na:  1 \r\n\r\nx\r\n--b--",
        "\r\n--b \t\r\nA: 1\r\nB: 2\r\n\r\nx\r\n--b-- \r\n\r\n",
    ];
    assert_groups(&[&group], |body| of_body(MULTIPART, body));
}

#[test]
fn each_parts_name_file_name_type_bytes_and_place_make_a_difference() {
    let [a, b] = [part("name=a", "1"), part("name=b", "1")];
    let bodies = [
        multipart(&[&a]),
        multipart(&[&b]),
        multipart(&[&a, &a]),
        multipart(&[&a, &b]),
        multipart(&[&b, &a]),
        multipart(&[part("name=a", "2")]),
        multipart(&[part("name=a", "1\r\n")]),
        multipart(&[part("name=a; filename=x", "1")]),
        multipart(&[part("name=a; filename=y", "1")]),
        multipart(&[part("name=a; filename*=UTF-8''x", "1")]),
        multipart(&[part("name=a; filename*=UTF-8''y", "1")]),
        multipart(&[part("name=a\r\nContent-Type: text/csv", "1")]),
        multipart(&[part("name=a\r\nContent-Type: text/xml", "1")]),
    ];
    assert_distinct(&bodies, |body| of_body(MULTIPART, body));
}

#[test]
fn what_an_upload_parser_would_drop_makes_a_difference() {
    let a = part("name=a", "1");
    let bodies = ["x", "y"].map(|text| {
        [
            multipart(&[format!("Content-Disposition: form-data; name={text}\r\n{a}")]),
            multipart(&[format!("\r\n{text}\r\n\r\nrest")]),
            format!("{text}\r\n{}", multipart(&[&a])),
            format!("{}{text}", multipart(&[&a])),
        ]
    });
    assert_distinct(bodies.as_flattened(), |body| of_body(MULTIPART, body));
    assert!(bodies.as_flattened().iter().all(|body| is_compared_by_bytes(MULTIPART, body)));
}

#[test]
fn multipart_that_parsers_may_disagree_on_is_compared_by_bytes() {
    for body in [
        "--b\r\nA: 1\r\n\r\nx",
        "--b\r\nA: 1\r\n\r\nx\r\n--b",
        "--b\r\nA: 1\r\n\r\nx\r\n--b--more\r\n--b--",
        "--b\r\nA: 1\r\n\r\nx\r\n--bmore\r\n--b--",
        "--b\r\nA: 1\n\nx\r\n\r\ny\r\n--b--",
        "--b\r\nA: 1\r\n folded: 2\r\n\r\nx\r\n--b--",
        "--b\r\nno colon\r\n\r\nx\r\n--b--",
        "x--b\r\nA: 1\r\n\r\nx\r\n--b--",
    ] {
        assert!(is_compared_by_bytes(MULTIPART, body), "{body:?}");
    }
}
