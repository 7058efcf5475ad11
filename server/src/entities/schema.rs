//! Columns and types as entities describe them.

use millrace_plans::{Column, ColumnRole, Source, SqlType};
use serde_json::{Value as Json, json};

/// The declared columns of `source`, with their roles.
pub(super) fn source_fields(source: &Source) -> Json {
    let fields = source.columns.iter().map(|column| {
        let mut field = field(&column.column());
        match &column.role {
            ColumnRole::Value => {}
            ColumnRole::Key | ColumnRole::RowId => field["type"] = json!("KEY"),
            ColumnRole::Headers => field["type"] = json!("HEADER"),
            ColumnRole::Header(key) => {
                field["type"] = json!("HEADER");
                field["headerKey"] = json!(key);
            }
        }
        field
    });
    fields.collect()
}

pub(crate) fn fields(columns: &[Column]) -> Json {
    columns.iter().map(field).collect()
}

fn field(column: &Column) -> Json {
    json!({"name": column.name, "schema": schema(&column.ty)})
}

pub(super) fn schema(ty: &SqlType) -> Json {
    let compound =
        |name, fields, member| json!({"type": name, "fields": fields, "memberSchema": member});
    match ty {
        SqlType::Array(element) => compound("ARRAY", Json::Null, schema(element)),
        SqlType::Map(key, value) => {
            let mut map = compound("MAP", Json::Null, schema(value));
            if **key != SqlType::String {
                map["parameters"] = json!({"keyType": key});
            }
            map
        }
        SqlType::Struct(columns) => compound("STRUCT", fields(columns), Json::Null),
        SqlType::Decimal { precision, scale } => {
            let mut decimal = compound("DECIMAL", Json::Null, Json::Null);
            decimal["parameters"] = json!({"precision": precision, "scale": scale});
            decimal
        }
        simple => json!({"type": simple, "fields": null, "memberSchema": null}),
    }
}
