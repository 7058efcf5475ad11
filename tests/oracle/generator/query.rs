//! Whole queries. Each selects columns of the given types as `c0`, `c1` and so on, and may read the
//! `outer` columns.

use super::Type::{Number, Text};
use super::expression::{Scope, Term};
use super::from::{Input, Relation};
use super::{Construct, Generator, Type};

impl Generator {
    pub(super) fn query(&mut self, types: &[Type], outer: &[Term]) -> String {
        if self.spend(50) { self.compound_query(types, outer) } else { self.select(types, outer) }
    }

    /// A query that is seldom a plain SELECT.
    pub(super) fn compound_query(&mut self, types: &[Type], outer: &[Term]) -> String {
        match self.rng.u8(0..22) {
            0..7 => self.select(types, outer),
            7 => self.global_aggregate(types, outer),
            8..12 => self.set_operation(types, outer),
            12..14 => {
                let limit = self.rng.u8(1..4);
                self.limited(types, outer, limit)
            }
            14..17 => self.ranked(types, outer),
            17 => self.running(types),
            18 => self.partition_aggregates(types),
            19 => self.with(types, outer),
            _ => self.with_recursive(types, outer),
        }
    }

    /// A query that never withdraws a row, and so can be a stream.
    pub(super) fn growing_query(&mut self, types: &[Type]) -> String {
        if self.spend(25) {
            self.note(Construct::UnionAll);
            return format!(
                "{} UNION ALL {}",
                self.growing_query(types),
                self.growing_query(types)
            );
        }
        if self.chance(45) {
            return self.running(types);
        }
        let input = self.growing_input();
        let items = self.values(types, Scope::plain(&input.columns));
        format!("SELECT {}{} FROM {}", self.distinct(), select_list(&items), input.sql)
    }

    fn select(&mut self, types: &[Type], outer: &[Term]) -> String {
        let Input { sql, columns } = self.rows_or_groups(outer);
        let items = self.values(types, Scope::clause(&columns, outer, Construct::SubqueryInSelect));
        format!("SELECT {}{} FROM {sql}", self.distinct(), select_list(&items))
    }

    pub(super) fn values(&mut self, types: &[Type], scope: Scope) -> Vec<String> {
        types.iter().map(|&ty| self.value(ty, scope, 2)).collect()
    }

    fn distinct(&mut self) -> &'static str {
        if self.chance(18) {
            self.pick_construct(&[("DISTINCT ", Construct::Distinct)])
        } else {
            ""
        }
    }

    /// The row of a table that has some primary key.
    pub(super) fn row_by_key(&mut self, ty: Type, outer: &[Term]) -> String {
        let Input { sql, columns } = self.aliased_source(true);
        let item = self.value(ty, Scope::clause(&columns, outer, Construct::SubqueryInSelect), 1);
        format!("SELECT {item} FROM {sql} WHERE {} = {}", columns[0].sql, self.term(Number, outer))
    }

    /// The clauses from FROM to HAVING. The columns of groups are their keys and some aggregates.
    pub(super) fn rows_or_groups(&mut self, outer: &[Term]) -> Input {
        if self.chance(70) {
            return self.input(outer);
        }
        self.note(Construct::GroupBy);
        let Input { sql, columns } = self.input(outer);
        let mut terms = columns.clone();
        self.rng.shuffle(&mut terms);
        terms.truncate(self.pick(&[1, 1, 2]));
        if terms[0].ty == Number && self.chance(25) {
            terms[0] = Term::computed(format!("({} % 2)", terms[0].sql), Number);
        }
        let keys: Vec<_> = terms.iter().map(|key| key.sql.clone()).collect();
        terms.extend(self.aggregates(&columns));
        let having = self.having(&terms, outer, 50);
        Input { sql: format!("{sql} GROUP BY {}{having}", keys.join(", ")), columns: terms }
    }

    pub(super) fn global_aggregate(&mut self, types: &[Type], outer: &[Term]) -> String {
        self.note(Construct::GlobalAggregate);
        let Input { sql, columns } = self.input(outer);
        let terms = self.aggregates(&columns);
        let scope = Scope::clause(&terms, outer, Construct::SubqueryInSelect);
        let items = [
            vec![self.aggregate(types[0], Scope::plain(&columns), "")],
            self.values(&types[1..], scope),
        ];
        let having = self.having(&terms, outer, 15);
        format!("SELECT {} FROM {sql}{having}", select_list(&items.concat()))
    }

    fn aggregates(&mut self, columns: &[Term]) -> [Term; 3] {
        let scope = Scope::clause(columns, &[], Construct::SubqueryInSelect);
        let call = |ty| Term::computed(self.aggregate(ty, scope, ""), ty);
        [Number, Number, Text].map(call)
    }

    fn having(&mut self, terms: &[Term], outer: &[Term], percent: u8) -> String {
        if !self.chance(percent) {
            return String::new();
        }
        let scope = Scope::clause(terms, outer, Construct::SubqueryInHaving);
        format!(" HAVING {}", self.condition(scope, 1))
    }

    fn set_operation(&mut self, types: &[Type], outer: &[Term]) -> String {
        if self.chance(15) {
            return self.set_operation_chain(types, outer);
        }
        let [left, right] = [(); 2].map(|()| self.query(types, outer));
        if self.chance(20) {
            self.note(Construct::IntersectOrExceptAll);
            // SQLite lacks these, but with their copies numbered the rows are a set.
            let operator = self.pick(&["INTERSECT", "EXCEPT"]);
            let names = column_names(types).join(", ");
            let numbered = format!("SELECT *, ROW_NUMBER() OVER (PARTITION BY {names}) FROM ");
            let sides = format!("«¦{numbered}»({left}) {operator} «ALL ¦{numbered}»({right})");
            return format!("«¦SELECT {names} FROM (»{sides}«¦)»");
        }
        let operator = self.pick_construct(&[
            ("UNION", Construct::Union),
            ("UNION ALL", Construct::UnionAll),
            ("INTERSECT", Construct::Intersect),
            ("EXCEPT", Construct::Except),
        ]);
        format!("«¦SELECT * FROM »({left}) {operator} «¦SELECT * FROM »({right})")
    }

    /// Without parentheses, and so without INTERSECT, which SQLite gives the wrong precedence.
    fn set_operation_chain(&mut self, types: &[Type], outer: &[Term]) -> String {
        let mut chain = self.select(types, outer);
        for _ in 0..2 {
            chain += self.pick(&[" UNION ", " UNION ALL ", " EXCEPT "]);
            chain += &if self.chance(30) {
                self.note(Construct::WithoutFrom);
                let literals: Vec<_> = types.iter().map(|&ty| self.literal(ty)).collect();
                format!("SELECT {}", select_list(&literals))
            } else {
                self.select(types, outer)
            };
        }
        chain
    }

    pub(super) fn limited(&mut self, types: &[Type], outer: &[Term], limit: u8) -> String {
        self.note(Construct::Limit);
        let mut keys = column_names(types);
        let query = match self.rng.u8(0..6) {
            0 => self.set_operation(types, outer),
            1 | 2 => {
                let Input { sql, columns } = self.rows_or_groups(outer);
                keys.push(self.pick(&columns).sql);
                let items = self.values(types, Scope::plain(&columns));
                format!("SELECT {} FROM {sql}", select_list(&items))
            }
            _ => self.select(types, outer),
        };
        let order = self.order(keys);
        let offset = if self.chance(25) {
            self.pick_construct(&[(" OFFSET 1", Construct::Offset)])
        } else {
            ""
        };
        format!("{query} ORDER BY {order} LIMIT {limit}{offset}")
    }

    pub(super) fn order(&mut self, mut keys: Vec<String>) -> String {
        self.rng.shuffle(&mut keys);
        for key in &mut keys {
            *key += self.pick(&["", "", " DESC", " DESC", " ASC NULLS LAST", " DESC NULLS FIRST"]);
        }
        keys.join(", ")
    }

    fn with(&mut self, types: &[Type], outer: &[Term]) -> String {
        self.note(Construct::With);
        let (name, own_types) = (self.new_name("w"), self.types());
        let definition = self.compound_query(&own_types, &[]);
        let body = self.reading(Relation::result(name.clone(), &own_types, false), types, outer);
        format!("WITH {name} AS ({definition}) {body}")
    }

    /// The recursion ends because its numbers stay small or, under UNION ALL, `c1` counts rounds.
    fn with_recursive(&mut self, types: &[Type], outer: &[Term]) -> String {
        let name = self.new_name("w");
        let itself = Relation::result(name.clone(), &[Number, Number], false);
        let start = self.relation(&[]);
        let start = self.aliased(&start);
        let start = self.filtered(start, &[]);
        let mut base = [(); 2].map(|()| self.term(Number, &start.columns));

        let other = self.relation(&[]);
        let [so_far, other] = [&itself, &other].map(|relation| {
            // A subquery that reads the term's rows may not aggregate or rank, and most here do.
            let mut input = self.aliased(relation);
            input.columns.iter_mut().for_each(|term| term.is_visible_to_subqueries = false);
            input
        });
        let on = self.join_condition(&so_far.columns, &other.columns, &[]);
        let join = self.pick(&["JOIN", "JOIN", "JOIN", "LEFT JOIN"]);
        let mut from = format!("{} {join} {} ON {on}", so_far.sql, other.sql);
        let columns = [&so_far.columns[..], &other.columns].concat();
        let mut derived = [self.term(Number, &other.columns), self.term(Number, &columns)];
        if self.chance(30) {
            derived[0] = format!("{} % 4", self.operation(Number, Scope::plain(&columns), 0));
        }
        let union = if self.chance(25) {
            let round = &so_far.columns[1].sql;
            (base[1], derived[1]) = ("0".to_owned(), format!("{round} + 1"));
            from += &format!(" WHERE {round} < 2");
            self.pick_construct(&[("UNION ALL", Construct::RecursionWithAll)])
        } else {
            from = if self.chance(20) {
                let (table, not) = (self.aliased_source(true), self.not());
                let operator = self.comparison();
                let link = self.link(&table.columns, operator, &columns);
                format!("{from} WHERE {not}EXISTS (SELECT * FROM {} WHERE {link})", table.sql)
            } else {
                self.filtered(Input { sql: from, columns }, &[]).sql
            };
            self.pick_construct(&[("UNION", Construct::Recursion)])
        };

        let base = base.map(|value| format!("CAST({value} AS BIGINT)")).join(", ");
        let (start, derived) = (start.sql, derived.join(", "));
        let definition = format!("SELECT {base} FROM {start} {union} SELECT {derived} FROM {from}");
        let body = self.reading(itself, types, outer);
        format!("WITH RECURSIVE {name} (c0, c1) AS ({definition}) {body}")
    }

    /// The query after a WITH.
    fn reading(&mut self, named: Relation, types: &[Type], outer: &[Term]) -> String {
        self.named.push(named);
        let query = self.query(types, outer);
        self.named.pop();
        if query.starts_with("WITH") { format!("SELECT * FROM ({query}) nested") } else { query }
    }
}

pub(super) fn column_names(types: &[Type]) -> Vec<String> {
    (0..types.len()).map(|index| format!("c{index}")).collect()
}

pub(super) fn select_list(items: &[String]) -> String {
    let named = items.iter().enumerate().map(|(index, item)| format!("{item} AS c{index}"));
    named.collect::<Vec<_>>().join(", ")
}
