use std::collections::HashSet;

use idem_core::{
    CallerId, Fingerprint, Meaning, RecordId, Request, Route, ScopedKey, derived_key, stable_key,
};

use crate::requests::{assert_groups, key};

#[test]
fn a_template_loses_its_parameter_names() {
    for (template, route) in [
        ("/v1/transactions/{id}/confirm", "/v1/transactions/{}/confirm"),
        (r"/years/{year:\d{4}}/{month}", "/years/{}/{}"),
        ("/files/{name}.{extension}", "/files/{}.{}"),
        ("/users/:id/cards/<card>", "/users/{}/cards/{}"),
        ("/files/{*rest}", "/files/{*}"),
        ("/files/*rest", "/files/{*}"),
        ("/jobs/{id}:cancel", "/jobs/{}:cancel"),
        ("/años/{año}", "/años/{}"),
    ] {
        assert_eq!(Route::template(template).as_str(), route);
    }
}

#[test]
fn what_is_no_parameter_stays_in_a_template() {
    for template in ["", "/", "/jobs:batch", "/a*b", "/{{literal}}", "/open{", "/a<b", "/a}"] {
        assert_eq!(Route::template(template).as_str(), template);
    }
}

#[test]
fn a_name_is_kept_as_given() {
    assert_eq!(Route::named("refunds/{v2}").as_str(), "refunds/{v2}");
}

#[test]
fn a_path_is_one_route_however_it_is_escaped() {
    let groups: &[&[&str]] = &[
        &["/a/A", "/a/%41", "/%61/A"],
        &["/a%2FA", "/a%2fA"],
        &["/a/%2541"],
        &["/a/A/"],
        &["/é", "/%C3%A9", "/%c3%a9"],
        &["/%FF"],
        &["/%FE"],
        &["/:one"],
        &["/:two"],
    ];
    assert_groups(groups, Route::path);
}

#[test]
fn each_part_of_the_scope_gives_another_record_and_fingerprint() {
    let scopes = [
        ScopedKey::new(("user", 42), "POST", "/a", key("k")),
        ScopedKey::new(("user", 43), "POST", "/a", key("k")),
        ScopedKey::new(("api-key", 42), "POST", "/a", key("k")),
        ScopedKey::new(("user", 42), "PUT", "/a", key("k")),
        ScopedKey::new(("user", 42), "POST", "/b", key("k")),
        ScopedKey::new(("user", 42), "POST", "/a", key("K")),
        // The same text, cut in other places.
        ScopedKey::new(("user4", 2), "POST", "/a", key("k")),
        ScopedKey::new("user42", "POST", "/a", key("k")),
        ScopedKey::new(("user", 42, ""), "POST", "/a", key("k")),
        ScopedKey::new(("user", 42), "POST/", "a", key("k")),
        ScopedKey::new(("user", 42), "POST", "/", key("ak")),
        ScopedKey::new(CallerId::shared(), "POST", "/a", key("k")),
        ScopedKey::new("", "POST", "/a", key("k")),
    ];
    let request = Request { path: "/a", query: "", headers: &[], body: &Meaning::raw("") };
    let hashes: HashSet<_> =
        scopes.iter().flat_map(|key| [key.record_id().0, key.fingerprint(request).0]).collect();
    assert_eq!(hashes.len(), 2 * scopes.len());
}

#[test]
fn renaming_a_parameter_or_retyping_a_caller_keeps_the_record() {
    let before = ScopedKey::new(("user", 42), "POST", "/a/:id", key("k"));
    let after = ScopedKey::new(vec!["user", "42"], "POST", "/a/{refund}", key("k"));
    assert_eq!(before.record_id(), after.record_id());
}

#[test]
fn a_caller_whose_last_part_is_empty_is_blank() {
    assert!(CallerId::from(("user", "")).is_blank());
    assert!(CallerId::from(("", "")).is_blank());
    assert!(!CallerId::from(("", 0)).is_blank());
}

#[test]
fn debug_shows_neither_the_caller_nor_the_key() {
    let shown = format!("{:?}", ScopedKey::new("secret", "POST", "/a", key("secret")));
    assert!(!shown.contains("secret"), "{shown}");
}

#[test]
fn derived_and_stable_keys_depend_on_every_input() {
    let derived =
        |id, request, label| derived_key(RecordId([id; 32]), Fingerprint([request; 32]), label);
    let keys = [
        derived(1, 2, "charge"),
        derived(3, 2, "charge"),
        derived(1, 3, "charge"),
        derived(1, 2, "email"),
        stable_key(&[&[1; 32], &[2; 32], b"charge"]),
        stable_key(&[b"ab", b"c"]),
        stable_key(&[b"a", b"bc"]),
        stable_key(&[b"a", b"bc", b""]),
    ];
    assert_eq!(keys.iter().map(|text| key(text)).collect::<HashSet<_>>().len(), keys.len());
}
