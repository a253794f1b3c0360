//! Normalising, boundaries and syntax, from the definitions in `docs/text-search.md`.

use basalt_text::{Boundary, Search, Settings, SyntaxError, normalise};
use fastrand::Rng;

use crate::devices::{compile, devices, matched};

fn normalised(raw: impl AsRef<[u8]>, boundary: Boundary) -> String {
    // What the buffer already holds must neither change nor matter.
    let mut out = b"e ".to_vec();
    normalise(raw.as_ref(), boundary, &mut out);
    String::from_utf8(out).unwrap().strip_prefix("e ").unwrap().into()
}

fn error(expression: &str) -> Option<SyntaxError> {
    Search::new(&[expression], Boundary::Word).err().map(|mut bad| bad.remove(0).error)
}

#[test]
fn text_is_normalised() {
    for (raw, expected) in [
        ("", ""),
        (" \t\r\n", ""),
        ("  Two\0\x7f WORDS- ", "two words"),
        ("Maße İZMİR I\u{307} ΟΔΟΣ οδος ẞ", "masse izmir i οδοσ οδοσ ss"),
        ("Cre\u{300}me", "crème"),
        ("ﬁne 𝐁𝐨𝐥𝐝 ＷＩＤＥ！ ｶﾞ ３", "fine bold wide! ガ 3"),
        ("Brand™ x² ½ Ⓐ…", "brand™ x² ½ Ⓐ…"),
        ("a\u{a0}\u{2003}b\u{200b}c\u{85}d\u{2010}e\u{2013}f－g—h", "a b c d e f g—h"),
        ("co\u{ad}op ❤\u{fe0f} \u{200d} e\u{200d}\u{301}", "coop ❤ é"),
        ("‘a’ ʼb´ `c „d“ ”", "'a' 'b' 'c \"d\" \""),
        ("🇫🇷🇮🇹x🇩 🇪🇸 🇳🇴", "🇫🇷 🇮🇹 x🇩 🇪🇸 🇳🇴"),
    ] {
        assert_eq!(normalised(raw, Boundary::Word), expected, "{raw:?}");
    }
    assert_eq!(normalised(b"A\xffB\xe2\x82", Boundary::Word), "a\u{fffd}b\u{fffd}");
    assert_eq!(normalised("Re-Run \u{2013} é－", Boundary::Whitespace), "re-run \u{2013} é-");
}

/// The kernels count documents by their line feeds, and decode neighbours without checks.
#[test]
fn no_character_breaks_the_form_of_normalised_text() {
    for c in '\0'..=char::MAX {
        let text = normalised(format!("{c} {c}"), Boundary::Word);
        let is_stray = |c: char| c.is_control() || c.is_whitespace() && c != ' ';
        assert!(
            !text.contains(is_stray) && !text.contains("  ") && text.trim() == text,
            "{c:?} gives {text:?}"
        );
    }
}

#[test]
fn keywords_keep_to_their_boundaries() {
    use Boundary::*;
    for (boundary, expression, matching, other) in [
        (Word, "plum", "#Plum's", "plums plum_jam plum2 éplum plumй"),
        (Word, "@shop", "(@Shop)", "shop me@shop @shopper"),
        (Word, "f#", "in F#.", "F f#7"),
        (Word, "\"jam jar\"", "Jam-\njar", "jamjar jam. jar"),
        (Word, "rain*", "Rainfall", "train"),
        (Word, "大阪", "in大阪府", "大 阪"),
        (Word, "usb", "新USBメモリー", "usbs"),
        (Word, "cd", "コピーCD", "abcd"),
        (Word, "ok", "👌OK👌🏽", "okay"),
        (Word, "🇷🇺", "🇫🇷🇷🇺", "🇫🇷🇺🇸"),
        (Word, r#""5\" \\ disk""#, r"a 5” \ disk", "5 disk"),
        (Word, "https://t.example/a", "see https://t.example/a.", "https://t.example/ab"),
        (Whitespace, "plum", "a\tPLUM", "plum, #plum plum-jam"),
        (Whitespace, "e-mail", "E-mail", "e mail"),
        (Whitespace, "大阪", "大阪 府", "大阪府"),
        (Whitespace, "rain*", "rain,", "#rain"),
    ] {
        let rules = compile(&[expression], Settings { boundary, ..Settings::default() });
        for device in devices() {
            assert_eq!(matched(&rules, &[matching, other], device), [vec![0], vec![]], "{expression}");
        }
    }
}

#[test]
fn errors_give_their_position() {
    let nested = |depth| format!("{}a{}", "(".repeat(depth), ")".repeat(depth));
    for (expression, position, problem) in [
        ("  ", 1, "nothing to match"),
        ("a \" - \"", 3, "nothing to match"),
        ("é “b", 3, "never closed"),
        ("a (b OR (c)", 3, "never closed"),
        ("a b)", 4, "closes nothing"),
        ("a ()", 4, "missing"),
        ("OR a", 1, "missing"),
        ("a AND OR b", 7, "missing"),
        ("a NOT", 6, "ends too soon"),
        ("a Or b", 3, "`Or` is neither"),
        ("not a", 1, "`not` is neither"),
        ("a & b", 3, "only punctuation"),
        ("a - b", 3, "only punctuation"),
        ("a *", 3, "only punctuation"),
        ("a NEAR/2 b", 3, "NEAR is reserved"),
        ("tea~", 4, "`~` is reserved"),
        ("a|b", 2, "`|` is reserved"),
        ("lang:en", 5, "`field:` is reserved"),
        ("wom*n", 4, "can only end"),
        (&nested(65), 65, "more than 64 deep"),
        (&format!("a {}", "b".repeat(257)), 3, "257 bytes"),
        (&"a ".repeat(1_000_001), 2_000_001, "more than 1000000 keywords"),
    ] {
        let error = error(expression).unwrap_or_else(|| panic!("{expression:?} is accepted"));
        assert!(error.position == position && error.problem.contains(problem), "{error}, not {problem}");
    }
    for expression in [nested(64), "b".repeat(256), "NOT ".repeat(100_000) + "a", "12:30 near".into()] {
        assert_eq!(error(&expression), None);
    }
}

/// The longest jumps, and the deepest operators.
#[test]
fn expressions_at_the_limits_run() {
    let wide = format!("(x {}) OR y", "a ".repeat(999_998));
    let deep = (0..64).fold("x OR b c".to_string(), |inner, _| format!("b OR a ({inner})"));
    let rules = compile(&[wide, deep], Settings::default());
    for device in devices().take(2) {
        assert_eq!(matched(&rules, &["y", "a x", "a", "b"], device), [vec![0], vec![0, 1], vec![], vec![1]]);
    }
}

/// `BASALT_FUZZ_ROUNDS` makes it longer.
#[test]
fn the_parser_survives_any_input() {
    const PIECES: [&str; 30] = [
        "(", ")", "(", ")", "\"", "“", "”", "\\", " ", " ", " ", " AND ", " OR ", " NOT ", "-", "*", "a",
        "b", "a", "é", "京", "or", "NEAR", ":", "~", "\u{301}", "\u{200d}", "\0", "🇦", "\u{fdfa}",
    ];
    let rounds = std::env::var("BASALT_FUZZ_ROUNDS").map_or(100_000, |rounds| rounds.parse().unwrap());
    let (mut rng, mut accepted) = (Rng::with_seed(4), 0);
    for _ in 0..rounds {
        let piece = |rng: &mut Rng| {
            if rng.u8(..30) == 0 { rng.char(..).into() } else { PIECES[rng.usize(..30)].to_string() }
        };
        let expression: String = (0..rng.usize(..12)).map(|_| piece(&mut rng)).collect();
        if let Some(error) = error(&expression) {
            assert!(
                (1..=expression.chars().count() + 1).contains(&error.position),
                "{expression:?}: {error}"
            );
            continue;
        }
        // Whatever is accepted has a meaning, which NOT turns round.
        accepted += 1;
        let search = Search::new(&[&expression, &format!("NOT ({expression} )")], Boundary::Word).unwrap();
        for document in ["", "a é", &expression] {
            assert_ne!(
                search.tester(0)(&[document.as_bytes()]),
                search.tester(1)(&[document.as_bytes()]),
                "{expression:?}"
            );
        }
    }
    assert!(accepted > rounds / 20, "only {accepted} were accepted");
}
