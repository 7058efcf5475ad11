//! SQL functions, operators, casts and aggregates, and the expression evaluator.
