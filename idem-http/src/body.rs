//! One body type for what passes through, what was buffered, and what the layer answers by itself.

use std::panic::resume_unwind;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use bytes::Bytes;
use http::HeaderMap;
use http_body::{Body as HttpBody, Frame, SizeHint};
use idem_engine::Room;
use pin_project_lite::pin_project;
use tokio::time::Instant;

use crate::reading::{Cut, Reading, Stop};
use crate::stream::{Part, Reader};

pin_project! {
    /// The body of a request or a response that has been through the layer.
    pub struct Body<B: HttpBody> {
        #[pin]
        kind: Kind<B>,
    }
}

pin_project! {
    #[project = KindProjection]
    enum Kind<B: HttpBody> {
        Passing { #[pin] body: B },
        // The second chunk is the one that passed a limit, which is not worth joining to the first.
        Held { chunks: [Bytes; 2], tail: Tail<B> },
        // The run is still reading it.
        Streaming { reader: Reader<Box<Body<B>>> },
    }
}

/// What follows the bytes that are held.
enum Tail<B: HttpBody> {
    End(Option<Box<HeaderMap>>),
    Unread(Pin<Box<B>>, Cut),
    /// `error` is `None` for a panic.
    Failed {
        error: Option<B::Error>,
        flushed: bool,
    },
}

/// A body that was read to its end.
pub(crate) struct Whole<'a> {
    pub(crate) data: &'a Bytes,
    pub(crate) trailers: Option<&'a HeaderMap>,
}

impl<B: HttpBody<Data = Bytes>> Body<B> {
    pub(crate) fn passing(body: B) -> Self {
        Self { kind: Kind::Passing { body } }
    }

    pub(crate) fn streaming(reader: Reader<Box<Self>>) -> Self {
        Self { kind: Kind::Streaming { reader } }
    }

    pub(crate) fn complete(data: Bytes, trailers: Option<HeaderMap>) -> Self {
        Self {
            kind: Kind::Held {
                chunks: [data, Bytes::new()],
                tail: Tail::End(trailers.map(Box::new)),
            },
        }
    }

    /// Reads as far as `reading` allows. Nothing is lost: the result yields all that `body` would have.
    ///
    /// `on_data` sees each part that is read.
    pub(crate) async fn buffer(
        body: B,
        reading: Reading<impl FnOnce() -> Instant, impl Fn() -> Option<Room>>,
        on_data: impl FnMut(&[u8]),
    ) -> Self {
        if body.size_hint().lower() > reading.limit as u64 {
            return Self::passing(body);
        }
        let mut body = Box::pin(body);
        let (chunks, stop) = reading.read(body.as_mut(), on_data).await;
        let tail = match stop {
            Stop::End(trailers) => Tail::End(trailers),
            Stop::Failed(error) => Tail::Failed { error, flushed: false },
            Stop::Early(cut) => Tail::Unread(body, cut),
        };
        Self { kind: Kind::Held { chunks, tail } }
    }

    /// What is left of a buffered body without the parts that `on_data` saw.
    pub(crate) fn unseen(mut self) -> Self {
        if let Kind::Held { chunks: [seen, _], .. } = &mut self.kind {
            // Emptied and not dropped: it holds the room in which the caller's copy is counted too.
            seen.clear();
        }
        self
    }

    pub(crate) fn whole(&self) -> Result<Whole<'_>, Cut> {
        match &self.kind {
            Kind::Held { chunks: [data, _], tail: Tail::End(trailers) } => {
                Ok(Whole { data, trailers: trailers.as_deref() })
            }
            Kind::Held { tail: Tail::Failed { .. }, .. } => Err(Cut::Failed),
            Kind::Held { tail: Tail::Unread(_, cut), .. } => Err(*cut),
            _ => Err(Cut::TooLong),
        }
    }
}

impl<B: HttpBody<Data = Bytes>> HttpBody for Body<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let (chunks, tail) = match self.as_mut().project().kind.project() {
            KindProjection::Passing { body } => return body.poll_frame(context),
            KindProjection::Held { chunks, tail } => (chunks, tail),
            KindProjection::Streaming { reader } => match ready!(reader.poll_part(context)) {
                Part::Data(data) => return Poll::Ready(Some(Ok(Frame::data(data)))),
                Part::End(rest) => {
                    let tail = Tail::Failed { error: None, flushed: false };
                    let cut_off = Self { kind: Kind::Held { chunks: Default::default(), tail } };
                    self.set(rest.map_or(cut_off, |rest| *rest));
                    return self.poll_frame(context);
                }
            },
        };
        if let Some(chunk) = chunks.iter_mut().find(|chunk| !chunk.is_empty()) {
            return Poll::Ready(Some(Ok(Frame::data(mem::take(chunk)))));
        }
        match tail {
            Tail::End(trailers) => {
                Poll::Ready(trailers.take().map(|trailers| Ok(Frame::trailers(*trailers))))
            }
            Tail::Unread(body, _) => body.as_mut().poll_frame(context),
            // A server that meets an error closes the connection, so let it send what came before.
            Tail::Failed { flushed: flushed @ false, .. } => {
                *flushed = true;
                context.waker().wake_by_ref();
                Poll::Pending
            }
            Tail::Failed { error, .. } => {
                let error =
                    error.take().unwrap_or_else(|| resume_unwind(Box::new("the body panicked")));
                *tail = Tail::End(None);
                Poll::Ready(Some(Err(error)))
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.kind {
            Kind::Passing { body } => body.is_end_stream(),
            Kind::Streaming { .. } => false,
            Kind::Held { chunks, tail } => {
                chunks.iter().all(Bytes::is_empty) && matches!(tail, Tail::End(None))
            }
        }
    }

    fn size_hint(&self) -> SizeHint {
        let (chunks, tail) = match &self.kind {
            Kind::Passing { body } => return body.size_hint(),
            Kind::Streaming { .. } => return SizeHint::new(),
            Kind::Held { chunks, tail } => (chunks, tail),
        };
        let held = chunks.iter().map(|chunk| chunk.len() as u64).sum();
        match tail {
            Tail::End(None) => SizeHint::with_exact(held),
            // An exact length would make HTTP/1 drop the trailers, or hide the failure.
            _ => {
                let mut hint = SizeHint::new();
                hint.set_lower(held);
                hint
            }
        }
    }
}

impl<B: HttpBody<Data = Bytes>> From<Bytes> for Body<B> {
    fn from(data: Bytes) -> Self {
        Self::complete(data, None)
    }
}

/// An empty body, which some tower layers need in order to answer by themselves.
impl<B: HttpBody<Data = Bytes>> Default for Body<B> {
    fn default() -> Self {
        Bytes::new().into()
    }
}

impl<B: HttpBody> fmt::Debug for Body<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").finish_non_exhaustive()
    }
}
