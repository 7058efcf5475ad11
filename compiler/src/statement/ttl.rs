//! A table's time to live: `WITH (TTL = '7 DAYS')`, and the steps that enforce it.

use millrace_plans::{Expire, Op, Shape, Source, SourceKind, Step, step_outputs};

use super::properties::Properties;
use crate::Diagnostic;

/// The TTL that the properties give a source of this kind.
pub(super) fn declared(
    kind: SourceKind,
    properties: &Properties,
) -> Result<Option<i64>, Diagnostic> {
    let Some(ttl) = properties.get("TTL") else { return Ok(None) };
    if kind == SourceKind::Stream {
        return Err(ttl.error("applies only to a table"));
    }
    ttl.duration_ms().map(Some)
}

/// Makes the rows that `steps` read from tables with a TTL expire.
pub(super) fn expire_scans<'a>(steps: &mut Vec<Step>, source: impl Fn(&str) -> Option<&'a Source>) {
    for index in (0..steps.len()).rev() {
        // A query that holds none of a table's rows has none to forget.
        let Op::Upsert(upsert) = &steps[index].op else { continue };
        let input = steps.iter().find(|step| steps[index].inputs.contains(&step.name));
        if let Some(Op::Scan(scan)) = input.map(|step| &step.op)
            && let Some(ttl_ms) = source(&scan.source).and_then(|source| source.ttl_ms)
        {
            let key = upsert.key.clone();
            expire_before(steps, index, Expire { key, ttl_ms });
        }
    }
}

/// Makes the groups or partitions of a query over a stream expire, if the properties ask for it.
pub(super) fn expire_groups(
    steps: &mut Vec<Step>,
    properties: &Properties,
) -> Result<(), Diagnostic> {
    let Some(ttl) = properties.get("TTL") else { return Ok(()) };
    let outputs = step_outputs(steps, &[]).unwrap_or_default();
    let is_stream = |name: &String| {
        steps.iter().zip(&outputs).any(|(step, it)| step.name == *name && it.shape == Shape::Stream)
    };
    let keyed = steps.iter().enumerate().filter_map(|(index, step)| {
        let key = match &step.op {
            Op::Aggregate(aggregate) if aggregate.window.is_none() => &aggregate.group,
            Op::TopN(top) => &top.partition,
            _ => return None,
        };
        (!key.is_empty() && step.inputs.iter().all(is_stream)).then(|| (index, key.clone()))
    });
    let keyed: Vec<_> = keyed.collect();
    if keyed.is_empty() {
        let message = "TTL is supported on a query only if it groups or ranks a stream by a key";
        let help = "a window already frees its state; for a table's rows, set TTL on that table";
        return Err(Diagnostic::error("unsupported", ttl.span, message).with_help(help));
    }
    let ttl_ms = ttl.duration_ms()?;
    for (index, key) in keyed.into_iter().rev() {
        expire_before(steps, index, Expire { key, ttl_ms });
    }
    Ok(())
}

fn expire_before(steps: &mut Vec<Step>, index: usize, expire: Expire) {
    let name = format!("ttl_of_{}", steps[index].name);
    let inputs = std::mem::replace(&mut steps[index].inputs, vec![name.clone()]);
    steps.insert(index, Step { name, inputs, op: Op::Expire(expire) });
}
