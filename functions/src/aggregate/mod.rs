//! Aggregate functions: their signatures for the compiler, and their state for the runtime.
//!
//! The runtime decides which group a row belongs to and gives each group a numbered slot. An
//! [`Accumulator`] holds one call's state for all slots, and replays a whole batch of
//! [`Action`]s in one loop, so that nothing is dispatched or allocated for a single row.

mod arrival;
mod declarations;
mod distinct;
mod extreme;
mod fold;
mod keys;
mod map_order;
mod packed_values;
mod statistics;
mod sum;
mod tally;
#[cfg(test)]
mod tests;
mod top_k;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use millrace_columns::Value;
use millrace_columns::stored::Checked;
use millrace_plans::{AggregateCall, Column, Expr, SqlType};

pub use declarations::{AGGREGATES, AggregateExample, AggregateFunction};

/// Checks a call's argument types, of which `None` is an untyped NULL. `name` is in any case.
///
/// The values of literal parameters are checked by [`accumulator`].
pub fn resolve_aggregate(
    name: &str,
    args: &[Option<SqlType>],
) -> Result<ResolvedAggregate, String> {
    let function =
        find_aggregate(name).ok_or_else(|| format!("there is no aggregate function {name}"))?;
    let (params, result) = (function.resolve)(args).ok_or_else(|| {
        let spell = |ty: &Option<SqlType>| ty.as_ref().map_or("NULL".into(), SqlType::to_string);
        let given: Vec<String> = args.iter().map(spell).collect();
        let accepted = function.signatures.join(" or ");
        format!("{} cannot take ({}); it is called as {accepted}", function.name, given.join(", "))
    })?;
    Ok(ResolvedAggregate { function, params, result })
}

/// The aggregate function with this name or alias, in any case.
pub fn find_aggregate(name: &str) -> Option<&'static AggregateFunction> {
    let is_name = |known: &&str| known.eq_ignore_ascii_case(name);
    AGGREGATES
        .iter()
        .find(|function| is_name(&function.name) || function.aliases.iter().any(is_name))
}

/// The signature that a call uses.
#[derive(Debug)]
pub struct ResolvedAggregate {
    /// The declaration, whose `name` goes into the plan.
    pub function: &'static AggregateFunction,
    /// The type to cast each argument to.
    pub params: Vec<SqlType>,
    /// The type of the result.
    pub result: SqlType,
}

/// Type-checks `call` and makes its state. Without `retractions`, no [`Action::Remove`] may come,
/// and less is held.
pub fn accumulator(
    call: &AggregateCall,
    input: &[Column],
    retractions: bool,
) -> Result<Box<dyn Accumulator>, String> {
    let types = call.args.iter().map(|arg| arg.sql_type(input)).collect::<Result<Vec<_>, _>>()?;
    let given: Vec<_> = types.iter().cloned().map(Some).collect();
    let ResolvedAggregate { function, params, result } = resolve_aggregate(&call.function, &given)?;
    if params != types || result != call.ty {
        return Err(format!("the types of `{}` fit no signature of {}", call.name, function.name));
    }
    if retractions && !function.can_retract {
        return Err(format!("{} needs a stream: it cannot take a row back", function.name));
    }
    let request = Request { call, types: &types, retractions };
    match (call.distinct, function.build_distinct) {
        (false, _) => (function.build)(&request),
        (true, Some(build_distinct)) => build_distinct(&request),
        (true, None) => Ok(distinct::each_once((function.build)(&request)?, &types)),
    }
}

/// True if the call can summarise a table, whose rows come and go.
pub fn can_retract(call: &AggregateCall) -> bool {
    find_aggregate(&call.function).is_some_and(|function| function.can_retract)
}

/// True if the same rows may give another result when they are added or merged in another order.
pub fn depends_on_order(call: &AggregateCall, input: &[Column]) -> bool {
    let types: Vec<_> = call.args.iter().filter_map(|arg| arg.sql_type(input).ok()).collect();
    find_aggregate(&call.function).is_none_or(|function| (function.depends_on_order)(&types))
}

/// One thing to do to a group's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Action {
    /// Counts a row of the arguments.
    Add { slot: u32, row: u32 },
    /// Takes back a row that equals one added before.
    Remove { slot: u32, row: u32 },
    /// Appends the group's result to the output.
    Emit { slot: u32 },
    /// Empties the slot and frees its memory.
    Clear { slot: u32 },
    /// Moves the rows of `from` behind those of `into`, and leaves `from` empty.
    Merge { into: u32, from: u32 },
}

/// The state of one aggregate call, for every group of a step.
pub trait Accumulator {
    /// Runs the actions in order over `slots` groups, of which new ones start empty, and gives a
    /// column with one value for each [`Action::Emit`]. An error stops the query.
    ///
    /// `args` has a column for each of the call's arguments, literals too. `filter` is the call's
    /// FILTER, false for NULL. `positions` has each row's place in the input, by which the
    /// `*_BY_OFFSET` functions merge.
    fn apply(
        &mut self,
        slots: usize,
        actions: &[Action],
        args: &[ArrayRef],
        filter: Option<&BooleanBuffer>,
        positions: &[u64],
    ) -> Result<ArrayRef, String>;

    /// Appends the state of `slot`. The same history gives the same bytes.
    fn save(&self, slot: u32, out: &mut Vec<u8>);

    /// Takes what [`Self::save`] wrote off the front of `bytes`, as the state of `slot`.
    fn load(&mut self, slot: u32, bytes: &mut &[u8]) -> Checked<()>;
}

type Built = Result<Box<dyn Accumulator>, String>;

/// A type-checked call whose accumulator is wanted.
struct Request<'a> {
    call: &'a AggregateCall,
    types: &'a [SqlType],
    retractions: bool,
}

impl Request<'_> {
    /// The argument at `index`, which must be a count of at least `least`.
    fn count(&self, index: usize, least: i32) -> Result<usize, String> {
        match self.literal(index)? {
            Value::Integer(count) if count >= least => Ok(count as usize),
            _ => Err(self.bad_argument(index, &format!("a whole number of at least {least}"))),
        }
    }

    /// The argument at `index`, which must be TRUE or FALSE.
    fn flag(&self, index: usize) -> Result<bool, String> {
        match self.literal(index)? {
            Value::Boolean(flag) => Ok(flag),
            _ => Err(self.bad_argument(index, "TRUE or FALSE")),
        }
    }

    fn literal(&self, index: usize) -> Result<Value, String> {
        match &self.call.args[index] {
            Expr::Literal(literal) => Value::from_literal(literal),
            _ => Err(self.bad_argument(index, "a literal")),
        }
    }

    fn bad_argument(&self, index: usize, expected: &str) -> String {
        format!("argument {} of {} must be {expected}", index + 1, self.call.function)
    }

    /// The most elements to collect.
    fn limit_or(&self, default: usize) -> usize {
        self.call.limit.map_or(default, |limit| limit as usize)
    }
}
