//! Where words begin and end.

use std::{str::FromStr, sync::LazyLock};

use icu_properties::{
    CodePointMapData, CodePointSetData,
    props::{EmojiComponent, ExtendedPictographic, GeneralCategory, GeneralCategoryGroup as Group, Script},
};

/// What has to surround a keyword.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Boundary {
    /// Anything but a letter, a mark, a digit or `_`. A hyphen counts as a space.
    #[default]
    Word,
    /// Whitespace, or an end of the text. Hyphens are literal.
    Whitespace,
}

impl FromStr for Boundary {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "word" => Ok(Self::Word),
            "whitespace" => Ok(Self::Whitespace),
            _ => Err(format!("there is no boundary '{name}': choose word or whitespace")),
        }
    }
}

const ALPHANUMERIC: Group = Group::Letter.union(Group::Mark).union(Group::DecimalNumber);

pub(crate) fn is_alphanumeric(c: char) -> bool {
    ALPHANUMERIC.contains(CodePointMapData::<GeneralCategory>::new().get(c))
}

pub(crate) fn is_punctuation(c: char) -> bool {
    if c.is_ascii() {
        return c.is_ascii_punctuation();
    }
    Group::Punctuation.contains(CodePointMapData::<GeneralCategory>::new().get(c))
}

/// Whether `c` is written without spaces between words.
pub(crate) fn is_unspaced(c: char) -> bool {
    const SCRIPTS: [Script; 8] = [
        Script::Han,
        Script::Hiragana,
        Script::Katakana,
        Script::Hangul,
        Script::Thai,
        Script::Lao,
        Script::Khmer,
        Script::Myanmar,
    ];
    // The kana's length, voicing and repeat marks belong to no one script.
    let is_kana_mark = matches!(c, '\u{3031}'..='\u{3035}' | '\u{3099}'..='\u{309c}' | '\u{30fc}');
    !c.is_ascii()
        && (is_kana_mark
            || SCRIPTS.contains(&CodePointMapData::<Script>::new().get(c))
            || CodePointSetData::new::<ExtendedPictographic>().contains(c)
            || CodePointSetData::new::<EmojiComponent>().contains(c))
}

/// A bit for each code point, as the kernels read it.
pub(crate) static WORD_CHARACTERS: LazyLock<Vec<u32>> = LazyLock::new(|| {
    let mut bits = vec![0; (char::MAX as usize + 1) / 32];
    let ranges = CodePointMapData::<GeneralCategory>::new().iter_ranges_for_group(ALPHANUMERIC);
    for c in ranges.flatten().filter_map(char::from_u32).chain(['_']).filter(|&c| !is_unspaced(c)) {
        bits[c as usize / 32] |= 1 << (c as usize % 32);
    }
    bits
});

/// Whether `c` is a letter, a mark, a digit or `_`, of a script that puts spaces between words.
pub fn is_word_character(c: char) -> bool {
    if c.is_ascii() { c.is_ascii_alphanumeric() || c == '_' } else { is_word_point(c as usize) }
}

fn is_word_point(point: usize) -> bool {
    WORD_CHARACTERS[point / 32] >> (point % 32) & 1 == 1
}

impl Boundary {
    /// Whether normalised `text` starts with a character that would carry a word on.
    pub(crate) fn starts_in_word(self, text: &[u8]) -> bool {
        match (self, text.first()) {
            (_, None) => false,
            (Self::Whitespace, Some(&byte)) => byte > b' ',
            (Self::Word, Some(&byte @ ..0x80)) => is_word_character(byte.into()),
            (Self::Word, Some(&byte)) => {
                let length = byte.leading_ones() as usize;
                let add = |point, &byte: &u8| point << 6 | usize::from(byte & 0x3f);
                is_word_point(text[1..length].iter().fold(usize::from(byte & 0x7f >> length), add))
            }
        }
    }

    pub(crate) fn ends_in_word(self, text: &[u8]) -> bool {
        text.iter()
            .rposition(|byte| byte & 0xc0 != 0x80)
            .is_some_and(|last| self.starts_in_word(&text[last..]))
    }
}
