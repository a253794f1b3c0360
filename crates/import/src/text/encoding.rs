//! Which encoding a file has, and its text as UTF-8.

use std::fmt;
use std::io::Write;
use std::ops::Range;

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use rayon::prelude::*;

use super::input::Input;
use crate::format::Format;
use crate::{Error, Result};

const HEAD_BYTES: u64 = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Found {
    Encoding(&'static Encoding),
    /// TPC-DS generators write either, and their files get joined.
    Utf8OrLatin1,
}

impl fmt::Display for Found {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Found::Encoding(encoding) => encoding.name(),
            Found::Utf8OrLatin1 => "Latin-1",
        })
    }
}

pub(super) fn detect(
    input: &Input,
    format: Format,
    given: Option<&'static Encoding>,
    thorough: bool,
) -> Result<Found> {
    let head = input.read(0..HEAD_BYTES)?;
    if let [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] = head[..] {
        return Err(Error::file(&input.name, "its encoding is UTF-32: save it as UTF-8"));
    }
    // A byte order mark outweighs the option, which may not say which UTF-16 it means.
    if let Some(encoding) = given.filter(|_| Encoding::for_bom(&head).is_none()).or_else(|| evident(&head)) {
        return Ok(Found::Encoding(encoding));
    }
    // Some controls do serve as separators: 1, and 28 to 31.
    let controls = head.iter().filter(|byte| matches!(byte, 2..=8 | 14..=25)).count();
    if controls > 2 && controls * 50 > head.len() {
        return Err(Error::file(&input.name, "it is binary data, in no format that can be read"));
    }
    let survey = |end| {
        let pieces: Vec<_> = Input::pieces(0..end).collect();
        let surveys = pieces.into_par_iter().map(|piece| Survey::of(input, piece));
        surveys.try_reduce(Survey::default, |a, b| Ok(a.merge(b)))
    };
    let mut seen = survey(HEAD_BYTES.min(input.len))?;
    if input.len > HEAD_BYTES && (thorough || seen.invalid > 0) {
        seen = survey(input.len)?;
    }
    match seen.first_invalid {
        None => Ok(Found::Encoding(UTF_8)),
        Some(_) if format == Format::Dat => Ok(Found::Utf8OrLatin1),
        // Damaged UTF-8, whose bad rows the reader is going to name.
        Some(_) if seen.valid >= seen.invalid => Ok(Found::Encoding(UTF_8)),
        Some(_) if seen.valid == 0 && seen.unlikely * 4 < seen.invalid => Ok(Found::Encoding(WINDOWS_1252)),
        Some(offset) => Err(input.error_at(
            offset,
            "the text is not UTF-8, and may not be windows-1252 either: name it with the option encoding, \
             such as windows-1251, shift_jis or gbk",
        )),
    }
}

/// By a byte order mark, or else by UTF-16's zeros: separators and digits have one, always in the same half.
pub(super) fn evident(head: &[u8]) -> Option<&'static Encoding> {
    if let Some((encoding, _)) = Encoding::for_bom(head) {
        return Some(encoding);
    }
    let zeros = |half: usize| head.iter().skip(half).step_by(2).filter(|&&byte| byte == 0).count();
    let prevails = |most: usize, fewest: usize| most > 1 && most * 10 > head.len() && fewest * 8 < most;
    let (first, second) = (zeros(0), zeros(1));
    prevails(second, first).then_some(UTF_16LE).or(prevails(first, second).then_some(UTF_16BE))
}

/// The bytes of a file that are not ASCII.
#[derive(Default)]
struct Survey {
    /// Characters of UTF-8.
    valid: u64,
    invalid: u64,
    first_invalid: Option<u64>,
    /// Invalid bytes unlike Western text, whose accents stand alone or in pairs.
    unlikely: u64,
}

impl Survey {
    fn of(input: &Input, piece: Range<u64>) -> Result<Survey> {
        // The margins complete the characters that the piece cuts through.
        let mut at = piece.start.saturating_sub(3);
        let (bytes, mut survey) = (input.read(at..piece.end + 3)?, Survey::default());
        if bytes.is_ascii() {
            return Ok(survey);
        }
        let mut run = 0;
        for chunk in bytes.utf8_chunks() {
            let valid = chunk.valid().as_bytes();
            survey.valid += valid.iter().filter(|&&byte| byte >= 0xc0).count() as u64;
            at += valid.len() as u64;
            run = if valid.is_empty() { run } else { 0 };
            for byte in chunk.invalid() {
                run += 1;
                if piece.contains(&at) {
                    survey.invalid += 1;
                    survey.first_invalid.get_or_insert(at);
                    survey.unlikely += u64::from(run > 2 || matches!(byte, 0x81 | 0x8d | 0x8f | 0x90 | 0x9d));
                }
                at += 1;
            }
        }
        Ok(survey)
    }

    fn merge(self, later: Survey) -> Survey {
        Survey {
            valid: self.valid + later.valid,
            invalid: self.invalid + later.invalid,
            first_invalid: self.first_invalid.or(later.first_invalid),
            unlikely: self.unlikely + later.unlikely,
        }
    }
}

pub(super) fn transcode(input: &Input, from: Found, out: &mut dyn Write) -> Result<()> {
    let mut write = |text: &str| out.write_all(text.as_bytes()).map_err(Error::io(&input.name));
    let Found::Encoding(encoding) = from else { return mend_latin1(input, write) };
    let (mut decoder, mut line) = (encoding.new_decoder_with_bom_removal(), 1);
    for piece in Input::pieces(0..input.len) {
        let is_last = piece.end == input.len;
        let bytes = input.read(piece)?;
        let mut text = String::with_capacity(bytes.len() * 3 + 16);
        let (result, _) = decoder.decode_to_string_without_replacement(&bytes, &mut text, is_last);
        line += memchr::memchr_iter(b'\n', text.as_bytes()).count() as u64;
        if result != DecoderResult::InputEmpty {
            let problem = format!("the text is not valid {from}: name another with the option encoding");
            return Err(Error::line(&input.name, line, problem));
        }
        write(&text)?;
    }
    Ok(())
}

/// Keeps the lines that are UTF-8, and takes the others for Latin-1.
fn mend_latin1(input: &Input, mut write: impl FnMut(&str) -> Result<()>) -> Result<()> {
    let mut at = 0;
    while let Some(piece) = Input::pieces(at..input.len).next() {
        let bytes = input.read(piece)?;
        let whole = memchr::memrchr(b'\n', &bytes).map_or(bytes.len(), |end| end + 1);
        for line in bytes[..whole].split_inclusive(|&byte| byte == b'\n') {
            write(&str::from_utf8(line).map_or_else(|_| encoding_rs::mem::decode_latin1(line), Into::into))?;
        }
        at += whole as u64;
    }
    Ok(())
}
