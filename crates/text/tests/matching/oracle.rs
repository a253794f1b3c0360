//! Random expressions and documents, and a naive matcher that shares no code with the real one.
//!
//! The alphabet is tiny, so keywords overlap and nest all the time. It has characters of each length in
//! UTF-8, and of each class.

use basalt_text::Boundary;
use fastrand::Rng;

const WORD: [char; 6] = ['a', 'b', '_', 'é', 'ộ', '𐐨'];
const UNSPACED: [char; 2] = ['京', '👍'];
const OTHER: [char; 4] = ['#', '-', '€', ' '];

fn character(rng: &mut Rng) -> char {
    match rng.u8(..20) {
        ..9 => WORD[rng.usize(..2)],
        9..14 => ' ',
        14 => 'A',
        15..17 => WORD[rng.usize(..WORD.len())],
        17 => UNSPACED[rng.usize(..2)],
        _ => OTHER[rng.usize(..OTHER.len())],
    }
}

pub fn documents(rng: &mut Rng, count: usize) -> Vec<String> {
    let mut document = |_| {
        let longest = [2, 12, 40, 300][rng.usize(..4)];
        (0..rng.usize(..longest)).map(|_| character(rng)).collect()
    };
    (0..count).map(&mut document).collect()
}

pub fn normalised(text: &str, boundary: Boundary) -> String {
    let text = text.replace('A', "a").replace('-', if boundary == Boundary::Word { " " } else { "-" });
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[derive(Debug)]
pub enum Expression {
    Keyword { text: String, prefix: bool },
    Not(Box<Expression>),
    And(Vec<Expression>),
    Or(Vec<Expression>),
}

impl Expression {
    /// Some of its keywords are cut from the `documents` laid end to end, so they are long, and may span two.
    pub fn random(rng: &mut Rng, depth: u32, documents: &[String]) -> Self {
        let operands =
            |rng: &mut Rng| (0..rng.usize(2..4)).map(|_| Self::random(rng, depth - 1, documents)).collect();
        match if depth == 0 { 0 } else { rng.u8(..8) } {
            0 | 1 => loop {
                let text: String = if rng.u8(..4) == 0 && !documents.is_empty() {
                    let all = documents[rng.usize(..documents.len())..].iter().flat_map(|text| text.chars());
                    all.skip(rng.usize(..20)).take(rng.usize(1..64)).collect()
                } else {
                    (0..rng.usize(1..5)).map(|_| character(rng)).collect()
                };
                if !normalised(&text, Boundary::Word).is_empty() {
                    let can_be_bare = !text.contains([' ', '-']) && text.contains('a');
                    return Self::Keyword { prefix: can_be_bare && rng.bool(), text };
                }
            },
            2 => Self::Not(Box::new(Self::random(rng, depth - 1, documents))),
            3..6 => Self::And(operands(rng)),
            _ => Self::Or(operands(rng)),
        }
    }

    /// In any of its spellings, with the parentheses that precedence needs and some that it does not.
    pub fn spelled(&self, rng: &mut Rng) -> String {
        self.within(0, rng)
    }

    fn within(&self, outer: u8, rng: &mut Rng) -> String {
        let mut list = |operands: &[Self], own, operator| {
            operands.iter().map(|operand| operand.within(own, rng)).collect::<Vec<_>>().join(operator)
        };
        let (own, text) = match self {
            Self::Keyword { text, prefix: true } => (3, format!("{text}*")),
            Self::Keyword { text, .. } => (3, format!("\"{text}\"")),
            Self::Or(operands) => (0, list(operands, 0, " OR ")),
            Self::And(operands) => (1, list(operands, 1, [" AND ", " "][operands.len() % 2])),
            Self::Not(operand) => (2, format!("{}{}", ["NOT ", "-"][rng.usize(..2)], operand.within(2, rng))),
        };
        if own < outer || rng.u8(..6) == 0 { format!("({text})") } else { text }
    }

    /// Whether this holds for a document of normalised `fields`.
    pub fn holds(&self, fields: &[&str], boundary: Boundary) -> bool {
        match self {
            Self::Keyword { text, prefix } => {
                fields.iter().any(|field| occurs(&normalised(text, boundary), *prefix, field, boundary))
            }
            Self::Not(operand) => !operand.holds(fields, boundary),
            Self::And(operands) => operands.iter().all(|operand| operand.holds(fields, boundary)),
            Self::Or(operands) => operands.iter().any(|operand| operand.holds(fields, boundary)),
        }
    }
}

fn occurs(keyword: &str, prefix: bool, text: &str, boundary: Boundary) -> bool {
    let is_edge = |own: Option<char>, neighbour: Option<char>| match (boundary, neighbour) {
        (_, None) => true,
        (Boundary::Whitespace, Some(neighbour)) => neighbour == ' ',
        (Boundary::Word, Some(neighbour)) => !WORD.contains(&neighbour) || UNSPACED.contains(&own.unwrap()),
    };
    text.char_indices().any(|(at, _)| {
        text[at..].strip_prefix(keyword).is_some_and(|after| {
            is_edge(keyword.chars().next(), text[..at].chars().next_back())
                && (prefix || is_edge(keyword.chars().next_back(), after.chars().next()))
        })
    })
}

/// For each document, the expressions that hold.
pub fn expected(expressions: &[Expression], documents: &[String], boundary: Boundary) -> Vec<Vec<u32>> {
    let matches = |document: &String| {
        let text = normalised(document, boundary);
        (0..)
            .zip(expressions)
            .filter(|(_, expression)| expression.holds(&[&text], boundary))
            .map(|(rule, _)| rule)
            .collect()
    };
    documents.iter().map(matches).collect()
}
