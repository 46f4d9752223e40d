// SPDX-License-Identifier: GPL-2.0

//! For a few bytes, is the call of the general copy routine the whole cost? (2001)

use anyhow::Result;
use bsdpipe_rig::copies::{Copies, Routine};

use super::contender::Contender;
use super::{Experiment, Lab};
use crate::Files;
use crate::charts::Scale;
use crate::charts::lines::{self, Line};
use crate::figures::Figures;
use crate::results::{Cell, Results, Role, Series, metric, unit};
use crate::runner::Trial;
use crate::table::{Page, Row};
use crate::units::{number, whole};

pub const EXPERIMENT: Experiment = Experiment {
    name: "small-copy",
    about: "The general copy routine against moves in line, and small writes by size (2001)",
    privilege: None,
    plan,
    report,
    files,
};

const TWO_COPIES: &str = "two-copies";
const COPY: &str = "copy";
const CALL: &str = "call";
const ROUNDS: usize = 7;

fn plan(lab: &mut Lab) -> Result<()> {
    use Routine::{Constants, Fixed, General, Nothing};
    copy(lab, TWO_COPIES, Copies::TWO_OF_20, &Routine::ALL)?;
    for copies in Copies::SINGLE {
        copy(lab, COPY, copies, &[General, Fixed, Constants, Nothing])?;
    }
    for copies in Copies::SINGLE {
        lab.call(
            CALL,
            copies.size,
            &[Contender::BSDPIPE, Contender::PIPE],
            lab.rounds(ROUNDS),
        )?;
    }
    Ok(())
}

fn copy(lab: &mut Lab, work: &str, copies: Copies, routines: &'static [Routine]) -> Result<()> {
    let (layout, time) = (lab.alone()?, lab.time);
    let series = routines.iter().map(|routine| match routine {
        Routine::Nothing => Series::new(routine.name(), Role::Limit),
        _ => Series::new(routine.name(), Role::Shown),
    });
    let cell = Cell::new(work, unit::COPY, series)
        .sized(copies.size)
        .lasting(time);
    lab.add(Trial::new(cell, lab.rounds(ROUNDS), move |index| {
        Ok(Figures::of_sample(
            copies.measure(routines[index], layout, time)?,
            1,
            unit::COPY,
        ))
    }));
    Ok(())
}

fn report(page: &mut Page, results: &Results) {
    let costs = results.machine.cost_unit();
    for (work, what) in [(TWO_COPIES, "two copies"), (COPY, "one copy")] {
        let rows = results.cells_of(work).map(|cell| {
            let cost = |routine: Routine| cell.extra_cost(routine.name(), Routine::Nothing.name());
            Row::default()
                .place(cell)
                .spread("General", cost(Routine::General), number)
                .spread("Fixed size", cost(Routine::Fixed), number)
                .spread("Constants", cost(Routine::Constants), number)
                .spread("Mixed", cost(Routine::Mixed), number)
                .median(
                    "Loop",
                    cell.estimate(Routine::Nothing.name(), metric::CPU_NS),
                    number,
                )
        });
        page.table(&format!("{costs} of {what}, less the empty loop's"), rows);
    }
    let rows = results.cells_of(CALL).map(|cell| {
        let ours = cell.named(Contender::BSDPIPE.name);
        Row::default()
            .place(cell)
            .median(
                "bsdpipe",
                cell.estimate(Contender::BSDPIPE.name, metric::CPU_NS),
                whole,
            )
            .median(
                "Linux",
                cell.estimate(Contender::PIPE.name, metric::CPU_NS),
                whole,
            )
            .ratio(
                "Over Linux",
                ours.and_then(|ours| cell.ratio(ours, metric::CPU_NS)),
            )
    });
    page.table(
        &format!("{costs} of a write and its read in one process"),
        rows,
    );
}

fn files(results: &Results) -> Result<Files> {
    let chart = |work, what| {
        let costs = Line::by_size(results.cells_of(work), |_, series| {
            series.estimate(metric::CPU_NS)
        });
        let titles = [
            &format!("{} of {what}, by size", results.machine.cost_unit()),
            "Median and 95% interval",
        ];
        lines::draw(results, titles, [Scale::SIZE, Scale::COUNT], &costs)
    };
    Ok(vec![
        (
            "small-copy.svg".to_owned(),
            chart(COPY, "a copy and its loop")?,
        ),
        (
            "small-write.svg".to_owned(),
            chart(CALL, "a write and its read")?,
        ),
    ])
}
