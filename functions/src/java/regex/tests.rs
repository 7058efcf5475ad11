//! The expected results are what Java 17 gives.

use super::*;

fn replace(pattern: &str, text: &str, replacement: &str) -> Result<String, String> {
    let mut out = String::new();
    Regex::prepare(pattern)?.replace_all(text, &Replacement::prepare(replacement)?, &mut out)?;
    Ok(out)
}

#[test]
fn patterns_match_what_they_match_in_java() {
    for (pattern, text, marked) in [
        (r"\w+", "naïve_1", "<na>ï<ve_1>"),
        (r"(?U)\w+", "naïve_1", "<naïve_1>"),
        (r"\d", "1٣", "<1>٣"),
        (r".+", "a\rb", "<a>\r<b>"),
        (r"(?s:.).", "\na\n\n", "<\na>\n\n"),
        (r"a$", "a\na\n", "a\n<a>\n"),
        (r"(?m)^a$", "a\r\na", "<a>\r\n<a>"),
        (r"\Q1+1\E+", "1+11", "<1+11>"),
        (r"\p{Alpha}+|\p{IsGreek}", "aéβ", "<a>é<β>"),
        (r"[a-z&&[^aeiou]]+", "mill", "<m>i<ll>"),
        (r"[]~\w-]+", "a-]~ ", "<a-]~> "),
        (r"\<\0101\x42\u0043\>", "<ABC>", "<<ABC>>"),
        ("(?ix) a b # letters\n c", "ABC", "<ABC>"),
        (r"(?<=\$)\d+(?!\d|%)", "$12 $3%", "$<12> $3%"),
        (r"(\w)\1", "mill", "mi<ll>"),
        (r"a*+a", "aaa", "aaa"),
        (r"b*", "abé", "<>a<b><>é<>"),
    ] {
        assert_eq!(replace(pattern, text, "<$0>").as_deref(), Ok(marked), "{pattern}");
    }
}

#[test]
fn a_replacement_takes_as_many_digits_as_name_a_group() {
    assert_eq!(replace("(?<first>a)(x)?", "a", r"$10$2${first}\$").unwrap(), "a0a$");
    assert!(replace("a", "a", "$1").is_err());
    assert!(replace("a", "a", "$").is_err());
    assert_eq!(replace("a", "b", "$").unwrap(), "b");
}

#[test]
fn only_look_around_and_its_kin_backtrack() {
    let is_linear = |pattern| matches!(Regex::prepare(pattern).unwrap().engine, Engine::Linear(..));
    assert!(is_linear(r"(?:^|&)id=(\w*)\b$"));
    assert!(!is_linear("a(?=b)"));
}

#[test]
fn runaway_backtracking_fails() {
    let failure = replace(r"^(a|a?)+\1(?=b)c", &"a".repeat(60), "").unwrap_err();
    assert!(failure.contains("backtracks too much"), "{failure}");
}

#[test]
fn splitting_keeps_empty_parts_unless_the_pattern_matches_nothing() {
    let split = |pattern, text| Regex::prepare(pattern).unwrap().split(text).unwrap();
    assert_eq!(split(",", ",a,,"), ["", "a", "", ""]);
    assert_eq!(split("", "ab"), ["a", "b"]);
    assert_eq!(split(",*", "a,"), ["a"]);
    assert_eq!(split(",", ""), [""]);
}

#[test]
fn bad_patterns_are_refused() {
    let deep = "(".repeat(100_000);
    for pattern in ["(", ")", "[a", "*", "a**", "a{", "[z-a]", r"\", r"\y", r"\p{Nope}", &deep] {
        assert!(Regex::prepare(pattern).is_err());
    }
}
