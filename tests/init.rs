//! `millrace init` makes a project that works at once, and destroys nothing.

use crate::harness::{Outcome, Sandbox, millrace};

#[test]
fn a_new_project_does_what_its_readme_says() {
    let sandbox = Sandbox::new();
    let advice = sandbox.run("init new/orders").success();
    let run = |arguments: &str| Outcome::of(&mut millrace(&sandbox.path("new/orders"), arguments));
    run("compile app.sql --out plans --check").success();
    assert!(run("test").success().ends_with("2 passed, 0 failed\n"));
    assert!(run("run plans --input data --emit final").success().contains("302.25"));
    let text = advice + &sandbox.read("new/orders/README.md");
    let commands: Vec<_> =
        text.lines().filter_map(|l| l.trim().strip_prefix("millrace ")).collect();
    assert!(!commands.is_empty());
    commands.into_iter().for_each(|command| _ = run(command).success());

    sandbox.write("new/orders/app.sql", sandbox.read("new/orders/app.sql").replace("100", "200"));
    assert!(run("test").stdout.starts_with("FAIL"));
    run("compile app.sql --out plans --check").failure(1);
}

#[test]
fn nothing_is_overwritten() {
    for taken in ["app.sql", "data", "tests/orders.sql", "plans/manifest.json"] {
        let sandbox = Sandbox::new();
        sandbox.write(taken, "mine");
        assert!(sandbox.run("init").failure(1).contains("nothing was written"));
        assert_eq!(sandbox.read(taken), "mine");
        assert_eq!(sandbox.path("").read_dir().unwrap().count(), 1);
    }
    let sandbox = Sandbox::new();
    sandbox.write("README.md", "mine");
    sandbox.run("init").success();
    assert_eq!(sandbox.read("README.md"), "mine");
}
