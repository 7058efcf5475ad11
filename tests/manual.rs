//! The commands in the manual print what it says they print.
//!
//! In a `console` block, a line that starts with `$ millrace` is run from the root of the
//! repository, and the lines after it are its standard output.

use std::fs;

use crate::harness::{Outcome, Sandbox, assert_recorded, millrace, repository};

const PAGES: [&str; 8] = [
    "README.md",
    "docs/files.md",
    "docs/plans.md",
    "docs/testing-sql.md",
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

/// The page starts in an empty directory, and a block with a title is a file there. A command that
/// fails says so in a comment, and shows its standard error too.
#[test]
fn the_walk_through_an_upgrade_is_true() {
    let (path, sandbox) = (repository("docs/upgrades.md"), Sandbox::new());
    let (page, mut actual) = (fs::read_to_string(&path).unwrap(), String::new());
    let mut lines = page.lines().peekable();
    while let Some(line) = lines.next() {
        actual.extend([line, "\n"]);
        if let Some((_, title)) = line.split_once(" title=") {
            let text = lines.clone().take_while(|line| *line != "```");
            sandbox
                .write(title.trim_matches('"'), String::from_iter(text.flat_map(|it| [it, "\n"])));
        } else if let Some(command) = line.trim().strip_prefix("- run: millrace ") {
            // The CI snippet runs where the branch is the remote's.
            let command = command.split(" >>").next().unwrap().replace("origin/", "");
            sandbox.run(&command).success();
        } else if let Some(command) = line.strip_prefix("$ ") {
            let (command, status) = command.split_once("  # exits with ").unwrap_or((command, "0"));
            let outcome = match command.split_once(' ').unwrap() {
                ("millrace", arguments) => sandbox.run(arguments),
                ("git", arguments) => sandbox.git(arguments),
                ("cat", file) => {
                    Outcome { status: 0, stdout: sandbox.read(file), stderr: String::new() }
                }
                _ => panic!("{command} is no known command"),
            };
            assert_eq!(outcome.status.to_string(), status, "{command}\n{}", outcome.stderr);
            actual += &outcome.stdout;
            actual += if outcome.status == 0 { "" } else { &outcome.stderr };
            while lines.next_if(|line| !line.starts_with("$ ") && *line != "```").is_some() {}
        }
    }
    assert_recorded(&path, &actual);
}
