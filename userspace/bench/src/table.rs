// SPDX-License-Identifier: GPL-2.0

//! Paragraphs and tables, for a terminal or as Markdown.

use bsdpipe_rig::stats::Estimate;
use comfy_table::{CellAlignment, Table, TableComponent, presets};

use crate::options::Style;
use crate::units;

/// A heading that starts with `<` has its column on the left. The others, of numbers, are on the right.
pub type Headings<'a> = &'a [&'a str];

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
    pub fn table(
        &mut self,
        title: &str,
        headings: Headings,
        rows: impl IntoIterator<Item = Vec<String>>,
    ) {
        let rows: Vec<_> = rows.into_iter().collect();
        if rows.is_empty() {
            return;
        }
        let used: Vec<usize> = (0..headings.len())
            .filter(|&column| rows.iter().any(|row| !row[column].is_empty()))
            .collect();
        let mut table = Table::new();
        table.set_header(
            used.iter()
                .map(|&column| headings[column].trim_start_matches('<')),
        );
        for row in &rows {
            table.add_row(used.iter().map(|&column| self.escape(&row[column])));
        }
        for (column, &index) in table.column_iter_mut().zip(&used) {
            if !headings[index].starts_with('<') {
                column.set_cell_alignment(CellAlignment::Right);
            }
            if !self.markdown {
                column.set_padding((0, 2));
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
                .set_style(TableComponent::HeaderLines, '-');
            format!("{title}\n{}", table.trim_fmt())
        });
    }

    pub fn finish(self) -> String {
        self.blocks.join("\n\n") + "\n"
    }

    fn escape(&self, text: &str) -> String {
        let mut escaped = String::new();
        for character in units::printable(text).chars() {
            if self.markdown && "\\`*[]<>|&#".contains(character) {
                escaped.push('\\');
            }
            escaped.push(character);
        }
        escaped
    }
}

/// The median, or nothing.
pub fn median(estimate: Option<Estimate>, format: impl Fn(f64) -> String) -> String {
    estimate
        .map(|estimate| format(estimate.median))
        .unwrap_or_default()
}

/// The interval, or nothing.
pub fn interval(estimate: Option<Estimate>, format: impl Fn(f64) -> String) -> String {
    let ends = estimate.and_then(|estimate| estimate.interval);
    ends.map(|(low, high)| format!("{} to {}", format(low), format(high)))
        .unwrap_or_default()
}
