//! The names of columns.

use std::collections::{HashMap, HashSet};

pub(super) fn numbered_names(count: usize) -> Vec<String> {
    (1..=count).map(|number| format!("column{number}")).collect()
}

/// An empty name becomes `column3`, and a repeated one `name_2`. Case does not make names differ.
pub(super) fn unique_names(header: &[String]) -> Vec<String> {
    let given: HashSet<String> = header.iter().map(|name| name.to_lowercase()).collect();
    let (mut taken, mut counts) = (HashSet::new(), HashMap::new());
    let unique = |(index, name): (usize, &String)| {
        let stem = if name.is_empty() { format!("column{}", index + 1) } else { name.clone() };
        let count = counts.entry(stem.to_lowercase()).or_insert(0);
        loop {
            *count += 1;
            let candidate = if *count == 1 { stem.clone() } else { format!("{stem}_{count}") };
            let lower = candidate.to_lowercase();
            if (candidate == *name || !given.contains(&lower)) && taken.insert(lower) {
                return candidate;
            }
        }
    };
    header.iter().enumerate().map(unique).collect()
}
