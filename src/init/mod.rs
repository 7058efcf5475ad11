//! `millrace init`: a small project to start from.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use millrace_compiler::{Options, SqlFile};
use millrace_connectors::Topics;
use millrace_engine::FileEnvironment;
use millrace_plans::directory;

use crate::error::Error;

/// Make a small project, with SQL, data, a test and plans
#[derive(clap::Args)]
#[command(after_help = "Example:\n  millrace init orders && cd orders && millrace test")]
pub(crate) struct Arguments {
    /// Where to make it. Nothing that is there is overwritten
    #[arg(value_name = "DIR", default_value = ".")]
    directory: PathBuf,
}

const SQL: (&str, &str) = ("app.sql", include_str!("project/app.sql"));
const FILES: [(&str, &str); 3] = [
    SQL,
    ("data/orders.jsonl", include_str!("project/data/orders.jsonl")),
    ("tests/orders.sql", include_str!("project/tests/orders.sql")),
];
/// Left out where there is one already, as in most new repositories.
const README: (&str, &str) = ("README.md", include_str!("project/README.md"));
const PLANS: &str = "plans";

const NEXT: &str = "  millrace run plans --input data --emit final
  millrace test
  millrace compile app.sql --out plans
";

pub(crate) fn run(Arguments { directory: root }: Arguments) -> Result<(), Error> {
    let exists = |name: &str| root.join(name).symlink_metadata().is_ok();
    let is_no_folder = |name: &&str| exists(name) && !root.join(name).is_dir();
    let names = FILES.map(|(name, _)| name);
    let folders = names.iter().filter_map(|name| Some(name.split_once('/')?.0));
    let taken = names.into_iter().chain([PLANS]).filter(|name| exists(name));
    let taken: Vec<_> = taken.chain(folders.filter(is_no_folder)).collect();
    if !taken.is_empty() {
        let (root, taken) = (root.display(), taken.join(", "));
        return Err(Error::Failed(format!(
            "{root} already has {taken}, so nothing was written; name a new folder"
        )));
    }
    for (name, text) in FILES.into_iter().chain(Some(README).filter(|(name, _)| !exists(name))) {
        let path = root.join(name);
        create(&path, text)
            .map_err(|error| Error::Failed(format!("cannot write {}: {error}", path.display())))?;
    }
    // Compiled here and not built in, the plans cannot be stale.
    let sql = SqlFile { name: SQL.0.to_owned(), text: SQL.1.to_owned() };
    let environment = FileEnvironment::new(&Topics::default());
    let compiled = millrace_compiler::compile(&[sql], &Options::default(), &environment);
    directory::write(&root.join(PLANS), &compiled.application).map_err(Error::failed)?;
    let place = if root == Path::new(".") { "here" } else { &format!("in {}", root.display()) };
    crate::print(format!("Made a project {place}. From its folder, try:\n{NEXT}"))
}

fn create(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::create_new(path)?.write_all(text.as_bytes())
}
