//! The text of EXPLAIN and EXPLAIN ANALYZE for a query that runs in stages.

use super::{
    control::{Received, Report},
    stages::{Exchange, Site, Stages},
};
use crate::{
    execute::{size, time},
    plan::{Node, Operator},
};

impl Stages {
    /// Expressions call a kept stage a subplan.
    fn title(&self, stage: usize) -> String {
        let is_subplan = self.list[stage].exchange == Exchange::Keep && stage + 1 < self.list.len();
        format!("{} {}", if is_subplan { "subplan" } else { "stage" }, stage + 1)
    }

    fn print(&self, node: &Node, depth: usize, lines: &mut Vec<String>) {
        let operator = match node.operator {
            Operator::Shared { subplan, .. } => match &self.list[subplan].exchange {
                Exchange::Keep => format!("Read {}", self.title(subplan)),
                Exchange::Gather => format!("Gather {}", self.title(subplan)),
                Exchange::Broadcast => format!("Broadcast {}", self.title(subplan)),
                Exchange::Shuffle(keys) => {
                    let keys: Vec<&str> = keys.iter().map(|&id| &*self.columns[id].name).collect();
                    format!("Shuffle {} by {}", self.title(subplan), keys.join(", "))
                }
            },
            ref operator => self.columns.show_operator(operator),
        };
        lines.push(format!("{:indent$}{operator}  about {:.0} rows", "", node.rows, indent = depth * 2));
        node.inputs.iter().for_each(|input| self.print(input, depth + 1, lines));
    }

    /// The last stage comes first. Those that have run have `reports`.
    pub fn describe(&self, workers: usize, reports: &[Report]) -> Vec<String> {
        let mut lines = Vec::new();
        for (index, stage) in self.list.iter().enumerate().rev() {
            let site = match stage.site {
                Site::Coordinator => "the coordinator".into(),
                Site::AllWorkers if workers > 1 => format!("{workers} workers"),
                _ => "one worker".into(),
            };
            let title = self.title(index);
            lines.push(format!("S{}, on {site}:{}", &title[1..], facts(reports, index)));
            self.print(&stage.root, 1, &mut lines);
        }
        lines
    }
}

fn facts(reports: &[Report], stage: usize) -> String {
    let own = || reports.iter().filter(|report| report.stage == stage);
    let (gpu, cpu) =
        own().fold((0, 0), |sum, report| (sum.0 + report.gpu_operators, sum.1 + report.cpu_operators));
    let Some(slowest) = own().map(|report| report.time).max().filter(|_| gpu + cpu > 0) else {
        return String::new();
    };
    let place = crate::Placement { gpu_operators: gpu, cpu_operators: cpu, ..Default::default() };
    let rows: u64 = own().map(|report| report.rows).sum();
    let sent = Some(Received::of(reports, stage).bytes).filter(|&bytes| bytes > 0);
    let sent = sent.map(|bytes| format!(", {} sent", size(bytes))).unwrap_or_default();
    format!("  [{place}]  {rows} rows, {}{sent}", time(slowest))
}
