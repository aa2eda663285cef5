//! Reads a body into memory, within limits of size, time and room.

use std::future::poll_fn;
use std::mem;
use std::panic::AssertUnwindSafe;
use std::pin::{Pin, pin};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::poll_immediate;
use http::HeaderMap;
use http_body::{Body as HttpBody, Frame};
use idem_engine::{Room, UNCOUNTED_BYTES};
use tokio::time::{Instant, timeout_at};

pub(crate) struct Reading<Deadline, MakeRoom> {
    pub(crate) limit: usize,
    /// Called only if the body has to be waited for.
    pub(crate) deadline: Deadline,
    /// Called only once the body is long enough to count, whatever length it declared.
    pub(crate) room: MakeRoom,
    pub(crate) purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// Nothing has run yet, so without room it is refused.
    Request,
    /// It follows an effect, so without room it waits.
    Response,
    /// A response of which its first caller gets a copy, and which so counts twice.
    Stream,
}

/// Why reading ended.
pub(crate) enum Stop<E> {
    End(Option<Box<HeaderMap>>),
    /// `None` is a panic.
    Failed(Option<E>),
    Early(Cut),
}

/// Why a body was not read to its end.
#[derive(Clone, Copy)]
pub(crate) enum Cut {
    TooLong,
    TooSlow,
    NoRoom,
    Failed,
}

/// Whether a body is sure to be too short to count against memory.
pub(crate) fn is_short(body: &impl HttpBody) -> bool {
    body.size_hint().upper().is_some_and(|upper| upper <= UNCOUNTED_BYTES as u64)
}

impl<Deadline: FnOnce() -> Instant, MakeRoom: Fn() -> Option<Room>> Reading<Deadline, MakeRoom> {
    /// Gives what was read within the limit, and then the chunk that passed it, if any.
    pub(crate) async fn read<B: HttpBody<Data = Bytes>>(
        self,
        mut body: Pin<&mut B>,
        mut on_data: impl FnMut(&[u8]),
    ) -> ([Bytes; 2], Stop<B::Error>) {
        let Self { limit, deadline, room: make_room, purpose } = self;
        let mut room: Option<Room> = None;
        let most = body.size_hint().upper().map_or(limit, |upper| upper.min(limit as u64) as usize);
        let (mut data, mut excess) =
            (Joined { first: Bytes::new(), all: Vec::new(), most }, Bytes::new());
        let read = async {
            loop {
                let frame = poll_fn(|context| body.as_mut().poll_frame(context)).await;
                let chunk = match frame.map(|frame| frame.map(Frame::into_data)) {
                    None => return Stop::End(None),
                    Some(Err(error)) => return Stop::Failed(Some(error)),
                    Some(Ok(Err(trailers))) => {
                        return Stop::End(trailers.into_trailers().ok().map(Box::new));
                    }
                    Some(Ok(Ok(chunk))) => chunk,
                };
                let copies = if purpose == Purpose::Stream { 2 } else { 1 };
                let uncounted =
                    copies * (chunk.len() + if room.is_none() { data.len() } else { 0 });
                if room.is_none() && uncounted > UNCOUNTED_BYTES {
                    room = make_room();
                }
                let short_of_room =
                    room.as_mut().and_then(|room| (!room.add(uncounted)).then_some(room));
                if chunk.len() > limit - data.len() {
                    excess = chunk;
                    return Stop::Early(Cut::TooLong);
                }
                on_data(&chunk);
                data.push(chunk);
                match short_of_room {
                    Some(_) if purpose == Purpose::Request => return Stop::Early(Cut::NoRoom),
                    Some(room) if !body.is_end_stream() => Box::pin(room.wait()).await,
                    _ => {}
                }
            }
        };
        let stop = {
            let mut read = pin!(AssertUnwindSafe(read).catch_unwind());
            // Most bodies are all there, and need no timer.
            let ended = match poll_immediate(&mut read).await {
                Some(ended) => ended,
                None => Box::pin(timeout_at(deadline(), read))
                    .await
                    .unwrap_or(Ok(Stop::Early(Cut::TooSlow))),
            };
            ended.unwrap_or(Stop::Failed(None))
        };
        let mut chunks = [data.finish(), excess];
        // The room goes with the chunk that is sent last.
        if let Some((room, last)) = room.zip(chunks.iter_mut().rfind(|chunk| !chunk.is_empty())) {
            *last = room.attach_to(mem::take(last));
        }
        (chunks, stop)
    }
}

/// Joins chunks, with no copy if there is only one.
struct Joined {
    first: Bytes,
    all: Vec<u8>,
    /// It is only what the sender says, so it stops the doubling and reserves nothing.
    most: usize,
}

impl Joined {
    fn len(&self) -> usize {
        self.first.len() + self.all.len()
    }

    fn push(&mut self, chunk: Bytes) {
        let needed = self.len() + chunk.len();
        if self.len() == 0 {
            self.first = chunk;
        } else if !chunk.is_empty() {
            if needed > self.all.capacity() {
                self.all.reserve_exact(
                    needed.saturating_mul(2).min(self.most).max(needed) - self.all.len(),
                );
            }
            self.all.extend_from_slice(&mem::take(&mut self.first));
            self.all.extend_from_slice(&chunk);
        }
    }

    fn finish(mut self) -> Bytes {
        self.all.shrink_to_fit();
        if self.all.is_empty() { self.first } else { self.all.into() }
    }
}
