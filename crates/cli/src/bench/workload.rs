//! The queries of a benchmark: the built-in ones, or a folder's.

use std::fs;
use std::ops::Range;
use std::path::Path;

use arrow::array::AsArray;
use basalt_engine::{Outcome, Rows, Session};

use super::answers::Answer;
use crate::error::{Result, cannot};
use crate::script::Script;

/// How far past its LIMIT a query is followed, to see whether a tie was cut.
const LONGEST_TIE: u64 = 100_000;

macro_rules! embedded {
    ($($name:literal)*) => {
        &[$(($name, include_str!(concat!("../../../../data/tpcds/", $name, ".sql")))),*]
    };
}

const BUILT_IN: &[(&str, &str)] = embedded!(
    "q01" "q02" "q03" "q04" "q05" "q06" "q07" "q08" "q09" "q10"
    "q11" "q12" "q13" "q14" "q15" "q16" "q17" "q18" "q19" "q20"
);

pub struct Query {
    pub name: String,
    script: Script,
    statement: Range<usize>,
}

impl Query {
    fn new(name: &str, file: String, text: &str) -> Result<Query> {
        let mut script = Script::new(Some(file.clone()));
        let mut statements = script.push(text.trim_start_matches('\u{feff}'));
        statements.extend(script.unfinished());
        match <[_; 1]>::try_from(statements) {
            Ok([statement]) => Ok(Query { name: name.to_owned(), script, statement }),
            Err(all) => Err(format!("{file} holds {} statements, not one query", all.len()).into()),
        }
    }

    pub fn execute(&self, session: &mut Session) -> Result<Outcome> {
        self.script.execute(self.statement.clone(), session)
    }

    pub fn analyze(&self, session: &mut Session) -> Result<Outcome> {
        Ok(session.execute(&format!("EXPLAIN ANALYZE {}", self.script.text(self.statement.clone())))?)
    }

    /// The text of its EXPLAIN ANALYZE.
    pub fn profile(&self, session: &mut Session) -> Result<String> {
        let outcome = self.analyze(session)?;
        let batches = outcome.rows.iter().flat_map(|rows| &rows.batches);
        Ok(batches
            .flat_map(|batch| batch.column(0).as_string_view())
            .flatten()
            .flat_map(|line| [line, "\n"])
            .collect())
    }

    /// How its result `rows` differs from `answer`, if it does.
    pub fn difference(&self, rows: &Rows, answer: &Answer, session: &mut Session) -> Result<Option<String>> {
        answer.difference(rows, || match self.with_longer_limit(LONGEST_TIE).filter(|_| rows.limited) {
            Some(longer) => Ok(longer.execute(session)?.rows),
            None => Ok(None),
        })
    }

    /// The same query giving up to `extra` more rows, if it ends in `LIMIT n`.
    fn with_longer_limit(&self, extra: u64) -> Option<Query> {
        let sql = self.script.text(self.statement.clone()).trim_end().trim_end_matches(';').trim_end();
        let (head, limit) = sql.rsplit_once(char::is_whitespace)?;
        let limit = limit.parse::<u64>().ok()?.checked_add(extra)?;
        head.split_whitespace().next_back().filter(|word| word.eq_ignore_ascii_case("limit"))?;
        Query::new(&self.name, self.name.clone(), &format!("{head} {limit}")).ok()
    }
}

/// The queries in order of name. An empty `only` takes them all.
pub fn read(folder: Option<&Path>, only: &[String]) -> Result<Vec<Query>> {
    let mut queries = match folder {
        Some(folder) => read_folder(folder)?,
        None => BUILT_IN
            .iter()
            .map(|(name, text)| Query::new(name, format!("{name}.sql"), text))
            .collect::<Result<_>>()?,
    };
    if let Some(unknown) = only.iter().find(|&name| queries.iter().all(|query| query.name != *name)) {
        let example = &queries[0].name;
        return Err(format!("--only names \"{unknown}\", which is no query: names are like {example}").into());
    }
    queries.retain(|query| only.is_empty() || only.contains(&query.name));
    Ok(queries)
}

fn read_folder(folder: &Path) -> Result<Vec<Query>> {
    let mut queries = Vec::new();
    for entry in fs::read_dir(folder).map_err(cannot("read", folder))? {
        let path = entry.map_err(cannot("read", folder))?.path();
        if path.extension().is_some_and(|extension| extension == "sql") {
            let text = fs::read_to_string(&path).map_err(cannot("read", &path))?;
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            queries.push(Query::new(&name, path.display().to_string(), &text)?);
        }
    }
    if queries.is_empty() {
        return Err(format!("{} has no .sql files", folder.display()).into());
    }
    queries.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(queries)
}
