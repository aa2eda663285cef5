use idem_core::Fingerprint;
use proptest::prelude::*;
use proptest::sample::select;

use super::{Style, check, neighbours};
use crate::requests::of_body;

#[derive(Clone, Debug, PartialEq)]
struct Part {
    name: Option<&'static str>,
    file_name: Option<&'static str>,
    content_type: Option<&'static str>,
    content: Vec<u8>,
}

fn parts() -> impl Strategy<Value = Part> + Clone {
    let one_of = |choices: &'static [&'static str]| prop::option::of(select(choices));
    let pieces: &[&[u8]] =
        &[b"a", b"\r\n", b"\r\n\r\n", b"\n", b"\r", b"--", b"A: 1", b" ", b"\xFF"];
    let content = prop::collection::vec(select(pieces), 0..4);
    // A form's parts have names. One with no headers at all is compared by bytes.
    (
        select(&[Some("a"), Some("A")][..]),
        one_of(&["", "a", "é"]),
        one_of(&["text/csv", "text/xml"]),
        content,
    )
        .prop_map(|(name, file_name, content_type, pieces)| Part {
            name,
            file_name,
            content_type,
            content: pieces.concat(),
        })
}

fn fingerprint(parts: &[Part], style: &mut Style) -> Fingerprint {
    let boundary = style.pick(&["b", "----Boundary7MA4", "x=y z"]);
    let mut body = Vec::new();
    for part in parts {
        let parameters: String = [("name", part.name), ("filename", part.file_name)]
            .into_iter()
            .filter_map(|(parameter, value)| Some(format!("; {parameter}=\"{}\"", value?)))
            .collect();
        let disposition = style.pick(&["Content-Disposition: ", "content-disposition:"]);
        let mut headers = Vec::new();
        headers.extend(
            (!parameters.is_empty()).then(|| format!("{disposition}form-data{parameters}\r\n")),
        );
        headers.extend(part.content_type.map(|value| format!("Content-Type: {value}\r\n")));
        style.shuffle(&mut headers);
        let head = format!("--{boundary}{}\r\n{}\r\n", style.pick(&["", " "]), headers.concat());
        body.extend([head.as_bytes(), &part.content, b"\r\n"].concat());
    }
    body.extend(format!("--{boundary}--{}", style.pick(&["", "\r\n"])).bytes());
    of_body(&format!("multipart/form-data; boundary=\"{boundary}\""), body)
}

#[test]
fn uploads_are_the_same_exactly_when_their_parts_are() {
    check(neighbours(parts()), |parts, style| fingerprint(parts, style));
}
