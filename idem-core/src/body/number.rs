//! One spelling for each JSON number, made from its digits and never through a float.

/// Appends `text`, a valid JSON number, as a sign, its significant digits and a power of ten unless that is 0.
///
/// `10.50` and `1.05e1` both give `105e-1`. Zero gives nothing, whatever its sign.
pub(super) fn write_canonical(text: &[u8], out: &mut Vec<u8>) {
    let exponent_at =
        text.iter().position(|byte| matches!(byte, b'e' | b'E')).unwrap_or(text.len());
    let (mantissa, exponent) = text.split_at(exponent_at);
    let significant = |byte: &u8| matches!(byte, b'1'..=b'9');
    let (Some(first), Some(last)) =
        (mantissa.iter().position(significant), mantissa.iter().rposition(significant))
    else {
        return;
    };
    let Some(exponent) = parse_exponent(exponent) else {
        // Beyond any number type. As written, it at least never equals another value.
        out.push(b'=');
        return out.extend_from_slice(text);
    };

    if mantissa.starts_with(b"-") {
        out.push(b'-');
    }
    out.extend(mantissa[first..=last].iter().filter(|&&byte| byte != b'.'));
    let point = mantissa.iter().position(|&byte| byte == b'.').unwrap_or(mantissa.len());
    let power = i128::from(exponent) + point as i128 - last as i128 - i128::from(last < point);
    if power != 0 {
        out.push(b'e');
        out.extend_from_slice(itoa::Buffer::new().format(power).as_bytes());
    }
}

fn parse_exponent(text: &[u8]) -> Option<i64> {
    match text {
        [] => Some(0),
        [_, digits @ ..] => str::from_utf8(digits).ok()?.parse().ok(),
    }
}
