//! A benchmark's report as one page that needs no other file and no script.

use super::report::{Measurement, Report, Status, tally};
use super::timeline::Sample;

const STYLE: &str = "body{font:15px/1.4 system-ui,sans-serif;color:#222;background:#fff;max-width:960px;margin:2em auto;padding:0 1em}\
h2{margin:1.6em 0 .4em;font-size:1.15em}table{border-collapse:collapse}td,th{padding:1px 14px 1px 0;text-align:left;white-space:nowrap}\
.n{text-align:right;font-variant-numeric:tabular-nums}.bars{width:100%}.bar{height:9px;min-width:1px;margin:1px 0}\
.gpu{background:#d9480f}.cpu{background:#5c7080}.bad{color:#c00;font-weight:bold}svg{width:100%;font-size:12px}\
i{display:inline-block;width:.8em;height:.8em;margin:0 .3em 0 1em}";
const WIDTH: f64 = 860.0;
const HEIGHT: f64 = 110.0;

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn queries(report: &Report) -> String {
    let longest = report
        .queries
        .iter()
        .chain(&report.cpu_queries)
        .filter_map(Measurement::seconds)
        .fold(1e-9, f64::max);
    let row = |(index, query): (usize, &Measurement)| {
        let runs = || [Some(query), report.cpu_queries.get(index)].into_iter().flatten();
        let time = |run: &Measurement| {
            format!(
                "<td class=n>{}",
                run.seconds().map_or("-".into(), |seconds| format!("{:.1}", seconds * 1e3))
            )
        };
        let bar = |run: &Measurement| {
            let class =
                if run.ran_on.as_ref().is_some_and(|place| place.contains("GPU")) { "gpu" } else { "cpu" };
            format!(
                "<div class='bar {class}' style='width:{:.2}%'></div>",
                run.seconds().unwrap_or(0.0) / longest * 100.0
            )
        };
        let class = if matches!(query.status, Status::Wrong | Status::Failed) { " class=bad" } else { "" };
        format!(
            "<tr><td>{}<td{class}>{}<td>{}{}<td class=bars>{}\n",
            escaped(&query.name),
            <&str>::from(query.status),
            query.ran_on.as_deref().unwrap_or("-"),
            runs().map(time).collect::<String>(),
            runs().map(bar).collect::<String>()
        )
    };
    format!(
        "<h2>Each query on its own</h2><table><tr><th>Query<th>Answer<th>Ran on<th class=n>ms{}<th><i class=gpu></i>with a GPU<i class=cpu></i>on the CPU\n{}</table>",
        if report.cpu_queries.is_empty() { "" } else { "<th class=n>CPU alone, ms" },
        report.queries.iter().enumerate().map(row).collect::<String>()
    )
}

/// Areas under `(seconds, value)` points, each with a colour, drawn up to `top`.
fn chart(caption: &str, (top, label): (f64, &str), areas: &[(&str, Vec<(f64, f64)>)]) -> String {
    let end = areas.iter().filter_map(|area| area.1.last()).map(|point| point.0).fold(1e-9, f64::max);
    let area = |(colour, points): &(&str, Vec<(f64, f64)>)| {
        // A value holds for the time that ends with its sample.
        let step = |&(time, value): &(f64, f64)| {
            format!("V{:.1}H{:.1}", HEIGHT * (1.0 - (value / top).min(1.0)), time / end * WIDTH)
        };
        format!(
            "<path fill='{colour}' d='M0 {HEIGHT}{}V{HEIGHT}z'/>",
            points.iter().map(step).collect::<String>()
        )
    };
    format!(
        "<p>{caption}<svg viewBox='-70 -8 {} {}'>{}<path d='M0 0V{HEIGHT}H{WIDTH}' fill='none' stroke='#888'/>\
         <g text-anchor='end'><text x='-6' y='4'>{label}</text><text x='-6' y='{HEIGHT}'>0</text>\
         <text x='{WIDTH}' y='{}'>{end:.1} s</text></g></svg>\n",
        WIDTH + 80.0,
        HEIGHT + 28.0,
        areas.iter().map(area).collect::<String>(),
        HEIGHT + 16.0
    )
}

fn gpu(index: usize, name: &str, samples: &[Sample]) -> String {
    let readings: Vec<_> =
        samples.iter().filter_map(|sample| Some((sample.seconds, sample.gpus.get(index)?))).collect();
    let busy = readings
        .windows(2)
        .map(|pair| (pair[1].0, (pair[1].1.busy_seconds - pair[0].1.busy_seconds) / (pair[1].0 - pair[0].0)));
    let used: Vec<_> = readings.iter().map(|(time, gpu)| (*time, gpu.used_bytes as f64)).collect();
    let cached = readings.iter().map(|(time, gpu)| (*time, gpu.cached_bytes as f64)).collect();
    let most = used.iter().map(|point| point.1).fold(1e6, f64::max);
    let size = if most < 1e9 { format!("{:.0} MB", most / 1e6) } else { format!("{:.1} GB", most / 1e9) };
    format!(
        "<h2>GPU {index}: {}</h2>{}{}",
        escaped(name),
        chart(
            "Utilisation: the share of the time for which a query held it",
            (1.0, "100%"),
            &[("#d9480f", busy.collect())]
        ),
        chart(
            "Memory<i class=cpu></i>cached columns<i class=gpu></i>queries' work",
            (most, &size),
            &[("#d9480f", used), ("#5c7080", cached)]
        )
    )
}

pub fn page(report: &Report, samples: &[Sample]) -> String {
    let checked = report.queries.iter().all(|query| query.status != Status::Unchecked);
    let load = |load: &super::users::Load| {
        let facts =
            load.facts(checked).into_iter().map(|(label, value)| format!("<tr><th>{label}<td>{value}"));
        format!("<h2>{}</h2><table>{}</table>\n", load.title(), facts.collect::<String>())
    };
    format!(
        "<!doctype html><html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'>\
         <title>Basalt benchmark</title><style>{STYLE}</style>\n<h1>Basalt {}</h1>\
         <p>{}, with --device {} and {} CPU threads. Derived from TPC-DS, and not comparable with audited results.\n{}{}{}\n",
        report.version,
        tally(&report.queries),
        report.device,
        report.cpu_threads,
        report.loads.iter().map(load).collect::<String>(),
        report.gpus.iter().enumerate().map(|(index, name)| gpu(index, name, samples)).collect::<String>(),
        queries(report)
    )
}
