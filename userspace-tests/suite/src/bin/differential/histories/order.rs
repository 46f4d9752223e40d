// SPDX-License-Identifier: GPL-2.0

//! Searches for an order of a history's calls in which the model gives what each call gave.
//!
//! A call takes effect at one instant between its start and its end. A blocking write that does not fit takes effect
//! in several steps, as Linux unlocks the pipe while the writer waits.

use std::{collections::HashSet, fmt::Write, ops::Range};

use suite::prelude::{Errno, stream};

use super::{
    model::Model,
    record::{Call, History, Record},
};

#[derive(Clone, Copy, Default)]
pub struct Rules {
    /// Linux's `poll` takes no lock, and a resize moves the head and the tail one after the other.
    pub resize_tears_polls: bool,
    /// A read that empties the pipe may go on into what one blocked writer has yet to write, still at one instant.
    pub has_direct_writes: bool,
}

/// On failure, gives a report of the shortest part of the history found that has no order.
pub fn check(history: &History, rules: Rules) -> Result<(), String> {
    let calls = history.calls();
    let is_torn = |poll: &Record| {
        let tears = |other: &Record| matches!(other.call, Call::SetSize(_)) && other.overlaps(poll);
        rules.resize_tears_polls && calls.iter().any(|(_, other)| tears(other))
    };
    // `poll` can see a call of several slots half done: `POLLIN` has changed, and `POLLOUT` has yet to. Each changes at
    // one instant, though not at the same one, so each must have an order with all the other calls.
    for (checked, ignored) in [(Call::PollIn, Call::PollOut), (Call::PollOut, Call::PollIn)] {
        let history =
            history.without(|call| call.call == ignored || call.call == checked && is_torn(call));
        if Search::dead_end(&history, rules).is_some() {
            return Err(report(&shrink(history, rules), rules));
        }
    }
    Ok(())
}

/// Leaves out calls that cannot have helped to explain the others, for as long as what remains still has no order.
fn shrink(mut history: History, rules: Rules) -> History {
    let starts = Vec::from_iter(history.calls().iter().map(|(_, call)| call.start));
    for start in starts.into_iter().rev() {
        let calls = history.calls();
        let is_last = calls
            .iter()
            .all(|(_, call)| call.start == start || call.end < start);
        let shorter =
            history.without(|call| call.start == start && (is_last || call.changed_nothing()));
        if Search::dead_end(&shorter, rules).is_some() {
            history = shorter;
        }
    }
    history
}

fn report(history: &History, rules: Rules) -> String {
    let ends = if history.is_blocking {
        "blocking"
    } else {
        "non-blocking"
    };
    let mut text = format!("# no order explains these calls on {ends} ends:\n");
    let first = history.calls()[0].1.start;
    for (thread, call) in history.calls() {
        let (start, end, indent) = (call.start - first, call.end - first, 4 * thread);
        writeln!(
            text,
            "#   {start:4} to {end:4}  {:indent$}thread {thread}: {call}",
            ""
        )
        .unwrap();
    }
    let (path, state) = Search::dead_end(history, rules).unwrap();
    writeln!(text, "# the order that gets furthest is:").unwrap();
    for (thread, index) in path {
        writeln!(
            text,
            "#   thread {thread}: {}",
            history.lanes[thread][index]
        )
        .unwrap();
    }
    writeln!(
        text,
        "# which leaves {}; none of these can come next:",
        state.model
    )
    .unwrap();
    for (thread, call) in state.candidates(history) {
        let reason = state.after(thread, None, history).err().unwrap_or_default();
        writeln!(text, "#   thread {thread}: {call}, where {reason}").unwrap();
    }
    text
}

/// How far a thread has come.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Place {
    index: usize,
    /// The bytes that this write has moved, if it has taken some of its steps.
    moved: Option<usize>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct State {
    model: Model,
    places: Vec<Place>,
}

/// Threads, each with the index of its call.
type Path = Vec<(usize, usize)>;

struct Search<'a> {
    history: &'a History,
    rules: Rules,
    seen: HashSet<State>,
    path: Path,
    furthest: (Path, State),
}

impl<'a> Search<'a> {
    /// If the history has no order, gives the longest path and where it ends.
    fn dead_end(history: &'a History, rules: Rules) -> Option<(Path, State)> {
        let start = State {
            model: Model::new(history.writers),
            places: vec![Place::default(); history.lanes.len()],
        };
        let mut search = Self {
            history,
            rules,
            seen: HashSet::new(),
            path: Path::new(),
            furthest: (Path::new(), start.clone()),
        };
        (!search.completes(&start)).then_some(search.furthest)
    }

    fn completes(&mut self, state: &State) -> bool {
        if self.path.len() > self.furthest.0.len() {
            self.furthest = (self.path.clone(), state.clone());
        }
        let candidates = state.candidates(self.history);
        for &(thread, record) in &candidates {
            let may_be_direct =
                self.rules.has_direct_writes && matches!(record.call, Call::Read(_));
            let lenders = state
                .blocked_writers(self.history)
                .filter(|_| may_be_direct);
            for lender in [None].into_iter().chain(lenders.map(Some)) {
                let Ok(next) = state.after(thread, lender, self.history) else {
                    continue;
                };
                self.path.push((thread, state.places[thread].index));
                if self.seen.insert(next.clone()) && self.completes(&next) {
                    return true;
                }
                self.path.pop();
            }
        }
        candidates.is_empty()
    }
}

impl State {
    /// Each thread's next call, unless another call that is still to take effect ended before it started.
    fn candidates<'a>(&self, history: &'a History) -> Vec<(usize, &'a Record)> {
        let next = |thread: usize| {
            Some((
                thread,
                history.lanes[thread].get(self.places[thread].index)?,
            ))
        };
        let mut calls = Vec::from_iter((0..self.places.len()).filter_map(next));
        let first_end = calls.iter().map(|(_, call)| call.end).min();
        calls.retain(|(_, call)| Some(call.start) < first_end);
        calls
    }

    /// Each thread that is half-way through a write, with the bytes that it has yet to write.
    fn blocked_writers(&self, history: &History) -> impl Iterator<Item = (usize, Range<usize>)> {
        let threads = self.places.iter().zip(&history.lanes).enumerate();
        threads.filter_map(
            |(thread, (place, lane))| match (place.moved?, lane[place.index].call) {
                (moved, Call::Write(start, length)) => {
                    Some((thread, start + moved..start + length))
                }
                _ => None,
            },
        )
    }

    /// The state after a thread's next step, or why the thread cannot take it now. A read goes on into `lender`'s bytes.
    fn after(
        &self,
        thread: usize,
        lender: Option<(usize, Range<usize>)>,
        history: &History,
    ) -> Result<Self, String> {
        let Place { index, moved } = self.places[thread];
        let (record, mut next) = (&history.lanes[thread][index], self.clone());
        let model = &mut next.model;
        if let Some((lender, bytes)) = lender {
            *next.places[lender].moved.as_mut().unwrap() += model.lend(bytes, record.bytes.len());
        }
        let or_again = |count: usize| (count > 0).then_some(count).ok_or(Errno::EAGAIN);
        let mut goes_on = false;
        let result = match record.call {
            Call::Write(position, length) => {
                let end = position + length;
                let mut count = moved.unwrap_or_else(|| model.join(position..end));
                count += model.copy(position + count..end);
                goes_on = history.is_blocking && count < length;
                or_again(count)
            }
            Call::VmspliceIn(position, length) => {
                or_again(model.refer(position..position + length))
            }
            Call::Read(_) | Call::VmspliceOut(_) | Call::SpliceOut(_) | Call::SpliceOneSlot => {
                let length = match record.call {
                    Call::Read(length) | Call::VmspliceOut(length) | Call::SpliceOut(length) => {
                        length
                    }
                    _ => model.first_slot(),
                };
                let (count, mut seen) = (model.queued().min(length), &record.bytes[..]);
                for range in model.take(count) {
                    let part;
                    (part, seen) = seen.split_at(range.len().min(seen.len()));
                    if part != stream::at(range.start, part.len()) {
                        return Err(format!(
                            "the model has other bytes, from {} in the stream",
                            range.start
                        ));
                    }
                }
                match (count, record.call) {
                    (0, _) if model.writers == 0 => Ok(0),
                    (0, Call::Read(_)) if history.is_blocking => {
                        return Err("the model would wait".into());
                    }
                    _ => or_again(count),
                }
            }
            Call::Fionread => Ok(model.queued()),
            Call::PollIn => Ok((model.queued() > 0).into()),
            Call::PollOut => Ok(model.has_room().into()),
            Call::SetSize(size) => model.set_size(size),
            Call::OpenWriter => {
                model.writers += 1;
                Ok(0)
            }
            Call::CloseWriter => {
                model.writers -= 1;
                Ok(0)
            }
        };
        let place = &mut next.places[thread];
        match goes_on {
            true if moved == Some(result.unwrap_or(0)) => return Err("the model would wait".into()),
            true => place.moved = Some(result.unwrap_or(0)),
            false if result != record.result => return Err(format!("the model gives {result:?}")),
            false => (place.index, place.moved) = (index + 1, None),
        }
        Ok(next)
    }
}
