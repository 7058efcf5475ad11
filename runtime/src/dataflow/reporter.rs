//! How a step tells its query's monitor of rejected rows and of failure.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use millrace_columns::Batch;
use millrace_functions::{Evaluator, Failure};

use crate::{Monitor, Reject, RejectCause};

#[derive(Clone)]
pub(crate) struct Reporter {
    step: String,
    monitor: Rc<RefCell<Box<dyn Monitor>>>,
    failed: Rc<Cell<bool>>,
}

impl Reporter {
    pub(crate) fn new(monitor: Box<dyn Monitor>) -> Self {
        Self { step: String::new(), monitor: Rc::new(RefCell::new(monitor)), failed: Rc::default() }
    }

    pub(crate) fn for_step(&self, step: &str) -> Self {
        Self { step: step.to_owned(), ..self.clone() }
    }

    /// Reports rows of `batch`. A retraction was reported when it came as a new row.
    pub(crate) fn reject(&self, batch: &Batch, cause: RejectCause, failures: Vec<Failure>) {
        let is_news = |row| match batch.flags_at(row).weight() {
            0 => cause == RejectCause::NullKey,
            weight => weight > 0,
        };
        let reject = |Failure { row, message }| Reject {
            position: batch.positions[row],
            step: self.step.clone(),
            cause,
            message,
        };
        let rejects: Vec<_> = failures.into_iter().filter(|f| is_news(f.row)).map(reject).collect();
        self.pass_on(rejects);
    }

    /// Reports rejects as they are.
    pub(crate) fn pass_on(&self, rejects: Vec<Reject>) {
        if !rejects.is_empty() {
            self.monitor.borrow_mut().rejected(rejects);
        }
    }

    /// The rows of `batch` against which `objection` has nothing. The others are reported.
    pub(crate) fn screen(
        &self,
        batch: Batch,
        cause: RejectCause,
        mut objection: impl FnMut(usize) -> Option<String>,
    ) -> Batch {
        let mut failures = Vec::new();
        let kept = batch.clone().retain(|row| {
            objection(row).map(|message| failures.push(Failure { row, message })).is_none()
        });
        self.reject(&batch, cause, failures);
        kept
    }

    /// An expression's value for each row of `batch`, with failures reported.
    pub(crate) fn evaluate(&self, evaluator: &Evaluator, batch: &Batch) -> ArrayRef {
        let mut failures = Vec::new();
        let column = evaluator.evaluate(&batch.columns, batch.len(), &mut failures);
        self.reject(batch, RejectCause::Expression, failures);
        column
    }

    /// The rows of `batch` for which a condition is true, with failures reported.
    pub(crate) fn test(&self, condition: &Evaluator, batch: &Batch) -> BooleanBuffer {
        let mut failures = Vec::new();
        let passes = condition.test(&batch.columns, batch.len(), &mut failures);
        self.reject(batch, RejectCause::Expression, failures);
        passes
    }

    /// Stops the query. Only its first failure on a worker is reported.
    pub(crate) fn fail(&self, message: String) {
        if !self.failed.replace(true) {
            self.monitor.borrow_mut().failed(message);
        }
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.failed.get()
    }
}
