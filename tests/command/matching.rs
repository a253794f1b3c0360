//! `basalt match` and `basalt bench text`.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::Duration;

use crate::support::Sandbox;

const MATCH: &[&str] = &["match", "--rules", "rules"];

fn with_rules(rules: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("rules", rules);
    sandbox
}

fn args<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [MATCH, more].concat()
}

#[test]
fn ids_are_line_numbers_unless_given() {
    let sandbox = with_rules("\u{feff}ferry\r\n\r\nq\"1\tferry OR tram\n70\tlate\n007\tferry late");
    sandbox.write("documents", b"Ferry \xff late\r\n\nnothing\ntram");
    let expected = concat!(
        r#"{"doc": 1, "rules": [1, "q\"1", 70, "007"]}"#,
        "\n",
        r#"{"doc": 4, "rules": ["q\"1"]}"#,
        "\n"
    );
    sandbox.run(&args(&["documents"])).succeeds().prints(expected);
    sandbox
        .run_with_gpu(&args(&["documents", "--device", "gpu", "--stats"]))
        .succeeds()
        .prints(expected)
        .says("4 documents on ");
    sandbox.run(MATCH).succeeds().prints("");
}

#[test]
fn rules_from_other_systems_are_read_or_remarked_on() {
    let sandbox = with_rules("");
    sandbox.write("rules", b"caf\xe9\rtram\r");
    sandbox
        .pipe(MATCH, "a tram")
        .succeeds()
        .prints("{\"doc\": 1, \"rules\": [2]}\n")
        .says("line 1, is not UTF-8");
}

#[test]
fn order_holds_over_many_batches() {
    let sandbox = with_rules("w0\nw1\nw2");
    let documents: String = (1..=3000).map(|line| format!("line {line} has W{}\n", line % 4)).collect();
    let matching = (1..=3000).filter(|line| line % 4 < 3);
    let expected: String =
        matching.map(|line| format!("{{\"doc\": {line}, \"rules\": [{}]}}\n", line % 4 + 1)).collect();
    sandbox.write("documents", &documents);
    for size in ["7", "1000", "1MB"] {
        sandbox.pipe(&args(&["--batch-size", size]), &documents).succeeds().prints(&expected);
    }
    sandbox
        .run_with_gpu(&args(&["documents", "--batch-size", "999", "--device", "gpu"]))
        .succeeds()
        .prints(&expected);
}

#[test]
fn every_bad_rule_is_listed() {
    let sandbox = with_rules("tea\ntea or rye\n\nid\t(rye\nNOT tea\n");
    let run = sandbox.pipe(MATCH, "tea\n").fails().prints("").says("rules has 3 bad rules:");
    let run = run.says(
        "line 2, position 5: `or` is neither an operator nor a keyword; write the operator in upper case",
    );
    run.says("line 4, position 4: this `(` is never closed")
        .says("line 5, position 1: this is true of an empty");

    sandbox.write("rules", "NOT tea");
    let allowed = args(&["--allow-empty", "--boundary", "whitespace"]);
    sandbox.pipe(&allowed, "tea\ntea!\n").succeeds().prints("{\"doc\": 2, \"rules\": [1]}\n");
    sandbox.run(&["match", "--rules", "typo"]).fails().says("cannot read typo");
    sandbox.run(&args(&["typo"])).fails().says("cannot read typo");
    sandbox.run(&args(&["--allow-empty", "."])).fails().says("cannot read the documents");
    sandbox.run(&args(&["--allow-empty", "--device", "gpu"])).fails();
    sandbox.run(&args(&["--pruning", "some"])).exits_with(2);
}

#[test]
fn a_bad_json_line_is_reported_and_the_stream_goes_on() {
    let lines = [
        r#"{"id": "a\u00e9", "user": {"text": "rye"}, "text": "ice\ncream \ud83d"}"#,
        r#"{"id": 2, "text": "ice cream""#,
        "",
        r#"{"text": "ice cream"}"#,
        r#"{"id": 5}"#,
        r#"[6, "ice cream"]"#,
        r#"{"id": 1e30, "text": "ice cream"}"#,
        r#"{"id": 8, "text": null}"#,
        r#"{"text": "rye", "id": 18446744073709551615}"#,
    ];
    let run = with_rules("\"ice cream\"\nrye").pipe(&args(&["--json"]), &lines.join("\n")).fails();
    let run = run.prints(concat!(
        "{\"doc\": \"aé\", \"rules\": [1]}\n",
        "{\"doc\": 4, \"rules\": [1]}\n",
        "{\"doc\": 18446744073709551615, \"rules\": [2]}\n"
    ));
    let run = run
        .says("line 2: EOF while parsing")
        .says("line 5: missing field `text`")
        .says("line 6: expected an object");
    run.says("line 7: the id must be").says("line 8: invalid type: null").says("skipped 5 bad lines");
}

#[test]
fn a_line_over_the_limit_is_skipped() {
    let input = format!("tea\n{}\ntea", "tea ".repeat(65 << 20));
    let run =
        with_rules("tea").pipe(MATCH, &input).fails().says("line 2: it is longer than the limit of 256 MiB");
    run.prints("{\"doc\": 1, \"rules\": [1]}\n{\"doc\": 3, \"rules\": [1]}\n");
}

#[test]
fn the_cpu_takes_over_from_a_full_gpu_unless_that_is_refused() {
    let sandbox = with_rules("tea");
    sandbox.write("documents", "tea");
    let run = |device| sandbox.run_with_gpu(&args(&["documents", "--gpu-memory", "1KB", "--device", device]));
    run("both")
        .succeeds()
        .prints("{\"doc\": 1, \"rules\": [1]}\n")
        .says("on the CPU whenever the GPU fails: out of GPU memory");
    run("gpu").fails().prints("").says("out of GPU memory");
}

/// The command, with its input kept open.
struct Running {
    child: Child,
    input: ChildStdin,
    output: Receiver<String>,
    notes: Receiver<String>,
}

fn lines_of(stream: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, lines) = channel();
    thread::spawn(move || BufReader::new(stream).lines().try_for_each(|line| sender.send(line.unwrap())));
    lines
}

fn next(lines: &Receiver<String>) -> String {
    lines.recv_timeout(Duration::from_secs(60)).expect("a line comes while the input is open")
}

impl Running {
    fn start(sandbox: &Sandbox, args: &[&str]) -> Self {
        let mut child = sandbox.command_with_gpu(args).spawn().unwrap();
        let (output, notes) =
            (lines_of(child.stdout.take().unwrap()), lines_of(child.stderr.take().unwrap()));
        Self { input: child.stdin.take().unwrap(), child, output, notes }
    }

    fn ask(&mut self, document: &str) -> String {
        writeln!(self.input, "{document}").unwrap();
        next(&self.output)
    }
}

#[test]
fn a_slow_stream_is_answered_and_follows_its_rules() {
    for device in ["cpu", "gpu"] {
        let sandbox = with_rules("tea\n");
        let mut running = Running::start(&sandbox, &args(&["--watch", "--device", device]));
        assert_eq!(running.ask("tea rye"), r#"{"doc": 1, "rules": [1]}"#);

        let replace = |rules: &str| {
            sandbox.write("new", rules);
            fs::rename(sandbox.path("new"), sandbox.path("rules")).unwrap();
        };
        replace("rye\noats\ntea\n");
        assert_eq!(next(&running.notes), "reloaded rules: 3 rules");
        assert_eq!(running.ask("tea rye"), r#"{"doc": 2, "rules": [1, 3]}"#);

        replace("rye\n(oats\n");
        assert_eq!(next(&running.notes), "the old rules stay in force: rules has 1 bad rule:");
        assert!(next(&running.notes).starts_with("line 2, position 1: "));
        fs::remove_file(sandbox.path("rules")).unwrap();
        assert!(next(&running.notes).starts_with("the old rules stay in force: cannot read rules"));
        assert_eq!(running.ask("tea rye"), r#"{"doc": 3, "rules": [1, 3]}"#);

        // Documents flow while the rules change. Each is answered, by the old rules and then by the new.
        replace("oats\ntea\n");
        let mut line = 4;
        while let answer = running.ask("tea rye")
            && answer != format!(r#"{{"doc": {line}, "rules": [2]}}"#)
        {
            assert_eq!(answer, format!(r#"{{"doc": {line}, "rules": [1, 3]}}"#));
            assert!(line < 5000, "the new rules never came into force");
            line += 1;
        }
        drop(running.input);
        assert!(running.child.wait().unwrap().success());
    }
}

#[test]
fn it_ends_when_its_reader_has_gone_although_more_may_come() {
    let sandbox = with_rules("tea");
    let mut child = sandbox.command(MATCH).spawn().unwrap();
    drop(child.stdout.take());
    let mut input = child.stdin.take().unwrap();
    input.write_all(b"tea\n").unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(141));
}

#[test]
fn the_benchmark_reports_each_pruning() {
    let sandbox = Sandbox::new();
    let words = |line: usize| {
        (0..12).map(|word| format!("w{} ", (line / 2 * 37 + word * word) % 900)).collect::<String>()
    };
    sandbox.write("documents", (0..400).map(|line| words(line) + "\n").collect::<String>());
    let bench = |more: &[&str]| {
        sandbox.run_with_gpu(&[&["bench", "text", "--documents", "documents"], more].concat())
    };
    let run = bench(&[
        "--rules",
        "300",
        "--seconds",
        "0.05",
        "--rate",
        "100",
        "--report",
        "report.json",
        "--save-rules",
        "rules",
    ]);
    assert!(run.succeeds().stdout.contains("300 rules: compiled in"));

    let rows: Vec<serde_json::Value> =
        serde_json::from_slice(&fs::read(sandbox.path("report.json")).unwrap()).unwrap();
    assert_eq!(
        rows.iter().map(|row| &row["pruning"]).collect::<Vec<_>>(),
        ["none", "batch", "index", "auto"]
    );
    assert_eq!(rows[0]["evaluations_per_document"], 300.0);
    assert!(rows[2]["evaluations_per_document"].as_f64().unwrap() < 100.0);
    sandbox.run(&args(&["documents", "--stats"])).succeeds().says("300 rules with pruning ");

    assert!(bench(&["--scan", "200KB"]).succeeds().stdout.contains("each a whole statement"));
    sandbox.write("documents", "too few words");
    bench(&[]).fails().says("too few to make rules of");
}

#[test]
fn documents_and_rules_may_be_packed_or_in_utf16() {
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let sandbox = with_rules("");
    sandbox.write("rules", utf16("\u{feff}café\r\n"));
    sandbox.write("documents", utf16("\u{feff}tea\rCafé au lait\r"));
    let expected = "{\"doc\": 2, \"rules\": [1]}\n";
    sandbox.run(&args(&["documents"])).succeeds().prints(expected);
    assert!(std::process::Command::new("gzip").arg(sandbox.path("documents")).status().unwrap().success());
    sandbox.run(&args(&["documents.gz"])).succeeds().prints(expected);
    sandbox.write("cut.gz", &fs::read(sandbox.path("documents.gz")).unwrap()[..24]);
    sandbox.run(&args(&["cut.gz"])).fails().says("cannot read the documents");
}
