//! Sessions side by side: admission, balance, cancelling, and the system tables.

use basalt_engine::DeviceMode::{Cpu, Gpu};

use super::{assert_idle, gpus, session, shop, text};
use crate::support::Sandbox;

const ENDLESS: &str = "SELECT count(*) FROM sales a, sales b, sales c WHERE a.id + b.id + c.id = 0";

#[test]
fn users_that_crowd_a_small_gpu_all_get_their_answers_there() {
    let database = shop(20_000, gpus(1).gpu_memory(1_500_000));
    let queries = [
        "SELECT count(*), max(total) FROM (SELECT sum(price) AS total FROM sales GROUP BY customer, item)",
        "SELECT count(*) FROM shops WHERE id > 3",
    ];
    let expected = queries.map(|sql| text(&mut session(&database, Cpu), sql).unwrap());
    std::thread::scope(|scope| {
        for user in 0..8 {
            let (mut session, expected) = (session(&database, Gpu), &expected);
            scope.spawn(move || {
                for turn in user..user + 4 {
                    assert_eq!(text(&mut session, queries[turn % 2]).unwrap(), expected[turn % 2]);
                }
            });
        }
    });
    assert_idle(&database);
}

#[test]
fn a_timeout_frees_everything_and_spares_the_next_statement() {
    let database = shop(3000, gpus(1));
    for device in [Cpu, Gpu] {
        let mut session = session(&database, device);
        session.execute("SET statement_timeout = '50ms'").unwrap();
        let sql = "SELECT count(*) FROM sales a, sales b WHERE a.id + b.customer < 0";
        let error = session.execute(if device == Cpu { ENDLESS } else { sql }).unwrap_err();
        assert!(error.is_cancelled() && error.to_string().contains("statement_timeout"), "{error}");
        assert_idle(&database);
        session.execute("SET statement_timeout = 0").unwrap();
        assert!(text(&mut session, "SELECT count(*) FROM sales").unwrap().contains("3000"));
        assert!(session.execute("SET statement_timeout = 'soon'").is_err());
    }
}

#[test]
fn system_tables_show_devices_columns_and_statements() {
    let database = shop(3000, gpus(2));
    let (mut watcher, mut busy) = (session(&database, Cpu), session(&database, Cpu));
    session(&database, Gpu).execute("SELECT max(id) FROM shops").unwrap();
    let mut row = |sql| text(&mut watcher, sql).unwrap().lines().nth(3).unwrap_or_default().replace(' ', "");
    assert_eq!(row("SELECT count(*), sum(served), sum(cached_bytes) FROM basalt_devices"), "|2|1|40|");
    assert_eq!(row("SELECT * FROM basalt_cached_columns"), "|0|shops|id|40|1|");

    let canceller = busy.canceller();
    std::thread::scope(|scope| {
        let running = scope.spawn(|| busy.execute(ENDLESS));
        while row("SELECT state FROM basalt_queries WHERE sql LIKE 'SELECT count%'") != "|ontheCPU|" {}
        canceller.cancel();
        assert!(running.join().unwrap().unwrap_err().is_cancelled());
    });
    assert_eq!(row("SELECT count(*) FROM basalt_queries"), "|1|");
}

#[test]
fn ten_users_load_four_gpus_evenly() {
    let sandbox = Sandbox::new();
    let mut bench =
        vec!["bench", "tpcds", "--scale", "0.01", "--device", "gpu", "--passes", "0", "--users", "10"];
    bench.extend(["--only", "q14,q15", "--duration", "4", "--report", "report.json", "--html", "page.html"]);
    let mut command = sandbox.command(&bench);
    assert!(command.env("BASALT_EMULATED_GPUS", "4").output().unwrap().status.success());
    let report: serde_json::Value =
        serde_json::from_slice(&std::fs::read(sandbox.path("report.json")).unwrap()).unwrap();
    let load = &report["loads"][0];
    let leases =
        Vec::from_iter(load["gpu_leases"].as_array().unwrap().iter().map(|leases| leases.as_f64().unwrap()));
    let mean = load["answers"].as_f64().unwrap() / 4.0;
    assert!(
        load["failures"] == 0 && leases.iter().all(|leases| (leases / mean - 1.0).abs() <= 0.2),
        "{load}"
    );
    let page = std::fs::read_to_string(sandbox.path("page.html")).unwrap();
    assert!(page.contains("GPU 3: emulated GPU 3") && page.contains("10 users") && !page.contains("http"));
}
