//! Reads a SQL file for the compiler, which does no I/O.

use std::path::Path;

use millrace_compiler::SqlFile;
use millrace_plans::read_text;

/// A script's tokens are all held at once, and take many times the room of its text.
const MAX_SCRIPT_BYTES: usize = 16 << 20;

/// The file at `path`, with LF line ends, or a line that says what is wrong.
pub fn read_sql_file(path: &Path) -> Result<SqlFile, String> {
    let name = path.display().to_string();
    let text = read_text(path).map_err(|error| format!("cannot read {name}: {error}"))?;
    if text.len() > MAX_SCRIPT_BYTES {
        let limit = MAX_SCRIPT_BYTES >> 20;
        return Err(format!("cannot read {name}: it is over the limit of {limit} MiB for SQL"));
    }
    Ok(SqlFile { name, text })
}
