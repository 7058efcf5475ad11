//! What FROM reads: streams, tables, WITH queries and subqueries.

use millrace_plans::{
    Column, ColumnRole, Expr, ROWTIME, Source, SourceKind, SqlType, WINDOWEND, WINDOWSTART,
};

use super::binder::{Binder, KeyColumn, RecordKey, WindowKey};
use super::items::Item;
use super::namespace::{Field, FieldRole, Namespace};
use crate::logical::{Id, Node, Operation, Origin, Scan};
use crate::{Diagnostic, Span, ast};

/// A bound FROM clause, or one side of a join in it.
pub(super) struct Input {
    pub node: Node,
    pub namespace: Namespace,
    pub key: RecordKey,
    /// The expressions that joins have found equal to a key of one column.
    pub key_equivalents: Vec<Expr>,
    /// The streams and tables that it reads directly.
    pub sources: Vec<String>,
}

impl Input {
    fn new(node: Node, namespace: Namespace) -> Self {
        let (key, key_equivalents, sources) = Default::default();
        Self { node, namespace, key, key_equivalents, sources }
    }

    /// The rows of a query, whose columns are qualified by `alias`.
    pub(super) fn derived(node: Node, columns: &[(String, Id)], alias: Option<&ast::Name>) -> Self {
        let alias = alias.map(|alias| alias.text.as_str());
        let fields = columns.iter().map(|(name, id)| Field::new(alias, name, id, FieldRole::Value));
        let qualifiers = alias.map(str::to_owned).into_iter().collect();
        Self::new(node, Namespace { fields: fields.collect(), qualifiers })
    }

    /// True for a table that is read by its name, as opposed to a query over one.
    pub(super) fn is_declared_table(&self) -> bool {
        let is_named = !self.sources.is_empty();
        is_named
            && matches!(&self.node.operation, Operation::Scan(scan) if scan.source.kind == SourceKind::Table)
    }
}

impl Binder<'_> {
    pub(super) fn input(&mut self, from: Option<&ast::Relation>) -> Result<Input, Diagnostic> {
        match from {
            None => {
                self.beyond_dialect = true;
                let unit = Node::new(Operation::Unit, Vec::new(), Origin::default());
                Ok(Input::new(unit, Namespace::default()))
            }
            Some(ast::Relation::Named { name, alias }) => {
                let alias = alias.as_ref().unwrap_or(name);
                match self.read_named_query(name) {
                    Some((node, columns)) => Ok(Input::derived(node, &columns, Some(alias))),
                    None => Ok(self.scan(self.context.catalog.resolve_source(name)?, alias)),
                }
            }
            Some(ast::Relation::Subquery { query, alias, columns, span }) => {
                let name = alias.as_ref().map_or("subquery", |alias| &alias.text);
                let selection = self.inner_query(query, name)?;
                let columns = renamed(&selection.outputs.items, columns, *span)?;
                Ok(Input::derived(selection.node, &columns, alias.as_ref()))
            }
            Some(ast::Relation::Join(join)) => self.join(join),
        }
    }

    fn scan(&mut self, source: &Source, alias: &ast::Name) -> Input {
        self.leftmost_source.get_or_insert_with(|| source.name.clone());
        let mut columns = source.read_columns();
        columns.insert(source.record_columns().len(), Column::new(ROWTIME, SqlType::Bigint));
        // A sink that was partitioned by a pseudo column has a column of that name, which hides it.
        let mut names = std::collections::HashSet::new();
        columns.retain(|column| names.insert(column.name.clone()));

        let with_id =
            |column: Column| (self.definitions.column(&column.name, column.ty.clone()), column);
        let columns: Vec<_> = columns.into_iter().map(with_id).collect();
        let field = |(index, (id, column)): (usize, &(Id, Column))| {
            let role = match source.columns.get(index).map(|declared| &declared.role) {
                Some(ColumnRole::Key) => FieldRole::Key,
                Some(ColumnRole::RowId) => FieldRole::RowId,
                Some(_) => FieldRole::Value,
                None if [WINDOWSTART, WINDOWEND].contains(&column.name.as_str()) => {
                    FieldRole::Bound
                }
                None => FieldRole::Pseudo,
            };
            Field::new(Some(&alias.text), &column.name, id, role)
        };
        let mut fields: Vec<_> = columns.iter().enumerate().map(field).collect();
        fields.sort_by_key(|field| (field.role != FieldRole::Key, field.role != FieldRole::Bound));

        let with_role = |role| fields.iter().filter(move |field| field.role == role);
        self.beyond_dialect |= with_role(FieldRole::RowId).next().is_some();
        let bounds = with_role(FieldRole::Bound).map(|field| field.id.clone()).collect();
        let key = RecordKey {
            columns: with_role(FieldRole::Key).map(|f| KeyColumn::new(&f.id, &f.name)).collect(),
            window: source.window.map(|window| WindowKey { window, bounds }),
            is_replaced: false,
        };
        let key_equivalents = match &key.columns[..] {
            [only] => vec![Expr::column(&only.value)],
            _ => Vec::new(),
        };
        let reject_null_keys = source.kind == SourceKind::Table
            && !self.context.catalog.has_inferred_key(&source.name);
        let scan = Scan { source: source.clone(), columns, reject_null_keys, needs_old_rows: true };
        let origin = Origin { role: source.name.to_lowercase(), span: alias.span };
        Input {
            node: Node::new(Operation::Scan(Box::new(scan)), Vec::new(), origin),
            namespace: Namespace { fields, qualifiers: vec![alias.text.clone()] },
            key,
            key_equivalents,
            sources: vec![source.name.clone()],
        }
    }
}

/// A query's columns under the `names` that are listed after its own name, if any are.
pub(super) fn renamed(
    items: &[Item],
    names: &[ast::Name],
    span: Span,
) -> Result<Vec<(String, Id)>, Diagnostic> {
    if !names.is_empty() && names.len() != items.len() {
        let (listed, selected) = (names.len(), items.len());
        let message = format!("{listed} column names are listed, but the query selects {selected}");
        return Err(Diagnostic::error("column-count-mismatch", span, message));
    }
    let column = |(index, item): (usize, &Item)| {
        item.require_type()?;
        Ok((names.get(index).map_or(&item.name, |name| &name.text).clone(), item.id.clone()))
    };
    items.iter().enumerate().map(column).collect()
}
