//! Queries that have a function with OVER.

use super::Type::Number;
use super::expression::{Scope, Term};
use super::from::Input;
use super::query::{column_names, select_list};
use super::{Construct, Generator, Type};

impl Generator {
    pub(super) fn ranked(&mut self, types: &[Type], outer: &[Term]) -> String {
        let Input { sql, columns } = self.rows_or_groups(outer);
        let mut items = self.values(types, Scope::plain(&columns));
        let function = self.pick_construct(&[
            ("ROW_NUMBER", Construct::RowNumber),
            ("ROW_NUMBER", Construct::RowNumber),
            ("RANK", Construct::Rank),
            ("DENSE_RANK", Construct::DenseRank),
        ]);
        let mut keys = vec![self.pick(&columns).sql];
        if function == "ROW_NUMBER" || self.chance(30) {
            keys.extend(items.clone());
        }
        let partition = self.partition(&columns);
        let rank = format!("{function}() OVER ({partition}ORDER BY {})", self.order(keys));
        let shown = self.rng.usize(..types.len());
        if types[shown] == Number && self.chance(50) {
            items[shown] = rank.clone();
            if self.chance(25) {
                return format!("SELECT {} FROM {sql}", select_list(&items));
            }
        }

        if types.len() > 1 && types[0] == Number && function != "ROW_NUMBER" && self.chance(30) {
            let (partition, key) = (self.partition(&columns), self.pick(&columns).sql);
            items[0] = format!("RANK() OVER ({partition}ORDER BY {key})");
        }
        let (items, names) = (select_list(&items), column_names(types).join(", "));
        let test =
            self.pick(&["= 1", "= 1", "<= 1", "<= 2", "< 4", "= 2", "> 1", "BETWEEN 2 AND 3"]);
        let numbered = format!("SELECT {items}, {rank} AS place FROM {sql}");
        let nested = format!("SELECT {names} FROM ({numbered}) ranked WHERE place {test}");
        if self.chance(50) {
            self.note(Construct::Qualify);
            return format!("«SELECT {items} FROM {sql} QUALIFY {rank} {test}¦{nested}»");
        }
        self.note(Construct::RankInSubquery);
        if self.chance(70) {
            return nested;
        }
        // A filter that must not be moved below the ranking.
        let selected = [Term::column("c0".to_owned(), types[0])];
        format!("{nested} AND {}", self.condition(Scope::plain(&selected), 0))
    }

    /// LAG and running aggregates, over a stream in the order of its `id`.
    pub(super) fn running(&mut self, types: &[Type]) -> String {
        let Input { mut sql, columns } = self.aliased_source(false);
        let scope = Scope::plain(&columns);
        if self.chance(30) {
            sql += &format!(" WHERE {}", self.condition(scope, 1));
        }
        let item = |&ty: &Type| {
            let over = format!(" OVER ({}ORDER BY {})", self.partition(&columns), columns[0].sql);
            if self.chance(20) {
                return self.value(ty, scope, 1);
            }
            if self.chance(50) {
                self.note(Construct::RunningAggregate);
                return self.aggregate(ty, scope, &over);
            }
            self.note(Construct::Lag);
            let default = format!(", 1, {}", self.literal(ty));
            format!("LAG({}{}){over}", self.value(ty, scope, 1), self.pick(&["", ", 2", &default]))
        };
        let items: Vec<_> = types.iter().map(item).collect();
        format!("SELECT {} FROM {sql}", select_list(&items))
    }

    pub(super) fn partition_aggregates(&mut self, types: &[Type]) -> String {
        self.note(Construct::PartitionAggregate);
        let Input { sql, columns } = self.rows_or_groups(&[]);
        let mut items = self.values(types, Scope::plain(&columns));
        let over = format!(" OVER ({})", self.partition(&columns));
        items[0] = self.aggregate(types[0], Scope::plain(&columns), &over);
        format!("SELECT {} FROM {sql}", select_list(&items))
    }

    fn partition(&mut self, columns: &[Term]) -> String {
        let keys: Vec<_> =
            (0..self.pick(&[0, 1, 1, 1, 2])).map(|_| self.pick(columns).sql).collect();
        if keys.is_empty() { String::new() } else { format!("PARTITION BY {} ", keys.join(", ")) }
    }
}
