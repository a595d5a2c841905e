// SPDX-License-Identifier: GPL-2.0

//! The format of `nic.jsonl`.

/// The line for one command. Its status is the first byte of its output.
pub fn line(name: &str, input: &[u8], output: &[u8]) -> Vec<u8> {
    let start = format!(r#"{{"op":"{name}","in":""#);
    let end = format!("\",\"status\":{}}}\n", output[0]);
    [
        start.as_bytes(),
        &hex(input),
        br#"","out":""#,
        &hex(output),
        end.as_bytes(),
    ]
    .concat()
}

/// The `hex` crate would take three quarters of the model's time for a CREATE_MKEY.
fn hex(bytes: &[u8]) -> Vec<u8> {
    const DIGITS: &[u8; 16] = b"0123456789abcdef";
    let digits = |&byte: &u8| {
        [
            DIGITS[usize::from(byte >> 4)],
            DIGITS[usize::from(byte & 15)],
        ]
    };
    bytes
        .iter()
        .map(digits)
        .collect::<Vec<_>>()
        .into_flattened()
}

#[test]
fn a_line_is_json_with_lower_case_hex() {
    let expected = r#"{"op":"ALLOC_PD","in":"08af","out":"1000","status":16}"#;
    assert_eq!(
        line("ALLOC_PD", &[0x08, 0xaf], &[0x10, 0]),
        format!("{expected}\n").as_bytes()
    );
}
