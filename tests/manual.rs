//! The commands in the manual print what it says they print.
//!
//! In a `console` block, a line that starts with `$ millrace` is run from the root of the
//! repository, and the lines after it are its standard output.

use std::fs;

use crate::harness::{Outcome, assert_recorded, millrace, repository};

const PAGES: [&str; 6] = [
    "README.md",
    "docs/plans.md",
    "examples/clickstream/README.md",
    "examples/cold-chain/README.md",
    "examples/fraud-rings/README.md",
    "examples/shop/README.md",
];

const PROMPTS: [&str; 2] = ["$ millrace ", "$ cargo run -- "];

#[test]
fn console_blocks_are_true() {
    for path in PAGES.map(repository) {
        let page = fs::read_to_string(&path).unwrap();
        let (mut actual, mut commands) = (String::new(), 0);
        let mut lines = page.lines().peekable();
        while let Some(line) = lines.next() {
            actual.extend([line, "\n"]);
            if let Some(arguments) = PROMPTS.iter().find_map(|prompt| line.strip_prefix(prompt)) {
                actual += &Outcome::of(&mut millrace(&repository(""), arguments)).success();
                while lines.next_if(|line| !line.starts_with("$ ") && *line != "```").is_some() {}
                commands += 1;
            }
        }
        assert!(commands > 0, "{} has no command to check", path.display());
        assert_recorded(&path, &actual);
    }
}
