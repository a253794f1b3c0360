//! Tables and operators that are larger than the GPU's memory, or than the host's.

use basalt_engine::DeviceMode::{Auto, Cpu, Gpu};

use super::{assert_idle, check, gpus, session, shop, text};

#[test]
fn what_does_not_fit_the_gpu_streams_or_runs_in_parts() {
    let database = shop(150_000, gpus(1).gpu_memory(1_500_000));
    let cases = [
        ("SELECT id, item, price FROM sales WHERE customer = 77 ORDER BY id", "streamed in"),
        (
            "SELECT count(*), sum(price), min(item) FROM sales WHERE customer % 2 = 0 AND shop < 9",
            "streamed in",
        ),
        (
            "SELECT city, count(*), sum(sales.id), sum(customer * price), max(item) FROM sales JOIN shops ON shop = shops.id \
             GROUP BY city ORDER BY city",
            "parts by rows",
        ),
        ("SELECT * FROM sales ORDER BY price DESC, customer, id LIMIT 7", "parts by rows"),
        (
            "SELECT customer, day, count(*), sum(price) FROM sales GROUP BY 1, 2 HAVING sum(price) > 251.9 ORDER BY 1, 2",
            "parts by customer",
        ),
        (
            "SELECT count(*), count(id), sum(refund), sum(price) FROM sales FULL JOIN returns ON sale = id",
            "parts by id",
        ),
        (
            "SELECT count(*), sum(id) FROM (SELECT id, row_number() OVER (PARTITION BY item ORDER BY customer, id) AS n \
             FROM sales) WHERE n % 50 = 0",
            "parts by item",
        ),
        ("SELECT customer, id FROM sales ORDER BY customer DESC, id", "parts by customer"),
        ("SELECT customer, id FROM sales ORDER BY customer NULLS LAST, id", "parts by customer"),
    ];
    for (sql, how) in cases {
        let plan = check(&database, Gpu, sql);
        assert!(plan.contains(how), "expected {how:?} in:\n{plan}");
        assert_idle(&database);
    }
}

#[test]
fn chunks_that_their_ranges_exclude_are_not_read() {
    let database = shop(2_200_000, gpus(1).gpu_memory(8_000_000));
    for condition in ["day = 2100", "day IN (SELECT 2100 + id % 2 FROM shops)"] {
        let plan =
            check(&database, Gpu, &format!("SELECT count(*), sum(price) FROM sales WHERE {condition}"));
        let read: usize =
            plan.split("streamed in ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
        assert!(read <= 68, "one segment of three has these days:\n{plan}");
    }
}

#[test]
fn what_no_cut_helps_goes_to_the_cpu() {
    let database = shop(150_000, gpus(1).gpu_memory(1_000_000));
    let sql = "SELECT count(DISTINCT id * customer) FROM sales";
    assert!(check(&database, Auto, sql).contains("CPU: out of GPU memory"));
    assert!(text(&mut session(&database, Gpu), sql).unwrap_err().to_string().contains("out of GPU memory"));
    assert_idle(&database);
}

#[test]
fn the_cpu_spills_under_a_limit() {
    let (free, limited) = (shop(600_000, gpus(1)), shop(600_000, gpus(1).memory(80_000_000)));
    let queries = [
        "SELECT count(*), max(n) FROM (SELECT count(*) AS n FROM sales GROUP BY customer, day, item)",
        "SELECT sum(n * price) FROM (SELECT price, row_number() OVER (ORDER BY item, id) AS n FROM sales)",
        "SELECT count(*), sum(a.price - b.price), max(a.item), min(b.item) FROM sales a JOIN sales b ON a.id = b.id + 1",
    ];
    for sql in queries {
        assert_eq!(
            text(&mut session(&limited, Cpu), sql).unwrap(),
            text(&mut session(&free, Cpu), sql).unwrap()
        );
    }
}
