//! What the processes of a cluster must agree on. The command adds the options that only it knows.

use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use super::Terms;
use crate::{Inputs, Job, live};

/// The plans of `job`, and the files of `inputs` if it runs on files.
pub fn terms_of_run(job: &Job, inputs: Option<&Inputs>) -> Terms {
    let mut terms = Terms::from([("the command".to_owned(), "run".to_owned())]);
    for query in &job.queries {
        terms.insert(format!("the plan of query {}", query.id), digest(&query.plan));
    }
    for sink in job.sinks.iter().filter(|sink| sink.selected.is_some()) {
        terms.insert(
            format!("what {} shows", sink.source.name),
            digest(&(&sink.selected, sink.limit)),
        );
    }
    if !job.inserted_rows.is_empty() {
        terms.insert("the plan of INSERT VALUES".to_owned(), digest(&job.inserted_rows));
    }
    let feeds = inputs.iter().flat_map(|inputs| &inputs.feeds).filter(|feed| feed.has_offsets());
    for (number, feed) in (1..).zip(feeds) {
        let size = std::fs::metadata(&feed.name).map_or(0, |file| file.len());
        let start = digest(&(&feed.id, feed.place()));
        terms.insert(format!("input {number}"), format!("{} ({size} bytes, {start})", feed.name));
    }
    terms
}

/// The plans and the properties in `config`.
pub fn terms_of_server(config: &live::Config) -> Terms {
    let mut terms = Terms::from([("the command".to_owned(), "serve".to_owned())]);
    for plan in config.plans.iter().flat_map(|application| &application.plans) {
        let query = plan.query.as_ref().map(|query| format!("query {}", query.id));
        let name = query.or_else(|| Some(plan.create.as_ref()?.name.clone())).unwrap_or_default();
        terms.insert(format!("the plan of {name}"), digest(&(&plan.create, &plan.query)));
    }
    for (name, value) in &config.properties {
        terms.insert(format!("--set {name}"), digest(value));
    }
    let emit = if config.emit == crate::Emit::Batched { "batched" } else { "every-change" };
    terms.insert("--emit".to_owned(), emit.to_owned());
    terms
}

fn digest(value: &impl Serialize) -> String {
    format!("#{:016x}", xxh3_64(&serde_json::to_vec(value).expect("plans are JSON")))
}
