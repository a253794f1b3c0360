//! What was detected, for the user. Each guess is spelled as the option that overrides it.

/// What was found out about one file.
#[derive(Default)]
pub(super) struct Notes {
    pub(super) facts: Vec<String>,
    pub(super) dialect: Vec<String>,
    /// Lines of their own, on what is left out or may be misread. Even a query passes them on.
    pub(super) remarks: Vec<String>,
}

impl Notes {
    pub(super) fn lines(&self) -> Vec<String> {
        [vec![[&self.facts[..], &self.dialect].concat().join(", ")], self.remarks.clone()].concat()
    }
}

/// The start of some data, on one line and unable to act on a terminal.
pub(super) fn excerpt(text: &str) -> String {
    const CHARACTERS: usize = 60;
    let shown = text.chars().take(CHARACTERS).map(|character| match character.is_control() {
        true => character.escape_default().to_string(),
        false => character.to_string(),
    });
    shown.chain(text.chars().nth(CHARACTERS).map(|_| "...".to_owned())).collect()
}

/// The first few items, and how many more there are.
pub(super) fn list(items: &[String], shown: usize) -> String {
    match items.len().saturating_sub(shown) {
        0 => items.join(", "),
        more => format!("{} and {more} more", items[..shown].join(", ")),
    }
}

pub(super) fn rows(count: u64) -> String {
    format!("{count} row{}", if count == 1 { "" } else { "s" })
}
