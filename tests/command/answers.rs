//! What `bench tpcds --answers` accepts as right. It must allow what SQL leaves open, and nothing more.

use crate::support::Sandbox;

const TABLE: &str = "CREATE TABLE t (k INTEGER, s VARCHAR, d DECIMAL(9, 2)); \
    INSERT INTO t VALUES (1, 'a', 1.50), (2, 'b', 2.00), (2, 'c', NULL), \
    (3, 'd', 9.00), (3, 'e', 5.00), (3, NULL, 7.00)";

/// Checks one query against answers, each given as its rows with spaces between them.
#[track_caller]
fn check(sql: &str, right: &[&str], wrong: &[&str]) {
    let sandbox = Sandbox::new();
    sandbox.query(TABLE);
    let answers = right.iter().map(|rows| (rows, "right")).chain(wrong.iter().map(|rows| (rows, "wrong")));
    let answers: Vec<_> = answers.collect();
    for (number, (rows, _)) in answers.iter().enumerate() {
        let header = vec!["name"; rows.split(' ').next().unwrap().split(',').count()].join(",");
        sandbox.write(&format!("cases/{number:02}.sql"), sql);
        sandbox.write(&format!("cases/{number:02}.csv"), format!("{header}\n{}\n", rows.replace(' ', "\n")));
    }
    let folders = ["--database", "db", "--queries", "cases", "--answers", "cases"];
    sandbox.run(&[&["bench", "tpcds", "--report", "report.json"][..], &folders].concat()).fails();
    let queries = sandbox.reported_queries();
    assert_eq!(queries.len(), answers.len());
    for ((rows, status), query) in answers.iter().zip(queries) {
        assert_eq!(query["status"], *status, "against {rows}: {query}");
    }
}

#[test]
fn the_shape_must_match() {
    check("SELECT k, s FROM t WHERE k = 1", &["1,a"], &["1", "1,a,a", "1,a 1,a"]);
}

#[test]
fn decimals_and_text_are_exact() {
    check(
        "SELECT s, d FROM t WHERE k = 1",
        &["a,1.50", "a,1.5"],
        &["a,1.51", "a,1.50001", "a,15", "A,1.50", "a,"],
    );
}

#[test]
fn a_blank_line_is_a_null_in_a_single_column() {
    check("SELECT d FROM t WHERE k = 2 ORDER BY s", &["2.00 ", "2.00 \"\""], &["2.00", "2.00 0"]);
}

#[test]
fn doubles_may_differ_a_little() {
    check("SELECT d / 9 FROM t WHERE k = 1", &["0.1666666666", "0.1667"], &["0.167", "0.17", "NaN", ""]);
    check("SELECT d * 10000000 / 9 FROM t WHERE k = 1", &["1666667.5"], &["1666669"]);
}

#[test]
fn a_rounded_double_may_differ_by_one_last_unit() {
    check("SELECT round(d / 9, 2) FROM t WHERE k = 1", &["0.17", "0.16", "0.18"], &["0.15", "0.165"]);
}

#[test]
fn without_an_order_rows_are_a_multiset() {
    check("SELECT k FROM t WHERE k < 3", &["1 2 2", "2 1 2"], &["1 1 2"]);
}

#[test]
fn only_tied_rows_may_change_places() {
    let sql = "SELECT k, s FROM t WHERE k < 3 ORDER BY k";
    check(sql, &["1,a 2,b 2,c", "1,a 2,c 2,b"], &["2,b 2,c 1,a", "1,b 2,a 2,c", "1,a 2,b 2,b"]);
}

#[test]
fn a_key_that_is_not_in_the_result_still_fixes_the_order() {
    check("SELECT s FROM t WHERE k = 3 ORDER BY d", &["e \"\" d"], &["d \"\" e"]);
    check("SELECT k, s FROM t WHERE k = 3 ORDER BY k, d LIMIT 2", &["3,e 3,"], &["3, 3,e", "3,e 3,d"]);
}

#[test]
fn a_tie_across_the_limit_may_keep_any_of_its_rows() {
    let right = ["1,a 2,b 2,c 3,d", "1,a 2,b 2,c 3,e", "1,a 2,c 2,b 3,"];
    let wrong = ["1,a 2,b 2,c 3,x", "1,a 2,b 2,c 4,d", "1,a 2,b 3,d 3,e", "1,x 2,b 2,c 3,d"];
    check("SELECT k, s FROM t ORDER BY k\nLIMIT 4;", &right, &wrong);
}

#[test]
fn the_last_row_before_a_limit_is_checked_like_any_other() {
    check("SELECT k, s FROM t ORDER BY k LIMIT 1", &["1,a"], &["1,b"]);
}
