//! Seeded rules from a vocabulary, and text for when there is none. No real customer's rules are public.

use std::collections::HashMap;

use basalt_text::{Boundary, is_word_character, normalise};
use fastrand::Rng;
use rayon::prelude::*;

use crate::error::Result;

/// The sizes of a rule's OR groups.
const SHAPES: [&[usize]; 5] = [&[2, 10], &[4, 8], &[6, 6], &[2, 4, 6], &[4, 4, 4]];
/// Nobody monitors the commonest words.
const STOP_WORDS: usize = 200;
const MAX_WORD_BYTES: usize = 40;

/// Items to draw by weight.
struct Weighted {
    items: Vec<String>,
    /// The running sum of their weights.
    sums: Vec<f64>,
}

impl Weighted {
    fn new(weighted: impl Iterator<Item = (String, f64)>) -> Self {
        let (items, mut sums): (Vec<_>, Vec<_>) = weighted.unzip();
        (1..sums.len()).for_each(|at| sums[at] += sums[at - 1]);
        Self { items, sums }
    }

    fn draw(&self, rng: &mut Rng) -> &str {
        let point = rng.f64() * self.sums[self.sums.len() - 1];
        &self.items[self.sums.partition_point(|&sum| sum < point)]
    }
}

pub struct Vocabulary {
    words: Weighted,
    phrases: Vec<String>,
}

/// What two documents or more have, commonest first, with the number that have it.
fn repeated(documents: impl Iterator<Item = Vec<String>>) -> Vec<(String, u32)> {
    let mut counts = HashMap::new();
    for mut items in documents {
        items.sort_unstable();
        items.dedup();
        items.into_iter().for_each(|item| *counts.entry(item).or_insert(0) += 1);
    }
    let mut repeated: Vec<_> = counts.into_iter().filter(|(_, count)| *count >= 2).collect();
    repeated.sort_unstable_by(|a, b| (b.1, &a.0).cmp(&(a.1, &b.0)));
    repeated
}

impl Vocabulary {
    pub fn of(documents: &[&[u8]]) -> Result<Self> {
        let normalised = |raw: &&[u8]| {
            let mut text = Vec::new();
            normalise(raw, Boundary::Word, &mut text);
            String::from_utf8_lossy(&text).into_owned()
        };
        let texts: Vec<String> = documents.par_iter().map(normalised).collect();
        let words = |text: &String| -> Vec<String> {
            let runs = text.split(|c| !is_word_character(c));
            runs.filter(|word| (1..=MAX_WORD_BYTES).contains(&word.len())).map(String::from).collect()
        };
        let phrases = |text| words(text).windows(2).map(|pair| pair.join(" ")).collect();
        let (words, phrases) = (repeated(texts.iter().map(words)), repeated(texts.iter().map(phrases)));
        if words.len() <= STOP_WORDS || phrases.is_empty() {
            return Err(format!("the documents are too few to make rules of: they must repeat more than {STOP_WORDS} words, and a phrase").into());
        }
        let weighted =
            words.into_iter().skip(STOP_WORDS).map(|(word, count)| (word, f64::from(count).sqrt()));
        Ok(Self {
            words: Weighted::new(weighted),
            phrases: phrases.into_iter().map(|phrase| phrase.0).collect(),
        })
    }

    /// Of the keywords, 55% are words, 25% are phrases, and 20% are made up. There are as many of those to
    /// choose from as there are rules.
    fn keyword(&self, rng: &mut Rng, rules: u64, seed: u64) -> String {
        match rng.u8(..100) {
            ..55 => self.words.draw(rng).into(),
            55..80 => self.phrases[rng.usize(..self.phrases.len())].clone(),
            _ => {
                let rng = &mut seeded(!seed, rng.u64(..rules));
                [self.words.draw(rng), self.words.draw(rng)].join(if rng.bool() { " " } else { "" })
            }
        }
    }

    /// Any of twelve words, which are found far more often than a rule's phrases and compounds are.
    pub fn twelve_words(&self, seed: u64) -> String {
        let mut rng = Rng::with_seed(seed);
        [(); 12].map(|()| format!("\"{}\"", self.words.draw(&mut rng))).join(" OR ")
    }

    pub fn rules(&self, count: usize, seed: u64) -> Vec<String> {
        let group = |rng: &mut Rng, size: usize| {
            let term = |keyword: String| match keyword.contains([' ', '_'])
                || ["and", "or", "not"].contains(&&*keyword)
            {
                true => format!("\"{keyword}\""),
                false => keyword,
            };
            let terms: Vec<_> = (0..size).map(|_| term(self.keyword(rng, count as u64, seed))).collect();
            format!("({})", terms.join(" OR "))
        };
        let rule = |rule: usize| {
            let rng = &mut seeded(seed, rule as u64);
            let mut groups: Vec<_> =
                SHAPES[rng.usize(..SHAPES.len())].iter().map(|&size| group(rng, size)).collect();
            if rng.u8(..100) < 15 {
                groups.push(format!("NOT {}", group(rng, 2)));
            }
            groups.join(" AND ")
        };
        (0..count).into_par_iter().map(rule).collect()
    }
}

/// A generator of its own for each item, so that threads cannot change what is made.
fn seeded(seed: u64, item: u64) -> Rng {
    Rng::with_seed(Rng::with_seed(seed).u64(..) ^ Rng::with_seed(item).u64(..).rotate_left(17))
}

/// Lines about as long as tweets, of made-up words whose frequencies follow Zipf's law.
pub fn documents(count: usize, seed: u64) -> Vec<u8> {
    const SYLLABLES: [&str; 24] = [
        "ba", "ce", "di", "fo", "gu", "ha", "ki", "lo", "me", "nu", "pa", "re", "si", "to", "vu", "wa", "yo",
        "zé", "an", "el", "is", "on", "ur", "sh",
    ];
    let word = |rank: usize| {
        let digits =
            std::iter::successors(Some(rank), |rest| Some(rest / SYLLABLES.len()).filter(|&rest| rest > 0));
        (digits.map(|rest| SYLLABLES[rest % SYLLABLES.len()]).collect(), 1.0 / (rank + 3) as f64)
    };
    let (words, mut rng, mut text) =
        (Weighted::new((0..100_000).map(word)), Rng::with_seed(seed), Vec::new());
    for _ in 0..count {
        for _ in 0..rng.usize(6..28) {
            let start = text.len();
            text.extend_from_slice(words.draw(&mut rng).as_bytes());
            match rng.u8(..24) {
                0 => text.push(b','),
                1 => text.insert(start, b'#'),
                2..5 => text[start].make_ascii_uppercase(),
                _ => {}
            }
            text.push(b' ');
        }
        text.pop();
        text.extend_from_slice(b".\n");
    }
    text
}
