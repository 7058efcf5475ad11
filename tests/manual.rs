//! The manual's commands print what it says they print, and its SQL runs.
//!
//! In a `console` block, a line that starts with `$ millrace` is run from the root of the
//! repository, and the lines after it are its standard output. A grammar is in a `text` block, so
//! that each `sql` block can run.

use std::fs;
use std::path::PathBuf;

use crate::harness::{Outcome, Sandbox, assert_recorded, millrace, repository};

const PROMPTS: [&str; 2] = ["$ millrace ", "$ cargo run -- "];

/// What the examples read, unless they create it themselves.
const SOURCES: [&str; 9] = [
    "STREAM orders (id INT KEY, customer STRING, total DOUBLE, items ARRAY<STRING>)",
    "STREAM sales (shop STRING, amount INT)",
    "STREAM refunds (order_id INT)",
    "STREAM readings (sensor STRING, value DOUBLE)",
    "STREAM bids (auction INT, price INT)",
    "STREAM auction (id INT, date_time BIGINT, expires BIGINT) WITH (TIMESTAMP = 'date_time')",
    "STREAM bid (auction INT, price INT, date_time BIGINT) WITH (TIMESTAMP = 'date_time')",
    "TABLE blocked (customer STRING PRIMARY KEY, reason STRING)",
    "TABLE links (id INT PRIMARY KEY, origin INT, target INT)",
];

/// The README, the manual and the examples' pages, but for those with tests of their own.
fn pages(except: &[&str]) -> Vec<(PathBuf, String)> {
    let listed = |folder| repository(folder).read_dir().unwrap().map(|it| it.unwrap().path());
    let paths = listed("docs").chain(listed("docs/sql")).chain([repository("README.md")]);
    let paths = paths.chain(listed("examples").map(|folder| folder.join("README.md")));
    let paths = paths.filter(|path| path.extension().is_some_and(|it| it == "md") && path.exists());
    let paths = paths.filter(|path| !except.iter().any(|name| path.ends_with(name)));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let opened = page.split(&format!("```{language}\n")).skip(1).collect::<Vec<_>>();
    opened.into_iter().map(|block| block.split("```").next().unwrap()).collect()
}

#[test]
fn sql_blocks_run() {
    let mut count = 0;
    for (path, page) in pages(&["functions.md", "testing-sql.md"]) {
        for sql in blocks(&page, "sql") {
            let is_missing = |source: &&&str| !sql.contains(source.split('(').next().unwrap());
            let sources = SOURCES.iter().filter(is_missing).map(|it| format!("CREATE {it};\n"));
            let sandbox = Sandbox::new();
            sandbox.write("app.sql", sources.collect::<String>() + sql);
            sandbox.write("records", "");
            let mut command = "run app.sql --records records".to_owned();
            if let Some(topics) = blocks(&page, "json").iter().find(|it| it.contains("Schema")) {
                sandbox.write("topics.json", topics);
                command += " --topics topics.json";
            }
            let outcome = sandbox.run(&command);
            assert_eq!(outcome.status, 0, "{}:\n{sql}{}", path.display(), outcome.stderr);
            count += 1;
        }
    }
    assert!(count > 10, "only {count} blocks were found");
}

#[test]
fn the_failing_test_of_the_manual_fails_as_it_says() {
    let (page, sandbox) =
        (fs::read_to_string(repository("docs/testing-sql.md")).unwrap(), Sandbox::new());
    sandbox.run("init .").success();
    sandbox.write("tests/orders.sql", blocks(&page, "sql")[0]);
    let said = sandbox.run("test tests/orders.sql").failure(1);
    assert!(said.starts_with(blocks(&page, "text")[0]), "{said}");
}

#[test]
fn console_blocks_are_true() {
    let mut commands = 0;
    for (path, page) in pages(&["upgrades.md"]) {
        let mut actual = String::new();
        let mut lines = page.lines().peekable();
        while let Some(line) = lines.next() {
            actual.extend([line, "\n"]);
            if let Some(arguments) = PROMPTS.iter().find_map(|prompt| line.strip_prefix(prompt)) {
                actual += &Outcome::of(&mut millrace(&repository(""), arguments)).success();
                while lines.next_if(|line| !line.starts_with("$ ") && *line != "```").is_some() {}
                commands += 1;
            }
        }
        assert_recorded(&path, &actual);
    }
    assert!(commands > 8, "only {commands} commands were found");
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
