// SPDX-License-Identifier: GPL-2.0

//! One task's calls get Linux's answers.

use crate::{
    backend::World,
    model::{
        history::{check_history, Call, Call::*},
        PAGE,
    },
};
use proptest::{prelude::*, sample::select};

fn call() -> impl Strategy<Value = Call> {
    let len = || prop_oneof![3 => 1..=PAGE, 2 => 1..3 * PAGE, 1 => 1..20 * PAGE];
    let sized: Vec<fn(usize) -> Call> = vec![
        Write,
        Write,
        Write,
        WritePackets,
        Read,
        Read,
        SpliceIn,
        TakeSlots,
        Move,
        Tee,
    ];
    prop_oneof![
        10 => (select(sized), len()).prop_map(|(call, len)| call(len)),
        1 => (len(), len()).prop_map(|(len, unmapped)| WriteFaulting(len - 1, unmapped)),
        1 => (len(), len()).prop_map(|(len, unmapped)| ReadFaulting(len - 1, unmapped)),
        1 => (0..5).prop_map(|order| Resize(1usize << order)),
        3 => select(vec![Queued, IsReadable, IsWritable, Swap]),
    ]
}

proptest! {
    #![proptest_config(super::seeded())]

    #[test]
    fn any_calls_get_linuxs_answers(
        calls in prop::collection::vec(call(), 1..100),
        order in 0..5,
        refers: bool,
        cross_cpu: bool,
    ) {
        check_history(World { refers, cross_cpu, ..World::default() }, 1usize << order, 0, &calls, &[]);
    }
}
