//! Each kind of exchange gives what one process gives.

use super::*;

/// A query, and what its plan has to have.
const CASES: &[(&str, &str)] = &[
    ("SELECT count(*), sum(price), avg(id), min(item), max(weight) FROM sales", "Gather"),
    ("SELECT count(*), sum(price) FROM sales WHERE id < 0", "Gather"),
    ("SELECT city, sum(price) FROM sales JOIN shops ON shop = shops.id GROUP BY 1", "Scan shops"),
    ("SELECT item, count(*), avg(price) FROM sales GROUP BY 1", "by item"),
    ("SELECT count(*), max(id) FROM sales GROUP BY weight", "Shuffle"),
    ("SELECT count(DISTINCT customer), sum(DISTINCT customer), count(*) FROM sales", "by customer"),
    (
        "SELECT shop, count(DISTINCT customer), count(DISTINCT item), median(id) FROM sales GROUP BY 1",
        "by shop",
    ),
    ("SELECT shop, customer % 3, sum(price) FROM sales GROUP BY ROLLUP (shop, customer % 3)", "Read subplan"),
    ("SELECT id, sale FROM sales JOIN returns ON id = sale", "by sale"),
    ("SELECT id, sale FROM sales LEFT JOIN returns ON id = sale AND price > 100", "by sale"),
    ("SELECT id, sale, count(*) FROM sales FULL JOIN returns ON id = sale GROUP BY 1, 2", "by sale"),
    ("SELECT shops.id, sale FROM shops FULL JOIN returns ON shops.id = sale", "on one worker"),
    ("SELECT id, sale FROM sales JOIN returns ON sales.weight = returns.weight", "Shuffle"),
    (
        "SELECT id, sale FROM sales JOIN returns ON sales.customer IS NOT DISTINCT FROM returns.customer",
        "Shuffle",
    ),
    (
        "SELECT id, sale FROM sales JOIN returns ON sales.customer = returns.customer WHERE sale < 90",
        "Broadcast",
    ),
    ("SELECT id, sale FROM sales LEFT JOIN returns ON id = sale WHERE price < 3", "Semi join"),
    ("SELECT id FROM shops WHERE NOT EXISTS (SELECT 1 FROM returns WHERE sale = id)", "by sale"),
    (
        "SELECT id, id IN (SELECT sale FROM returns), id NOT IN (SELECT sale FROM returns) FROM sales",
        "Shuffle",
    ),
    ("SELECT count(*) FROM sales JOIN returns ON id < sale AND id + 3 > sale AND shop = 7", "Broadcast"),
    ("SELECT customer FROM sales EXCEPT SELECT customer FROM returns", "Shuffle"),
    (
        "SELECT id FROM sales UNION ALL SELECT id FROM shops UNION ALL SELECT count(*) FROM returns",
        "on one worker",
    ),
    (
        "SELECT id, rank() OVER (PARTITION BY customer ORDER BY price), sum(id) OVER () FROM sales",
        "by customer",
    ),
    (
        "SELECT id, r FROM (SELECT id, rank() OVER w AS r, row_number() OVER w FROM sales WINDOW w AS \
         (PARTITION BY shop % 3 ORDER BY id % 4)) WHERE r <= 2",
        "Filter rank <= 2",
    ),
    (
        "SELECT id FROM (SELECT id, dense_rank() OVER (ORDER BY customer DESC) AS r FROM sales) WHERE r = 3",
        "Filter dense_rank <= 3",
    ),
    ("SELECT id FROM sales ORDER BY price DESC, id LIMIT 7 OFFSET 3", "first 10"),
    ("SELECT count(*) FROM (SELECT id FROM sales LIMIT 1500 OFFSET 1600)", "Limit 3100"),
    ("SELECT id FROM sales WHERE price > (SELECT avg(price) * 1.9 FROM sales)", "on the coordinator"),
    (
        "SELECT sum(CASE WHEN id < 0 THEN (SELECT max(1 / (sale - 90)) FROM returns) ELSE 1 END) FROM sales",
        "Subplan",
    ),
    ("SELECT i, count(*) FROM sales JOIN generate_series(1, 9) AS s(i) ON i = shop GROUP BY 1", "Generate"),
    ("SELECT upper(item), to_char(price, '999D9') FROM sales WHERE MATCHES(item, '17 OR 21')", "matches"),
    ("SELECT shop, array_agg(id ORDER BY id DESC)[1] FROM sales GROUP BY 1", "by shop"),
    ("SELECT count(*) FROM sales GROUP BY [shop % 2, id % 2], id % 2 * INTERVAL '1 day'", "Gather"),
    // What could differ from worker to worker is computed once.
    ("SELECT count(DISTINCT r) FROM sales, (SELECT max(random()) AS r FROM shops)", "Broadcast"),
    ("SELECT count(DISTINCT now()), count(DISTINCT id * 0 + (SELECT random())) FROM sales", "Gather"),
];

fn sorted(session: &mut Session, sql: &str) -> Vec<String> {
    let mut rows = rows(session, sql);
    rows.sort();
    rows
}

fn check_cases(workers: usize, device: DeviceMode) {
    let cluster = Cluster::of(workers, &[]);
    let (mut alone, mut session) = (cluster.alone(), cluster.coordinator(device).session());
    let mut failures = Vec::new();
    for (sql, step) in CASES {
        let plan = rows(&mut session, &format!("EXPLAIN {sql}")).join("\n");
        if !plan.starts_with("Stage") || workers == 3 && !plan.contains(step) {
            failures.push(format!("{sql} lacks {step}:\n{plan}"));
        }
        let (actual, expected) = (sorted(&mut session, sql), sorted(&mut alone, sql));
        if actual != expected || expected.is_empty() {
            failures.push(format!("{sql}:\n{plan}\n{actual:?}\n{expected:?}"));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn three_workers_agree_with_one_process_on_the_cpu() {
    check_cases(3, DeviceMode::Cpu);
}

#[test]
fn three_workers_agree_with_one_process_on_gpus() {
    check_cases(3, DeviceMode::Both);
}

#[test]
fn so_does_a_lone_worker() {
    check_cases(1, DeviceMode::Cpu);
}

/// From 65,536 rows on, they come in several messages and are made a table.
#[test]
fn large_exchanges_keep_every_type() {
    let cluster = Cluster::empty(2, &[]);
    let mut alone = cluster.alone();
    let columns = "i AS id, 'a text that is not inline ' || i AS t, ['item ' || i, NULL] AS l, {'a': 'x' || i} AS s, NULL AS n, \
                   i * INTERVAL '1 hour' AS v, DATE '2000-01-01' + (i % 999)::INT AS d, i % 3 = 0 AS b, i::REAL AS r";
    alone
        .execute(&format!("CREATE TABLE t AS SELECT {columns} FROM generate_series(1, 140000) AS s(i)"))
        .unwrap();
    let sql = "SELECT a.*, NULL FROM t a JOIN t b ON a.id = b.id + 1 ORDER BY b.t";
    let expected = rows(&mut alone, sql);
    assert_eq!(expected.len(), 139_999);
    let outcome = cluster.coordinator(DeviceMode::Cpu).session().execute(sql).unwrap();
    assert!(lines(&outcome.rows.unwrap().batches) == expected);
    // Nested texts travel without the buffers that they were in.
    assert!(outcome.placement.traffic.shuffled_bytes < 140_000 * 200);
}

#[test]
fn options_that_would_leave_the_workers_idle_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.run(&["--workers=127.0.0.1:0", "serve", "db"]).exits_with(2).says("cannot precede `serve`");
    sandbox.run(&["bench", "tpcds", "--workers=127.0.0.1:0"]).fails().says("--workers needs --database");
}

#[test]
fn explain_says_why_a_query_stays_on_the_coordinator() {
    let cluster = Cluster::of(2, &[]);
    let mut session = cluster.coordinator(DeviceMode::Cpu).session();
    let recursive =
        "WITH RECURSIVE r(n) AS (SELECT max(id) FROM sales UNION SELECT n / 2 FROM r) SELECT count(*) FROM r";
    session.execute("BEGIN").unwrap();
    session.execute("DELETE FROM returns WHERE sale > 330").unwrap();
    for (sql, reason, expected) in [
        ("SELECT count(*) FROM shops", "none of its tables has 64 rows", "40"),
        ("SELECT id FROM sales", "all the rows of its table", "1"),
        (recursive, "it is recursive", "13"),
        ("SELECT count(*) FROM sales, pg_class WHERE relname = 'shops'", "it uses the catalog", "3000"),
        (
            "SELECT max(format_type(20 + id * 0, NULL)) FROM sales",
            "workers lack the function format_type",
            "bigint",
        ),
        ("SELECT count(*) FROM returns", "returns is large, and its rows are not all in", "100"),
    ] {
        let plan = rows(&mut session, &format!("EXPLAIN {sql}"));
        assert!(plan[0].starts_with(&format!("On the coordinator alone: {reason}")), "{plan:?}");
        assert_eq!(sorted(&mut session, sql)[0], expected);
    }
    // A small table's uncommitted rows are sent along.
    session.execute("DELETE FROM shops WHERE id <> 7").unwrap();
    let outcome = session.execute("SELECT count(*) FROM sales JOIN shops ON shop = shops.id").unwrap();
    assert_eq!(outcome.placement.traffic.workers, 2);
    assert_eq!(
        lines(&outcome.rows.unwrap().batches),
        [(1..=SALES).filter(|i| i * 7 % 45 == 7).count().to_string()]
    );
}

#[test]
fn the_benchmark_reports_right_answers_and_traffic() {
    let cluster = Cluster::of(3, &[]);
    let (sandbox, workers) = (&cluster.sandbox, cluster.addresses().join(","));
    sandbox.run(&["load", "tpcds", "--tpcds", "0.01"]).succeeds();
    let mut session =
        Database::open(&sandbox.path("tpcds"), Options::default().device(DeviceMode::Cpu)).unwrap().session();
    for file in crate::support::files_in(&crate::support::repository().join("data/tpcds"), "sql") {
        let (name, sql) = (file.file_stem().unwrap().display(), std::fs::read_to_string(&file).unwrap());
        std::fs::create_dir_all(sandbox.path("answers")).unwrap();
        let (query, to) =
            (sql.trim_end().trim_end_matches(';'), sandbox.path(&format!("answers/{name}.csv")));
        session.execute(&format!("COPY ({query}\n) TO '{}' (FORMAT csv, HEADER)", to.display())).unwrap();
    }
    let options = "bench tpcds --database tpcds --answers answers --report report.json --passes 0 --device cpu --split-rows 9000";
    let mut bench =
        sandbox.command(&[Vec::from_iter(options.split(' ')), vec!["--workers", &workers]].concat());
    bench.env(SECRET.0, SECRET.1);
    assert!(crate::support::Run::of(bench, "").succeeds().stdout.contains("MB shuffled"));
    let queries = sandbox.reported_queries();
    assert!(queries.iter().all(|query| query["status"] == "right"));
    for bytes in ["shuffled_bytes", "broadcast_bytes"] {
        assert!(queries.iter().any(|query| query["cluster"][bytes].as_u64() > Some(0)), "{bytes}");
    }
}
