//! A file of rules, one to a line: `expression`, or `id<TAB>expression`.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{Read, Write as _};
use std::path::Path;

use basalt_text::RuleSet;

use crate::console::{counted, note};
use crate::error::{Result, cannot};

pub struct Rules {
    pub set: RuleSet,
    /// Each rule's id as JSON, end to end.
    ids: Vec<u8>,
    id_starts: Vec<usize>,
}

struct Line<'a> {
    number: usize,
    id: Option<&'a str>,
    expression: &'a str,
}

fn lines(text: &str) -> Vec<Line<'_>> {
    // A carriage return on its own ends a line too, or a whole file would be one rule.
    let numbered = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r')).zip(1..);
    let line = |(line, number)| match str::split_once(line, '\t') {
        Some((id, expression)) => Line { number, id: Some(id), expression },
        None => Line { number, id: None, expression: line },
    };
    numbered.filter(|(line, _)| !line.trim_start().is_empty()).map(line).collect()
}

/// Whether `id` would come back from a JSON number as it was written.
fn is_number(id: &str) -> bool {
    id.parse::<u64>().is_ok() && (id == "0" || !id.starts_with(['0', '+']))
}

impl Rules {
    /// Reads a file, compiling only what `known` lacks. The error lists every bad rule.
    pub fn load(path: &Path, known: &RuleSet) -> Result<Self> {
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| basalt_import::plain_text(file).read_to_end(&mut bytes));
        read.map_err(cannot("read", path))?;
        let text = String::from_utf8(bytes).unwrap_or_else(|invalid| {
            let before = &invalid.as_bytes()[..invalid.utf8_error().valid_up_to()];
            let line = before.iter().filter(|&&byte| byte == b'\n').count() + 1;
            note!("note: {}, line {line}, is not UTF-8, so its rule may never match", path.display());
            String::from_utf8_lossy(invalid.as_bytes()).into_owned()
        });
        let lines = lines(&text);
        let expressions: Vec<&str> = lines.iter().map(|line| line.expression).collect();
        let set = known.replaced(&expressions).map_err(|bad| {
            let mut message = format!("{} has {}:", path.display(), counted(bad.len() as u64, "bad rule"));
            for bad in bad {
                let (line, error) = (&lines[bad.index], bad.error);
                let position = error.position + line.id.map_or(0, |id| id.chars().count() + 1);
                let _ = write!(
                    message,
                    "\nline {}, position {position}: {}; {}",
                    line.number, error.problem, error.hint
                );
            }
            message
        })?;
        let (mut ids, mut id_starts) = (Vec::new(), vec![0]);
        for line in &lines {
            match line.id.map(str::trim) {
                None | Some("") => write!(ids, "{}", line.number)?,
                Some(id) if is_number(id) => ids.extend_from_slice(id.as_bytes()),
                Some(id) => serde_json::to_writer(&mut ids, id)?,
            }
            id_starts.push(ids.len());
        }
        Ok(Self { set, ids, id_starts })
    }

    /// As JSON.
    pub fn id(&self, rule: u32) -> &[u8] {
        &self.ids[self.id_starts[rule as usize]..self.id_starts[rule as usize + 1]]
    }
}
