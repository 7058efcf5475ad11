//! Says in words what each kind of step does, and what it keeps in memory.

use super::{duration, name};
use crate::*;

pub(super) struct Description {
    pub(super) action: String,
    /// The arrangements that the step reads, and the state that it holds.
    pub(super) notes: Vec<String>,
}

/// Describes `step`, whose inputs and readers are among `scope`.
pub(super) fn describe(step: &Step, scope: &[&Step]) -> Description {
    let arrangements = match step.op {
        Op::LookupJoin(_) => step.inputs.get(1..).unwrap_or_default(),
        Op::Join(_) | Op::WindowJoin(_) => &step.inputs,
        _ => &[],
    };
    let reads = (!arrangements.is_empty()).then(|| {
        let plural = if arrangements.len() == 1 { "" } else { "s" };
        format!("reads arrangement{plural} {}", list(arrangements, |input| format!("[{input}]")))
    });
    let state = state(step, scope).map(|state| format!("holds {state}"));
    Description { action: action(step, scope), notes: reads.into_iter().chain(state).collect() }
}

impl Step {
    /// What it does among `steps`, in words.
    pub(crate) fn action(&self, steps: &[Step]) -> String {
        action(self, &Vec::from_iter(steps))
    }

    /// The state that it holds among `steps`, in words.
    pub(crate) fn holds(&self, steps: &[Step]) -> Option<String> {
        state(self, &Vec::from_iter(steps))
    }
}

impl AggregateCall {
    /// The call as SQL, without its name.
    pub(crate) fn text(&self) -> String {
        let args =
            if self.args.is_empty() { "*".into() } else { list(&self.args, Expr::to_string) };
        let distinct = if self.distinct { "DISTINCT " } else { "" };
        let filter = self.filter.as_ref().map(|filter| format!(" FILTER (WHERE {filter})"));
        format!("{}({distinct}{args}){}", self.function, filter.unwrap_or_default())
    }
}

fn action(step: &Step, scope: &[&Step]) -> String {
    let key = |side| input_key(step, side, scope);
    match &step.op {
        Op::Scan(Scan { source, kind, columns, .. }) => {
            let kind = if *kind == SourceKind::Stream { "stream" } else { "table" };
            format!("scan {kind} {} ({})", name(source), list(columns, |c| name(&c.name)))
        }
        Op::Values(values) => format!("constant rows: {}", values.rows.len()),
        Op::Filter(predicate) => format!("keep where {predicate}"),
        Op::Project(Project { columns, rekey }) => {
            let verb = if *rekey { "rekey as" } else { "select" };
            format!("{verb} {}", list(columns, projection))
        }
        Op::Explode(calls) => format!("a row for each of {}", list(calls, table_call)),
        Op::Stamp(stamp) => format!("take event time from {}", name(&stamp.column)),
        Op::DropLate { grace_ms } => format!("reject rows over {} late", duration(*grace_ms)),
        Op::Union => "union of all rows".to_owned(),
        Op::Expire(Expire { key, ttl_ms }) => {
            format!("forget a key ({}) that has no row for {}", names(key), duration(*ttl_ms))
        }
        Op::Upsert(Upsert { key }) => format!("upsert by ({})", names(key)),
        Op::Arrange(Arrange { key, .. }) => format!("arrange by ({})", names(key)),
        Op::LookupJoin(join) => {
            format!("{} lookup join {}", join_kind(join.kind), matching(&join.key, key(1)))
        }
        Op::WindowJoin(WindowJoin { kind, before_ms, after_ms, grace_ms, .. }) => {
            let (kind, on) = (join_kind(*kind), matching(key(0), key(1)));
            let [before, after, grace] = [*before_ms, *after_ms, *grace_ms].map(duration);
            format!("{kind} join {on} within ({before}, {after}), grace {grace}")
        }
        Op::Join(join) => {
            let foreign = if join.left_primary_key.is_some() { " foreign-key" } else { "" };
            format!("{}{foreign} join {}", join_kind(join.kind), matching(key(0), key(1)))
        }
        Op::Aggregate(Aggregate { group, window, aggregates, .. }) => {
            let window = window.as_ref().map(in_windows).unwrap_or_default();
            let colon = if aggregates.is_empty() { "" } else { ": " };
            format!("group by ({}){window}{colon}{}", names(group), list(aggregates, aggregate))
        }
        Op::Running(Running { partition, aggregates }) => {
            format!("running {}{}", list(aggregates, aggregate), per(partition))
        }
        Op::TopN(top) => top_n(top),
        Op::Distinct => "distinct rows".to_owned(),
        Op::Identify { column } => format!("give each row an id, {}", name(column)),
        Op::Consolidate { key } => format!("net the changes by ({})", names(key)),
        Op::Recurse(recurse) => {
            format!("repeat until nothing changes, for at most {} rounds", recurse.max_rounds)
        }
    }
}

fn state(step: &Step, scope: &[&Step]) -> Option<String> {
    Some(match &step.op {
        Op::Scan(_)
        | Op::Values(_)
        | Op::Filter(_)
        | Op::Project(_)
        | Op::Explode(_)
        | Op::Stamp(_)
        | Op::DropLate { .. }
        | Op::Union
        | Op::LookupJoin(_)
        | Op::Join(_)
        | Op::Consolidate { .. } => return None,
        Op::Expire(_) => "a deadline for each key".to_owned(),
        Op::Upsert(_) => "an arrangement of the latest row of each key".to_owned(),
        Op::Arrange(arrange) => match window_join_horizon(step, scope) {
            Some(horizon) => format!("an arrangement of the last {} of rows", duration(horizon)),
            None => format!("an arrangement of every row{}", until(arrange.expiry.as_ref())),
        },
        Op::WindowJoin(join) if join.kind == JoinKind::Inner || join.pad_at_once => return None,
        Op::WindowJoin(_) => "each unmatched row, until its window and grace pass".to_owned(),
        Op::Aggregate(Aggregate { window: Some(_), .. }) => {
            "the accumulators of each group and window, until the window closes".to_owned()
        }
        Op::Aggregate(_) => "the accumulators of each group".to_owned(),
        Op::Running(_) => "the accumulators of each partition".to_owned(),
        Op::TopN(top) => {
            let rows = if top.leaders_only { "the leading rows" } else { "every row" };
            format!("{rows} of each partition{}", until(top.expiry.as_ref()))
        }
        Op::Distinct | Op::Identify { .. } => "a count for each distinct row".to_owned(),
        Op::Recurse(_) => "the rows of every round".to_owned(),
    })
}

/// How long the window join that reads `arrangement` needs its rows, if one does.
fn window_join_horizon(arrangement: &Step, scope: &[&Step]) -> Option<i64> {
    let mut readers = scope.iter().filter(|step| step.inputs.contains(&arrangement.name));
    readers.find_map(|reader| match &reader.op {
        Op::WindowJoin(join) => {
            Some(join.before_ms.saturating_add(join.after_ms).saturating_add(join.grace_ms))
        }
        _ => None,
    })
}

fn projection(column: &Projection) -> String {
    match &column.expr {
        Expr::Column(input) if *input == column.name => name(input),
        expr => format!("{expr} AS {}", name(&column.name)),
    }
}

fn table_call(call: &TableCall) -> String {
    format!("{}({}) AS {}", call.function, list(&call.args, Expr::to_string), name(&call.name))
}

fn aggregate(call: &AggregateCall) -> String {
    format!("{} AS {}", call.text(), name(&call.name))
}

fn input_key<'a>(step: &Step, side: usize, scope: &[&'a Step]) -> &'a [String] {
    let input = scope.iter().find(|input| step.inputs.get(side) == Some(&input.name));
    match input.map(|input| &input.op) {
        Some(Op::Upsert(Upsert { key }) | Op::Arrange(Arrange { key, .. })) => key,
        _ => &[],
    }
}

fn matching(left: &[String], right: &[String]) -> String {
    if left.is_empty() {
        return "of all pairs".to_owned();
    }
    let pairs = left.iter().zip(right).map(|(l, r)| format!("{} = {}", name(l), name(r)));
    format!("on {}", pairs.collect::<Vec<_>>().join(" AND "))
}

fn join_kind(kind: JoinKind) -> &'static str {
    match kind {
        JoinKind::Inner => "inner",
        JoinKind::Left => "left",
        JoinKind::Right => "right",
        JoinKind::Full => "full",
        JoinKind::Semi => "semi",
        JoinKind::Anti => "anti",
    }
}

fn in_windows(window: &Window) -> String {
    let bounds = match window.bounds {
        WindowBounds::Tumbling { size_ms } => format!("tumbling windows of {}", duration(size_ms)),
        WindowBounds::Hopping { size_ms, advance_ms } => {
            format!("windows of {} every {}", duration(size_ms), duration(advance_ms))
        }
        WindowBounds::Session { gap_ms } => format!("sessions with a gap of {}", duration(gap_ms)),
    };
    let emit = if window.emit_final { ", final results only" } else { "" };
    format!(" in {bounds}, grace {}{emit}", duration(window.grace_ms))
}

fn top_n(top: &TopN) -> String {
    let ranking = match top.ranking {
        Ranking::RowNumber => "row number",
        Ranking::Rank => "rank",
        Ranking::DenseRank => "dense rank",
    };
    let kept = match (top.offset, top.limit) {
        (0, None) => format!("give a {ranking}"),
        (offset, None) => format!("keep {ranking} over {offset}"),
        (offset, Some(limit)) => format!("keep {ranking} {} to {limit}", offset.saturating_add(1)),
    };
    let key = |key: &SortKey| name(&key.column) + if key.descending { " DESC" } else { "" };
    let arrival = match top.ties {
        Ties::Row => None,
        Ties::Earlier => Some("earliest arrival".to_owned()),
        Ties::Later => Some("latest arrival".to_owned()),
    };
    let order: Vec<_> = top.order.iter().map(key).chain(arrival).collect();
    format!("{kept} by ({}){}", order.join(", "), per(&top.partition))
}

fn per(partition: &[String]) -> String {
    if partition.is_empty() { String::new() } else { format!(" for each ({})", names(partition)) }
}

fn until(expiry: Option<&Expiry>) -> String {
    let spell = |expiry: &Expiry| {
        format!(", until {} after {}", duration(expiry.after_ms), name(&expiry.column))
    };
    expiry.map(spell).unwrap_or_default()
}

fn names(columns: &[String]) -> String {
    list(columns, |column| name(column))
}

fn list<T>(items: &[T], spell: impl Fn(&T) -> String) -> String {
    items.iter().map(spell).collect::<Vec<_>>().join(", ")
}
