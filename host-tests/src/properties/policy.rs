// SPDX-License-Identifier: GPL-2.0

//! What the policy promises, whatever its constants are.

use crate::pipe::policy::*;
use proptest::prelude::*;

/// A length, of any order of magnitude that a call can have.
fn length() -> impl Strategy<Value = usize> {
    (0..=31u32).prop_flat_map(|order| 0..1usize << order)
}

prop_compose! {
    fn candidate()(left in length(), part in length(), capacity in length(), read_size in length(), room in length(), cross_cpu in any::<bool>()) -> Candidate {
        Candidate { left, contiguous: part.min(left), room: room.min(capacity), capacity, read_size, cross_cpu }
    }
}

/// Runs of equal waits, in sixteenths of a sleep's cost.
fn waits() -> impl Strategy<Value = Vec<usize>> {
    let run = (
        prop_oneof![0..40usize, 0..4000usize],
        prop_oneof![1..4usize, 1..400usize],
    );
    let expand = |(wait, count)| std::iter::repeat_n(wait, count);
    prop::collection::vec(run, 1..40)
        .prop_map(move |runs| runs.into_iter().flat_map(expand).collect())
}

/// Waits for `wait_ns` as `wait.rs` does, and gives the CPU time.
fn wait(account: &mut Spin, wait_ns: usize, cost_ns: usize) -> usize {
    let limit_ns = account.limit_ns(cost_ns);
    let (came, spun_ns) = (limit_ns != 0 && wait_ns <= limit_ns, wait_ns.min(limit_ns));
    *account = account.after_spin(spun_ns, came, cost_ns);
    if came {
        return spun_ns;
    }
    *account = account.after_sleep(wait_ns, cost_ns);
    spun_ns + cost_ns
}

/// A task that writes a request in equal calls, and then sleeps until it has an answer.
#[derive(Default)]
struct Client {
    streak: Streak,
    sleeps: usize,
    was_late: bool,
}

impl Client {
    /// Says whether the wake-up for the request's end was put off.
    fn request(&mut self, calls: usize, len: usize) -> bool {
        for index in 0..calls {
            self.was_late = self.streak.extend(Call {
                len,
                context_switches: [self.sleeps, 0],
                has_waited: false,
                went_quiet: index == 0 && self.was_late,
            });
        }
        self.sleeps += 1;
        self.was_late
    }
}

proptest! {
    #![proptest_config(super::seeded())]

    #[test]
    fn a_capacity_is_rounded_as_on_linux(bytes in length()) {
        let slots = slots_for(bytes).unwrap();
        prop_assert!(slots.is_power_of_two() && slots * PAGE_SIZE >= bytes);
        prop_assert!(slots == 1 || slots / 2 * PAGE_SIZE < bytes);
        prop_assert_eq!(slots_for((1 << 31) + 1 + bytes), None);
    }

    #[test]
    fn a_limit_gives_the_most_slots_within_it(bytes in length()) {
        let slots = slots_within(bytes);
        prop_assert!(slots.is_power_of_two() && 2 * slots * PAGE_SIZE > bytes);
        prop_assert!(slots == 1 || slots * PAGE_SIZE <= bytes);
    }

    #[test]
    fn a_write_joins_up_to_the_last_byte_of_a_page(end in 1..PAGE_SIZE) {
        prop_assert!(can_merge(end, 1) && can_merge(end, PAGE_SIZE - end));
        prop_assert!(!can_merge(end, PAGE_SIZE - end + 1) && !can_merge(end, 0) && !can_merge(0, end));
    }

    #[test]
    fn nothing_is_lent_to_a_reader_that_splices(write in candidate(), mindirect in length()) {
        let spliced = Candidate { read_size: 0, ..write };
        prop_assert!(goes_direct(spliced, mindirect + 1).is_err());
    }

    #[test]
    fn a_larger_write_never_turns_a_loan_down(write in candidate(), more in length(), mindirect in length()) {
        let larger = Candidate { left: write.left + more, ..write };
        prop_assert!(goes_direct(larger, mindirect).is_ok() || goes_direct(write, mindirect).is_err());
    }

    #[test]
    fn a_write_that_fits_is_never_lent(write in candidate(), mindirect in length()) {
        let fitting = Candidate { left: write.left.min(write.room), ..write };
        prop_assert!(goes_direct(fitting, mindirect + 1).is_err());
    }

    #[test]
    fn a_full_pipe_is_never_left_waiting(order in 0..18) {
        prop_assert!(!is_below_low_water(1usize << order, 1usize << order));
    }

    #[test]
    fn spinning_never_costs_much_more_than_sleeping(waits in waits(), cost_ns in 500..200_000usize) {
        let (mut account, mut spent_ns) = (Spin::default(), 0);
        for (count, sixteenths) in (1..).zip(waits) {
            spent_ns += wait(&mut account, sixteenths * cost_ns / 16, cost_ns);
            prop_assert!(spent_ns <= (count + 2) * cost_ns * 11 / 10);
        }
    }

    #[test]
    fn short_waits_come_to_be_spun_after_any_others(waits in waits(), cost_ns in 500..200_000usize) {
        let mut account = Spin::default();
        let waits = waits.into_iter().chain([1; 1000]);
        let spent_ns = waits.map(|sixteenths| wait(&mut account, sixteenths * cost_ns / 16, cost_ns));
        prop_assert_eq!(Vec::from_iter(spent_ns).pop(), Some(cost_ns / 16));
    }

    /// One that is so long that a late wake-up is lost in it may go on being batched.
    #[test]
    fn a_repeated_request_stops_being_delayed(calls in 1..2000usize, more in 0..1usize << 20) {
        let mut client = Client::default();
        let late = Vec::from_iter((0..12).map(|_| client.request(calls, STREAMING_CALL + more)));
        prop_assert!(!late[8..].contains(&true));
    }

    #[test]
    fn a_stream_comes_to_be_batched_after_any_requests(requests in prop::collection::vec(1..600usize, 0..5)) {
        let mut client = Client::default();
        for calls in requests {
            client.request(calls, STREAMING_CALL);
        }
        prop_assert!(client.request(10_000, STREAMING_CALL));
    }
}
