//! Writes random applications that have one right answer, in both dialects.
//!
//! It keeps clear of what SQL leaves open and of what millrace documents as different. So ties
//! under ROW_NUMBER and LIMIT are between equal rows, a scalar subquery has at most one row, no
//! expression fails, and no join is a lookup.

mod expression;
mod from;
mod over;
mod query;

use std::collections::BTreeSet;

use fastrand::Rng;

use self::expression::{Scope, Term};
use self::from::Relation;

pub(super) struct Application {
    /// The last statement creates `answer`, with the columns `c0`, `c1` and so on.
    pub sql: String,
    pub constructs: BTreeSet<Construct>,
    /// The names of the relations that it reads.
    pub reads: BTreeSet<String>,
}

pub(super) fn application(mut rng: Rng) -> Application {
    let mut generator = Generator { budget: rng.u32(1..=6), rng, ..Generator::default() };
    let mut sql = String::new();
    if generator.chance(20) {
        sql += &generator.create_function();
    }
    if generator.chance(15) {
        generator.note(Construct::ReadsSink);
        let (statement, sink) = generator.create_sink("earlier");
        sql += &statement;
        generator.named.push(sink);
    }
    sql += &generator.create_sink("answer").0;
    Application { sql, constructs: generator.constructs, reads: generator.reads }
}

macro_rules! constructs {
    ($($name:ident)*) => {
        /// What a run must have tried.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(super) enum Construct { $($name),* }

        impl Construct {
            pub(super) const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

constructs! {
    Table Stream ReadsSink StreamSink Function With Recursion RecursionWithAll
    FromSubquery ScalarSubquery In NotIn RowIn Exists Correlation
    SubqueryInWhere SubqueryInSelect SubqueryInHaving
    InnerJoin LeftJoin RightJoin FullJoin CrossJoin SelfJoin Using
    NestedJoin SeveralEqualities Residual Range TimeRange Within Window
    Distinct GroupBy GlobalAggregate DistinctAggregate Filter MinOrMax
    Union UnionAll Intersect Except IntersectOrExceptAll WithoutFrom
    Limit Offset RowNumber Rank DenseRank Qualify RankInSubquery
    Lag RunningAggregate PartitionAggregate
}

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Number,
    Text,
    Boolean,
}

#[derive(Default)]
struct Generator {
    rng: Rng,
    /// How many more joins and nested queries the application may have.
    budget: u32,
    names: u32,
    /// The WITH queries and sinks in scope.
    named: Vec<Relation>,
    /// The body of the function `f`, if there is one.
    function: Option<String>,
    constructs: BTreeSet<Construct>,
    reads: BTreeSet<String>,
}

impl Generator {
    fn create_function(&mut self) -> String {
        let parameters = ["arg_1", "arg_2"].map(|name| Term::column(name.into(), Type::Number));
        let body = self.operation(Type::Number, Scope::plain(&parameters), 2);
        let header = "CREATE FUNCTION f(arg_1 BIGINT, arg_2 BIGINT) RETURNS BIGINT";
        let statement = format!("«{header} AS {body};\n¦»");
        self.function = Some(body);
        statement
    }

    fn create_sink(&mut self, name: &str) -> (String, Relation) {
        let types = self.types();
        let is_table = self.chance(88);
        let (kind, query) = if is_table {
            ("TABLE", self.compound_query(&types, &[]))
        } else {
            self.note(Construct::StreamSink);
            ("STREAM", self.growing_query(&types))
        };
        let statement = format!("CREATE «{kind}¦VIEW» {name} AS {query};\n");
        (statement, Relation::result(name.to_owned(), &types, is_table))
    }

    /// The columns of a query. There is always a number to join on.
    fn types(&mut self) -> Vec<Type> {
        let mut types = vec![Type::Number];
        for _ in 0..self.pick(&[0, 1, 1, 2, 2]) {
            types.push(self.pick(&[Type::Number, Type::Number, Type::Text, Type::Boolean]));
        }
        types
    }

    fn new_name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn note(&mut self, construct: Construct) {
        self.constructs.insert(construct);
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(0..100) < percent
    }

    /// Decides whether to nest something more, while the budget lasts.
    fn spend(&mut self, percent: u8) -> bool {
        let spends = self.budget > 0 && self.chance(percent);
        self.budget -= u32::from(spends);
        spends
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    /// Picks one of several spellings, and notes the construct that it is.
    fn pick_construct(&mut self, choices: &[(&'static str, Construct)]) -> &'static str {
        let (text, construct) = self.pick(choices);
        self.note(construct);
        text
    }
}
