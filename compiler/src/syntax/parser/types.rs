//! Types.

use super::{Parsed, Parser};
use crate::syntax::ast::{Type, TypeKind, TypedName};

impl Parser {
    pub(super) fn sql_type(&mut self) -> Parsed<Type> {
        self.nested(|parser| {
            let start = parser.peek().span;
            let kind = parser.type_kind()?;
            let mut ty = Type { kind, span: parser.since(start) };
            while parser.eat("ARRAY") {
                parser.grow()?;
                ty = Type { kind: TypeKind::Array(Box::new(ty)), span: parser.since(start) };
            }
            Ok(ty)
        })
    }

    pub(super) fn typed_name(&mut self, what: &str) -> Parsed<TypedName> {
        Ok(TypedName { name: self.name(what)?, ty: self.sql_type()? })
    }

    fn type_kind(&mut self) -> Parsed<TypeKind> {
        let (kind, close) = if self.eat("ARRAY") {
            self.expect("<")?;
            (TypeKind::Array(Box::new(self.sql_type()?)), ">")
        } else if self.eat("MAP") {
            self.expect("<")?;
            let key = Box::new(self.sql_type()?);
            self.expect(",")?;
            (TypeKind::Map(key, Box::new(self.sql_type()?)), ">")
        } else if self.eat("DECIMAL (") {
            let precision = self.count("a precision")?;
            self.expect(",")?;
            (TypeKind::Decimal { precision, scale: self.count("a scale")? }, ")")
        } else if self.eat("STRUCT <>") {
            return Ok(TypeKind::Struct(Vec::new()));
        } else if self.eat("STRUCT") {
            self.expect("<")?;
            let fields = self.optional_list_until(">", |p| p.typed_name("a field name"))?;
            return Ok(TypeKind::Struct(fields));
        } else {
            return self.named_type();
        };
        self.expect(close)?;
        Ok(kind)
    }

    fn named_type(&mut self) -> Parsed<TypeKind> {
        if !self.is_name_at(0) {
            return Err(self.expected("a type"));
        }
        let name = self.name("a type")?;
        if name.text == "DOUBLE" {
            self.eat("PRECISION");
        }
        // ksqlDB prints VARCHAR(STRING), and reads VARCHAR(20) without minding the length.
        if !self.eat("( STRING )") && self.eat("(") {
            self.list_until(")", |parser| parser.count::<u32>("a length"))?;
        }
        Ok(TypeKind::Named(name))
    }
}
