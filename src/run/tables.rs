//! Results as tables for people to read.
//!
//! Column widths depend on the rows, so rows wait until a page is full or the run ends. Under a
//! live input they cannot wait: they are added to the table on the screen for as long as they fit.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};

use millrace_columns::{Batch, Flags};
use millrace_connectors::{EncodedRows, plain_text};
use millrace_engine::{Destination, Encoder, Outputs, Prepared, RunError, Sink};
use millrace_plans::explain::printable;
use millrace_plans::{Column, ColumnRole, SourceKind};
use unicode_width::UnicodeWidthStr;

/// The most rows of one sink that wait to be printed.
const PAGE_ROWS: usize = 1000;

/// One long value must not pad every other row to its length.
const MAX_PADDING: usize = 80;

/// Prints `sinks`, each given with its index in the job.
pub(super) fn add(outputs: &mut Outputs, sinks: &[(usize, &Sink)], is_live: bool) {
    let on_screen = Arc::default();
    for &(index, sink) in sinks {
        let cells = Cells::of(sink);
        let table = Table {
            sink: index,
            title: sink.selected.is_none().then(|| printable(&sink.source.name)),
            columns: cells.columns.iter().map(|(_, column)| column.clone()).collect(),
            widths: Vec::new(),
            waiting: Vec::new(),
            is_live,
            on_screen: Arc::clone(&on_screen),
        };
        outputs.add(table, [(index, Arc::new(cells) as _)]);
    }
}

/// Encodes a row as a line of cells between tabs, neither of which a [`printable`] cell holds.
struct Cells {
    /// The columns to show, with their indexes among the record columns.
    columns: Vec<(usize, Column)>,
    keys: Vec<usize>,
    kind: SourceKind,
}

impl Cells {
    fn of(Sink { source, selected, .. }: &Sink) -> Self {
        let all: Vec<_> = source.record_columns().into_iter().enumerate().collect();
        let is_shown = |(index, _): &(usize, Column)| match source.columns.get(*index) {
            Some(column) => column.role != ColumnRole::RowId,
            None => source.window.is_some_and(|window| !window.bounds_selected),
        };
        let named = |name: &String| all.iter().find(|(_, column)| column.name == *name).cloned();
        let columns = match selected {
            Some(names) => names.iter().filter_map(named).collect(),
            None => all.into_iter().filter(is_shown).collect(),
        };
        Self { columns, keys: source.key_indexes(), kind: source.kind }
    }
}

impl Encoder for Cells {
    fn encode(&self, rows: &Batch, _: &mut Vec<(usize, String)>) -> EncodedRows {
        let text =
            |(index, column): &(usize, Column)| plain_text(&rows.columns[*index], &column.ty);
        let texts: Vec<_> = self.columns.iter().map(text).collect();
        let (mut bytes, mut ends) = (Vec::new(), Vec::new());
        for row in 0..rows.len() {
            let is_deleted =
                self.kind == SourceKind::Table && rows.flags_at(row).has(Flags::NULL_VALUE);
            let cell =
                |((index, _), texts): (&(usize, Column), &Vec<Option<String>>)| match &texts[row] {
                    _ if is_deleted && !self.keys.contains(index) => String::new(),
                    Some(text) => printable(text),
                    None => "NULL".to_owned(),
                };
            let mut cells: Vec<String> = self.columns.iter().zip(&texts).map(cell).collect();
            cells.extend(is_deleted.then(|| "(deleted)".to_owned()));
            bytes.extend(cells.join("\t").bytes().chain([b'\n']));
            ends.push(bytes.len());
        }
        EncodedRows { bytes, ends }
    }
}

struct Table {
    sink: usize,
    title: Option<String>,
    columns: Vec<Column>,
    /// As they were last printed; empty before that.
    widths: Vec<usize>,
    waiting: Vec<String>,
    is_live: bool,
    /// The sink whose table was printed last.
    on_screen: Arc<Mutex<Option<usize>>>,
}

impl Destination for Table {
    fn write(&mut self, rows: &[u8]) -> Result<(), RunError> {
        for row in String::from_utf8_lossy(rows).lines() {
            self.waiting.push(row.to_owned());
            if self.waiting.len() == PAGE_ROWS {
                self.print()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<(), RunError> {
        if self.is_live && !self.waiting.is_empty() { self.print() } else { Ok(()) }
    }

    /// Rows that wait would be lost in a crash, since a restart does not compute them again.
    fn prepare(&mut self) -> Result<Prepared, RunError> {
        if !self.waiting.is_empty() {
            self.print()?;
        }
        Ok(Prepared::default())
    }

    /// A sink without rows still shows its heading.
    fn finish(&mut self) -> Result<(), RunError> {
        if self.widths.is_empty() || !self.waiting.is_empty() { self.print() } else { Ok(()) }
    }
}

impl Table {
    fn print(&mut self) -> Result<(), RunError> {
        let names: Vec<String> =
            self.columns.iter().map(|column| printable(&column.name)).collect();
        let (heading, rows) = (names.join("\t"), std::mem::take(&mut self.waiting));
        let before = self.widths.clone();
        self.widths.resize(self.columns.len(), 0);
        for row in rows.iter().chain([&heading]) {
            for (width, cell) in self.widths.iter_mut().zip(row.split('\t')) {
                *width = cell.width().min(MAX_PADDING).max(*width);
            }
        }
        let mut on_screen = self.on_screen.lock().unwrap_or_else(PoisonError::into_inner);
        let above = on_screen.replace(self.sink);
        let mut lines = Vec::new();
        if above != Some(self.sink) || before != self.widths {
            let rule: Vec<String> = self.widths.iter().map(|&width| "-".repeat(width)).collect();
            lines.extend(above.map(|_| String::new()));
            lines.extend(self.title.clone());
            lines.extend([self.line(&heading), format!("-{}-", rule.join("-+-"))]);
        }
        lines.extend(rows.iter().map(|row| self.line(row)));
        let mut out = io::stdout().lock();
        let printed =
            out.write_all((lines.join("\n") + "\n").as_bytes()).and_then(|()| out.flush());
        printed.map_err(|source| RunError::Write { target: super::STANDARD_OUTPUT.into(), source })
    }

    /// Numbers are aligned to the right. A cell beyond the last column is a remark on the row.
    fn line(&self, row: &str) -> String {
        let mut line = String::new();
        for (index, cell) in row.split('\t').enumerate() {
            let Some(column) = self.columns.get(index) else { return format!("{line}  {cell}") };
            let padding = " ".repeat(self.widths[index].saturating_sub(cell.width()));
            let parts = if column.ty.is_numeric() { [&padding, cell] } else { [cell, &padding] };
            line.extend([if index == 0 { " " } else { " | " }, parts[0], parts[1]]);
        }
        line.trim_end().to_owned()
    }
}
