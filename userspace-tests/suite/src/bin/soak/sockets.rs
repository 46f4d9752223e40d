// SPDX-License-Identifier: GPL-2.0

//! Pairs of connected sockets, as a receiving end and a sending end.

use std::{
    net::{Ipv4Addr, TcpListener, TcpStream},
    os::unix::net::UnixStream,
};

use suite::prelude::*;

pub fn unix() -> (OwnedFd, OwnedFd) {
    let (receiver, sender) = UnixStream::pair().unwrap();
    (receiver.into(), sender.into())
}

pub fn tcp() -> (OwnedFd, OwnedFd) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let sender = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    (listener.accept().unwrap().0.into(), sender.into())
}
