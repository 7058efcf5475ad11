//! Works out what each step emits, and refuses steps that do not fit their inputs.
//!
//! Plans come from disk and may be edited or badly merged, so nothing here is assumed.

use std::collections::HashSet;

use crate::*;

/// The columns and the shape of a step's rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    /// The columns, with distinct names.
    pub columns: Vec<Column>,
    /// How its rows relate to earlier ones.
    pub shape: Shape,
    /// The key, if the step is an arrangement.
    pub arranged_by: Option<Vec<Column>>,
}

/// How a step's rows relate to its earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Rows are only added.
    Stream,
    /// A row replaces the one with its key, which is not sent again. Only a projection, a stamp,
    /// an expiry, an upsert step or a sink can take these.
    Upserts,
    /// Rows are added and retracted.
    Changes,
}

/// A step that cannot run.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("step {}: {message}", quote_name(step))]
pub struct StepError {
    /// The step's name.
    pub step: String,
    /// What is wrong with it.
    pub message: String,
}

impl Step {
    /// An error about this step.
    pub fn error(&self, message: impl ToString) -> StepError {
        StepError { step: self.name.clone(), message: message.to_string() }
    }
}

/// The output of each of `steps`, which may also read the named outputs in `outer`.
pub fn step_outputs(steps: &[Step], outer: &[(&str, &Output)]) -> Result<Vec<Output>, StepError> {
    let mut outputs: Vec<Output> = Vec::new();
    for step in steps {
        let find = |name: &str| {
            let earlier = steps.iter().map(|step| step.name.as_str()).zip(&outputs);
            earlier.chain(outer.iter().copied()).find(|(known, _)| *known == name)
        };
        if find(&step.name).is_some() {
            return Err(step.error("another step has this name"));
        }
        let inputs = step.inputs.iter().map(|name| match find(name) {
            Some((_, output)) => Ok(output),
            None => Err(step.error(format!("its input {} is no earlier step", quote_name(name)))),
        });
        let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
        let output = step.op.output(&inputs).map_err(|message| step.error(message))?;
        if let Op::Recurse(recurse) = &step.op {
            recurse.body_outputs(step, &inputs)?;
        }
        outputs.push(output);
    }
    Ok(outputs)
}

impl Recurse {
    /// The output of each step of the body, given the `step` that holds it and that step's inputs.
    pub fn body_outputs(&self, step: &Step, inputs: &[&Output]) -> Result<Vec<Output>, StepError> {
        let so_far = step.op.output(inputs).map_err(|message| step.error(message))?;
        if let Some(inner) = self.body.iter().find(|inner| !inner.op.can_recurse()) {
            return Err(inner.error("this kind of step cannot be part of a recursion"));
        }
        let named = step.inputs.iter().map(String::as_str).zip(inputs.iter().copied());
        let outer: Vec<_> = named.chain([(step.name.as_str(), &so_far)]).collect();
        let outputs = step_outputs(&self.body, &outer)?;
        match outputs.last() {
            Some(last) if last.columns == so_far.columns => Ok(outputs),
            _ => Err(step.error("its body does not end in the columns of its first input")),
        }
    }
}

impl Op {
    /// True for the steps that the body of a [`Recurse`] may have.
    pub fn can_recurse(&self) -> bool {
        use Op::*;
        matches!(self, Filter(_) | Project(_) | Union | Distinct | Arrange(_) | Join(_))
    }

    /// What the step emits, given what its inputs do.
    pub fn output(&self, inputs: &[&Output]) -> Result<Output, String> {
        let takes_upserts =
            matches!(self, Op::Project(_) | Op::Stamp(_) | Op::Expire(_) | Op::Upsert(_));
        require(
            takes_upserts || inputs.iter().all(|input| input.shape != Shape::Upserts),
            "it needs a table's old rows, so an upsert step must come first",
        )?;
        let (columns, shape) = self.columns_and_shape(inputs)?;
        let mut names = HashSet::new();
        if let Some(twin) = columns.iter().find(|column| !names.insert(&column.name)) {
            return Err(format!("it has two columns called {}", quote_name(&twin.name)));
        }
        let arranged_by = match self {
            Op::Upsert(Upsert { key }) | Op::Arrange(Arrange { key, .. }) => {
                Some(select(&columns, key)?)
            }
            _ => None,
        };
        Ok(Output { columns, shape, arranged_by })
    }

    fn columns_and_shape(&self, inputs: &[&Output]) -> Result<(Vec<Column>, Shape), String> {
        let all_streams = inputs.iter().all(|input| input.shape == Shape::Stream);
        let shape = if all_streams { Shape::Stream } else { Shape::Changes };
        let extended = |input: &Output, extra: Vec<Column>| [input.columns.clone(), extra].concat();
        let needs_streams = || require(all_streams, "its input must be a stream");
        Ok(match (self, inputs) {
            (Op::Scan(scan), []) => match scan.kind {
                SourceKind::Stream => (scan.columns.clone(), Shape::Stream),
                SourceKind::Table => (scan.columns.clone(), Shape::Upserts),
            },
            (Op::Values(Values { columns, rows }), []) => {
                for row in rows {
                    let types: Result<Vec<_>, _> = row.iter().map(|e| e.sql_type(&[])).collect();
                    let fits = types?.iter().eq(columns.iter().map(|column| &column.ty));
                    require(fits, "a row does not fit its columns")?;
                }
                (columns.clone(), shape)
            }
            (Op::Filter(predicate), [input]) => {
                check_condition(predicate, input)?;
                (input.columns.clone(), shape)
            }
            (Op::Project(project), [input]) => {
                let column = |Projection { name, expr, .. }: &Projection| {
                    expr.sql_type(&input.columns).map(|ty| Column::new(name, ty))
                };
                (project.columns.iter().map(column).collect::<Result<_, _>>()?, input.shape)
            }
            (Op::Explode(calls), [input]) => {
                let results = calls.iter().map(|call| Column::new(&call.name, call.ty.clone()));
                (extended(input, results.collect()), shape)
            }
            (Op::Stamp(stamp), [input]) => {
                find_column(&input.columns, &stamp.column)?;
                (input.columns.clone(), input.shape)
            }
            (Op::DropLate { grace_ms }, [input]) => {
                needs_streams()?;
                require(*grace_ms >= 0, "the grace is negative")?;
                (input.columns.clone(), shape)
            }
            (Op::Union, [first, rest @ ..]) => {
                let same = rest.iter().all(|input| input.columns == first.columns);
                require(same, "its inputs have different columns")?;
                (first.columns.clone(), shape)
            }
            (Op::Expire(expire), [input]) => {
                require(input.shape != Shape::Changes, "its input must not retract rows")?;
                require(expire.ttl_ms > 0, "the time to live is not positive")?;
                select(&input.columns, &expire.key)?;
                (input.columns.clone(), input.shape)
            }
            (Op::Upsert(_), [input]) => {
                require(input.shape == Shape::Upserts, "its input must be a table's upserts")?;
                (input.columns.clone(), Shape::Changes)
            }
            (Op::Arrange(arrange), [input]) => {
                check_expiry(arrange.expiry.as_ref(), &input.columns)?;
                (input.columns.clone(), shape)
            }
            (Op::LookupJoin(join), [left, right]) => {
                require(left.shape == Shape::Stream, "its left input must be a stream")?;
                let pads_right = matches!(join.kind, JoinKind::Right | JoinKind::Full);
                require(!pads_right, "a lookup cannot be a right or full join")?;
                let key = select(&left.columns, &join.key)?;
                (joined(Some(&key), left, right, &join.columns)?, Shape::Stream)
            }
            (Op::WindowJoin(join), [left, right]) => {
                needs_streams()?;
                let filters = matches!(join.kind, JoinKind::Semi | JoinKind::Anti);
                require(!filters, "a window join cannot be a semi or anti join")?;
                let least = join.before_ms.min(join.after_ms).min(join.grace_ms);
                require(least >= 0, "a duration is negative")?;
                (joined(left.arranged_by.as_deref(), left, right, &join.columns)?, shape)
            }
            (Op::Join(join), [left, right]) => {
                select(&left.columns, join.left_primary_key.as_deref().unwrap_or_default())?;
                let only_grows = matches!(join.kind, JoinKind::Inner | JoinKind::Semi);
                let shape = if only_grows { shape } else { Shape::Changes };
                (joined(left.arranged_by.as_deref(), left, right, &join.columns)?, shape)
            }
            (Op::Aggregate(aggregate), [input]) => {
                let mut columns = select(&input.columns, &aggregate.group)?;
                if let Some(window) = &aggregate.window {
                    needs_streams()?;
                    check_window(window)?;
                    columns.extend([WINDOWSTART, WINDOWEND].map(bigint));
                }
                columns.extend(results(&aggregate.aggregates, input)?);
                let once = aggregate.window.is_some_and(|window| window.emit_final);
                (columns, if once { Shape::Stream } else { Shape::Changes })
            }
            (Op::Running(running), [input]) => {
                needs_streams()?;
                select(&input.columns, &running.partition)?;
                (extended(input, results(&running.aggregates, input)?), shape)
            }
            (Op::TopN(top), [input]) => {
                if top.leaders_only || top.ties != Ties::Row {
                    needs_streams()?;
                }
                check_expiry(top.expiry.as_ref(), &select(&input.columns, &top.partition)?)?;
                for key in &top.order {
                    find_column(&input.columns, &key.column)?;
                }
                let rank = top.rank_column.as_deref().map(bigint);
                (extended(input, rank.into_iter().collect()), Shape::Changes)
            }
            (Op::Distinct, [input]) => (input.columns.clone(), shape),
            (Op::Identify { column }, [input]) => {
                (extended(input, vec![Column::new(column, SqlType::String)]), shape)
            }
            (Op::Consolidate { key }, [input]) => {
                select(&input.columns, key)?;
                (input.columns.clone(), shape)
            }
            (Op::Recurse(_), [base, ..]) => (base.columns.clone(), Shape::Changes),
            _ => return Err(format!("it cannot take {} inputs", inputs.len())),
        })
    }
}

fn require(condition: bool, otherwise: &str) -> Result<(), String> {
    if condition { Ok(()) } else { Err(otherwise.to_owned()) }
}

fn bigint(name: &str) -> Column {
    Column::new(name, SqlType::Bigint)
}

fn select(columns: &[Column], names: &[String]) -> Result<Vec<Column>, String> {
    names.iter().map(|name| Ok(find_column(columns, name)?.1.clone())).collect()
}

fn check_condition(condition: &Expr, input: &Output) -> Result<(), String> {
    require(condition.sql_type(&input.columns)? == SqlType::Boolean, "a condition is no BOOLEAN")
}

fn check_expiry(expiry: Option<&Expiry>, columns: &[Column]) -> Result<(), String> {
    let Some(expiry) = expiry else { return Ok(()) };
    let ty = &find_column(columns, &expiry.column)?.1.ty;
    require(matches!(ty, SqlType::Bigint | SqlType::Timestamp), "its expiry column is no time")
}

fn check_window(window: &Window) -> Result<(), String> {
    require(window.grace_ms >= 0, "the grace is negative")?;
    match window.bounds {
        WindowBounds::Tumbling { size_ms: length } | WindowBounds::Session { gap_ms: length } => {
            require(length > 0, "the window has no length")
        }
        WindowBounds::Hopping { size_ms, advance_ms } => {
            require(0 < advance_ms && advance_ms <= size_ms, "the advance is not within the size")?;
            require(size_ms / advance_ms <= MAX_WINDOWS_PER_RECORD, "too many windows overlap")
        }
    }
}

fn results(calls: &[AggregateCall], input: &Output) -> Result<Vec<Column>, String> {
    for filter in calls.iter().filter_map(|call| call.filter.as_ref()) {
        check_condition(filter, input)?;
    }
    Ok(calls.iter().map(|call| Column::new(&call.name, call.ty.clone())).collect())
}

fn joined(
    left_key: Option<&[Column]>,
    left: &Output,
    right: &Output,
    columns: &[JoinColumn],
) -> Result<Vec<Column>, String> {
    let (Some(left_key), Some(right_key)) = (left_key, &right.arranged_by) else {
        return Err("an input that it looks rows up in is no arrangement".to_owned());
    };
    let same_types = left_key.iter().map(|c| &c.ty).eq(right_key.iter().map(|c| &c.ty));
    require(same_types, "the keys of its sides have different types")?;
    let type_in = |side: &Output, name: &Option<String>| match name {
        Some(name) => find_column(&side.columns, name).map(|(_, found)| Some(found.ty.clone())),
        None => Ok(None),
    };
    let output = |column: &JoinColumn| {
        let ty = match (type_in(left, &column.left)?, type_in(right, &column.right)?) {
            (Some(ty), None) | (None, Some(ty)) => ty,
            (Some(ty), Some(other)) if ty == other => ty,
            _ => return Err(format!("column {} has no single type", quote_name(&column.name))),
        };
        Ok(Column::new(&column.name, ty))
    };
    columns.iter().map(output).collect()
}
