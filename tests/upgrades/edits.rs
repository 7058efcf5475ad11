//! Each case of `edits.txt`: its verdict, and then its output after each way to upgrade.

use std::panic::catch_unwind;

use millrace_plans::upgrade::Consent;

use super::{SOURCES, Served, compile, envelopes, versions, written};
use crate::harness::Sandbox;

struct Edit {
    title: &'static str,
    lines: Vec<&'static str>,
    old: String,
    new: String,
}

impl Edit {
    fn field(&self, name: &str) -> Option<&'static str> {
        self.lines.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    fn records(&self, when: &str) -> String {
        envelopes(self.field(when).unwrap())
    }

    /// The verdict, and words of the report.
    fn diff(&self) -> (&str, &str) {
        self.field("diff").unwrap().split_once("; ").unwrap()
    }

    /// The query that is edited is the first that has a mark.
    fn consent(&self) -> Consent {
        let edited = self.lines.iter().find(|line| line.contains('{')).unwrap();
        let name = edited.split(' ').nth(2).unwrap().to_owned();
        Consent {
            allow_breaking: self.diff().0.ends_with("breaking"),
            rebuild: Vec::from_iter(self.diff().0.starts_with("rebuilt").then_some(name)),
        }
    }

    fn is_safe(&self) -> bool {
        self.consent() == Consent::default()
    }
}

/// Runs `check` on every case, and names all that fail.
fn for_each_edit(check: fn(&Edit, &Sandbox)) {
    let parse = |case: &'static str| {
        let (title, rest) = case.split_once('\n').unwrap();
        let [old, new] = versions(rest.split_once("before:").unwrap().0);
        Edit { title, lines: rest.lines().collect(), old, new }
    };
    let edits: Vec<_> = include_str!("edits.txt").split("\n## ").skip(1).map(parse).collect();
    assert!(edits.len() >= 25);
    let fails = |edit: &&Edit| catch_unwind(|| check(edit, &Sandbox::new())).is_err();
    let failed: Vec<_> = edits.iter().filter(fails).map(|edit| edit.title).collect();
    assert!(failed.is_empty(), "{failed:#?}");
}

fn write_scripts(edit: &Edit, sandbox: &Sandbox) {
    sandbox.write("old.sql", [SOURCES, &edit.old].concat());
    sandbox.write("new.sql", [SOURCES, &edit.new].concat());
}

#[test]
fn diff_gives_the_verdict() {
    for_each_edit(|edit, sandbox| {
        write_scripts(edit, sandbox);
        let (outcome, (verdict, words)) = (sandbox.run("diff old.sql new.sql"), edit.diff());
        let report = format!("{}\n{}{}", edit.title, outcome.stdout, outcome.stderr);
        let first_line = outcome.stdout.lines().next().unwrap_or_default();
        let breaks =
            if outcome.stdout.contains("breaks its readers") { " and breaking" } else { "" };
        assert!(format!("{first_line}{breaks}").ends_with(&format!(": {verdict}")), "{report}");
        assert!(outcome.stdout.contains(words), "{report}");
        assert_eq!(outcome.status, i32::from(!edit.is_safe()), "{report}");
    });
}

#[test]
fn run_does_what_diff_says() {
    for_each_edit(|edit, sandbox| {
        write_scripts(edit, sandbox);
        let run = |arguments: &str| {
            sandbox.run(&format!(
                "run --records in -o - --emit every-change --data-dir data {arguments}"
            ))
        };
        sandbox.write("in", edit.records("before"));
        run("old.sql --workers 2 --batch-size 1 --checkpoint-interval 1ms").success();

        let Consent { allow_breaking, rebuild } = edit.consent();
        let mut flags = Vec::from_iter(rebuild.iter().map(|name| format!("--rebuild {name}")));
        flags.extend(allow_breaking.then(|| "--allow-breaking".to_owned()));
        for flag in &flags {
            let others = Vec::from_iter(flags.iter().filter(|other| *other != flag).cloned());
            let refusal = run(&format!("new.sql {}", others.join(" "))).failure(1);
            assert!(refusal.contains(flag.split(' ').next().unwrap()), "{refusal}");
        }
        // The input grows before the upgrade, which must not take the new records for history.
        sandbox.write("in", edit.records("before") + &edit.records("after"));
        let output = run(&format!("new.sql --workers 3 {}", flags.join(" "))).success();
        assert_eq!(written(&output, "OUT"), edit.field("writes").unwrap(), "{}", edit.title);
        assert_eq!(run("new.sql --workers 1").success(), "", "{}", edit.title);
    });
}

#[test]
fn the_server_does_what_diff_says() {
    for_each_edit(|edit, sandbox| {
        let served = Served::open(sandbox, |_| {}).unwrap();
        served.execute(&[SOURCES, &edit.old].concat()).unwrap();
        served.send(&edit.records("before"));
        let before = served.out();
        drop(served);

        let served =
            Served::open(sandbox, |config| config.workers = 2.try_into().unwrap()).unwrap();
        let replaced = served.execute(&edit.new.replace("CREATE", "CREATE OR REPLACE"));
        assert_eq!(replaced.is_ok(), edit.is_safe(), "{}: {replaced:?}", edit.title);
        drop(served);
        let deploy = |consent| {
            let plans = Some(compile(&edit.new));
            Served::open(sandbox, |config| (config.plans, config.consent) = (plans, consent))
        };
        assert_eq!(deploy(Consent::default()).is_ok(), edit.is_safe(), "{}", edit.title);
        let served = deploy(edit.consent()).unwrap();
        served.send(&edit.records("after"));
        let expected = edit.field("serve writes").or(edit.field("writes")).unwrap();
        let output = served.out();
        assert_eq!(
            written(output.strip_prefix(&before).unwrap(), "OUT"),
            expected,
            "{}",
            edit.title
        );
    });
}
