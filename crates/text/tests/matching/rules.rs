//! Standing rules on each device and with each pruning.

use std::time::Instant;

use basalt_text::{Boundary, Device, MatchError, Pruning, Settings};
use fastrand::Rng;

use crate::{
    devices::{PRUNINGS, compile, devices, matched, start_gpus},
    oracle::{self, Expression},
};

#[test]
fn random_rules_agree_with_the_naive_matcher() {
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let boundary = [Boundary::Word, Boundary::Word, Boundary::Whitespace][seed as usize % 3];
        let documents = oracle::documents(rng, [0, 1, 2, 33, 130, 257, 64][seed as usize % 7]);
        let count = [1, 5, 40, 300][seed as usize % 4];
        let expressions: Vec<_> =
            (0..count).map(|rule| Expression::random(rng, rule % 5, &documents)).collect();
        let spelled: Vec<_> = expressions.iter().map(|expression| expression.spelled(rng)).collect();
        let expected = oracle::expected(&expressions, &documents, boundary);
        let rules = compile(&spelled, Settings { boundary, allow_empty: true, ..Settings::default() });
        for pruning in PRUNINGS {
            let mut evaluations = None;
            for (at, device) in devices().enumerate() {
                let matches = rules.with_pruning(pruning).matches(&documents, device).unwrap();
                assert_eq!(matches.iter().count(), documents.len());
                for ((found, expected), document) in matches.iter().zip(&expected).zip(&documents) {
                    assert_eq!(found, expected, "seed {seed}, {pruning:?}, device {at}: {document:?}");
                }
                let own = matches.statistics.evaluations;
                assert_eq!(*evaluations.get_or_insert(own), own, "seed {seed}: the devices prune alike");
            }
        }
    }
}

/// So many keywords, of so many bytes, that most states have no dense row.
#[test]
fn a_large_automaton_follows_its_failure_links() {
    let rng = &mut Rng::with_seed(1);
    let documents = oracle::documents(rng, 40);
    let expressions: Vec<_> = (0..12_000).map(|_| Expression::random(rng, 0, &documents)).collect();
    let mut spelled: Vec<_> = expressions.iter().map(|expression| expression.spelled(rng)).collect();
    spelled.extend(
        ('ㄅ'..='ㄯ').chain('α'..='ω').chain('c'..='z').chain('①'..='⑳').map(|c| format!("\"{c}{c}\"")),
    );
    let (rules, expected) =
        (compile(&spelled, Settings::default()), oracle::expected(&expressions, &documents, Boundary::Word));
    assert!(expected.iter().map(Vec::len).sum::<usize>() > 10_000);
    devices().for_each(|device| assert!(matched(&rules, &documents, device) == expected));
}

#[test]
fn the_longest_keyword_is_found_across_any_chunk_edge() {
    let keyword = "é".repeat(128);
    let rules = compile(&[&keyword], Settings::default());
    for shift in 0..34 {
        let documents =
            [".".repeat(shift) + &keyword, format!("x{keyword}"), format!("{keyword}x"), keyword.clone()];
        devices().for_each(|device| {
            assert_eq!(matched(&rules, &documents, device), [vec![0], vec![], vec![], vec![0]])
        });
    }
}

/// More keywords than bytes overflow its set, and more matches than expected overflow their list.
#[test]
fn a_short_document_can_match_every_rule() {
    let text: Vec<char> = ('一'..).take(60).collect();
    let parts = (0..text.len()).flat_map(|start| (start..text.len()).map(move |end| start..=end));
    let expressions: Vec<String> = parts.map(|part| text[part].iter().collect()).collect();
    let (rules, all) =
        (compile(&expressions, Settings::default()), (0..expressions.len() as u32).collect::<Vec<_>>());
    let documents = [String::new(), text.iter().collect(), "一".into()];
    for pruning in PRUNINGS {
        for device in devices() {
            assert_eq!(
                matched(&rules.with_pruning(pruning), &documents, device),
                [vec![], all.clone(), vec![0]]
            );
        }
    }
}

#[test]
fn a_document_of_ten_megabytes_gives_the_whole_result() {
    let long = format!("first {}last", "so on and ".repeat(1 << 20));
    let rules =
        compile(&["first last", "\"and last\"", "so -first", "\"last first\"", "on"], Settings::default());
    for device in devices().take(2) {
        assert_eq!(matched(&rules, &["so", &long, "first on"], device), [vec![2], vec![0, 1, 4], vec![4]]);
    }
}

#[test]
fn a_document_over_the_limit_is_refused() {
    let error =
        compile(&["a"], Settings::default()).matches(&[vec![0; (256 << 20) + 1]], Device::Cpu).err().unwrap();
    assert_eq!(error.to_string(), "a document has 268435457 bytes, and the limit is 268435456");
}

#[test]
fn pruning_saves_what_its_model_expects() {
    let rng = &mut Rng::with_seed(2);
    let mut words =
        |count, joint| (0..count).map(|_| format!("w{}", rng.u32(..20_000))).collect::<Vec<_>>().join(joint);
    let expressions: Vec<_> = (0..5000)
        .map(|_| format!("({}) ({}) -{}", words(6, " OR "), words(2, " OR "), words(1, "")))
        .collect();
    let documents: Vec<_> = (0..2048).map(|_| words(12, " ")).collect();
    let rules = compile(&expressions, Settings::default());
    let cost = |pruning| {
        let rules = rules.with_pruning(pruning);
        let measured = rules.matches(&documents, Device::Cpu).unwrap().statistics.evaluations as f64 / 2048.0;
        let forecast = rules.forecast();
        assert!((0.75..1.33).contains(&(measured / forecast.evaluations)), "{measured} against {forecast:?}");
        (measured, forecast.method)
    };
    assert_eq!(cost(Pruning::None), (5000.0, "none".into()));
    // A document has 12 of the words, and each rule is filed under its group of two.
    let (index, batch) = (cost(Pruning::Index), cost(Pruning::Batch));
    assert!((index.0 / (5000.0 * 2.0 * 12.0 / 20_000.0) - 1.0).abs() < 0.1, "{index:?}");
    assert!(batch.1.matches('/').count() >= 2, "{batch:?}");
    for size in [4, 16, 64, 256] {
        assert!(batch.0 < cost(Pruning::BatchOf(size)).0, "{batch:?} against {size}");
    }
    assert_eq!(cost(Pruning::Auto), index);
}

#[test]
fn a_large_index_learns_from_the_stream_without_stopping_it() {
    let expressions: Vec<_> = (0..30_000).map(|rule| format!("everywhere w{rule}")).collect();
    let rules = compile(&expressions, Settings::default());
    // With no sample, the longer keyword is taken to be the rarer.
    rules.prepare(Device::Cpu).unwrap();
    let evaluations = || {
        let matches = rules.matches(&["everywhere w7"; 4], Device::Cpu).unwrap();
        assert_eq!(matches.iter().collect::<Vec<_>>(), [[7]; 4]);
        matches.statistics.evaluations
    };
    assert_eq!(evaluations(), 4 * 30_000);
    let start = Instant::now();
    while evaluations() != 4 {
        assert!(start.elapsed().as_secs() < 60, "the index was never fitted again");
    }
}

#[test]
fn a_full_gpu_is_an_error_or_a_reason_to_use_the_cpu() {
    let Some(gpus) = start_gpus().into_iter().next() else { return };
    gpus.limit_memory(Some(1000));
    let rules = compile(&["ferry"], Settings::default());
    assert!(matches!(rules.matches(&["ferry"], Device::Gpu(&gpus)), Err(MatchError::Device(_))));
    let matches = rules.matches(&["ferry"], Device::GpuOrCpu(&gpus)).unwrap();
    assert_eq!(matches.iter().collect::<Vec<_>>(), [[0]]);
    assert!(matches.statistics.fallback.unwrap().to_string().contains("out of GPU memory"));
}

#[cfg(feature = "emulator")]
#[test]
fn batches_spread_over_the_gpus_and_outlive_their_failures() {
    use basalt_device::{Emulation, Fault, Scheduler};

    let gpus = Scheduler::emulate(Emulation { gpus: 2, seed: 0 }).unwrap();
    let check = |pruning, device| {
        let rules = compile(&["tea -rye", "rye"], Settings { pruning, ..Settings::default() });
        assert_eq!(matched(&rules, &["tea", "rye tea", ""], device), [vec![0], vec![1], vec![]]);
    };
    (0..4).for_each(|_| check(Pruning::Auto, Device::Gpu(&gpus)));
    assert_eq!(gpus.status().iter().map(|gpu| gpu.served).collect::<Vec<_>>(), [2, 2]);

    for pruning in [Pruning::Index, Pruning::Batch] {
        for fault in [Fault::Allocation, Fault::Launch, Fault::Copy] {
            let struck = (0..).take_while(|&calls| {
                gpus.faults().inject(fault, calls);
                check(pruning, Device::GpuOrCpu(&gpus));
                !gpus.faults().withdraw()
            });
            assert!(struck.count() >= 2, "a batch makes calls of every kind");
        }
    }
    gpus.faults().inject(Fault::Fatal, 1);
    check(Pruning::Index, Device::GpuOrCpu(&gpus));
    (0..2).for_each(|_| check(Pruning::Index, Device::Gpu(&gpus)));
}
