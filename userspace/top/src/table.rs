// SPDX-License-Identifier: GPL-2.0

//! A report as lines of text that fit a width.

use std::collections::BTreeSet;
use std::ptr;

use unicode_width::UnicodeWidthStr;

use crate::chain::{self, Link, Node};
use crate::pipe::Pipe;
use crate::report::{Report, Slowest, Stage};
use crate::scan::Kind;
use crate::text;

/// Columns are dropped to leave the stage this much.
const MIN_STAGE_WIDTH: usize = 24;
const MAX_STAGE_WIDTH: usize = 72;

const MARK: &str = " ◀ slowest";
const SHORT_MARK: &str = "◀";
const TRY_BULK: &str = "Both sides of a pipe wait in turn: try bsdpipe run --bulk";

struct Column {
    heading: &'static str,
    /// With the space before it.
    width: usize,
    /// As the terminal narrows, the lowest goes first.
    priority: u8,
    cell: Cell,
}

/// `None` leaves it blank.
enum Cell {
    OfStage(fn(&Stage) -> Option<String>),
    OfInput(fn(&Pipe) -> Option<String>),
}

#[rustfmt::skip]
const COLUMNS: [Column; 9] = [
    Column { heading: "CPU",    width: 6,  priority: 8, cell: Cell::OfStage(|stage| stage.cpu_share.map(text::percent)) },
    Column { heading: "PIPE",   width: 6,  priority: 6, cell: Cell::OfInput(kind) },
    Column { heading: "RATE",   width: 10, priority: 7, cell: Cell::OfInput(rate) },
    Column { heading: "TOTAL",  width: 8,  priority: 3, cell: Cell::OfInput(|pipe| Some(text::size(pipe.bytes? as f64))) },
    Column { heading: "FILL",   width: 5,  priority: 4, cell: Cell::OfInput(|pipe| pipe.fill.map(text::percent)) },
    Column { heading: "DIRECT", width: 7,  priority: 1, cell: Cell::OfInput(direct_share) },
    Column { heading: "W-WAIT", width: 7,  priority: 5, cell: Cell::OfInput(|pipe| pipe.writer_wait_share.map(text::percent)) },
    Column { heading: "R-WAIT", width: 7,  priority: 5, cell: Cell::OfInput(|pipe| pipe.reader_wait_share.map(text::percent)) },
    Column { heading: "IDLE",   width: 6,  priority: 2, cell: Cell::OfInput(|pipe| pipe.idle_seconds.map(text::duration)) },
];

fn kind(pipe: &Pipe) -> Option<String> {
    Some(pipe.counters.map_or("linux", |_| "bsd").into())
}

fn rate(pipe: &Pipe) -> Option<String> {
    let mark = if pipe.estimated { "~" } else { "" };
    Some(format!("{mark}{}", text::rate(pipe.bytes_per_second?)))
}

fn direct_share(pipe: &Pipe) -> Option<String> {
    (pipe.kind == Kind::Bsdpipe).then(|| pipe.direct_share.map_or("-".into(), text::percent))
}

#[derive(Default)]
pub struct Table {
    pub summary: String,
    pub headings: String,
    pub rows: Vec<Row>,
}

#[derive(Default)]
pub struct Row {
    pub text: String,
    pub is_slowest: bool,
}

struct Layout {
    pid_width: usize,
    stage_width: usize,
    columns: Vec<&'static Column>,
}

impl Table {
    pub fn new(report: &Report, width: usize) -> Self {
        let layout = Layout::new(report, width);
        let (mut rows, mut pipelines, mut pipes) = (Vec::new(), 0, 0);
        for pipeline in &report.pipelines {
            let joined = chain::join_workers_pipes(pipeline);
            let links = chain::links(&joined);
            if links.is_empty() {
                continue;
            }
            if !rows.is_empty() {
                rows.push(Row::default());
            }
            let slowest = pipeline.slowest.as_ref();
            rows.extend(links.iter().map(|link| layout.row(link, slowest)));
            rows.extend(slowest.map(|slowest| layout.verdict(slowest, width)));
            rows.extend(pipeline.idle.then(|| layout.remark("idle", width)));
            if pipeline.pipes.iter().any(Pipe::is_too_small) {
                rows.push(layout.remark(TRY_BULK, width));
            }
            pipelines += 1;
            pipes += BTreeSet::from_iter(
                links
                    .iter()
                    .filter_map(|link| link.input.map(ptr::from_ref)),
            )
            .len();
        }
        if rows.is_empty() {
            let advice = text::clip("Only root sees other users' pipes.", width);
            return Self {
                summary: text::clip("No pipeline to show.", width),
                headings: String::new(),
                rows: vec![Row {
                    text: advice,
                    is_slowest: false,
                }],
            };
        }
        let summary = format!(
            "{} and {} over {}",
            text::count(pipelines, "pipeline"),
            text::count(pipes, "pipe"),
            text::duration(report.seconds),
        );
        let stage = text::clip("STAGE", layout.stage_width);
        let headings = layout.line("PID", &stage, |column| column.heading.into());
        Self {
            summary: text::clip(&summary, width),
            headings,
            rows,
        }
    }

    pub fn to_plain_text(&self) -> String {
        let rows = self.rows.iter().map(|row| row.text.as_str());
        let top = [&*self.summary, &*self.headings];
        Vec::from_iter(top.into_iter().chain(rows)).join("\n")
    }
}

impl Layout {
    fn new(report: &Report, width: usize) -> Self {
        let stages = report
            .pipelines
            .iter()
            .flat_map(|pipeline| &pipeline.stages);
        let digits = stages
            .map(|stage| stage.pid)
            .fold(10_000, u32::max)
            .to_string()
            .len();
        let has_pids = width >= 2 * MIN_STAGE_WIDTH;
        let pid_width = if has_pids { digits + 1 } else { 0 };
        let room = |columns: &[&Column]| {
            let figures: usize = columns.iter().map(|column| column.width).sum();
            width.saturating_sub(pid_width + figures)
        };
        let mut columns: Vec<_> = COLUMNS.iter().collect();
        let mut dropped = 0;
        while !columns.is_empty() && room(&columns) < MIN_STAGE_WIDTH {
            dropped += 1;
            columns.retain(|column| column.priority > dropped);
        }
        Self {
            pid_width,
            stage_width: room(&columns).min(MAX_STAGE_WIDTH),
            columns,
        }
    }

    fn row(&self, link: &Link<'_>, slowest: Option<&Slowest>) -> Row {
        let (pid, name) = match link.node {
            Node::Stage(stage) => (Some(stage.pid), stage.label(&short_command(stage))),
            Node::Again(stage) => (Some(stage.pid), stage.label(&stage.name) + " (above)"),
            Node::Itself => (None, "(to itself)".into()),
            Node::Unseen => (None, "(not visible)".into()),
            Node::Closed => (None, "(closed)".into()),
        };
        let is_slowest =
            matches!(link.node, Node::Stage(_)) && pid == slowest.map(|it| it.stage.pid);
        let mark = match self.stage_width {
            _ if !is_slowest => "",
            0 => "",
            1..MIN_STAGE_WIDTH => SHORT_MARK,
            _ => MARK,
        };
        // However deep the branch, half of the room is the name's.
        let room = self.stage_width - mark.width();
        let label = text::clip(&link.lead, room / 2) + &name;
        let label = text::clip(&label, room) + mark;

        let pid = pid.map(|pid| pid.to_string()).unwrap_or_default();
        let text = self.line(&pid, &label, |column| {
            let cell = match (&column.cell, link.node) {
                (Cell::OfStage(cell), Node::Stage(stage)) => cell(stage),
                (Cell::OfStage(_), _) => None,
                (Cell::OfInput(cell), _) => link.input.and_then(cell),
            };
            cell.unwrap_or_default()
        });
        Row { text, is_slowest }
    }

    fn verdict(&self, slowest: &Slowest, width: usize) -> Row {
        let name = slowest.stage.label(&slowest.stage.name);
        Row {
            is_slowest: true,
            ..self.remark(&format!("{name} is {}", slowest.reason), width)
        }
    }

    fn remark(&self, remark: &str, width: usize) -> Row {
        Row {
            text: text::clip(&(" ".repeat(self.pid_width) + remark), width),
            is_slowest: false,
        }
    }

    fn line(&self, pid: &str, stage: &str, cell: impl Fn(&Column) -> String) -> String {
        let mut line = match self.pid_width {
            0 => String::new(),
            width => format!("{pid:>0$} ", width - 1),
        };
        line += &text::pad(stage, self.stage_width);
        for column in &self.columns {
            line += &format!("{:>1$}", cell(column), column.width);
        }
        line.trim_end().to_owned()
    }
}

/// The command line without the program's directory.
fn short_command(stage: &Stage) -> String {
    let program = stage.command.split(' ').next().unwrap_or_default();
    let start = program.rfind('/').map_or(0, |slash| slash + 1);
    stage.command[start..].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{EMPTY, FULL, Fixture, Traffic};

    fn fixture() -> Fixture {
        Fixture::of(&[(&[1], &[2], FULL), (&[2], &[3], EMPTY)])
    }

    #[test]
    fn eighty_columns_hold_the_main_figures_and_leave_the_unknown_blank() {
        let linux = Traffic {
            is_linux: true,
            ..EMPTY
        };
        let fixture = Fixture::of(&[(&[1], &[2], FULL), (&[2], &[3], linux)]).computed(2);
        let expected = "\
1 pipeline and 2 pipes over 2.0s
  PID STAGE                       CPU  PIPE      RATE   TOTAL FILL W-WAIT R-WAIT
    1 p1                           0%
    2 → p2 ◀ slowest             150%   bsd  2.0 MB/s  4.0 MB 100%    90%     0%
    3 → p3                         0% linux ~2.0 MB/s                  0%    90%
      p2 is CPU-bound";
        assert_eq!(Table::new(&fixture.report(), 80).to_plain_text(), expected);
    }

    #[test]
    fn any_name_fits_any_width_and_keeps_its_mark() {
        let report = fixture()
            .command(2, &"日本\x1b[2J\n❤\u{fe0f}".repeat(40))
            .report();
        for width in 1..200 {
            let text = Table::new(&report, width).to_plain_text();
            assert_eq!(text.lines().count(), 6);
            assert!(
                text.lines().all(|line| line.width() <= width),
                "{width}:\n{text}"
            );
            assert!(
                text.contains('◀') && !text.contains('\x1b'),
                "{width}:\n{text}"
            );
        }
    }

    #[test]
    fn bulk_is_advised_only_for_a_stream_whose_sides_both_wait() {
        let advises = |moved, waits| {
            let traffic = Traffic {
                moved,
                waits,
                ..FULL
            };
            let report = Fixture::of(&[(&[1], &[2], traffic)]).report();
            Table::new(&report, 80).to_plain_text().contains(TRY_BULK)
        };
        assert!(advises(4_000_000, [0.4, 0.4]));
        assert!(!advises(4_000_000, [0.9, 0.0]));
        assert!(!advises(4_000_000, [0.0, 0.9]));
        assert!(!advises(4_000, [0.4, 0.4]));
    }

    #[test]
    fn no_pipes_is_said_in_words() {
        let text = Table::new(&Fixture::of(&[]).report(), 80).to_plain_text();
        assert!(text.starts_with("No pipeline to show."));
    }
}
