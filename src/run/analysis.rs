//! What `--analyze` prints: rows, time and state for each step.

use std::io::{self, Write};

use indicatif::{BinaryBytes, HumanCount};
use millrace_engine::StepSummary;
use serde_json::json;

use crate::messages::Messages;
use crate::table::{Heading, Table};

/// A longer description is cut, so that a row fits on a line.
const DESCRIPTION_CHARS: usize = 60;

pub(super) fn print(steps: &[StepSummary], messages: Messages) {
    let text = match messages {
        Messages::Human => table(steps),
        Messages::Json => steps.iter().map(json_line).collect(),
    };
    // If standard error is closed, there is nowhere left to say so.
    _ = write!(io::stderr(), "{text}");
}

fn table(steps: &[StepSummary]) -> String {
    let names = ["query", "step", "rows in", "rows out", "ms", "state rows", "state size", "does"];
    let heading = |(index, name): (usize, &str)| Heading {
        name: name.to_owned(),
        is_numeric: (2..7).contains(&index),
    };
    let row = |step: &StepSummary| {
        let query = match &step.queries[..] {
            [first, others @ ..] if !others.is_empty() => format!("{first} +{}", others.len()),
            only => only.concat(),
        };
        let if_held = |text: String| if step.state_rows > 0 { text } else { String::new() };
        let mut does: String = step.description.chars().take(DESCRIPTION_CHARS).collect();
        does.extend((does.len() < step.description.len()).then_some('…'));
        vec![
            query,
            step.step.clone().unwrap_or_default(),
            HumanCount(step.rows_in).to_string(),
            HumanCount(step.rows_out).to_string(),
            format!("{:.1}", milliseconds(step)),
            if_held(HumanCount(step.state_rows).to_string()),
            if_held(BinaryBytes(step.state_bytes).to_string()),
            does,
        ]
    };
    let mut table = Table::new(names.into_iter().enumerate().map(heading).collect());
    table.draw(&steps.iter().map(row).collect::<Vec<_>>())
}

fn json_line(step: &StepSummary) -> String {
    let line = json!({
        "severity": "note",
        "code": "analysis",
        "message": step.description,
        "queries": step.queries,
        "step": step.step,
        "rows_in": step.rows_in,
        "rows_out": step.rows_out,
        "cpu_ms": milliseconds(step),
        "state_rows": step.state_rows,
        "state_bytes": step.state_bytes,
    });
    format!("{line}\n")
}

fn milliseconds(step: &StepSummary) -> f64 {
    step.busy.as_micros() as f64 / 1000.0
}
