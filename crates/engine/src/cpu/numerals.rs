//! `to_char` of a number, by a template such as `FM9,990.00`.
//!
//! As with the templates of times, a letter that is neither in a pattern nor in double quotes is an error.

use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
enum Piece {
    Digit,
    Point,
    Comma,
    /// `MI`, which stays where it is written.
    Minus,
    Text(char),
}

/// What goes next to the digits.
#[derive(Clone, Copy, PartialEq)]
enum Sign {
    /// A minus sign or a blank.
    Plain,
    /// `S`, before or after the digits.
    Leading,
    Trailing,
    /// `PR`.
    Brackets,
    /// Nothing, since there is a [`Piece::Minus`].
    Elsewhere,
}

pub(super) struct Numerals {
    pieces: Vec<Piece>,
    /// The digits before the point, and after it.
    whole: usize,
    fraction: usize,
    /// Among the digits, the first `0` before the point and the last one after it. Zeros between them show.
    first_zero: Option<usize>,
    last_zero: Option<usize>,
    sign: Sign,
    /// Without `FM`.
    padded: bool,
}

impl Numerals {
    pub fn new(text: &str) -> Result<Self> {
        let mut template = Self {
            pieces: Vec::new(),
            whole: 0,
            fraction: 0,
            first_zero: None,
            last_zero: None,
            sign: Sign::Plain,
            padded: true,
        };
        let (mut rest, mut quoted) = (text, false);
        while let Some(first) = rest.chars().next() {
            let length = if quoted || first == '"' {
                quoted ^= first == '"';
                template.pieces.extend((first != '"').then_some(Piece::Text(first)));
                Some(first.len_utf8())
            } else {
                template.add(rest, first)
            };
            rest = &rest[length.ok_or_else(|| {
                Error::new(format!(
                    "the template '{text}' has no supported pattern at '{rest}'; \
                     write one like 'FM9,990.00', with any other letters in double quotes"
                ))
            })?..];
        }
        // PostgreSQL's answers for these are of no use.
        if template.whole == 0 || template.fraction == 0 && template.pieces.contains(&Piece::Point) {
            return Err(Error::new(format!(
                "the template '{text}' needs a 9 or a 0 on each side of any point"
            )));
        }
        Ok(template)
    }

    /// Adds the pattern that `rest` starts with, if it can come next, and returns its length.
    fn add(&mut self, rest: &str, first: char) -> Option<usize> {
        let is = |pattern: &str| rest.get(..2).is_some_and(|own| own.eq_ignore_ascii_case(pattern));
        let (has_point, place) = (self.pieces.contains(&Piece::Point), self.whole + self.fraction);
        let is_closed = matches!(self.sign, Sign::Trailing | Sign::Brackets);
        match first.to_ascii_uppercase() {
            _ if is("FM") => self.padded = false,
            _ if is("PR") && self.sign == Sign::Plain => self.sign = Sign::Brackets,
            _ if is("MI") && self.sign == Sign::Plain => {
                self.sign = Sign::Elsewhere;
                self.pieces.push(Piece::Minus);
            }
            'S' if self.sign == Sign::Plain && !is("SG") => {
                self.sign = if place == 0 && !has_point { Sign::Leading } else { Sign::Trailing }
            }
            '9' | '0' if !is_closed => {
                if first == '0' && has_point {
                    self.last_zero = Some(place);
                } else if first == '0' {
                    self.first_zero.get_or_insert(place);
                }
                *(if has_point { &mut self.fraction } else { &mut self.whole }) += 1;
                self.pieces.push(Piece::Digit);
            }
            '.' | 'D' if !has_point && !is_closed => self.pieces.push(Piece::Point),
            ',' | 'G' => self.pieces.push(Piece::Comma),
            'A'..='Z' | '9' | '0' | '.' | '\\' => return None,
            _ => self.pieces.push(Piece::Text(first)),
        }
        Some(if is("FM") || is("PR") || is("MI") { 2 } else { first.len_utf8() })
    }

    /// The template's digits for a number in plain notation without its sign. Leading zeros that do not show
    /// are blanks, and a number that is too large is all `#`.
    fn digits(&self, number: &str) -> Vec<u8> {
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let mut digits = format!("0{whole}{fraction:0<0$.0$}", self.fraction).into_bytes();
        let mut carry = fraction.as_bytes().get(self.fraction).is_some_and(|&next| next >= b'5');
        for digit in digits.iter_mut().rev() {
            (*digit, carry) = match (*digit, carry) {
                (b'9', true) => (b'0', true),
                (digit, carry) => (digit + u8::from(carry), false),
            };
        }
        let zeros = digits.iter().take_while(|&&digit| digit == b'0').count();
        digits.drain(..zeros.min(digits.len() - self.fraction - 1));
        let width = self.whole + self.fraction;
        if digits.len() > width || !digits.iter().all(u8::is_ascii_digit) {
            return vec![b'#'; width];
        }
        let filler = |place| if self.first_zero.is_some_and(|first| first <= place) { b'0' } else { b' ' };
        (0..width - digits.len()).map(filler).chain(digits).collect()
    }

    pub fn spell(&self, number: &str) -> String {
        let mut digits = self.digits(number.trim_start_matches('-'));
        let is_negative = number.starts_with('-') && digits.iter().any(|digit| !b" 0".contains(digit));
        if !self.padded {
            let kept = self.last_zero.map_or(self.whole, |last| last + 1);
            while digits.len() > kept && digits.last() == Some(&b'0') {
                digits.pop();
            }
        }
        // A half is `.5`.
        let is_fraction = self.first_zero.is_none() && digits.len() > self.whole;
        if let Some(first) = digits[..self.whole].iter_mut().find(|digit| **digit != b' ')
            && is_fraction
            && *first == b'0'
        {
            *first = b' ';
        }
        let blank = if self.padded { " " } else { "" };
        let (before, after) = match (self.sign, is_negative) {
            (Sign::Plain | Sign::Leading, true) => ("-", ""),
            (Sign::Plain, false) => (blank, ""),
            (Sign::Leading, false) => ("+", ""),
            (Sign::Trailing, _) => ("", if is_negative { "-" } else { "+" }),
            (Sign::Brackets, true) => ("<", ">"),
            (Sign::Brackets, false) => (blank, blank),
            (Sign::Elsewhere, _) => ("", ""),
        };

        let last = self.pieces.iter().rposition(|piece| matches!(piece, Piece::Digit | Piece::Point));
        let (mut out, mut digits, mut has_begun) = (String::new(), digits.into_iter(), false);
        for (place, piece) in self.pieces.iter().enumerate() {
            let numeral = match *piece {
                Piece::Digit => digits.next().map(char::from),
                Piece::Point => Some('.'),
                Piece::Comma if has_begun => Some(','),
                Piece::Minus if is_negative => {
                    out.push('-');
                    None
                }
                Piece::Comma | Piece::Minus => Some(' '),
                Piece::Text(character) => {
                    out.push(character);
                    None
                }
            };
            match numeral {
                Some(' ') => out += blank,
                Some(numeral) => {
                    out += if std::mem::replace(&mut has_begun, true) { "" } else { before };
                    out.push(numeral);
                }
                None => {}
            }
            out += if last == Some(place) { after } else { "" };
        }
        out
    }
}
