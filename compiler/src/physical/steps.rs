//! The growing list of steps, and the names that a plan's columns have in each.

use std::collections::{HashMap, HashSet};

use millrace_plans::{Expr, JoinColumn, Op, Output, Project, Projection, Step};

use super::Lowered;
use crate::logical::{Id, exprs, label};
use crate::{Diagnostic, Span};

/// The output of a step.
#[derive(Clone)]
pub(super) struct Rows {
    pub step: String,
    pub output: Output,
    pub names: Names,
    /// The recursion whose body the step is part of.
    pub recursion: Option<String>,
}

impl Rows {
    /// The names for a step that adds columns to these.
    pub(super) fn extensible_names(&self) -> Names {
        let mut names = self.names.clone();
        names.taken.extend(self.output.columns.iter().map(|column| column.name.clone()));
        names
    }
}

/// Where the logical columns are in a step. Two that are copies may be in one column.
#[derive(Clone, Default)]
pub(super) struct Names {
    by_id: HashMap<Id, String>,
    taken: HashSet<String>,
}

impl Names {
    /// Names a new column.
    pub(super) fn add(&mut self, id: &str) -> String {
        let name = unique(label(id), &mut self.taken);
        self.by_id.insert(id.to_owned(), name.clone());
        name
    }

    pub(super) fn of(&self, id: &str) -> String {
        self.by_id[id].clone()
    }

    pub(super) fn all(&self, ids: &[Id]) -> Vec<String> {
        ids.iter().map(|id| self.of(id)).collect()
    }

    pub(super) fn expr(&self, expr: &Expr) -> Expr {
        let mut named = expr.clone();
        exprs::replace(&mut named, &|part| match part {
            Expr::Column(id) => Some(Expr::Column(self.of(id))),
            _ => None,
        });
        named
    }

    /// Passes a column on as `name`.
    pub(super) fn copy(&self, id: &str, name: &str) -> Projection {
        exprs::projection(name, Expr::Column(self.of(id)))
    }
}

impl Extend<(Id, String)> for Names {
    fn extend<I: IntoIterator<Item = (Id, String)>>(&mut self, names: I) {
        for (id, name) in names {
            self.taken.insert(name.clone());
            self.by_id.insert(id, name);
        }
    }
}

impl FromIterator<(Id, String)> for Names {
    fn from_iter<I: IntoIterator<Item = (Id, String)>>(pairs: I) -> Self {
        let mut names = Self::default();
        names.extend(pairs);
        names
    }
}

/// Takes the first of `wanted`, `wanted_2`, `wanted_3` and so on that is free.
fn unique(wanted: &str, taken: &mut HashSet<String>) -> String {
    let numbered = (2..).map(|number| format!("{wanted}_{number}"));
    let mut names = [wanted.to_owned()].into_iter().chain(numbered);
    names.find(|name| taken.insert(name.clone())).expect("the names never run out")
}

pub(super) struct Steps {
    list: Vec<(Step, Rows)>,
    taken: HashSet<String>,
    /// The steps that a shared node ends in, which have readers yet to come.
    pinned: HashSet<String>,
    query: Span,
}

impl Steps {
    pub(super) fn new(query: Span) -> Self {
        Self { list: Vec::new(), taken: HashSet::new(), pinned: HashSet::new(), query }
    }

    pub(super) fn into_list(self) -> Vec<Step> {
        self.list.into_iter().map(|(step, _)| step).collect()
    }

    /// Adds a step, or finds the one that reads a source in just this way.
    pub(super) fn add(&mut self, role: &str, op: Op, inputs: &[&Rows], names: Names) -> Lowered {
        let read: Vec<_> = inputs.iter().map(|input| input.step.clone()).collect();
        let twin = (self.list.iter().filter(|_| matches!(op, Op::Scan(_) | Op::Upsert(_))))
            .find(|(step, _)| step.op == op && step.inputs == read);
        if let Some((_, rows)) = twin {
            return Ok(Rows { names, ..rows.clone() });
        }
        let name = self.reserve(role);
        self.add_reserved(name, op, inputs, names)
    }

    /// Takes a name for a step that will be added later.
    pub(super) fn reserve(&mut self, role: &str) -> String {
        unique(role, &mut self.taken)
    }

    pub(super) fn add_reserved(
        &mut self,
        name: String,
        op: Op,
        inputs: &[&Rows],
        names: Names,
    ) -> Lowered {
        let recursion = super::recursion::enclosing(&op, inputs, self.query)?;
        let output = self.output(&op, inputs)?;
        let inputs = inputs.iter().map(|input| input.step.clone()).collect();
        let rows = Rows { step: name.clone(), output, names, recursion };
        self.list.push((Step { name, inputs, op }, rows.clone()));
        Ok(rows)
    }

    /// The output of a step that was added.
    pub(super) fn rows_of(&self, name: &str) -> Rows {
        let found = self.list.iter().find(|(step, _)| step.name == name);
        found.expect("a step reads only earlier ones").1.clone()
    }

    fn output(&self, op: &Op, inputs: &[&Rows]) -> Result<Output, Diagnostic> {
        op.output(&inputs.iter().map(|input| &input.output).collect::<Vec<_>>()).map_err(
            |message| {
                Diagnostic::error(
                    "internal",
                    self.query,
                    format!("a planned step cannot run: {message}"),
                )
            },
        )
    }

    /// Keeps later projections from being merged into a step.
    pub(super) fn pin(&mut self, rows: &Rows) {
        self.pinned.insert(rows.step.clone());
    }

    /// Takes out the steps that are the body of `recursion`.
    pub(super) fn take_body(&mut self, recursion: &str) -> Vec<Step> {
        let body =
            self.list.extract_if(.., |(_, rows)| rows.recursion.as_deref() == Some(recursion));
        body.map(|(step, _)| step).collect()
    }

    pub(super) fn project(
        &mut self,
        rows: &Rows,
        columns: Vec<Projection>,
        names: Names,
    ) -> Lowered {
        self.add("project", Op::Project(Project { columns, rekey: false }), &[rows], names)
    }

    /// The rows with no columns but `ids`, in any order and by any names.
    pub(super) fn keep(&mut self, rows: Rows, ids: &[Id]) -> Lowered {
        let used = rows.names.all(ids);
        let kept = rows.output.columns.iter().filter(|column| used.contains(&column.name));
        let columns: Vec<_> =
            kept.map(|c| exprs::projection(&c.name, Expr::column(&c.name))).collect();
        if columns.len() == rows.output.columns.len() {
            return Ok(rows);
        }
        self.project(&rows, columns, ids.iter().cloned().zip(used).collect())
    }

    /// The rows with exactly these columns, as names and ids.
    pub(super) fn rename(&mut self, rows: Rows, columns: &[(String, Id)]) -> Lowered {
        let names: Names = columns.iter().map(|(name, id)| (id.clone(), name.clone())).collect();
        let sources: Vec<_> = columns.iter().map(|(_, id)| rows.names.of(id)).collect();
        let present = rows.output.columns.iter().map(|column| &column.name);
        if present.eq(&sources) && columns.iter().map(|(name, _)| name).eq(&sources) {
            return Ok(Rows { names, ..rows });
        }
        let wanted: Vec<_> = columns.iter().map(|(name, _)| name).zip(&sources).collect();
        if let Some(step) = self.editable(&rows)
            && relist(&mut step.op, &wanted)
        {
            let column = |(name, source): (&String, &String)| {
                let found = rows.output.columns.iter().find(|column| column.name == *source)?;
                Some(millrace_plans::Column::new(name, found.ty.clone()))
            };
            let columns = wanted.into_iter().filter_map(column).collect();
            return Ok(Rows { output: Output { columns, ..rows.output }, names, ..rows });
        }
        let copies = columns.iter().map(|(name, id)| rows.names.copy(id, name)).collect();
        self.project(&rows, copies, names)
    }

    /// Like [`Self::rename`], and ends the list in the result.
    pub(super) fn finish(&mut self, rows: Rows, columns: &[(String, Id)], rekey: bool) -> Lowered {
        let mut rows = self.rename(rows, columns)?;
        let is_last = self.list.last().is_some_and(|(step, _)| step.name == rows.step);
        let is_project = matches!(self.editable(&rows), Some(Step { op: Op::Project(_), .. }));
        if !is_last || (rekey && !is_project) {
            rows = self.repeat(rows)?;
        }
        if let Some(Step { op: Op::Project(project), .. }) = self.editable(&rows) {
            project.rekey = rekey;
        }
        Ok(rows)
    }

    /// A new last step with the same rows.
    pub(super) fn repeat(&mut self, rows: Rows) -> Lowered {
        let same =
            rows.output.columns.iter().map(|c| exprs::projection(&c.name, Expr::column(&c.name)));
        self.project(&rows, same.collect(), rows.names.clone())
    }

    /// The step of `rows`, if nothing else reads it or ever will.
    fn editable(&mut self, rows: &Rows) -> Option<&mut Step> {
        let (last, _) = self.list.last_mut()?;
        (last.name == rows.step && !self.pinned.contains(&last.name)).then_some(last)
    }
}

/// Gives a step that lists its columns the `wanted` ones, each a new name and an old one.
fn relist(op: &mut Op, wanted: &[(&String, &String)]) -> bool {
    fn pick<T: Clone>(
        columns: &mut Vec<T>,
        wanted: &[(&String, &String)],
        name: fn(&mut T) -> &mut String,
    ) {
        let mut old = std::mem::take(columns);
        for (new_name, old_name) in wanted {
            let found = old
                .iter_mut()
                .find_map(|column| (name(column) == *old_name).then(|| column.clone()));
            columns.extend(found.map(|mut column| {
                name(&mut column).clone_from(new_name);
                column
            }));
        }
    }
    let join_columns: &mut Vec<JoinColumn> = match op {
        Op::Project(project) => {
            // A computed column that is wanted twice must still be computed once.
            let is_computed = |name: &String| {
                project
                    .columns
                    .iter()
                    .any(|c| c.name == *name && !matches!(c.expr, Expr::Column(_)))
            };
            let mut seen = HashSet::new();
            if wanted.iter().any(|(_, old)| !seen.insert(old) && is_computed(old)) {
                return false;
            }
            pick(&mut project.columns, wanted, |column| &mut column.name);
            return true;
        }
        Op::LookupJoin(join) => &mut join.columns,
        Op::WindowJoin(join) => &mut join.columns,
        Op::Join(join) => &mut join.columns,
        _ => return false,
    };
    pick(join_columns, wanted, |column| &mut column.name);
    true
}
