//! FROM and WHERE.

use super::Type::{Number, Text};
use super::expression::{Scope, Term};
use super::{Construct, Generator, Type};
use crate::oracle::case::SOURCES;

/// Something that FROM can read.
#[derive(Clone)]
pub(super) struct Relation {
    /// A name, or a query in parentheses.
    sql: String,
    columns: Vec<(String, Type)>,
    /// It was made by CREATE TABLE.
    is_table: bool,
}

impl Relation {
    /// The result of a query, whose columns are `c0`, `c1` and so on.
    pub(super) fn result(sql: String, types: &[Type], is_table: bool) -> Self {
        let columns = types.iter().enumerate().map(|(index, &ty)| (format!("c{index}"), ty));
        Self { sql, columns: columns.collect(), is_table }
    }

    fn is_source(&self) -> bool {
        SOURCES.iter().any(|source| source.name == self.sql)
    }
}

/// The text after FROM, and the columns that it brings into scope.
pub(super) struct Input {
    pub sql: String,
    pub columns: Vec<Term>,
}

impl Generator {
    /// Relations, joins and perhaps a WHERE.
    pub(super) fn input(&mut self, outer: &[Term]) -> Input {
        let first = self.relation(outer);
        let mut input = self.aliased(&first);
        for joins in 0..2 {
            if !self.spend(35) {
                break;
            }
            let next = if self.chance(15) { first.clone() } else { self.relation(outer) };
            if next.sql == first.sql {
                self.note(Construct::SelfJoin);
            }
            let shares_columns = joins == 0 && first.is_source() && next.is_source();
            let mut next = self.right_side(&first, next);
            if !shares_columns && self.spend(20) {
                next = self.nested_join(next);
            }
            if self.chance(10) {
                // Last, because the dialects differ on whether a comma binds as tightly as JOIN.
                input.sql += &format!(", {}", next.sql);
                input.columns.extend(next.columns);
                break;
            }
            input = self.join(input, next, outer, shares_columns);
        }
        self.filtered(input, outer)
    }

    /// After a stream, a table under its bare name would be looked up as it stood when each record
    /// arrived. In a subquery it is joined as SQL would.
    fn right_side(&mut self, left: &Relation, mut right: Relation) -> Input {
        if right.is_table && !left.is_table {
            right.sql = format!("(SELECT * FROM {})", right.sql);
        }
        self.aliased(&right)
    }

    fn nested_join(&mut self, right: Input) -> Input {
        self.note(Construct::NestedJoin);
        let left = self.aliased_source(true);
        let Input { sql, columns } = self.join(left, right, &[], false);
        Input { sql: format!("({sql})"), columns }
    }

    pub(super) fn filtered(&mut self, mut input: Input, outer: &[Term]) -> Input {
        let mut terms = Vec::new();
        if !outer.is_empty() && self.chance(75) {
            self.note(Construct::Correlation);
            let operator = if self.chance(60) { "=" } else { self.comparison() };
            terms.push(self.link(&input.columns, operator, outer));
        }
        if self.chance(if self.budget > 0 { 55 } else { 25 }) {
            let scope = Scope::clause(&input.columns, outer, Construct::SubqueryInWhere);
            terms.push(self.condition(scope, 2));
        }
        if !terms.is_empty() {
            input.sql += &format!(" WHERE {}", terms.join(" AND "));
        }
        input
    }

    /// A stream, or two that are joined on a range of event time. Records arrive in order, so the
    /// join may forget rows at once and must still find every match.
    pub(super) fn growing_input(&mut self) -> Input {
        let left = self.aliased_source(false);
        if self.chance(40) {
            return left;
        }
        self.note(Construct::TimeRange);
        let right = self.aliased_source(false);
        let [time, other] = [&left, &right].map(|side| &side.columns[0].sql);
        let (before, after) = (self.rng.u8(0..4), self.rng.u8(0..6));
        let range = format!("{other} BETWEEN {time} - {before} AND {time} + {after}");
        let equality = self.link(&left.columns[1..], "=", &right.columns[1..]);
        let grace = "GRACE PERIOD 0 SECONDS";
        let on = match self.rng.u8(0..4) {
            0 => {
                self.note(Construct::Within);
                let within = format!("WITHIN ({before} MILLISECONDS, {after} MILLISECONDS)");
                format!("«{within} {grace} ON¦ON {range} AND» {equality}")
            }
            1 => format!("«{grace} ¦»ON {range}"),
            _ => format!("«{grace} ¦»ON {range} AND {equality}"),
        };
        let sql = format!("{} JOIN {} {on}", left.sql, right.sql);
        Input { sql, columns: [left.columns, right.columns].concat() }
    }

    pub(super) fn relation(&mut self, outer: &[Term]) -> Relation {
        let unread = self.named.iter().rfind(|named| !self.reads.contains(&named.sql)).cloned();
        if unread.is_some() || (!self.named.is_empty() && self.chance(35)) {
            let named = unread.unwrap_or_else(|| self.pick(&self.named.clone()));
            self.reads.insert(named.sql.clone());
            named
        } else if self.spend(5) {
            self.windows()
        } else if self.spend(4) {
            let types = self.types();
            Relation::result(format!("({})", self.growing_query(&types)), &types, false)
        } else if self.spend(30) {
            self.note(Construct::FromSubquery);
            let types = self.types();
            let outer = if self.chance(40) { outer } else { &[] };
            Relation::result(format!("({})", self.compound_query(&types, outer)), &types, false)
        } else {
            let is_table = self.chance(75);
            self.source(is_table)
        }
    }

    /// Groups in tumbling windows. What joins or ranks by `c0` may forget those that have closed.
    fn windows(&mut self) -> Relation {
        self.note(Construct::Window);
        let Input { sql, columns } = self.aliased_source(false);
        let (time, key) = (&columns[0].sql, self.term(Number, &columns[1..]));
        let (size, aggregate) =
            (self.rng.u8(3..7), self.aggregate(Number, Scope::plain(&columns), ""));
        let start = format!("{time} / {size} * {size}");
        let items = format!("«WINDOWSTART¦{start}» AS c0, {key} AS c1, {aggregate} AS c2");
        let window = format!("WINDOW TUMBLING (SIZE {size} MILLISECONDS, GRACE PERIOD 0 SECONDS)");
        let groups = format!("«{window} GROUP BY¦GROUP BY {start},» {key}");
        Relation::result(format!("(SELECT {items} FROM {sql} {groups})"), &[Number; 3], false)
    }

    /// A source, whose first column is `id`.
    pub(super) fn aliased_source(&mut self, is_table: bool) -> Input {
        let source = self.source(is_table);
        self.aliased(&source)
    }

    fn source(&mut self, is_table: bool) -> Relation {
        self.note(if is_table { Construct::Table } else { Construct::Stream });
        let sources: Vec<_> = SOURCES.iter().filter(|source| source.is_table == is_table).collect();
        let name = self.pick(&sources).name;
        self.reads.insert(name.to_owned());
        let columns = [("id", Number), ("a", Number), ("b", Number), ("c", Text)];
        let columns = columns.map(|(name, ty)| (name.to_owned(), ty)).into();
        Relation { sql: name.to_owned(), columns, is_table }
    }

    pub(super) fn aliased(&mut self, relation: &Relation) -> Input {
        let alias = self.new_name("x");
        let qualified = |(name, ty): &(String, Type)| Term::column(format!("{alias}.{name}"), *ty);
        let columns = relation.columns.iter().map(qualified).collect();
        Input { sql: format!("{} {alias}", relation.sql), columns }
    }

    fn join(&mut self, left: Input, right: Input, outer: &[Term], shares_columns: bool) -> Input {
        let kind = self.pick_construct(&[
            ("JOIN", Construct::InnerJoin),
            ("INNER JOIN", Construct::InnerJoin),
            ("LEFT JOIN", Construct::LeftJoin),
            ("LEFT OUTER JOIN", Construct::LeftJoin),
            ("RIGHT JOIN", Construct::RightJoin),
            ("FULL JOIN", Construct::FullJoin),
            ("CROSS JOIN", Construct::CrossJoin),
        ]);
        let condition = if kind == "CROSS JOIN" {
            String::new()
        } else if shares_columns && self.chance(20) {
            self.note(Construct::Using);
            format!(" USING ({})", self.pick(&["id", "a", "c", "a, b"]))
        } else {
            format!(" ON {}", self.join_condition(&left.columns, &right.columns, outer))
        };
        let sql = format!("{} {kind} {}{condition}", left.sql, right.sql);
        Input { sql, columns: [left.columns, right.columns].concat() }
    }

    pub(super) fn join_condition(
        &mut self,
        left: &[Term],
        right: &[Term],
        outer: &[Term],
    ) -> String {
        let mut terms = Vec::new();
        if self.chance(80) {
            let operator = if self.chance(90) { "=" } else { "IS NOT DISTINCT FROM" };
            terms.push(self.link(left, operator, right));
            if self.chance(20) {
                self.note(Construct::SeveralEqualities);
                terms.push(self.link(left, "=", right));
            }
        }
        if terms.is_empty() || self.chance(15) {
            self.note(Construct::Range);
            let operator = self.pick(&["<", "<=", ">="]);
            terms.push(self.link(left, operator, right));
        }
        if self.chance(30) {
            self.note(Construct::Residual);
            let both = [left, right].concat();
            // In an outer join, a subquery can read only one side.
            let scope = self.pick(&[
                Scope { own: &both, outer, subqueries: None },
                Scope { own: &both, outer, subqueries: None },
                Scope::clause(left, &[], Construct::Residual),
                Scope::clause(right, &[], Construct::Residual),
            ]);
            terms.push(self.condition(scope, 1));
        }
        self.rng.shuffle(&mut terms);
        terms.join(" AND ")
    }
}
