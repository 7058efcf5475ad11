//! Lowers an optimised logical plan to steps, and gives its columns names again.
//!
//! A column keeps its label as its name unless that is taken, and renaming costs no step. A
//! stateful step is named after its role in the SQL, so an edit elsewhere leaves its state alone.

mod join;
mod recursion;
mod steps;

use std::collections::HashMap;

use millrace_plans::{
    Aggregate, AggregateCall, Expiry, Expr, Op, Projection, Running, SortKey, SourceKind, Step,
    TableCall, TopN, Upsert, Values, WINDOWEND, WINDOWSTART,
};

use self::steps::{Names, Rows, Steps};
use crate::logical::{Definitions, Id, Node, Operation, Plan, Scan, Union, exprs};
use crate::{Diagnostic, Span};

/// What the last steps make of the plan's rows.
#[derive(Debug)]
pub(crate) struct Sink {
    /// The name and the id of each column, in order.
    pub columns: Vec<(String, Id)>,
    /// The rows' key is not the one that their records came with.
    pub rekey: bool,
    /// A column to add that tells rows apart.
    pub row_id: Option<String>,
    /// The key by which to net the changes of each input record.
    pub consolidate: Option<Vec<String>>,
}

type Lowered = Result<Rows, Diagnostic>;

/// `query` is where an error points if its node has no place of its own.
pub(crate) fn lower(plan: &Plan, sink: &Sink, query: Span) -> Result<Vec<Step>, Diagnostic> {
    let mut lowering = Lowering {
        definitions: &plan.definitions,
        steps: Steps::new(query),
        shared: HashMap::new(),
        recursions: HashMap::new(),
    };
    let rows = lowering.node(&plan.root)?;
    let mut steps = lowering.steps;
    let mut rows = steps.finish(rows, &sink.columns, sink.rekey)?;
    if let Some(column) = sink.row_id.clone() {
        rows = steps.add("identify", Op::Identify { column }, &[&rows], Names::default())?;
    }
    if let Some(key) = sink.consolidate.clone() {
        steps.add("consolidate", Op::Consolidate { key }, &[&rows], Names::default())?;
    }
    Ok(steps.into_list())
}

struct Lowering<'a> {
    definitions: &'a Definitions,
    steps: Steps,
    /// The shared nodes that are lowered already.
    shared: HashMap<usize, Rows>,
    /// The rows so far of each recursion that is being lowered, by its first column.
    recursions: HashMap<Id, Rows>,
}

impl Lowering<'_> {
    fn node(&mut self, node: &Node) -> Lowered {
        let role = node.origin.role.as_str();
        match &node.operation {
            Operation::Scan(scan) => self.scan(scan, role),
            Operation::Unit => {
                let one_row = Op::Values(Values { columns: Vec::new(), rows: vec![Vec::new()] });
                self.steps.add("values", one_row, &[], Names::default())
            }
            Operation::Shared(shared) => {
                if !self.shared.contains_key(&shared.index) {
                    let rows = self.node(self.definitions.shared(shared.index))?;
                    self.steps.pin(&rows);
                    self.shared.insert(shared.index, rows);
                }
                let rows = &self.shared[&shared.index];
                let names =
                    shared.columns.iter().map(|(id, inner)| (id.clone(), rows.names.of(inner)));
                Ok(Rows { names: names.collect(), ..rows.clone() })
            }
            Operation::Filter(terms) => {
                let rows = self.node(&node.inputs[0])?;
                let condition = rows.names.expr(&exprs::conjunction(terms.clone()));
                self.steps.add("filter", Op::Filter(condition), &[&rows], rows.names.clone())
            }
            Operation::Compute(columns) => self.compute(node, columns),
            Operation::Explode(calls) => {
                let rows = self.narrowed(&node.inputs[0])?;
                let mut names = rows.extensible_names();
                let call = |call: &TableCall| TableCall {
                    name: names.add(&call.name),
                    args: call.args.iter().map(|arg| rows.names.expr(arg)).collect(),
                    ..call.clone()
                };
                self.steps.add(role, Op::Explode(calls.iter().map(call).collect()), &[&rows], names)
            }
            &Operation::DropLate { grace_ms } => {
                let rows = self.node(&node.inputs[0])?;
                self.steps.add(role, Op::DropLate { grace_ms }, &[&rows], rows.names.clone())
            }
            Operation::Union(union) => self.union(node, union),
            Operation::Join(join) => self.join(node, join),
            Operation::Subquery(_) => unreachable!("the optimiser has made joins of subqueries"),
            Operation::Aggregate { aggregate, bounds } => self.aggregate(node, aggregate, bounds),
            Operation::Running(running) => {
                let rows = self.node(&node.inputs[0])?;
                let mut names = rows.extensible_names();
                let aggregates = calls(&running.aggregates, &rows.names, &mut names);
                let running = Running { partition: rows.names.all(&running.partition), aggregates };
                self.steps.add(role, Op::Running(running), &[&rows], names)
            }
            Operation::TopN(top) => self.top_n(node, top),
            Operation::Distinct(_) => {
                let rows = self.narrowed(&node.inputs[0])?;
                self.steps.add(role, Op::Distinct, &[&rows], rows.names.clone())
            }
            Operation::Recurse { union, distinct, max_rounds } => {
                self.recurse(node, union, *distinct, *max_rounds)
            }
            Operation::RowsSoFar { of, columns } => Ok(self.rows_so_far(of, columns)),
        }
    }

    /// The node's rows with no columns but those in use, for a step that holds or repeats rows.
    fn narrowed(&mut self, node: &Node) -> Lowered {
        let rows = self.node(node)?;
        self.steps.keep(rows, &node.columns)
    }

    fn scan(&mut self, scan: &Scan, role: &str) -> Lowered {
        let Scan { source, columns, reject_null_keys, needs_old_rows } = scan;
        let is_held = source.kind == SourceKind::Table && *needs_old_rows;
        // A table is held whole, so that every query that needs it can share one arrangement.
        let mut read = if is_held { source.record_columns() } else { Vec::new() };
        for (_, column) in columns {
            if !read.contains(column) {
                read.push(column.clone());
            }
        }
        let key = if is_held {
            source.key_indexes().iter().map(|&at| read[at].name.clone()).collect()
        } else {
            Vec::new()
        };
        let names: Names =
            columns.iter().map(|(id, column)| (id.clone(), column.name.clone())).collect();
        let step = millrace_plans::Scan {
            source: source.name.clone(),
            kind: source.kind,
            columns: read,
            reject_null_keys: *reject_null_keys,
        };
        let rows = self.steps.add(&format!("scan_{role}"), Op::Scan(step), &[], names.clone())?;
        if !is_held {
            return Ok(rows);
        }
        self.steps.add(&format!("upsert_{role}"), Op::Upsert(Upsert { key }), &[&rows], names)
    }

    fn compute(&mut self, node: &Node, computed: &[Projection]) -> Lowered {
        let mut rows = self.node(&node.inputs[0])?;
        let copied = |column: &Projection| match &column.expr {
            Expr::Column(id) => Some((column.name.clone(), rows.names.of(id))),
            _ => None,
        };
        if let Some(copies) = computed.iter().map(copied).collect::<Option<Vec<_>>>() {
            rows.names.extend(copies);
            return Ok(rows);
        }
        let mut names = Names::default();
        let column = |id: &Id| match computed.iter().find(|column| column.name == *id) {
            Some(column) => Projection {
                name: names.add(id),
                expr: rows.names.expr(&column.expr),
                from_key: column.from_key,
            },
            None => rows.names.copy(id, &names.add(id)),
        };
        let columns = node.columns.iter().map(column).collect();
        self.steps.project(&rows, columns, names)
    }

    fn union(&mut self, node: &Node, union: &Union) -> Lowered {
        let mut names = Names::default();
        let columns: Vec<_> = union.columns.iter().map(|id| names.add(id)).collect();
        let mut inputs = Vec::new();
        for (input, branch) in node.inputs.iter().zip(&union.branches) {
            inputs.push(self.named(input, &columns, branch)?);
        }
        self.steps.add("union", Op::Union, &inputs.iter().collect::<Vec<_>>(), names)
    }

    /// The node's columns `ids`, called `names`, and no others.
    fn named(&mut self, node: &Node, names: &[String], ids: &[Id]) -> Lowered {
        let rows = self.node(node)?;
        let columns: Vec<_> = names.iter().cloned().zip(ids.iter().cloned()).collect();
        self.steps.rename(rows, &columns)
    }

    fn aggregate(&mut self, node: &Node, aggregate: &Aggregate, bounds: &[Id]) -> Lowered {
        let mut rows = self.node(&node.inputs[0])?;
        let mut names: Names =
            bounds.iter().cloned().zip([WINDOWSTART, WINDOWEND].map(String::from)).collect();
        // The step names its group columns as its input does, so they must differ from one another
        // and from its window bounds.
        let mut taken = names.all(bounds);
        taken.extend(rows.names.all(&aggregate.group));
        if exprs::distinct(taken.clone()).len() < taken.len() {
            let mut apart = names.clone();
            let columns: Vec<_> =
                node.inputs[0].columns.iter().map(|id| (apart.add(id), id.clone())).collect();
            rows = self.steps.rename(rows, &columns)?;
        }
        let group = rows.names.all(&aggregate.group);
        names.extend(aggregate.group.iter().cloned().zip(group.clone()));
        let aggregates = calls(&aggregate.aggregates, &rows.names, &mut names);
        let step = Aggregate { group, aggregates, ..aggregate.clone() };
        self.steps.add(&node.origin.role, Op::Aggregate(step), &[&rows], names)
    }

    fn top_n(&mut self, node: &Node, top: &TopN) -> Lowered {
        let rows = self.narrowed(&node.inputs[0])?;
        let mut names = rows.extensible_names();
        let sort_key = |key: &SortKey| SortKey { column: rows.names.of(&key.column), ..*key };
        let step = TopN {
            partition: exprs::distinct(rows.names.all(&top.partition)),
            order: top.order.iter().map(sort_key).collect(),
            rank_column: top.rank_column.as_ref().map(|id| names.add(id)),
            expiry: expiry(top.expiry.as_ref(), &rows.names),
            ..*top
        };
        self.steps.add(&node.origin.role, Op::TopN(step), &[&rows], names)
    }
}

/// The calls over columns called `input`, with their results added to `output`.
fn calls(calls: &[AggregateCall], input: &Names, output: &mut Names) -> Vec<AggregateCall> {
    let lower = |call: &AggregateCall| AggregateCall {
        name: output.add(&call.name),
        args: call.args.iter().map(|arg| input.expr(arg)).collect(),
        filter: call.filter.as_ref().map(|filter| input.expr(filter)),
        ..call.clone()
    };
    calls.iter().map(lower).collect()
}

fn expiry(expiry: Option<&Expiry>, names: &Names) -> Option<Expiry> {
    expiry.map(|expiry| Expiry { column: names.of(&expiry.column), after_ms: expiry.after_ms })
}
