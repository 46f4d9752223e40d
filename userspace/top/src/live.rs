// SPDX-License-Identifier: GPL-2.0

//! The live view.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use crossterm::style::{PrintStyledContent, Stylize};
use crossterm::terminal::{self, Clear, ClearType, DisableLineWrap, EnableLineWrap};
use crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute, queue};
use signal_hook::consts::{SIGINT, SIGQUIT, SIGTERM};

use crate::activity::Activity;
use crate::job::Job;
use crate::record::Recorder;
use crate::report::Report;
use crate::table::Table;
use crate::text;

/// The summary and the headings above the rows, and the keys below them.
const FIXED_LINES: usize = 3;

/// The longest that a signal goes unnoticed.
const SIGNAL_DELAY: Duration = Duration::from_millis(250);

/// The terminal's columns and lines. A serial console may not know them.
pub fn size() -> (usize, usize) {
    match terminal::window_size() {
        Ok(size) if size.columns > 0 && size.rows > 0 => (size.columns.into(), size.rows.into()),
        _ => (80, 24),
    }
}

/// Until the user quits, which ends the job, or the job ends or needs the terminal. Gives all that the job did.
pub fn watch(mut recorder: Recorder, mut job: Option<&mut Job>) -> io::Result<Activity> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGQUIT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&stop))?;
    }
    let mut screen = Screen::enter(if job.is_some() {
        "q ends the job"
    } else {
        "q quits"
    })?;
    let (mut report, mut whole) = (None, Activity::default());
    screen.draw(None)?;

    while !stop.load(Relaxed)
        && !job
            .as_mut()
            .is_some_and(|job| job.has_ended() || job.needs_terminal())
    {
        let pause = recorder.step()?.min(recorder.time_left());
        if event::poll(pause.min(SIGNAL_DELAY))? {
            match event::read()? {
                Event::Key(key) if quits(key) => stop.store(true, Relaxed),
                Event::Key(key) => screen.scroll(key.code),
                _ => {}
            }
            screen.draw(report.as_ref())?;
        }
        if recorder.time_left().is_zero() {
            let interval = recorder.take_interval()?;
            report = Some(Report::of(&interval));
            screen.draw(report.as_ref())?;
            if job.is_some() {
                whole.extend(interval);
            }
        }
    }
    if let Some(job) = job {
        whole.extend(recorder.take_interval()?);
        if stop.load(Relaxed) {
            job.terminate();
        }
    }
    Ok(whole)
}

fn quits(key: KeyEvent) -> bool {
    matches!(
        (key.code, key.modifiers),
        (KeyCode::Char('q') | KeyCode::Esc, _) | (KeyCode::Char('c'), KeyModifiers::CONTROL)
    )
}

/// The terminal, which is put back as it was when this is dropped.
struct Screen {
    first_row: usize,
    what_q_does: &'static str,
}

impl Screen {
    fn enter(what_q_does: &'static str) -> io::Result<Self> {
        terminal::enable_raw_mode()?;
        let screen = Self {
            first_row: 0,
            what_q_does,
        };
        // With wrapping off, a character that is wider than expected cannot shift later lines.
        execute!(
            io::stdout(),
            EnterAlternateScreen,
            DisableLineWrap,
            cursor::Hide
        )?;
        Ok(screen)
    }

    fn page() -> usize {
        size().1.saturating_sub(FIXED_LINES).max(1)
    }

    /// `draw` brings the position back within the rows.
    fn scroll(&mut self, key: KeyCode) {
        self.first_row = match key {
            KeyCode::Up | KeyCode::Char('k') => self.first_row.saturating_sub(1),
            KeyCode::Down | KeyCode::Char('j') => self.first_row + 1,
            KeyCode::PageUp => self.first_row.saturating_sub(Self::page()),
            KeyCode::PageDown | KeyCode::Char(' ') => self.first_row + Self::page(),
            KeyCode::Home | KeyCode::Char('g') => 0,
            KeyCode::End | KeyCode::Char('G') => usize::MAX,
            _ => self.first_row,
        };
    }

    fn draw(&mut self, report: Option<&Report>) -> io::Result<()> {
        let ((width, height), page) = (size(), Self::page());
        let table = match report {
            Some(report) => Table::new(report, width),
            None => Table {
                summary: text::clip("Measuring…", width),
                ..Table::default()
            },
        };
        let total = table.rows.len();
        self.first_row = self.first_row.min(total.saturating_sub(page));
        let mut keys = String::from(self.what_q_does);
        if total > page {
            let (first, last) = (self.first_row + 1, self.first_row + page);
            keys += &format!("   rows {first}-{last} of {total}   ↑ ↓ PgUp PgDn scroll");
        }

        let mut lines = vec![table.summary.bold(), table.headings.reverse()];
        for row in table.rows.into_iter().skip(self.first_row).take(page) {
            lines.push(if row.is_slowest {
                row.text.red().bold()
            } else {
                row.text.stylize()
            });
        }
        lines.resize(page + FIXED_LINES - 1, String::new().stylize());
        lines.push(text::clip(&keys, width).dim());

        // One write for the whole frame, so that it does not flicker.
        let mut frame = Vec::new();
        for (number, line) in (0..).zip(lines).take(height) {
            let start = cursor::MoveTo(0, number);
            queue!(
                frame,
                start,
                Clear(ClearType::CurrentLine),
                PrintStyledContent(line)
            )?;
        }
        io::stdout().write_all(&frame)?;
        io::stdout().flush()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // If these fail, the terminal is gone.
        let _ = execute!(
            io::stdout(),
            cursor::Show,
            EnableLineWrap,
            LeaveAlternateScreen
        );
        let _ = terminal::disable_raw_mode();
    }
}
