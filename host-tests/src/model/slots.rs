// SPDX-License-Identifier: GPL-2.0

//! Each call takes effect at one instant, and leaves the slots as Linux's would.

use super::{
    history::{check_history, Call::*},
    *,
};

#[test]
fn a_write_joins_the_last_slot_as_a_reader_drains_it() {
    for read in [Read(1), Read(2), Read(9), SpliceOut(9)] {
        check_history(
            plain(),
            2,
            3,
            &[Write(1)],
            &[&[Write(1), Write(2)], &[read]],
        );
    }
}

#[test]
fn a_write_that_joins_and_goes_on_is_read_whole() {
    for read in [Read(1), Read(2), Read(9), SpliceOut(9)] {
        let tasks: [&[_]; 2] = [&[Write(PAGE + 1)], &[read, Read(9)]];
        check_history(plain(), 2, 2, &[Write(1)], &tasks);
    }
}

#[test]
fn joined_bytes_stay_with_their_slot() {
    let writes = [Write(1), Write(3), Write(1)];
    check_history(plain(), 4, 2, &[Write(2)], &[&writes, &[Read(1), Read(3)]]);
}

#[test]
fn a_write_in_pieces_is_seen_whole_or_not_at_all() {
    let piece = Read(pipe::policy::PIECE_SLOTS * PAGE);
    let looks: [&[_]; 5] = [
        &[Read(LARGE)],
        &[Queued],
        &[SpliceOut(LARGE)],
        &[Tee(LARGE)],
        &[piece, Read(LARGE)],
    ];
    for look in looks {
        check_history(cross_cpu(), TWO_PIECES, 2, &[], &[&[Write(LARGE)], look]);
    }
}

#[test]
fn a_write_partly_fits_while_a_reader_frees_room() {
    let tasks: [&[_]; 2] = [&[Write(4 * PAGE)], &[Read(PAGE), Read(4 * PAGE)]];
    check_history(plain(), 4, 3, &[Write(3 * PAGE)], &tasks);
}

#[test]
fn a_write_in_pieces_has_the_room_of_one_instant() {
    let tasks: [&[_]; 2] = [&[Write(2 * LARGE)], &[Read(PAGE), Read(PAGE)]];
    check_history(cross_cpu(), TWO_PIECES, 2, &[Write(PAGE)], &tasks);
}

#[test]
fn packets_keep_their_bounds() {
    let writes = [WritePackets(PAGE + 2), Write(1)];
    check_history(plain(), 4, 2, &[Write(1)], &[&writes, &[Read(2), Read(9)]]);
}

#[test]
fn a_write_that_faults_leaves_whole_slots() {
    for write in [
        WriteFaulting(0, 1),
        WriteFaulting(1, PAGE),
        WriteFaulting(PAGE + 2, 3),
    ] {
        check_history(
            plain(),
            4,
            2,
            &[Write(PAGE), Write(PAGE), Read(1)],
            &[&[write, Write(1)], &[Read(9)]],
        );
    }
    let tasks: [&[_]; 2] = [&[WriteFaulting(1, PAGE), Write(1)], &[Read(1)]];
    check_history(plain(), 4, 2, &[Write(1)], &tasks);
    let tasks: [&[_]; 2] = [&[WriteFaulting(LARGE - 1, 1)], &[Read(LARGE)]];
    check_history(cross_cpu(), TWO_PIECES, 2, &[], &tasks);
}

#[test]
fn a_read_that_faults_loses_nothing() {
    let tasks: [&[_]; 2] = [
        &[Write(1), Write(PAGE)],
        &[ReadFaulting(1, 8), ReadFaulting(3, 8)],
    ];
    check_history(plain(), 2, 2, &[Write(1)], &tasks);
}

#[test]
fn a_pipe_is_resized_under_both_sides() {
    for slots in [1, 4] {
        let tasks: [&[_]; 3] = [&[Write(PAGE + 1)], &[Read(2)], &[Resize(slots)]];
        check_history(plain(), 2, 1, &[Write(1)], &tasks);
    }
}

#[test]
fn two_first_writes_share_one_array_of_slots() {
    let slots = pipe::policy::DEFAULT_SLOTS;
    check_history(
        plain(),
        slots,
        1,
        &[],
        &[&[Write(1)], &[Write(2)], &[Read(9)]],
    );
}

#[test]
fn two_readers_share_a_write() {
    let tasks: [&[_]; 3] = [&[Write(PAGE + 1)], &[Read(2)], &[Read(PAGE)]];
    check_history(plain(), 2, 1, &[Write(1)], &tasks);
}

#[test]
fn spliced_pages_keep_their_place_among_bytes() {
    for (refers, read) in [(true, Read(9)), (false, Read(1)), (true, SpliceOut(9))] {
        let writes = [SpliceIn(PAGE + 1), Write(1)];
        check_history(
            World { refers, ..plain() },
            2,
            2,
            &[Write(1)],
            &[&writes, &[read]],
        );
    }
}

#[test]
fn a_slot_is_moved_or_shared_while_a_write_joins_it() {
    for splice in [Move(9), Move(1), Tee(9)] {
        let tasks: [&[_]; 2] = [&[Write(1), Swap, Write(1), Read(9)], &[splice]];
        check_history(plain(), 2, 2, &[Write(2)], &tasks);
    }
}

#[test]
fn two_pipes_are_spliced_in_both_directions_at_once() {
    for splice in [Move(9), Tee(9)] {
        let prologue = [Write(1), Swap, Write(2)];
        check_history(plain(), 2, 3, &prologue, &[&[splice], &[Swap, splice]]);
    }
}

#[test]
fn a_poll_agrees_with_small_calls() {
    let tasks: [&[_]; 2] = [&[Write(PAGE), IsWritable], &[Read(PAGE), IsReadable]];
    check_history(plain(), 2, 3, &[Write(PAGE)], &tasks);
}

#[test]
fn a_poll_shows_the_rest_of_a_write_that_has_been_partly_read() {
    check_history(
        plain(),
        2,
        2,
        &[Write(1)],
        &[&[Write(PAGE + 1)], &[Read(2), IsReadable]],
    );
}
