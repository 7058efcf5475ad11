//! A checked expression, with its names resolved to slots and kernels.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_buffer::NullBuffer;
use millrace_columns::{null_column, struct_column};
use millrace_plans::{OnNull, SqlType};

use super::lambda::{Closure, LambdaNode};
use super::{Call, Operand, Rows, Vector, boolean_column, logic, mask_nulls};
use crate::declare::Preparation;
use crate::registry::Kernel;
use crate::{budget, cast};

pub(super) struct Node {
    pub ty: SqlType,
    pub kind: Kind,
}

pub(super) enum Kind {
    /// An input column or a lambda's parameter.
    Slot(usize),
    /// A column of one value.
    Constant(ArrayRef),
    Call(Box<CallNode>),
    Cast(Box<Node>),
    /// AND or OR: the first term with the `decisive` value gives the result.
    Junction {
        terms: Vec<Node>,
        decisive: bool,
        on_null: OnNull,
    },
    Case {
        branches: Vec<(Node, Node)>,
        otherwise: Box<Node>,
    },
    Field(Box<Node>, usize),
    Struct(Vec<Node>),
    Try(Box<Node>),
}

pub(super) struct CallNode {
    pub name: String,
    pub kernel: Kernel,
    pub args: Vec<Node>,
    /// One for each of `args`.
    pub prepared: Vec<Option<Preparation>>,
    pub lambdas: Vec<LambdaNode>,
    pub on_null: OnNull,
    pub is_volatile: bool,
}

impl Node {
    /// The result for the live rows. Any other row holds some value of the right type.
    pub(super) fn evaluate(&self, slots: &[ArrayRef], rows: &mut Rows<'_>) -> Vector {
        let len = rows.len();
        Vector::column(match &self.kind {
            Kind::Slot(slot) => slots[*slot].clone(),
            Kind::Constant(value) => return Vector::scalar(value.clone()),
            Kind::Call(call) => call.evaluate(&self.ty, slots, rows),
            Kind::Cast(value) => {
                let column = value.evaluate(slots, rows).to_column(len);
                cast::cast(&column, &value.ty, &self.ty, rows)
            }
            Kind::Junction { terms, decisive, on_null } => {
                logic::junction(terms, *decisive, *on_null, slots, rows)
            }
            Kind::Case { branches, otherwise } => logic::case(branches, otherwise, slots, rows),
            Kind::Field(value, index) => {
                let parent = value.evaluate(slots, rows).to_column(len);
                mask_nulls(parent.as_struct().column(*index), parent.nulls())
            }
            Kind::Struct(fields) => {
                let columns = fields.iter().map(|field| field.evaluate(slots, rows).to_column(len));
                struct_column(len, columns.collect(), None)
            }
            Kind::Try(inner) => return inner.evaluate_or_null(slots, rows),
        })
    }

    /// Like [`Self::evaluate`], but a row that fails stays live, as NULL.
    pub(super) fn evaluate_or_null(&self, slots: &[ArrayRef], rows: &mut Rows<'_>) -> Vector {
        match rows.catching(|rows| self.evaluate(slots, rows)) {
            (result, None) => result,
            (result, Some(survivors)) => {
                let nulls = NullBuffer::new(survivors);
                Vector::column(mask_nulls(&result.to_column(rows.len()), Some(&nulls)))
            }
        }
    }
}

impl CallNode {
    fn evaluate(&self, result: &SqlType, slots: &[ArrayRef], rows: &mut Rows<'_>) -> ArrayRef {
        let mut operands = Vec::with_capacity(self.args.len());
        for (arg, prepared) in self.args.iter().zip(&self.prepared) {
            let vector = arg.evaluate(slots, rows);
            if self.on_null == OnNull::Fail {
                rows.fail_nulls(&vector, &self.name);
            }
            operands.push(Operand { vector, ty: &arg.ty, prepared: prepared.as_ref() });
        }
        if budget::is_spent() {
            rows.fail_from(0, budget::SPENT);
            return null_column(result, rows.len());
        }
        let lambdas: Vec<_> = self.lambdas.iter().map(|node| Closure { node, slots }).collect();
        let call = Call { name: &self.name, operands: &operands, lambdas: &lambdas, result };
        let column = (self.kernel)(&call, rows);
        if self.on_null == OnNull::False && column.nulls().is_some() {
            return boolean_column(Vector::column(column).rows_that_are(true, rows.len()), None);
        }
        column
    }
}
