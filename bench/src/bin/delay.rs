//! `delay UPSTREAM MICROSECONDS`: a loopback proxy that makes each round trip that much longer.
//!
//! It uses threads, because Tokio's timers round up to a millisecond.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

fn main() -> Result<()> {
    let [_, upstream, micros] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("usage: delay UPSTREAM MICROSECONDS");
    };
    let delay = Duration::from_micros(micros.parse()?);
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("listening on {}", listener.local_addr()?);
    for client in listener.incoming() {
        let (client, server) = (client?, TcpStream::connect(upstream)?);
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let (mut from, mut to) = (server.try_clone()?, client.try_clone()?);
        spawn(move || io::copy(&mut from, &mut to));
        spawn(move || forward_late(client, server, delay));
    }
    Ok(())
}

/// Each chunk is timed from its own arrival, as on a long wire.
fn forward_late(mut from: TcpStream, mut to: TcpStream, delay: Duration) -> io::Result<()> {
    let (wire, arrivals) = mpsc::channel::<(Instant, Vec<u8>)>();
    spawn(move || {
        for (due, chunk) in arrivals {
            sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&chunk)?;
        }
        to.shutdown(Shutdown::Both)
    });
    let mut buffer = vec![0; 64 << 10];
    while let read @ 1.. = from.read(&mut buffer)? {
        wire.send((Instant::now() + delay, buffer[..read].to_vec())).map_err(io::Error::other)?;
    }
    Ok(())
}
