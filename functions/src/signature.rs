//! What a function accepts and gives, and how the types of a call's arguments are matched to it.

use std::fmt;

use millrace_plans::SqlType;

use crate::coercion::{as_decimal, common_type, widening_cost};
use crate::declare::Preparation;

/// What is known of an argument when its function is chosen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ArgumentType {
    /// A value of this type.
    Value(SqlType),
    /// The literal NULL, which takes the type of its parameter.
    Null,
    /// A lambda.
    Lambda {
        /// How many parameters it has.
        arity: usize,
        /// The type of its body, once that is known.
        result: Option<SqlType>,
    },
}

/// A set of types.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Pattern {
    Exact(SqlType),
    /// A DECIMAL of any precision and scale.
    Decimal,
    /// A STRING that SQL spells as a bare word.
    TimeUnit,
    Any,
    /// Any type, but the same wherever the variable appears.
    Variable(char),
    Array(Box<Pattern>),
    Map(Box<Pattern>, Box<Pattern>),
    Lambda(Vec<Pattern>, Box<Pattern>),
}

#[derive(Clone, Debug)]
pub(crate) struct Parameter {
    pub name: &'static str,
    pub pattern: Pattern,
    /// It stands for all the remaining arguments.
    pub is_variadic: bool,
    pub prepare: Option<fn(&str) -> Preparation>,
}

impl Parameter {
    pub(crate) fn new(name: &'static str, pattern: Pattern) -> Self {
        Self { name, pattern, is_variadic: false, prepare: None }
    }
}

/// Gives a result's type from the types of the arguments after widening, or says why it has none.
pub(crate) type ResultRule = fn(&[SqlType]) -> Result<SqlType, String>;

#[derive(Clone, Debug)]
pub(crate) struct Signature {
    pub parameters: Vec<Parameter>,
    pub result: Pattern,
    pub rule: Option<ResultRule>,
}

/// A signature's type variables, as one call's arguments fix them.
#[derive(Default)]
pub(crate) struct Variables(Vec<(char, SqlType)>);

impl Signature {
    /// The parameter that takes the argument at `index`.
    pub(crate) fn parameter(&self, index: usize) -> Option<&Parameter> {
        self.parameters.get(index).or(self.parameters.last().filter(|last| last.is_variadic))
    }

    /// Fixes the type variables, if the arguments have the right number and shapes.
    pub(crate) fn infer(&self, args: &[ArgumentType]) -> Option<Variables> {
        let required = self.parameters.iter().filter(|parameter| !parameter.is_variadic).count();
        let mut variables = Variables::default();
        for (index, arg) in args.iter().enumerate() {
            match (&self.parameter(index)?.pattern, arg) {
                (Pattern::Lambda(params, body), ArgumentType::Lambda { arity, result }) => {
                    (params.len() == *arity).then_some(())?;
                    // A body's type cannot widen a variable that the body was typed with.
                    if let (Some(result), None) = (result, variables.substitute(body)) {
                        variables.learn(body, result)?;
                    }
                }
                (Pattern::Lambda(..), _) | (_, ArgumentType::Lambda { .. }) => return None,
                (pattern, ArgumentType::Value(ty)) => variables.learn(pattern, ty)?,
                (_, ArgumentType::Null) => {}
            }
        }
        (args.len() >= required).then_some(variables)
    }

    /// The type that each argument (or lambda's body) must be cast to, and how much widening that is.
    pub(crate) fn accept(&self, args: &[ArgumentType]) -> Option<(Vec<SqlType>, u32)> {
        let variables = self.infer(args)?;
        let mut cost = 0;
        let mut accept = |index, arg: &ArgumentType| {
            let (pattern, given) = match (&self.parameter(index)?.pattern, arg) {
                (Pattern::Lambda(_, body), ArgumentType::Lambda { result, .. }) => {
                    (&**body, result.as_ref())
                }
                (pattern, ArgumentType::Value(ty)) => (pattern, Some(ty)),
                (pattern, _) => (pattern, None),
            };
            let target = variables.target(pattern, given)?;
            cost += given.map_or(Some(0), |given| widening_cost(given, &target))?;
            Some(target)
        };
        let types = args.iter().enumerate().map(|(index, arg)| accept(index, arg));
        Some((types.collect::<Option<_>>()?, cost))
    }

    /// The result's type, for arguments that were accepted as `types`.
    pub(crate) fn result(
        &self,
        args: &[ArgumentType],
        types: &[SqlType],
    ) -> Result<SqlType, String> {
        match (self.rule, &self.result) {
            (Some(rule), _) => rule(types),
            (None, pattern) => (self.infer(args))
                .and_then(|variables| variables.target(pattern, types.first()))
                .ok_or_else(|| "the arguments do not say what type the result has".to_owned()),
        }
    }
}

impl Variables {
    /// Records what a value of type `ty` says about the variables in `pattern`.
    fn learn(&mut self, pattern: &Pattern, ty: &SqlType) -> Option<()> {
        match (pattern, ty) {
            (Pattern::Variable(name), _) => {
                match self.0.iter_mut().find(|known| known.0 == *name) {
                    Some((_, known)) => {
                        // Text and a time have no common type, but an argument may be read as a time.
                        let wider = || {
                            [(&*known, ty), (ty, known)]
                                .into_iter()
                                .find_map(|(from, to)| widening_cost(from, to).map(|_| to.clone()))
                        };
                        *known = common_type(known, ty).or_else(wider)?;
                    }
                    None => self.0.push((*name, ty.clone())),
                }
            }
            (Pattern::Array(pattern), SqlType::Array(ty)) => self.learn(pattern, ty)?,
            (Pattern::Map(key_pattern, pattern), SqlType::Map(key, ty)) => {
                self.learn(key_pattern, key)?;
                self.learn(pattern, ty)?;
            }
            (Pattern::Array(_) | Pattern::Map(..), _) => return None,
            _ => {}
        }
        Some(())
    }

    /// The one type that `pattern` stands for, if the variables settle it.
    pub(crate) fn substitute(&self, pattern: &Pattern) -> Option<SqlType> {
        self.target(pattern, None)
    }

    /// The member of `pattern` that a value of type `given`, or a NULL, becomes.
    fn target(&self, pattern: &Pattern, given: Option<&SqlType>) -> Option<SqlType> {
        let (given_key, given_element) = match given {
            Some(SqlType::Array(element)) => (None, Some(&**element)),
            Some(SqlType::Map(key, value)) => (Some(&**key), Some(&**value)),
            _ => (None, None),
        };
        Some(match pattern {
            Pattern::Exact(ty) => ty.clone(),
            Pattern::TimeUnit => SqlType::String,
            Pattern::Decimal => as_decimal(given.unwrap_or(&SqlType::Integer))?,
            Pattern::Any => given.cloned().unwrap_or(SqlType::String),
            Pattern::Variable(name) => self.0.iter().find(|known| known.0 == *name)?.1.clone(),
            Pattern::Array(element) => SqlType::array(self.target(element, given_element)?),
            Pattern::Map(key, value) => {
                SqlType::map(self.target(key, given_key)?, self.target(value, given_element)?)
            }
            Pattern::Lambda(..) => return None,
        })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(ty) => ty.fmt(f),
            Self::Decimal => f.write_str("DECIMAL"),
            Self::TimeUnit => f.write_str("TIME UNIT"),
            Self::Any => f.write_str("ANY"),
            Self::Variable(name) => name.fmt(f),
            Self::Array(element) => write!(f, "ARRAY<{element}>"),
            Self::Map(key, value) => write!(f, "MAP<{key}, {value}>"),
            Self::Lambda(params, result) => {
                let params: Vec<_> = params.iter().map(Self::to_string).collect();
                write!(f, "({}) => {result}", params.join(", "))
            }
        }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parameter = |Parameter { name, pattern, is_variadic, .. }: &Parameter| {
            let name = name.trim_start_matches("r#").trim_start_matches('_');
            format!("{name} {pattern}{}", if *is_variadic { "..." } else { "" })
        };
        let parameters: Vec<_> = self.parameters.iter().map(parameter).collect();
        write!(f, "({}) -> {}", parameters.join(", "), self.result)
    }
}

impl fmt::Display for ArgumentType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(ty) => ty.fmt(f),
            Self::Null => f.write_str("NULL"),
            Self::Lambda { arity, result } => {
                write!(f, "({}) => ", vec!["_"; *arity].join(", "))?;
                result.as_ref().map_or(Ok(()), |result| result.fmt(f))?;
                f.write_str(if result.is_none() { "_" } else { "" })
            }
        }
    }
}
