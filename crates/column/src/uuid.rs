//! A [`UUID`](crate::UUID) as text.

/// Its 16 bytes, as they are usually written.
pub fn uuid_text(bytes: &[u8]) -> String {
    let number = bytes.iter().fold(0, |number, &byte| number << 8 | u128::from(byte));
    let mut text = format!("{number:032x}");
    [20, 16, 12, 8].into_iter().for_each(|at| text.insert(at, '-'));
    text
}

/// 32 hexadecimal digits, with or without hyphens and braces.
pub fn parse_uuid(text: &str) -> Option<[u8; 16]> {
    let text = text.strip_prefix('{').and_then(|text| text.strip_suffix('}')).unwrap_or(text);
    let digits = || text.chars().filter(|&digit| digit != '-');
    let number = digits().try_fold(0, |number, digit| Some(number << 4 | u128::from(digit.to_digit(16)?)))?;
    (digits().count() == 32).then_some(number.to_be_bytes())
}
