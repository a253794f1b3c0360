//! Faults that show only at a size, or over a run of statements, that a SQL logic test cannot have.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, Int32Array, ListArray, NullArray, RecordBatch};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};
use basalt_column::MemorySource;
use basalt_engine::{Database, DeviceMode, Options, Session};
use basalt_store::Mode;

use crate::sql_logic::lines;
use crate::support::emulated_gpus;

/// Far more than any of these statements needs on a busy machine, and far less than its fault would take.
const PATIENCE: Duration = Duration::from_secs(60);

fn database() -> Database {
    Database::in_memory(Options::default().device(DeviceMode::Cpu).emulated_gpus(emulated_gpus())).unwrap()
}

/// A session with a table `t` of `columns`, which are computed from `i`, the row's number from 1.
fn with_table(rows: usize, columns: &str) -> Session {
    let mut session = database().session();
    session
        .execute(&format!("CREATE TABLE t AS SELECT {columns} FROM generate_series(1, {rows}) i"))
        .unwrap();
    session
}

/// The rows, or the error's message.
fn run(session: &mut Session, device: &str, sql: &str) -> Result<String, String> {
    session.execute(&format!("SET basalt.device = '{device}'")).unwrap();
    let start = Instant::now();
    let outcome = session.execute(sql).map_err(|error| error.to_string());
    assert!(start.elapsed() < PATIENCE, "{sql:.100} took {:?} on {device}", start.elapsed());
    Ok(lines(&outcome?.rows.unwrap().batches).join("\n"))
}

#[track_caller]
fn check(session: &mut Session, sql: &str, expected: &str) {
    for device in ["cpu", "gpu"] {
        assert_eq!(run(session, device, sql).as_deref(), Ok(expected), "{sql:.100} on {device}");
    }
}

#[test]
fn a_million_copies_of_a_key_or_of_null_join_in_linear_time() {
    let columns = "i, CASE WHEN i <= 2 THEN i * 1000000007 ELSE 7 END AS k, CASE WHEN i <= 2 THEN i END AS n";
    let mut session = with_table(1_000_002, columns);
    // The limits hide from the planner which side is small.
    let few = "(SELECT * FROM (SELECT * FROM t WHERE i + 0 <= 3) f LIMIT 2000000) a";
    check(
        &mut session,
        &format!("SELECT count(*), max(b.i - a.i) FROM {few} JOIN t b ON a.k = b.k"),
        "1000002\t999999",
    );
    check(&mut session, "SELECT count(*), sum(a.i * b.i) FROM t a JOIN t b ON a.n = b.n", "2\t5");
}

#[test]
fn a_join_that_cannot_fit_says_so_before_it_allocates() {
    let mut session = with_table(70_000, "i, i % 1 AS k");
    let join = |rows| format!("SELECT max(a.i + b.i) FROM t a JOIN t b ON a.k = b.k WHERE b.i <= {rows}");
    let error = run(&mut session, "gpu", &join(70_000)).unwrap_err();
    assert!(error.contains("4900000000 rows is too large for the GPU"), "{error}");

    // These have row ids, but those alone would take 16 GB.
    session.execute("SET basalt.gpu_memory = '64MB'").unwrap();
    let error = run(&mut session, "gpu", &join(30_000)).unwrap_err();
    assert!(error.contains("memory"), "{error}");
    check(&mut session, &join(2), "70002");
}

#[test]
fn faults_have_one_message_and_leave_nothing_for_the_next_query() {
    let columns =
        "i, CAST(i % 7 AS INTEGER) AS k, CAST(i AS DECIMAL(38, 0)) AS d, CAST(i % 5 AS DOUBLE) AS f";
    let mut session = with_table(3000, columns);
    let overflow = "numeric overflow: a value is out of range for its type";
    for (value, message) in [
        ("i * 9223372036854775807", overflow),
        ("CAST(i AS TINYINT)", overflow),
        ("CAST(f * 1e300 AS BIGINT)", overflow),
        ("d * 99999999999999999999999999999999999999", overflow),
        ("sum(i + 9223372036854000000)", overflow),
        ("sum(i + 9223372036854000000) OVER ()", overflow),
        ("i / k", "division by zero"),
        ("i % k", "division by zero"),
        ("d / k", "division by zero"),
        ("d % k", "division by zero"),
        ("i / f", "division by zero"),
    ] {
        for device in ["cpu", "gpu"] {
            let outcome = run(&mut session, device, &format!("SELECT {value} FROM t"));
            assert_eq!(outcome, Err(message.into()), "{value} on {device}");
        }
        // This takes over the failed query's memory, for a hash table, a join and a sort.
        let next = "SELECT a.k, count(*) FROM t a JOIN t b ON a.d = b.i + 1 GROUP BY 1 ORDER BY 2, 1 LIMIT 2";
        check(&mut session, next, "0\t428\n1\t428");
    }
}

#[test]
fn text_of_more_distinct_values_than_the_cpu_would_tabulate() {
    let mut session = with_table(1_100_000, "'é/' || i AS s");
    check(&mut session, "SELECT count(*) FROM t WHERE s LIKE '_/%00000'", "11");
    check(&mut session, "SELECT count(*) FROM t WHERE length(s) = 9", "100001");
    check(
        &mut session,
        "SELECT substr(s, 3, 1), count(*) FROM t GROUP BY 1 ORDER BY 1 LIMIT 2",
        "1\t211112\n2\t111111",
    );
}

#[test]
fn lists_too_large_for_one_array_stay_on_the_cpu() {
    // NULLs of no type take no memory.
    const ELEMENTS: usize = 1_200_000_000;
    let database = database();
    for id in 1..=2 {
        let item = Arc::new(Field::new_list_field(DataType::Null, true));
        let lists = ListArray::new(
            item,
            OffsetBuffer::from_lengths([ELEMENTS]),
            Arc::new(NullArray::new(ELEMENTS)),
            None,
        );
        let columns: [(_, ArrayRef); 2] =
            [("id", Arc::new(Int32Array::from(vec![id]))), ("l", Arc::new(lists))];
        let batch = RecordBatch::try_from_iter(columns).unwrap();
        let mut write = database.store().write().unwrap();
        write.load("t", &MemorySource::new(batch.schema(), vec![batch]), Mode::Append, &|_| {}).unwrap();
        write.commit().unwrap();
    }
    let mut session = database.session();
    let sql = "SELECT l FROM t WHERE id = 2";
    session.execute("SET basalt.device = 'both'").unwrap();
    assert_eq!(session.execute(sql).unwrap().rows.unwrap().batches[0].num_rows(), 1);
    session.execute("SET basalt.device = 'gpu'").unwrap();
    assert!(session.execute(sql).unwrap_err().to_string().contains("more than 2^31 elements"));
}

#[test]
fn a_join_that_would_take_hours_can_be_cancelled() {
    let mut session = with_table(1_000_000, "i, i % 2 AS k");
    for join in ["CROSS JOIN t b", "JOIN t b ON a.k = b.k", "JOIN t b ON a.i + b.i < 0"] {
        let canceller = session.canceller();
        let sql = format!("SELECT max(a.i - b.i) FROM t a {join}");
        let error = thread::scope(|scope| {
            let query = scope.spawn(|| session.execute(&sql).unwrap_err());
            while !query.is_finished() {
                thread::sleep(Duration::from_millis(300));
                canceller.cancel();
            }
            query.join().unwrap()
        });
        assert!(error.is_cancelled(), "{error}");
        // This needs the threads that the join had.
        assert_eq!(run(&mut session, "cpu", "SELECT sum(k) FROM t").as_deref(), Ok("500000"));
    }
}

fn list(count: usize, separator: &str, item: &dyn Fn(usize) -> String) -> String {
    Vec::from_iter((1..=count).map(item)).join(separator)
}

fn nested(levels: usize, before: &str, innermost: &str, after: &str) -> String {
    format!("{}{innermost}{}", before.repeat(levels), after.repeat(levels))
}

#[test]
fn statements_as_long_as_tools_generate() {
    let mut session = with_table(3, "i");
    let joins =
        list(14, ", ", &|n| format!("w{n} AS (SELECT a.i FROM w{0} a JOIN w{0} b ON a.i = b.i)", n - 1));
    for (sql, expected) in [
        (format!("SELECT max({}) FROM t", list(5000, " + ", &|_| "i".into())), "15000"),
        (format!("SELECT count(*) FROM t WHERE {}", list(5000, " OR ", &|n| format!("i = {n} + 1"))), "2"),
        (
            format!("SELECT count(*) FROM t WHERE i IN ({})", list(100_000, ", ", &|n| (n + 2).to_string())),
            "1",
        ),
        (
            format!("SELECT sum(v) FROM ({}) u", list(5000, " UNION ALL ", &|n| format!("SELECT {n} AS v"))),
            "12502500",
        ),
        (format!("SELECT count(*) FROM (VALUES {}) v", list(10_000, ", ", &|n| format!("({n})"))), "10000"),
        (format!("WITH w0 AS (SELECT i FROM t), {joins} SELECT sum(i) FROM w14"), "6"),
        (format!("SELECT max({}) FROM t", nested(200, "(", "i", ")")), "3"),
        (format!("SELECT max({}) FROM t", nested(200, "(1 + ", "i", ")")), "203"),
        (format!("SELECT max({}) FROM t", nested(200, "coalesce(nullif(", "i", ", 3), 0)")), "2"),
        (format!("SELECT max({}) FROM t", nested(40, "nullif(", "i", ", 3)")), "2"),
        (format!("SELECT max({}) FROM t", nested(40, "CASE ", "i", " WHEN 1 THEN 2 WHEN 2 THEN 1 END")), "2"),
        (
            format!(
                "SELECT max((SELECT {} FROM t u WHERE u.i = t.i)) FROM t",
                nested(30, "nullif(", "max(u.i)", ", 3)")
            ),
            "2",
        ),
        (format!("SELECT max({}) FROM t", nested(200, "CASE WHEN i = 3 THEN 0 ELSE ", "i", " END")), "2"),
        (format!("SELECT sum(i) FROM {}", nested(200, "(SELECT i + 1 AS i FROM ", "t", ") s")), "606"),
    ] {
        check(&mut session, &sql, expected);
    }
}

#[test]
fn statements_past_a_limit_are_refused_by_its_name() {
    let mut session = with_table(3, "i");
    let select = |expr: String| format!("SELECT {expr} FROM t");
    let ctes = |count, body: &dyn Fn(usize) -> String| {
        let ctes = list(count, ", ", &|n| format!("w{n} AS ({})", body(n - 1)));
        format!("WITH w0 AS (SELECT i FROM t), {ctes} SELECT sum(i) FROM w{count}")
    };
    let keys = list(13, ", ", &|n| format!("i + {n}"));
    for (sql, limit) in [
        (select(format!("'{}'", "x".repeat(64 << 20))), "67108864 bytes"),
        (select(nested(100_000, "(", "i", ")")), "1000 levels"),
        (select(nested(5000, "NOT ", "true", "")), "1000 levels"),
        (select(nested(5000, "CASE WHEN true THEN ", "i", " END")), "1000 levels"),
        (select(nested(5000, "", "i", "::INT")), "1000 levels"),
        (list(2000, " EXCEPT ", &|n| format!("SELECT {n}")), "1000 levels"),
        (select(nested(30, "abs(TRIM(", "i +", "))")), "syntax error"),
        (
            format!("CREATE TABLE c (i INTEGER CHECK ({} > 0))", nested(40, "nullif(", "i", ", 3)")),
            "too complex",
        ),
        (select(list(200_000, " + ", &|_| "i".into())), "200000 words"),
        (select(list(10_001, " + ", &|_| "i".into())), "10000 terms"),
        (list(10_001, " UNION ALL ", &|n| format!("SELECT {n}")), "10000 SELECTs"),
        (select(list(5001, ", ", &|_| "i".into())), "5000 items"),
        (format!("SELECT 1 FROM {}", list(257, ", ", &|n| format!("t t{n}"))), "256 tables"),
        (ctes(1000, &|n| format!("SELECT i FROM w{n}")), "1000 queries"),
        (format!("SELECT count(*) FROM t GROUP BY CUBE ({keys})"), "4096 grouping sets"),
        (
            ctes(900, &|n| {
                format!("SELECT i FROM {}", nested(3, "(SELECT i FROM ", &format!("w{n}"), ") s"))
            }),
            "5000 steps",
        ),
    ] {
        let error = run(&mut session, "cpu", &sql).unwrap_err();
        assert!(error.contains(limit), "{sql:.100}: {error:.300}");
    }
}
