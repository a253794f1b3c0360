//! The text of EXPLAIN and EXPLAIN ANALYZE.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use super::{NodeKey, placement::Places, trace::Trace};
use crate::{
    plan::{Node, Query},
    text::RulesJoin,
};

pub(crate) fn size(bytes: u64) -> String {
    let unit = (bytes.max(1).ilog10() / 3).min(4);
    format!(
        "{:.*} {}",
        usize::from(unit > 0),
        bytes as f64 / 1000f64.powi(unit as i32),
        ["B", "kB", "MB", "GB", "TB"][unit as usize]
    )
}

pub(crate) fn time(time: Duration) -> String {
    format!("{:.3} ms", time.as_secs_f64() * 1e3)
}

struct Printer<'a> {
    query: &'a Query,
    places: &'a Places,
    trace: Option<&'a Trace<'a>>,
    lines: Vec<String>,
}

impl Printer<'_> {
    /// A reason is given where it differs from that of the operator above.
    fn print(&mut self, node: &Node, depth: usize, reason_above: &str) {
        let place = &self.places[&NodeKey::of(node)];
        let mut facts = vec![format!("about {:.0} rows", node.rows)];
        if let Some(trace) = self.trace {
            match trace.records.borrow().get(&NodeKey::of(node)) {
                None => facts = vec!["not run".into()],
                Some(record) => {
                    facts = vec![
                        format!("{} rows (expected {:.0})", record.rows.load(Relaxed), node.rows),
                        time(record.cost.time),
                    ];
                    let moved = [(record.cost.uploaded, "to"), (record.cost.downloaded, "from")];
                    facts.extend(
                        moved
                            .iter()
                            .filter(|moved| moved.0 > 0)
                            .map(|(bytes, way)| format!("{} {way} the GPU", size(*bytes))),
                    );
                }
            }
        }
        facts.extend(RulesJoin::of(node, &node.operator).map(|_| "all rules in one automaton".into()));
        let device = if place.on_gpu { "GPU" } else { "CPU" };
        let reason = if place.reason == reason_above { String::new() } else { format!(": {}", place.reason) };
        let operator = self.query.columns.show_operator(&node.operator);
        self.lines.push(format!(
            "{:indent$}{operator}  [{device}{reason}]  {}",
            "",
            facts.join(", "),
            indent = depth * 2
        ));
        node.inputs.iter().for_each(|input| self.print(input, depth + 1, &place.reason));
    }
}

pub(super) fn describe(query: &Query, places: &Places, trace: Option<&Trace>) -> Vec<String> {
    let mut printer = Printer { query, places, trace, lines: Vec::new() };
    printer.print(&query.root, 0, "");
    for index in query.subplan_order() {
        printer.lines.push(format!("Subplan {}:", index + 1));
        printer.print(&query.subplans[index], 1, "");
    }
    let mut lines = printer.lines;
    let Some(trace) = trace else { return lines };
    lines.push(format!("Execution: {}", time(trace.start.elapsed())));
    if let Some(gpu) = trace.gpu {
        let usage = gpu.lease().usage();
        lines.push(format!(
            "{}: {} of working memory, {} to it, {} from it",
            gpu.lease().info().name,
            size(usage.peak_memory as u64),
            size(usage.uploaded),
            size(usage.downloaded)
        ));
        let profile = trace.profile();
        lines.push(format!(
            "Kernels: {} in {} launches, to read at least {}",
            time(profile.kernels),
            profile.launches,
            size(profile.least_bytes)
        ));
        let mut kernels: Vec<_> = usage.kernels.into_iter().collect();
        kernels.sort_by_key(|(_, (_, time))| std::cmp::Reverse(*time));
        lines.extend(kernels.iter().map(|(name, (launches, total))| {
            format!("  {}: {launches} launches, {}", name.to_string_lossy(), time(*total))
        }));
    }
    lines
}
