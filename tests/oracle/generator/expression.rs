//! Values, conditions and aggregate calls, and the subqueries in them.

use super::Type::{Boolean, Number, Text};
use super::{Construct, Generator, Type};

const COMPARISONS: [&str; 9] =
    ["=", "<>", "<", "<=", ">", ">=", "<=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"];

/// What an expression is built from: a column or, after grouping, a key or an aggregate call.
#[derive(Clone)]
pub(super) struct Term {
    pub sql: String,
    pub ty: Type,
    pub is_visible_to_subqueries: bool,
}

impl Term {
    pub(super) fn column(sql: String, ty: Type) -> Self {
        Self { sql, ty, is_visible_to_subqueries: true }
    }

    pub(super) fn computed(sql: String, ty: Type) -> Self {
        Self { sql, ty, is_visible_to_subqueries: false }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub own: &'a [Term],
    /// The columns of the queries around this one.
    pub outer: &'a [Term],
    /// What a subquery here counts as, if one may stand here.
    pub subqueries: Option<Construct>,
}

impl<'a> Scope<'a> {
    pub(super) fn plain(own: &'a [Term]) -> Self {
        Self { own, outer: &[], subqueries: None }
    }

    pub(super) fn clause(own: &'a [Term], outer: &'a [Term], subqueries: Construct) -> Self {
        Self { own, outer, subqueries: Some(subqueries) }
    }
}

impl Generator {
    pub(super) fn value(&mut self, ty: Type, scope: Scope, depth: u32) -> String {
        if ty == Boolean {
            return self.condition(scope, depth);
        }
        if let Some(visible) = self.open_subquery(scope, 20) {
            return self.scalar_subquery(ty, &visible);
        }
        match self.rng.u8(0..100) {
            0..25 if depth > 0 => self.operation(ty, scope, depth - 1),
            25..33 if !scope.outer.is_empty() => self.term(ty, scope.outer),
            33..36 => self.literal(ty),
            _ => self.term(ty, scope.own),
        }
    }

    pub(super) fn operation(&mut self, ty: Type, scope: Scope, depth: u32) -> String {
        let [x, y] = [(); 2].map(|()| self.value(ty, scope, depth));
        if let Some(body) = self.function.clone().filter(|_| ty == Number && self.chance(60)) {
            self.note(Construct::Function);
            return format!("«f({x}, {y})¦{}»", body.replace("arg_1", &x).replace("arg_2", &y));
        }
        match (self.rng.u8(0..9), ty) {
            (0 | 1, _) => format!("COALESCE({x}, {y})"),
            (2, _) => format!("NULLIF({x}, {y})"),
            (3, _) => format!("CASE WHEN {} THEN {x} ELSE {y} END", self.condition(scope, depth)),
            (4, _) => format!("CASE WHEN {} THEN {x} END", self.condition(scope, depth)),
            (_, Text) => format!("({x} || {y})"),
            (5, _) => format!("({x} {} NULLIF({y}, 0))", self.pick(&["/", "%"])),
            _ => format!("({x} {} {y})", self.pick(&["+", "+", "-", "*"])),
        }
    }

    /// One of `terms`, or a literal if none has the type.
    pub(super) fn term(&mut self, ty: Type, terms: &[Term]) -> String {
        let fitting: Vec<_> = terms.iter().filter(|term| term.ty == ty).collect();
        if fitting.is_empty() { self.literal(ty) } else { self.pick(&fitting).sql.clone() }
    }

    pub(super) fn literal(&mut self, ty: Type) -> String {
        let literals: &[&str] = match ty {
            Number => &["0", "1", "1", "1", "2", "2", "2", "3", "3", "CAST(NULL AS INT)"],
            Text => &["''", "'x'", "'x'", "'y'", "'y'", "CAST(NULL AS VARCHAR)"],
            Boolean => &["(1 = 1)", "(1 = 1)", "(1 = 0)", "CAST(NULL AS BOOLEAN)"],
        };
        self.pick(literals).to_owned()
    }

    pub(super) fn condition(&mut self, scope: Scope, depth: u32) -> String {
        if depth > 0 && self.chance(30) {
            let x = self.condition(scope, depth - 1);
            return match self.rng.u8(0..8) {
                0..3 => format!("({x} OR {})", self.condition(scope, depth - 1)),
                3..5 => format!("({x} AND {})", self.condition(scope, depth - 1)),
                5..7 => format!("(NOT {x})"),
                _ => format!("({x} IS {}NULL)", self.not()),
            };
        }
        if let Some(visible) = self.open_subquery(scope, 55) {
            return self.subquery_test(scope, &visible);
        }
        let Term { ty, sql, .. } = self.pick(scope.own);
        if ty == Boolean {
            return sql;
        }
        let depth = depth.saturating_sub(1);
        let x = if self.chance(70) { sql } else { self.value(ty, scope, depth) };
        let y = if self.chance(40) { self.literal(ty) } else { self.value(ty, scope, depth) };
        match self.rng.u8(0..10) {
            0 => format!("({x} IS {}NULL)", self.not()),
            1 => format!("({x} {}IN ({y}, {}))", self.not(), self.literal(ty)),
            2 => format!("({x} {}BETWEEN {} AND {y})", self.not(), self.literal(ty)),
            _ => format!("({x} {} {y})", self.pick(&COMPARISONS)),
        }
    }

    /// A comparison of a number from each side.
    pub(super) fn link(&mut self, left: &[Term], operator: &str, right: &[Term]) -> String {
        let mut sides = [left, right].map(|side| self.term(Number, side));
        if self.chance(15) {
            sides[0] = format!("{} + 1", sides[0]);
        }
        self.rng.shuffle(&mut sides);
        sides.join(&format!(" {operator} "))
    }

    pub(super) fn comparison(&mut self) -> &'static str {
        self.pick(&COMPARISONS)
    }

    /// `scope` must have no outer columns, because SQL gives an aggregate that reads only those to
    /// the outer query. `over` is empty, or a clause to go after the call.
    pub(super) fn aggregate(&mut self, ty: Type, scope: Scope, over: &str) -> String {
        if ty == Boolean {
            return format!("({} > 1)", self.aggregate(Number, scope, over));
        }
        let function = match ty {
            Text => self.pick(&["MIN", "MAX"]),
            _ => self.pick(&["COUNT", "COUNT", "COUNT", "SUM", "SUM", "AVG", "MIN", "MAX"]),
        };
        if matches!(function, "MIN" | "MAX") {
            self.note(Construct::MinOrMax);
        }
        let ty = if function == "COUNT" { self.pick(scope.own).ty } else { ty };
        let mut argument = self.value(ty, scope, 1);
        if function == "COUNT" && self.chance(40) {
            argument = "*".to_owned();
        } else if over.is_empty() && self.chance(30) {
            self.note(Construct::DistinctAggregate);
            argument = format!("DISTINCT {argument}");
        }
        let mut call = format!("{function}({argument})");
        if self.chance(20) {
            self.note(Construct::Filter);
            call += &format!(" FILTER (WHERE {})", self.condition(scope, 1));
        }
        call += over;
        if function == "AVG" { format!("CAST({call} * 4 AS BIGINT)") } else { call }
    }

    /// Decides whether a subquery stands here, and gives the columns that it may read.
    fn open_subquery(&mut self, scope: Scope, percent: u8) -> Option<Vec<Term>> {
        let place = scope.subqueries.filter(|_| self.spend(percent))?;
        self.note(place);
        let visible =
            scope.own.iter().chain(scope.outer).filter(|term| term.is_visible_to_subqueries);
        Some(if self.chance(70) { visible.cloned().collect() } else { Vec::new() })
    }

    fn scalar_subquery(&mut self, ty: Type, outer: &[Term]) -> String {
        self.note(Construct::ScalarSubquery);
        let query = match self.rng.u8(0..6) {
            0 => self.limited(&[ty], outer, 1),
            1 => self.row_by_key(ty, outer),
            _ => self.global_aggregate(&[ty], outer),
        };
        format!("({query})")
    }

    fn subquery_test(&mut self, scope: Scope, outer: &[Term]) -> String {
        let not = self.not();
        let mut types = vec![self.pick(&[Number, Number, Number, Text])];
        match self.rng.u8(0..10) {
            0..3 => {
                self.note(Construct::Exists);
                return format!("({not}EXISTS ({}))", self.query(&types, outer));
            }
            3..5 => {
                let (x, operator) = (self.value(types[0], scope, 0), self.comparison());
                return format!("({x} {operator} {})", self.scalar_subquery(types[0], outer));
            }
            5 => {
                self.note(Construct::RowIn);
                types.push(Number);
            }
            _ => self.note(if not.is_empty() { Construct::In } else { Construct::NotIn }),
        }
        let sought: Vec<_> = types.iter().map(|&ty| self.value(ty, scope, 1)).collect();
        format!("(({}) {not}IN ({}))", sought.join(", "), self.query(&types, outer))
    }

    pub(super) fn not(&mut self) -> &'static str {
        self.pick(&["", "NOT "])
    }
}
