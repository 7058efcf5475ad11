//! A query that is known to run. Plans come from disk, so each is checked before it starts.

use millrace_plans::{
    Column, Op, Output, Query, ROWTIME, SortKey, Source, SourceKind, SqlType, StepError,
    find_column, step_outputs,
};

use crate::Worker;
use crate::sharing::Front;

/// A type-checked query, ready for any number of workers to start.
#[derive(Clone, Debug)]
pub struct Program {
    pub(crate) query: Query,
    pub(crate) sink: Option<Source>,
    /// The output of each step.
    pub(crate) outputs: Vec<Output>,
    /// What orders the rows under [`crate::Emit::Final`], before their key does.
    pub(crate) order: Vec<SortKey>,
    /// The steps that it may share with other queries.
    pub(crate) front: Front,
    /// The sources that the query reads.
    sources: Vec<Source>,
}

impl Program {
    /// Checks `query` against its sink and against the sources that `find_source` knows.
    pub fn new<'a>(
        query: &Query,
        sink: Option<&Source>,
        find_source: &dyn Fn(&str) -> Option<&'a Source>,
    ) -> Result<Self, StepError> {
        let outputs = step_outputs(&query.steps, &[])?;
        let (Some(last), Some(result)) = (query.steps.last(), outputs.last()) else {
            return Err(StepError { step: query.id.clone(), message: "it is empty".to_owned() });
        };
        if sink.is_some_and(|sink| !types(&sink.record_columns()).eq(types(&result.columns))) {
            return Err(last.error("its columns are not those of the sink"));
        }
        let mut sources = Vec::new();
        for step in &query.steps {
            let Op::Scan(scan) = &step.op else { continue };
            let source = find_source(&scan.source)
                .ok_or_else(|| step.error(format!("there is no source `{}`", scan.source)))?;
            let available = scannable_columns(source);
            for column in &scan.columns {
                let (_, found) =
                    find_column(&available, &column.name).map_err(|e| step.error(e))?;
                if found != column {
                    return Err(
                        step.error(format!("it reads {column}, but the source has {found}"))
                    );
                }
            }
            sources.push(source.clone());
        }
        let (front, sink) = (Front::new(&query.steps, &outputs), sink.cloned());
        let program =
            Self { query: query.clone(), sink, outputs, order: Vec::new(), front, sources };
        // Building the operators checks their expressions, by the very code that will run them.
        Worker::for_rehearsal().rehearse(&program)?;
        Ok(program)
    }

    /// Gives the final rows of a table this order, over the columns of the sink.
    pub fn ordered_by(self, order: &[SortKey]) -> Result<Self, StepError> {
        let program = Self { order: order.to_vec(), ..self };
        Worker::for_rehearsal().rehearse(&program)?;
        Ok(program)
    }

    /// The query.
    pub fn query(&self) -> &Query {
        &self.query
    }

    /// True if the rows that `source` has had bear on the query only as what its joins look up.
    pub fn only_looks_up(&self, source: &str) -> bool {
        self.front.only_looks_up(&self.query.steps, source)
    }

    /// True if the query needs no dataflow, because its grouped filter can run it.
    pub(crate) fn is_inline(&self) -> bool {
        self.sink.as_ref().is_some_and(|sink| sink.kind == SourceKind::Stream)
            && self.front.is_all_but_stateless(&self.query.steps, &self.outputs)
    }

    pub(crate) fn source(&self, name: &str) -> &Source {
        let found = self.sources.iter().find(|source| source.name == name);
        found.expect("every scanned source was found")
    }
}

/// The columns of an input batch, then ROWTIME.
pub(crate) fn scannable_columns(source: &Source) -> Vec<Column> {
    let mut columns = source.read_columns();
    columns.push(Column::new(ROWTIME, SqlType::Bigint));
    columns
}

fn types(columns: &[Column]) -> impl Iterator<Item = &SqlType> {
    columns.iter().map(|column| &column.ty)
}
