//! Table functions. Each is declared as giving the array of its rows.

use arrow_array::ArrayRef;

use crate::declare::*;
use crate::eval::{Call, Rows};

/// The most values that CUBE_EXPLODE combines, for each doubles its rows.
const MAX_CUBE_VALUES: usize = 16;

scalar_functions! {
    /// A row for each way of replacing some of the elements with NULL, from all of them to none. It
    /// fails for more than 16 elements that are not NULL.
    #[example("CUBE_EXPLODE(ARRAY[7, NULL])" => "ARRAY[ARRAY[CAST(NULL AS INT), NULL], ARRAY[7, NULL]]")]
    fn cube_explode(array: Vec<Option<T>>) -> Result<Vec<Vec<Option<T>>>, String> {
        let present: Vec<_> = (0..array.len()).filter(|index| array[*index].is_some()).collect();
        let weight = array.len() + array.iter().flatten().map(|value| value_weight(&value.0)).sum::<usize>();
        if present.len() > MAX_CUBE_VALUES || weight << present.len() > MAX_COLUMN_ELEMENTS {
            return Err("the combinations would be too many or too large".to_owned());
        }
        let combination = |kept: usize| {
            let mut row = vec![None; array.len()];
            for (bit, index) in present.iter().rev().enumerate() {
                row[*index] = array[*index].clone().filter(|_| kept >> bit & 1 == 1);
            }
            row
        };
        Ok((0..1 << present.len()).map(combination).collect())
    }

    /// A row for each element. An empty or NULL array gives none.
    #[example("EXPLODE(ARRAY['x', 'y'])" => "ARRAY['x', 'y']")]
    #[infallible]
    fn explode(array: Vec<Option<T>>) -> Vec<T> => unchanged;
}

fn unchanged(call: &Call<'_>, rows: &mut Rows<'_>) -> ArrayRef {
    call.operands[0].column(rows)
}
