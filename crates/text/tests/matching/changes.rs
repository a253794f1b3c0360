//! Adding, removing and reordering rules.

use basalt_text::{Device, RuleSet, Settings};
use fastrand::Rng;

use crate::devices::{compile, devices, matched, start_gpus};

/// Rule n is the word `wn`, so a document's matches can be read off the list.
#[test]
fn a_changed_list_matches_as_a_new_one_would() {
    let (mut rng, mut rules, mut list, mut next) =
        (Rng::with_seed(3), RuleSet::new(Settings::default()), Vec::new(), 0);
    for turn in 0..24 {
        // Falling sizes pile up layers until they have to merge.
        let added =
            if turn < 8 { 4200 + 2000 * (7 - turn) * (7 - turn) / 16 } else { [1, 0, 2100, 7][turn % 4] };
        list.extend((next..next + added).map(|word| format!("w{word}")));
        next += added;
        match turn {
            ..8 => {}
            15 => list.retain(|_| rng.u8(..3) == 0),
            20 => rng.shuffle(&mut list),
            _ => {
                list.swap_remove(rng.usize(..list.len()));
                list.insert(0, list[rng.usize(..list.len())].clone());
            }
        }
        rules = rules.replaced(&list.iter().map(String::as_str).collect::<Vec<_>>()).unwrap();
        let words: Vec<_> = (0..60)
            .map(|_| format!("w{}", rng.usize(..next)))
            .chain([list[0].clone(), format!("w{}", next - 1)])
            .collect();
        let expected: Vec<u32> =
            (0..).zip(&list).filter(|(_, word)| words.contains(word)).map(|(rule, _)| rule).collect();
        for device in devices().take(2) {
            assert_eq!(
                matched(&rules, &[words.join(" ")], device),
                std::slice::from_ref(&expected),
                "turn {turn}"
            );
        }
        assert!((0..list.len()).all(|rule| rules.expression(rule) == list[rule]));
    }
}

#[test]
fn every_bad_rule_is_listed_and_the_old_list_stands() {
    let rules = compile(&["tea", "rye"], Settings::default());
    let bad = rules.replaced(&["(tea", "rye", "oats", "NOT rye", "(tea"]).err().unwrap();
    assert_eq!(bad.iter().map(|bad| bad.index).collect::<Vec<_>>(), [0, 3, 4]);
    assert!(bad[1].error.problem.contains("empty document"));
    assert_eq!(matched(&rules, &["rye oats"], Device::Cpu), [[1]]);
}

#[test]
fn a_gpu_holds_only_the_tables_of_live_rules() {
    let Some(gpus) = start_gpus().into_iter().next() else { return };
    let mut rules = compile(&["w0"], Settings::default());
    rules.prepare(Device::Gpu(&gpus)).unwrap();
    let held = gpus.reserved();
    for word in 1..10 {
        rules = rules.replaced(&[&format!("w{word}")]).unwrap();
        assert_eq!(matched(&rules, &[format!("w{word}")], Device::Gpu(&gpus)), [[0]]);
    }
    assert!(gpus.reserved() < held + 100, "{} bytes against {held}", gpus.reserved());
}
