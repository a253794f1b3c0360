//! Text search as a whole: its plans, the library's matcher, and the reference cases in `../shared`.

use std::fs;
use std::path::Path;
use std::process::Command;

use arrow::array::AsArray;
use basalt_engine::{Boundary, Database, DeviceMode, MatchOptions, Options, Session};

use crate::reference::shared;
use crate::support::{Sandbox, emulated_gpus};

fn database(device: DeviceMode) -> Database {
    Database::in_memory(Options::default().device(device).emulated_gpus(emulated_gpus())).unwrap()
}

fn lines(session: &mut Session, sql: &str) -> String {
    let rows = session.execute(sql).unwrap().rows.unwrap();
    rows.batches[0].column(0).as_string_view().iter().flatten().collect::<Vec<_>>().join("\n")
}

#[test]
fn plans_show_the_text_kernels() {
    let session = &mut database(DeviceMode::Gpu).session();
    session.execute("CREATE TABLE posts (body VARCHAR)").unwrap();
    session.execute("INSERT INTO posts VALUES ('tea'), ('rye')").unwrap();

    let plan = lines(
        session,
        "EXPLAIN ANALYZE SELECT MATCHES(body, 'rye') FROM posts WHERE MATCHES(body, 'tea OR rye')",
    );
    for part in [
        "Filter matches(body, 'tea OR rye')  [GPU",
        "text_flag_keywords: 1 launch",
        "text_evaluate_flags: 2 launch",
    ] {
        assert!(plan.contains(part), "no {part:?} in:\n{plan}");
    }
    let plan = lines(
        session,
        "EXPLAIN ANALYZE SELECT count(*) FROM posts a JOIN posts b ON MATCHES(a.body, b.body)",
    );
    assert!(plan.contains("all rules in one automaton") && !plan.contains("join_"), "{plan}");
}

#[test]
fn documents_that_come_with_a_query_are_matched_on_the_gpu_as_the_rules_change() {
    let session = &mut database(DeviceMode::Auto).session();
    let rules =
        "CREATE TABLE rules AS SELECT i AS id, 'w' || i AS expression FROM generate_series(1, 10000) AS s(i)";
    session.execute(rules).unwrap();
    let sql = "SELECT (count(*) || ' ' || sum(id))::TEXT
               FROM (SELECT 'a w' || (i * 7) AS body FROM generate_series(1, 300) AS s(i)) AS docs
               JOIN rules ON MATCHES(body, expression)";
    assert_eq!(session.execute(sql).unwrap().placement.gpu_operators, 1);
    assert_eq!(lines(session, sql).trim(), format!("300 {}", 7 * 300 * 301 / 2));
    // The list of rules keeps its length.
    session.execute("UPDATE rules SET expression = 'w7 OR w14' WHERE id = 1").unwrap();
    assert_eq!(lines(session, sql).trim(), format!("302 {}", 7 * 300 * 301 / 2 + 2));
}

#[test]
fn the_library_adds_replaces_and_removes_rules() {
    for device in [DeviceMode::Cpu, DeviceMode::Gpu] {
        let mut matcher = database(device).matcher(MatchOptions::default());
        let documents = ["Tea and rye", "oats"];
        assert_eq!(matcher.matches(&documents).unwrap(), [[0; 0]; 2]);
        matcher.add(&[(9, "tea"), (4, "tea"), (5, "rye"), (4, "rye OR oats")]).unwrap();
        let before = matcher.clone();

        let bad = matcher.add(&[(1, "tea &"), (9, "oats"), (2, "NOT tea")]).unwrap_err();
        assert_eq!(bad.0.iter().map(|rule| (rule.id, rule.position)).collect::<Vec<_>>(), [(1, 5), (2, 1)]);
        assert!(bad.to_string().starts_with("rule 1, position 5: this term is only punctuation; "), "{bad}");
        assert_eq!(matcher.matches(&documents).unwrap(), [vec![9, 5, 4], vec![4]]);

        matcher.add(&[(9, "oats")]).unwrap();
        assert_eq!(matcher.remove(&[5, 6]), 1);
        assert_eq!(matcher.matches(&documents).unwrap(), [vec![4], vec![4, 9]]);
        assert_eq!(before.matches(&documents).unwrap(), [vec![9, 5, 4], vec![4]]);

        let mut matcher = database(device)
            .matcher(MatchOptions::default().boundary(Boundary::Whitespace).allow_empty(true));
        matcher.add(&[(1, "NOT tea")]).unwrap();
        assert_eq!(matcher.matches(&["tea", "tea!"]).unwrap(), [vec![], vec![1]]);
    }
}

/// A field of `cases.tsv` as a literal.
fn literal(field: &str) -> String {
    let (mut text, mut chars) = (String::new(), field.chars());
    while let Some(c) = chars.next() {
        text.push(match (c == '\\').then(|| chars.next().unwrap()) {
            None => c,
            Some('n') => '\n',
            Some('t') => '\t',
            Some('u') => {
                let hex: String = chars.by_ref().skip(1).take_while(|&c| c != '}').collect();
                char::from_u32(u32::from_str_radix(&hex, 16).unwrap()).unwrap()
            }
            Some(other) => other,
        });
    }
    format!("'{}'", text.replace('\'', "''"))
}

#[test]
fn the_reference_cases_hold_in_each_form() {
    let Some(path) = shared("text/cases.tsv") else { return };
    let cases = fs::read_to_string(path).unwrap();
    for device in [DeviceMode::Cpu, DeviceMode::Gpu] {
        let session = &mut database(device).session();
        for case in cases.lines().skip(1) {
            let [document, expression, expected] = case.split('\t').collect::<Vec<_>>()[..] else {
                panic!("{case}")
            };
            let (document, expression) = (literal(document), literal(expression));
            session.execute(&format!("CREATE TABLE docs AS SELECT {document} AS body")).unwrap();
            session.execute(&format!("CREATE TABLE rules AS SELECT {expression} AS expression")).unwrap();
            for source in [
                format!("docs WHERE MATCHES(body, {expression})"),
                format!("docs WHERE MATCHES({expression})"),
                "docs JOIN rules ON MATCHES(body, expression)".into(),
            ] {
                let answer = match session.execute(&format!("SELECT count(*) = 1 FROM {source}")) {
                    Ok(outcome) => {
                        outcome.rows.unwrap().batches[0].column(0).as_boolean().value(0).to_string()
                    }
                    Err(error) if error.to_string().contains("at position") => "error".into(),
                    Err(error) => error.to_string(),
                };
                assert_eq!(answer, expected, "{case} on {device}, from {source}");
            }
            session.execute("DROP TABLE docs, rules").unwrap();
        }
    }
}

fn unpacked(program: &str, path: &Path) -> String {
    let output = Command::new(program).arg("-dc").arg(path).output().unwrap();
    assert!(output.status.success(), "{program} cannot unpack {}", path.display());
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_reference_rules_match_on_each_device_and_pruning() {
    let Some(folder) = shared("text") else { return };
    let sandbox = Sandbox::new();
    sandbox.write("rules", unpacked("xz", &folder.join("rules.txt.xz")));
    let tweets = unpacked("gzip", &folder.join("tweets.txt.gz"));
    sandbox.write("tweets", tweets.split_inclusive('\n').take(10_000).collect::<String>());
    let expected = unpacked("xz", &folder.join("rules.matches.jsonl.xz"));
    for device in ["cpu", "gpu"] {
        for pruning in ["none", "batch", "index", "auto"] {
            let args = ["match", "--rules", "rules", "tweets", "--device", device, "--pruning", pruning];
            assert!(sandbox.run_with_gpu(&args).succeeds().stdout == expected, "{args:?}");
        }
    }
}
