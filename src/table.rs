//! Lines up cells whose rows may arrive over time.

use millrace_plans::explain::printable;
use unicode_width::UnicodeWidthStr;

/// One long value must not pad every other row to its length.
const MAX_PADDING: usize = 80;

pub(crate) struct Table {
    columns: Vec<Heading>,
    /// As they were last drawn; empty before that.
    widths: Vec<usize>,
}

pub(crate) struct Heading {
    pub(crate) name: String,
    /// Numbers are aligned to the right.
    pub(crate) is_numeric: bool,
}

impl Table {
    pub(crate) fn new(columns: Vec<Heading>) -> Self {
        Self { columns, widths: Vec::new() }
    }

    /// Draws more rows, under the heading if they are the first or need wider columns. A cell
    /// beyond the last column is a remark on its row.
    pub(crate) fn draw(&mut self, rows: &[Vec<String>]) -> String {
        let names = self.columns.iter().map(|column| printable(&column.name)).collect();
        let escape = |row: &Vec<String>| row.iter().map(|cell| printable(cell)).collect();
        let rows: Vec<Vec<String>> = [names].into_iter().chain(rows.iter().map(escape)).collect();
        let widest = |column: usize| {
            let cells = rows.iter().filter_map(|row| row.get(column));
            let widths = cells.map(|cell| cell.width().min(MAX_PADDING));
            widths.chain(self.widths.get(column).copied()).max().unwrap_or(0)
        };
        let widths: Vec<_> = (0..self.columns.len()).map(widest).collect();
        let mut text = String::new();
        if widths != self.widths {
            text.extend((!self.widths.is_empty()).then_some('\n'));
            self.widths = widths;
            let rule: Vec<_> = self.widths.iter().map(|width| "-".repeat(width + 2)).collect();
            text += &format!("{}{}\n", self.line(&rows[0]), rule.join("+"));
        }
        text.extend(rows[1..].iter().map(|row| self.line(row)));
        text
    }

    fn line(&self, row: &[String]) -> String {
        let padded =
            (row.iter().zip(&self.columns).zip(&self.widths)).map(|((cell, column), width)| {
                let padding = " ".repeat(width.saturating_sub(cell.width()));
                if column.is_numeric { padding + cell } else { format!("{cell}{padding}") }
            });
        let remark = row.get(self.columns.len()).map_or("", String::as_str);
        let line = format!(" {}  {remark}", padded.collect::<Vec<_>>().join(" | "));
        format!("{}\n", line.trim_end())
    }
}
