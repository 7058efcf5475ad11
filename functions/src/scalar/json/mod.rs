//! The functions on JSON that is held in a STRING.

mod document;
mod path;
mod write;

use indexmap::IndexMap;
use millrace_columns::Value;

use self::document::Json;
use self::path::JsonPath;
use crate::declare::*;

scalar_functions! {
    /// The value at a path such as `$.items[0].name` or `$["a.b"]`, or NULL if there is none. A
    /// string comes without its quotes, and anything else as JSON. Paths have no wildcards.
    #[example(r#"EXTRACTJSONFIELD('{"a": [{"b": "x"}]}', '$.a[0].b')"# => "'x'")]
    #[example(r#"EXTRACTJSONFIELD('{"a": [1.50, 2]}', '$.a')"# => "'[1.50,2]'")]
    #[example(r#"EXTRACTJSONFIELD('{"a.b": true}', '$["a.b"]')"# => "'true'")]
    fn extractjsonfield<'a>(json: &str, path: &JsonPath, out: &'a mut String) -> Result<Option<&'a str>, String> {
        let Some(found) = Json::parse(json)?.and_then(|json| path.find(json)) else { return Ok(None) };
        found.write_unquoted(out);
        Ok(Some(out.as_str()))
    }

    /// True if the text starts with a valid JSON value; false otherwise, and for NULL.
    #[example("IS_JSON_STRING('[1, 2]')" => "TRUE")]
    #[example("IS_JSON_STRING('[1, 2')" => "FALSE")]
    #[infallible]
    fn is_json_string(text: Option<&str>) -> bool { text.and_then(valid).is_some() }

    /// True if the text is a JSON array with an element that equals `value` and is of its kind.
    #[example("JSON_ARRAY_CONTAINS('[1, 2]', 2)" => "TRUE")]
    #[example("JSON_ARRAY_CONTAINS('[1, 2]', '2')" => "FALSE")]
    #[infallible]
    fn json_array_contains(json: Option<&str>, value: Option<Any<'_>>) -> bool {
        let value = value.map_or(Value::Null, |any| any.value);
        let elements = json.and_then(valid).and_then(Json::elements);
        elements.is_some_and(|elements| elements.iter().any(|element| element.equals(&value)))
    }

    /// The number of elements of a JSON array, or NULL for other JSON.
    #[example("JSON_ARRAY_LENGTH('[1, [2, 3]]')" => "2")]
    fn json_array_length(json: &str) -> Result<Option<i32>, String> {
        Ok(Json::parse(json)?.and_then(Json::elements).map(|elements| elements.len() as i32))
    }

    /// The elements of a JSON array, each as JSON, or NULL for other JSON.
    #[example(r#"JSON_ITEMS('[1, {"a": 2}]')"# => r#"ARRAY['1', '{"a":2}']"#)]
    fn json_items(json: &str) -> Result<Option<Vec<String>>, String> {
        let elements = Json::parse(json)?.and_then(Json::elements);
        Ok(elements.map(|elements| elements.into_iter().map(|item| spell(item, Json::write)).collect()))
    }

    /// The keys of a JSON object, or NULL for other JSON.
    #[example(r#"JSON_KEYS('{"b": 1, "a": {"c": 2}}')"# => "ARRAY['b', 'a']")]
    fn json_keys(json: &str) -> Result<Option<Vec<String>>, String> {
        Ok(Json::parse(json)?.and_then(Json::members).map(|members| members.into_keys().collect()))
    }

    /// The members of a JSON object, or NULL for other JSON. The values are spelt as by
    /// `EXTRACTJSONFIELD`.
    #[example(r#"JSON_RECORDS('{"a": "x", "b": [1, 2]}')"# => "MAP('a' := 'x', 'b' := '[1,2]')")]
    fn json_records(json: &str) -> Result<Option<Map<String, String>>, String> {
        let record = |(key, value)| (key, spell(value, Json::write_unquoted));
        let members = Json::parse(json)?.and_then(Json::members);
        Ok(members.map(|members| Map(members.into_iter().map(record).collect())))
    }

    /// Merges JSON objects, of which the later wins a key. Unless all are objects, it joins them
    /// as arrays, and a value that is no array counts as one element. NULL if any is NULL.
    #[example(r#"JSON_CONCAT('{"a": 1, "b": 2}', '{"a": 3}')"# => r#"'{"a":3,"b":2}'"#)]
    #[example("JSON_CONCAT('[1, 2]', '3')" => "'[1,2,3]'")]
    fn json_concat<'a>(texts: Variadic<&str>, out: &'a mut String) -> Result<Option<&'a str>, String> {
        check_joined(&texts, 0)?;
        let parsed = texts.into_iter().map(|text| Json::parse(text.unwrap_or_default()));
        let Some(values) = parsed.collect::<Result<Option<Vec<_>>, _>>()? else { return Ok(None) };
        if let Some(objects) = values.iter().map(|value| value.members()).collect::<Option<Vec<_>>>() {
            let members: IndexMap<_, _> = objects.into_iter().flatten().collect();
            write::object(members, out, Json::write);
        } else {
            let elements = values.into_iter().flat_map(|value| value.elements().unwrap_or(vec![value]));
            write::array(elements, out, Json::write);
        }
        Ok(Some(out.as_str()))
    }

    /// Any value as JSON. BYTES become base64, and dates and times what a cast to STRING gives.
    #[example("TO_JSON_STRING(STRUCT(id := 7, tags := ARRAY['a', NULL]))" => r#"'{"ID":7,"TAGS":["a",null]}'"#)]
    #[example("TO_JSON_STRING(CAST(NULL AS INT))" => "'null'")]
    fn to_json_string<'a>(value: Option<Any<'_>>, out: &'a mut String) -> &'a str {
        let Some(Any { value, ty }) = value else { return "null" };
        write::value(&value, ty, out);
        out.as_str()
    }
}

fn valid(text: &str) -> Option<Json<'_>> {
    Json::parse(text).ok()?
}

fn spell<'a>(json: Json<'a>, write: fn(Json<'a>, &mut String)) -> String {
    let mut out = String::new();
    write(json, &mut out);
    out
}
