//! Reads a plan directory, and checks what its own reader cannot: functions, types and formats.
//!
//! Starting a query would find the same faults, but by then nothing knows the files.

use std::collections::HashMap;
use std::path::Path;

use millrace_connectors::Topics;
use millrace_plans::{Application, InvalidPlan, directory};
use millrace_runtime::Program;

use crate::input::evaluate_rows;
use crate::source::ReadSource;

/// The application in the directory at `path`, which is known to run.
pub fn read_plans(path: &Path) -> Result<Application, directory::Error> {
    let application = directory::read(path)?;
    check(&application).map_err(|invalid| directory::locate(path, invalid))?;
    Ok(application)
}

fn check(application: &Application) -> Result<(), InvalidPlan> {
    let find = |name: &str| application.readable_source(name);
    for (index, plan) in application.plans.iter().enumerate() {
        let name = || plan.name().to_owned();
        let blame = |step, message| InvalidPlan::Plan { index, name: name(), step, message };
        if let Some(source) = &plan.create {
            ReadSource::new(index, source, &[], &Topics::default())
                .map_err(|error| blame(None, error.to_string()))?;
        }
        if let Some(query) = &plan.query {
            Program::new(query, query.sink.as_deref().and_then(find), &find)
                .map_err(|error| blame(Some(error.step.clone()), error.to_string()))?;
        }
    }
    let mut counts = HashMap::<&str, usize>::new();
    for row in &application.rows {
        let number = *counts.entry(&row.source).and_modify(|count| *count += 1).or_insert(1);
        let blame = |message| InvalidPlan::Row { table: row.source.clone(), number, message };
        find(&row.source).map(|target| evaluate_rows(target, &[row])).transpose().map_err(blame)?;
    }
    Ok(())
}
