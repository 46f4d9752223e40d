// SPDX-License-Identifier: GPL-2.0

//! Sockets whose data lies in the same fragments each time, since a splice gives each fragment a slot.
//!
//! TCP's `send`, and a splice of a UNIX socket's linear data, copy into a page that belongs to the calling thread.
//! Where a copy is cut depends on what that page has held before, so each is made by a new thread.

use std::net::{Ipv4Addr, TcpListener, TcpStream};

use nix::sys::socket::{AddressFamily, SockFlag, SockType, setsockopt, socketpair, sockopt};
use suite::prelude::*;

use super::step::Socket;
use crate::calls::{Class, Descriptor};

/// A send of this much is one segment, and three fit in a new connection's window.
pub const TCP_SEGMENT: usize = 20_000;

pub fn in_a_new_thread<T: Send>(call: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(call).join().unwrap())
}

/// Two connected sockets. Neither waits, and a UNIX sender has room for all that a pipe can hold.
pub struct Connection {
    socket: Socket,
    pub receiver: Descriptor,
    pub sender: Descriptor,
}

impl Connection {
    pub fn new(socket: Socket) -> Self {
        let (receiver, sender) = match socket {
            Socket::Tcp => tcp(),
            Socket::UnixStream => unix(SockType::Stream),
            Socket::UnixMessages => unix(SockType::SeqPacket),
        };
        receiver.set_flags(OFlag::O_NONBLOCK);
        sender.set_flags(OFlag::O_NONBLOCK);
        Self {
            socket,
            receiver: Descriptor::new(receiver, Class::NoPipe),
            sender: Descriptor::new(sender, Class::NoPipe),
        }
    }

    /// Returns once the bytes have arrived.
    pub fn send(&self, bytes: &[u8]) {
        let send = || assert_eq!(write(&self.sender, bytes), Ok(bytes.len()));
        if self.socket != Socket::Tcp {
            return send();
        }
        let total = self.receiver.queued() + bytes.len();
        in_a_new_thread(send);
        wait_until("the segment arrives", || self.receiver.queued() == total);
    }
}

fn unix(kind: SockType) -> (OwnedFd, OwnedFd) {
    let ends = socketpair(AddressFamily::Unix, kind, None, SockFlag::empty()).unwrap();
    setsockopt(&ends.1, sockopt::SndBufForce, &(8 * MIB)).unwrap();
    ends
}

fn tcp() -> (OwnedFd, OwnedFd) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let sender = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    sender.set_nodelay(true).unwrap();
    let receiver = listener.accept().unwrap().0;
    // Closing then resets the connection, so that a long run does not fill the ports with TIME_WAIT.
    let at_once = libc::linger {
        l_onoff: 1,
        l_linger: 0,
    };
    setsockopt(&receiver, sockopt::Linger, &at_once).unwrap();
    (receiver.into(), sender.into())
}
