// SPDX-License-Identifier: GPL-2.0

//! The calls of 32-bit x86 programs, which have entries of their own.

use std::arch::asm;

use suite::{
    memory::READ_WRITE,
    prelude::*,
    takeover::{Maker, maker},
};

pub fn add(suite: &mut Suite) {
    cases!(suite.once: the_calls_work_for_32_bit_programs);
}

/// A system call of i386. The upper half of each register is set, as it must not count.
///
/// # Safety
///
/// The call may write only to a [`Mapping`].
unsafe fn call_32(number: i32, arguments: [usize; 5]) -> i32 {
    let [first, b, c, d, e] = arguments.map(|argument| argument | (1 << 40));
    let result;
    // SAFETY: The caller vouches for the memory. LLVM keeps `rbx` and `rbp`, so both are restored.
    unsafe {
        asm!(
            "xchg rbx, {first}", "push rbp", "xor ebp, ebp", "int 0x80", "pop rbp", "xchg rbx, {first}",
            first = inout(reg) first => _,
            inout("eax") number => result,
            in("rcx") b, in("rdx") c, in("rsi") d, in("rdi") e,
        )
    };
    result
}

fn the_calls_work_for_32_bit_programs() {
    let (pipe2, fcntl64, sendfile64, splice, tee, vmsplice) = (331, 221, 239, 313, 315, 316);
    module::set("takeover", "all");
    let low = Mapping::new(PAGE, READ_WRITE, libc::MAP_PRIVATE | libc::MAP_32BIT, None);
    // SAFETY: Each pointer below is into `low`.
    let call = |number, arguments| unsafe { call_32(number, arguments) };
    let new_pipe = || {
        assert_eq!(call(pipe2, [low.address(), 0, 0, 0, 0]), 0);
        [0, 4].map(|at| u32::from_ne_bytes(low.load(at..at + 4).try_into().unwrap()) as usize)
    };
    let ([from, to], [copy, copier]) = (new_pipe(), new_pipe());
    assert_eq!(
        call(fcntl64, [to, libc::F_SETPIPE_SZ as usize, MIB, 0, 0]),
        MIB as i32
    );

    let vector = [low.address() as u32 + 100, 3].map(u32::to_ne_bytes);
    low.store(0, vector.as_flattened());
    low.store(100, b"abc");
    let file = stream_file(2);
    assert_eq!(call(vmsplice, [to, low.address(), 1, 0, 0]), 3);
    assert_eq!(
        call(
            sendfile64,
            [to, file.as_raw_fd() as usize, low.address() + 200, 2, 0]
        ),
        2
    );
    assert_eq!(call(tee, [from, copier, 3, 0, 0]), 3);
    assert_eq!(call(splice, [from, 0, copier, 0, 5]), 5);

    let copy = pipe::open(&format!("/proc/self/fd/{copy}"), OFlag::O_RDONLY).unwrap();
    let mut seen = [0; 9];
    assert_eq!(
        (read(&copy, &mut seen), maker(copy)),
        (Ok(8), Maker::Takeover)
    );
    assert_eq!(seen[..8], [b"abcabc", stream::at(0, 2)].concat());
}
