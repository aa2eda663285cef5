//! A whole fingerprint, salt and path included, beside the usual way to get one.

use std::hint::black_box;

use anyhow::Result;
use axum::body::Bytes;
use idem_bench::{PAYMENT, new_key};
use idem_core::{Body, Key, Request, ScopedKey, Selection};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::race::race;

/// Items joined until they fill `size` bytes.
fn joined(size: usize, separator: &str, item: impl Fn(u64) -> String) -> String {
    let mut text = item(0);
    for index in 1_u64.. {
        if text.len() >= size {
            break;
        }
        text += separator;
        text += &item(index.wrapping_mul(0x9E37_79B9) % 1_000_000_007);
    }
    text
}

fn order(size: usize) -> String {
    let line = |n| {
        format!(
            r#"{{"sku":"SKU-{n}","name":"Walking boot, size {}","quantity":{},"unit_price":{}.{:02},"gift":false,"tax":{{"rate":0.21,"code":"ES-VAT"}}}}"#,
            36 + n % 12,
            1 + n % 5,
            n % 500,
            n % 100
        )
    };
    format!(r#"{{"customer":"cus_4f9a1c7e52d8","lines":[{}]}}"#, joined(size, ",", line))
}

pub(crate) async fn run() -> Result<()> {
    let documents = [
        ("JSON, 250 B", PAYMENT.to_owned()),
        ("JSON, 75 kB", order(75_000)),
        ("JSON, 7 MB", order(7_000_000)),
        (
            "JSON, 1 MB of decimals",
            format!("[{}]", joined(1_000_000, ",", |n| format!("-{}.{n}", n % 180))),
        ),
        (
            "JSON, 1 MB in one object",
            format!("{{{}}}", joined(1_000_000, ",", |n| format!(r#""account_{n}":{n}"#))),
        ),
        (
            "JSON, 1 MB of escaped text",
            format!(r#"["{}"]"#, joined(1_000_000, r"\n", |n| format!(r"Se\u00f1or {n}"))),
        ),
    ];
    for (name, document) in documents {
        compare(name, "application/json", document, "`Value`, serialise, hash", |bytes| {
            Ok(Sha256::digest(serde_json::to_vec(&serde_json::from_slice::<Value>(bytes)?)?).into())
        })
        .await?;
    }

    let form = joined(75_000, "&", |n| format!("items%5B{n}%5D=two+words"));
    let upload = format!(
        "--b\r\nContent-Disposition: form-data; name=\"f\"\r\n\r\n{}\r\n--b--\r\n",
        order(5_000_000)
    );
    for (name, content_type, body) in [
        ("form, 75 kB", "application/x-www-form-urlencoded", form),
        ("multipart, 5 MB", "multipart/form-data; boundary=b", upload),
    ] {
        compare(name, content_type, body, "hash the raw bytes", |bytes| {
            Ok(Sha256::digest(bytes).into())
        })
        .await?;
    }
    Ok(())
}

async fn compare(
    name: &str,
    content_type: &str,
    body: String,
    baseline_name: &str,
    baseline: fn(&[u8]) -> Result<[u8; 32]>,
) -> Result<()> {
    let key = ScopedKey::new(("api-key", 1), "POST", "/payments", Key::new(new_key())?);
    let (bytes, selection) = (&Bytes::from(body), Selection::default());
    let fingerprint = async || {
        let body = &Body { bytes: black_box(bytes), content_type, encoded: false }
            .read(None, &selection)
            .meaning;
        black_box(key.fingerprint(Request { path: "/payments", query: "", headers: &[], body }));
        Ok(())
    };
    let baseline = async || baseline(black_box(bytes)).map(|digest| _ = black_box(digest));
    race(&format!("fingerprint: {name}"), fingerprint, baseline_name, baseline).await
}
