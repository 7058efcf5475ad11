//! Functions of arrays.

use crate::declare::*;

scalar_functions! {
    /// The number of elements.
    #[example("ARRAY_LENGTH(ARRAY[4, NULL])" => "2")]
    fn array_length(array: Vec<Option<T>>) -> i32 {
        array.len() as i32
    }
}
