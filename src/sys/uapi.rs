// SPDX-License-Identifier: GPL-2.0

//! The bindings of `include/uapi/bsdpipe.h`.

pub(crate) use super::glue::{
    bsdpipe_pair, bsdpipe_pair_and_close, bsdpipe_record, bsdpipe_records, bsdpipe_splice,
    bsdpipe_vmsplice, BSDPIPE_BULK, BSDPIPE_FIONREAD as FIONREAD, BSDPIPE_GET_SIZE,
    BSDPIPE_MAX_RECORDS, BSDPIPE_PAIR, BSDPIPE_PAIR_AND_CLOSE, BSDPIPE_PER_BULK,
    BSDPIPE_PER_LAUNCHED, BSDPIPE_PER_LINUX, BSDPIPE_RECORDS, BSDPIPE_REFUSED, BSDPIPE_SET_SIZE,
    BSDPIPE_SPLICE, BSDPIPE_SPLICE_F_ALL as SPLICE_F_ALL,
    BSDPIPE_SPLICE_F_NONBLOCK as SPLICE_F_NONBLOCK, BSDPIPE_TEE, BSDPIPE_VMSPLICE, BSDPIPE_WATCH,
};
use kernel::transmute::{AsBytes, FromBytes};

// SAFETY: It holds integers only, so any bytes are a value.
unsafe impl FromBytes for bsdpipe_pair {}
// SAFETY: It holds integers only, so any bytes are a value.
unsafe impl FromBytes for bsdpipe_pair_and_close {}
// SAFETY: It holds integers only, so any bytes are a value.
unsafe impl FromBytes for bsdpipe_splice {}
// SAFETY: It holds integers only, so any bytes are a value.
unsafe impl FromBytes for bsdpipe_vmsplice {}
// SAFETY: It holds integers only, so any bytes are a value.
unsafe impl FromBytes for bsdpipe_records {}
// SAFETY: It holds integers only, with no padding between them.
unsafe impl AsBytes for bsdpipe_record {}
