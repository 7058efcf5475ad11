//! File names that are safe on every file system, and depend on nothing but the name in SQL.

use crate::{Plan, SourceKind};

const ENDINGS: [&str; 4] = [STREAM, TABLE, QUERY, ROWS];
const STREAM: &str = ".stream.json";
const TABLE: &str = ".table.json";
const QUERY: &str = ".query.json";
const ROWS: &str = ".rows.json";

/// Leaves room in a path for the directory, even on Windows.
const LONGEST_STEM: usize = 64;

/// The file that holds `plan`.
pub(super) fn plan_file(plan: &Plan) -> String {
    let ending = match plan.create.as_ref().map(|source| source.kind) {
        Some(SourceKind::Stream) => STREAM,
        Some(SourceKind::Table) => TABLE,
        None => QUERY,
    };
    stem(plan.name()) + ending
}

/// The file that holds the rows inserted into `source`.
pub(super) fn rows_file(source: &str) -> String {
    stem(source) + ROWS
}

/// True if `name` is one that this module could have made. It then has no path separator, so an
/// edited manifest cannot make us read or remove a file outside its directory.
pub(super) fn is_plan_file(name: &str) -> bool {
    let plain = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '_' | '-');
    let mut stems = ENDINGS.iter().filter_map(|ending| name.strip_suffix(ending));
    stems.any(|stem| !stem.is_empty() && stem.chars().all(plain))
}

/// An ordinary name in lower case. Any other loses something on the way (its case, its
/// punctuation, its tail), so a hash of the whole name follows what is left.
fn stem(name: &str) -> String {
    let keep = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' };
    let readable: String = name.chars().take(LONGEST_STEM).map(keep).collect();
    let lossless = !name.is_empty() && readable.to_ascii_uppercase() == name;
    if lossless && !is_windows_device(&readable) {
        return readable;
    }
    let readable = if readable.is_empty() { "_" } else { &readable };
    format!("{readable}-{:016x}", fnv1a(name))
}

fn is_windows_device(stem: &str) -> bool {
    let numbered = stem.strip_suffix(|c: char| c.is_ascii_digit());
    matches!(stem, "con" | "prn" | "aux" | "nul") || matches!(numbered, Some("com" | "lpt"))
}

/// Written out because committed file names depend on it: it can never change.
fn fnv1a(text: &str) -> u64 {
    let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    text.bytes().fold(0xcbf2_9ce4_8422_2325, mix)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn names_are_frozen() {
        assert_eq!(rows_file("PAGE_VIEWS"), "page_views.rows.json");
        assert_eq!(rows_file("a"), "a-af63dc4c8601ec8c.rows.json");
    }

    #[test]
    fn awkward_names_get_distinct_safe_files() {
        let long = ["A".repeat(5000), "A".repeat(5001)];
        let names = ["AB", "ab", "Ab", "A/B", "A_B", "A B", "../AB", "", "_", "É", "CON", "COM1"];
        let names = names.into_iter().chain(long.iter().map(String::as_str));
        let mut seen = HashSet::new();
        for file in names.map(rows_file) {
            assert!(is_plan_file(&file) && file.len() < 100, "{file}");
            assert!(!is_windows_device(file.split('.').next().unwrap()), "{file}");
            assert!(seen.insert(file));
        }
    }

    #[test]
    fn other_files_are_not_ours() {
        for name in ["manifest.json", "../a.table.json", "/a.table.json", ".table.json", "a.json"] {
            assert!(!is_plan_file(name), "{name}");
        }
    }
}
