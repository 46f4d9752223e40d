// SPDX-License-Identifier: GPL-2.0

//! Paragraphs and tables, for a terminal or as Markdown.

use bsdpipe_harness::stats::Estimate;
use comfy_table::{CellAlignment, Table, TableComponent, presets};

use crate::options::Style;
use crate::results::Cell;
use crate::units;

/// One line of a table. Each entry names its column, and all rows of a table have the same columns.
#[derive(Default)]
pub struct Row(Vec<Entry>);

struct Entry {
    heading: &'static str,
    alignment: CellAlignment,
    text: String,
}

impl Row {
    /// A row that begins with the cell's work, size and placement.
    pub fn of(cell: &Cell) -> Self {
        Self::default().words("Work", &cell.work).place(cell)
    }

    /// Adds the cell's size, gap and placement.
    pub fn place(self, cell: &Cell) -> Self {
        self.figure("Size", cell.size.map(units::size))
            .figure("Gap", cell.gap_us.map(units::gap))
            .words("CPUs", cell.placement.as_deref().unwrap_or_default())
    }

    pub fn words(self, heading: &'static str, text: &str) -> Self {
        self.with(heading, CellAlignment::Left, text.to_owned())
    }

    pub fn figure(self, heading: &'static str, text: Option<String>) -> Self {
        self.with(heading, CellAlignment::Right, text.unwrap_or_default())
    }

    pub fn median(
        self,
        heading: &'static str,
        estimate: Option<Estimate>,
        format: impl Fn(f64) -> String,
    ) -> Self {
        self.figure(heading, estimate.map(|estimate| format(estimate.median)))
    }

    pub fn interval(self, estimate: Option<Estimate>, format: impl Fn(f64) -> String) -> Self {
        let ends = estimate.and_then(|estimate| estimate.interval);
        let text = ends.map(|(low, high)| format!("{} to {}", format(low), format(high)));
        self.figure("95% interval", text)
    }

    /// A median and its interval in one column.
    pub fn spread(
        self,
        heading: &'static str,
        estimate: Option<Estimate>,
        format: fn(f64) -> String,
    ) -> Self {
        let text = estimate.map(|Estimate { median, interval }| match interval {
            Some((low, high)) => {
                format!("{} ({} to {})", format(median), format(low), format(high))
            }
            None => format(median),
        });
        self.figure(heading, text)
    }

    /// A ratio's median and its interval.
    pub fn ratio(self, heading: &'static str, ratio: Option<Estimate>) -> Self {
        self.median(heading, ratio, units::ratio)
            .interval(ratio, units::number)
    }

    fn with(mut self, heading: &'static str, alignment: CellAlignment, text: String) -> Self {
        self.0.push(Entry {
            heading,
            alignment,
            text,
        });
        self
    }
}

pub struct Page {
    markdown: bool,
    blocks: Vec<String>,
}

impl Page {
    pub fn new(style: Style) -> Self {
        Self {
            markdown: style.markdown,
            blocks: Vec::new(),
        }
    }

    pub fn lines(&mut self, lines: impl IntoIterator<Item = String>) {
        let lines: Vec<String> = lines.into_iter().map(|line| self.escape(&line)).collect();
        if !lines.is_empty() {
            self.blocks.push(lines.join("\n"));
        }
    }

    /// Leaves out a column that is empty in every row, and a table with no rows.
    pub fn table(&mut self, title: &str, rows: impl IntoIterator<Item = Row>) {
        let title = self.escape(title);
        let rows: Vec<_> = rows.into_iter().map(|row| row.0).collect();
        let Some(first) = rows.first() else { return };
        let is_used = |&column: &usize| rows.iter().any(|row| !row[column].text.is_empty());
        let used: Vec<usize> = (0..first.len()).filter(is_used).collect();
        let mut table = Table::new();
        table.set_header(used.iter().map(|&column| first[column].heading));
        for row in &rows {
            table.add_row(used.iter().map(|&column| self.escape(&row[column].text)));
        }
        for (column, &index) in table.column_iter_mut().zip(&used) {
            column.set_cell_alignment(first[index].alignment);
            if !self.markdown {
                column.set_padding((0, 1));
            }
        }
        self.blocks.push(if self.markdown {
            format!(
                "### {title}\n\n{}",
                table.load_preset(presets::ASCII_MARKDOWN)
            )
        } else {
            table
                .load_preset(presets::NOTHING)
                .set_style(TableComponent::VerticalLines, ' ')
                .set_style(TableComponent::HeaderLines, '-');
            format!("{title}\n{}", table.trim_fmt())
        });
    }

    pub fn finish(self) -> String {
        self.blocks.join("\n\n") + "\n"
    }

    fn escape(&self, text: &str) -> String {
        let mut escaped = String::new();
        for character in escape::text(text).chars() {
            if self.markdown && "\\`*[]<>|&#".contains(character) {
                escaped.push('\\');
            }
            escaped.push(character);
        }
        escaped
    }
}
