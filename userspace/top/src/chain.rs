// SPDX-License-Identifier: GPL-2.0

//! Puts a pipeline's stages in the order that data flows through them. A chain runs straight down,
//! and only a branch is indented.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::pipe::Pipe;
use crate::proc::Pid;
use crate::report::{Pipeline, Stage};
use crate::scan::Kind;

/// A stage, and the pipe by which the data came to it.
pub struct Link<'a> {
    /// The lines and arrow that go before the name.
    pub lead: String,
    pub node: Node<'a>,
    pub input: Option<&'a Pipe>,
}

#[derive(Clone, Copy)]
pub enum Node<'a> {
    Stage(&'a Stage),
    /// A stage that has an earlier row, where branches join.
    Again(&'a Stage),
    /// The other end of a pipe to itself, in a process that has no other pipe.
    Itself,
    /// An end that no visible process holds, and that is not known to be closed.
    Unseen,
    Closed,
}

struct Walk<'a> {
    stages: BTreeMap<Pid, &'a Stage>,
    /// Of the stages that have no row yet.
    outputs: BTreeMap<Pid, Vec<&'a Pipe>>,
    pipes_shown: BTreeSet<*const Pipe>,
    links: Vec<Link<'a>>,
}

/// A row that is still to come.
struct Step<'a> {
    pipe: &'a Pipe,
    reader: Option<Pid>,
    lead: String,
    /// What the rows below it begin with.
    indent: String,
}

/// Workers' pipes between the same two stages are drawn as one: the busiest, with the sum of the traffic.
pub fn join_workers_pipes(pipeline: &Pipeline) -> Pipeline {
    let workers = pipeline.stages.iter().filter(|stage| stage.workers > 1);
    let workers = BTreeSet::from_iter(workers.map(|stage| stage.pid));
    let mut joined = pipeline.clone();
    let (mut theirs, others): (Vec<_>, _) =
        (joined.pipes.into_iter()).partition(|pipe| pipe.users().any(|pid| workers.contains(&pid)));
    // Forked workers inherit the ends by which the parent watches their elders.
    if !theirs.iter().all(Pipe::is_loop) {
        theirs.retain(|pipe| !pipe.is_loop());
    }
    theirs.sort_by_key(|pipe| {
        (
            pipe.writers.clone(),
            pipe.readers.clone(),
            Reverse(pipe.bytes),
        )
    });
    theirs.dedup_by(|pipe, sum| {
        let is_like = (pipe.sides(), pipe.kind) == (sum.sides(), sum.kind);
        if is_like {
            sum.bytes = sum.bytes.zip(pipe.bytes).map(|(a, b)| a + b);
            let rates = sum.bytes_per_second.zip(pipe.bytes_per_second);
            sum.bytes_per_second = rates.map(|(a, b)| a + b);
        }
        is_like
    });
    joined.pipes = [theirs, others].concat();
    joined
}

pub fn links(pipeline: &Pipeline) -> Vec<Link<'_>> {
    // A program's pipe to itself wakes its event loop, and is no branch.
    let pipes = Vec::from_iter(pipeline.pipes.iter().filter(|pipe| !pipe.is_to_itself()));
    if pipes.is_empty() {
        return pipes_to_itself(pipeline);
    }
    let pids = || pipeline.stages.iter().map(|stage| stage.pid);
    let mut walk = Walk {
        stages: pids().zip(&pipeline.stages).collect(),
        outputs: pids().map(|pid| (pid, Vec::new())).collect(),
        pipes_shown: BTreeSet::new(),
        links: Vec::new(),
    };
    for &pipe in &pipes {
        pipe.writers
            .iter()
            .for_each(|&pid| walk.outputs.entry(pid).or_default().push(pipe));
    }

    for pipe in pipes.iter().filter(|pipe| pipe.writers.is_empty()) {
        walk.start(absent(pipe.has_writer), &[pipe]);
    }
    // Sources first. What is left after them is in a cycle, which starts at its oldest process.
    let fed = BTreeSet::from_iter(pipes.iter().flat_map(|pipe| &pipe.readers));
    for pid in pids().filter(|pid| !fed.contains(pid)).chain(pids()) {
        if let Some(outputs) = walk.outputs.remove(&pid) {
            walk.start(Node::Stage(walk.stages[&pid]), &outputs);
        }
    }
    walk.links
}

/// Only bsdpipes are worth a row, since nothing else is known of Linux's.
fn pipes_to_itself(pipeline: &Pipeline) -> Vec<Link<'_>> {
    let link = |lead: &str, node, input| Link {
        lead: lead.into(),
        node,
        input,
    };
    let ours = pipeline
        .pipes
        .iter()
        .filter(|pipe| pipe.kind == Kind::Bsdpipe);
    let mut links = Vec::from_iter(ours.map(|pipe| link("  ", Node::Itself, Some(pipe))));
    if !links.is_empty() {
        links.insert(0, link("", Node::Stage(&pipeline.stages[0]), None));
    }
    links
}

fn absent(is_open: Option<bool>) -> Node<'static> {
    if is_open == Some(false) {
        Node::Closed
    } else {
        Node::Unseen
    }
}

impl<'a> Walk<'a> {
    /// Adds `source`, and everything downstream of it that has no row yet.
    fn start(&mut self, source: Node<'a>, outputs: &[&'a Pipe]) {
        self.links.push(Link {
            lead: String::new(),
            node: source,
            input: None,
        });
        let mut pending = self.steps(outputs, "");
        while let Some(step) = pending.pop() {
            let (pipe, reader) = (step.pipe, step.reader);
            let node = match reader.map(|pid| (self.stages[&pid], self.outputs.remove(&pid))) {
                Some((stage, Some(outputs))) => {
                    pending.extend(self.steps(&outputs, &step.indent));
                    Node::Stage(stage)
                }
                Some((stage, None)) => Node::Again(stage),
                None => absent(pipe.has_reader),
            };
            self.links.push(Link {
                lead: step.lead,
                node,
                input: Some(pipe),
            });
        }
    }

    /// A step for each reader of `outputs`, the last first.
    fn steps(&mut self, outputs: &[&'a Pipe], indent: &str) -> Vec<Step<'a>> {
        let mut branches = Vec::new();
        for &pipe in outputs {
            branches.push((pipe, pipe.readers.first().copied()));
            // Listing every reader under every writer would square the rows of a jobserver.
            if self.pipes_shown.insert(pipe) {
                branches.extend(pipe.readers.iter().skip(1).map(|&pid| (pipe, Some(pid))));
            }
        }
        let count = branches.len();
        let step = |(from_last, (pipe, reader))| {
            let (lead, below) = match (count, from_last) {
                (1, _) => ("→ ", ""),
                (_, 0) => ("└→ ", "   "),
                _ => ("├→ ", "│  "),
            };
            Step {
                pipe,
                reader,
                lead: format!("{indent}{lead}"),
                indent: format!("{indent}{below}"),
            }
        };
        branches.into_iter().rev().enumerate().map(step).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::slice::from_ref as one;

    use super::*;
    use crate::fixture::{FULL, Fixture, LINUX, SILENT};

    fn drawn(fixture: Fixture) -> Vec<String> {
        let row = |link: Link<'_>| match link.node {
            Node::Stage(stage) => format!("{}{}", link.lead, stage.pid),
            Node::Again(stage) => format!("{}{} again", link.lead, stage.pid),
            Node::Itself => format!("{}itself", link.lead),
            Node::Unseen => format!("{}unseen", link.lead),
            Node::Closed => format!("{}closed", link.lead),
        };
        links(&fixture.report().pipelines[0])
            .into_iter()
            .map(row)
            .collect()
    }

    fn joined(pairs: &[(u32, u32)]) -> Fixture {
        let pipes = pairs.iter().map(|(from, to)| (one(from), one(to), FULL));
        Fixture::of(&Vec::from_iter(pipes))
    }

    #[test]
    fn a_chain_follows_the_data_and_not_the_process_ids() {
        assert_eq!(drawn(joined(&[(1, 2), (3, 1)])), ["3", "→ 1", "→ 2"]);
    }

    #[test]
    fn branches_are_indented_and_may_join() {
        let rows = drawn(joined(&[(1, 2), (2, 3), (2, 4), (3, 5), (4, 5)]));
        assert_eq!(rows, ["1", "→ 2", "├→ 3", "│  → 5", "└→ 4", "   → 5 again"]);
    }

    #[test]
    fn a_cycle_ends() {
        assert_eq!(drawn(joined(&[(1, 2), (2, 1)])), ["1", "→ 2", "→ 1 again"]);
    }

    #[test]
    fn a_pipe_to_itself_is_no_branch() {
        assert_eq!(
            drawn(joined(&[(1, 2), (2, 2), (2, 3)])),
            ["1", "→ 2", "→ 3"]
        );
        assert_eq!(drawn(joined(&[(1, 1)])), ["1", "  itself"]);
        assert!(drawn(Fixture::of(&[(&[1], &[1], LINUX)])).is_empty());
    }

    #[test]
    fn a_missing_end_has_a_row() {
        let mut closed = FULL;
        closed.has_writer = false;
        let fixture = Fixture::of(&[(&[], &[1], closed), (&[1], &[], FULL)]);
        assert_eq!(drawn(fixture), ["closed", "→ 1", "→ unseen"]);
    }

    #[test]
    fn rows_grow_only_in_step_with_the_processes() {
        let chain: Vec<_> = (1..=1000).map(|pid| (pid, pid + 1)).collect();
        assert_eq!(drawn(joined(&chain)).len(), 1001);
        let all: Vec<_> = (1..=100).collect();
        assert_eq!(drawn(Fixture::of(&[(&all, &all, SILENT)])).len(), 200);
    }
}
