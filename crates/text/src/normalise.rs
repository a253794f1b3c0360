//! The one form in which documents and keywords are compared.
//!
//! **Invariant:** normalised text is valid UTF-8 in NFC. It has no control characters, and no whitespace
//! but single spaces between other characters.

use std::{borrow::Cow, iter};

use icu_normalizer::ComposingNormalizerBorrowed as Composer;
use icu_properties::{
    CodePointSetData,
    props::{ChangesWhenNfkcCasefolded, DefaultIgnorableCodePoint},
};
use unicase::UniCase;

use crate::{Boundary, characters::is_alphanumeric};

const NFC: Composer<'static> = Composer::new_nfc();
const NFKC: Composer<'static> = Composer::new_nfkc();

const fn ascii_table(hyphen: u8) -> [u8; 256] {
    let (mut table, mut byte) = ([b' '; 256], b'!');
    while byte <= b'~' {
        table[byte as usize] = byte.to_ascii_lowercase();
        byte += 1;
    }
    table[b'`' as usize] = b'\'';
    table[b'-' as usize] = hyphen;
    table
}

/// What each ASCII byte becomes, for each [`Boundary`].
static ASCII: [[u8; 256]; 2] = [ascii_table(b' '), ascii_table(b'-')];

/// Appends the normalised form of `raw` to `out`.
pub fn normalise(raw: &[u8], boundary: Boundary, out: &mut Vec<u8>) {
    let start = out.len();
    let mut writer = Writer { out, boundary, after_space: true, in_flag: false };
    let is_ascii = raw.is_ascii();
    if is_ascii {
        writer.ascii(raw);
    } else {
        writer.text(&NFC.normalize(&String::from_utf8_lossy(raw)));
    }
    if out[start..].ends_with(b" ") {
        out.pop();
    }
    if !is_ascii
        && let Ok(text) = str::from_utf8(&out[start..])
        && let Cow::Owned(composed) = NFC.normalize(text)
    {
        out.truncate(start);
        out.extend_from_slice(composed.as_bytes());
    }
}

struct Writer<'a> {
    out: &'a mut Vec<u8>,
    boundary: Boundary,
    after_space: bool,
    /// Whether the last character was the first letter of a flag.
    in_flag: bool,
}

impl Writer<'_> {
    /// Most text takes only this loop, so it has no branch that depends on a byte.
    fn ascii(&mut self, run: &[u8]) {
        let (table, start) = (&ASCII[self.boundary as usize], self.out.len());
        self.out.resize(start + run.len(), 0);
        let (room, mut written, mut after_space) = (&mut self.out[start..], 0, self.after_space);
        for &byte in run {
            let byte = table[usize::from(byte)];
            room[written] = byte;
            written += usize::from(!(after_space & (byte == b' ')));
            after_space = byte == b' ';
        }
        self.out.truncate(start + written);
        self.after_space = after_space;
        self.in_flag &= run.is_empty();
    }

    fn text(&mut self, mut text: &str) {
        loop {
            let (run, rest) = text.split_at(text.bytes().position(|byte| byte >= 0x80).unwrap_or(text.len()));
            self.ascii(run.as_bytes());
            let mut rest = rest.chars();
            let Some(c) = rest.next() else { return };
            self.fold(c);
            text = rest.as_str();
        }
    }

    fn fold(&mut self, c: char) {
        match c {
            // Unicode's own folding keeps the dot, as a mark.
            'İ' => self.ascii(b"i"),
            '！'..='～' => self.ascii(&[(c as u32 - '！' as u32) as u8 + b'!']),
            _ if CodePointSetData::new::<ChangesWhenNfkcCasefolded>().contains(c) && is_alphanumeric(c) => {
                let compatible: String = NFKC.normalize_iter(iter::once(c)).collect();
                UniCase::unicode(compatible).to_folded_case().chars().for_each(|c| self.folded(c));
            }
            _ => self.folded(c),
        }
    }

    fn folded(&mut self, c: char) {
        match c {
            _ if c.is_ascii() => self.ascii(&[c as u8]),
            '‘' | '’' | 'ʼ' | '´' => self.ascii(b"'"),
            '“' | '”' | '„' => self.ascii(b"\""),
            '\u{2010}'..='\u{2013}' if self.boundary == Boundary::Word => self.ascii(b" "),
            _ if c.is_whitespace() || c.is_control() || c == '\u{200b}' => self.ascii(b" "),
            _ if CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(c) => {}
            _ => {
                self.out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
                self.after_space = false;
                match (matches!(c, '🇦'..='🇿'), self.in_flag) {
                    // Otherwise the halves of two flags would make a third.
                    (true, true) => self.ascii(b" "),
                    (is_flag_letter, _) => self.in_flag = is_flag_letter,
                }
            }
        }
    }
}
