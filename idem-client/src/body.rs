//! Reads ahead in a response's body, and puts the response back together.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use http::response::Parts;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use idem_core::Key;
use reqwest::{Response, ResponseBuilderExt, Url};
use tokio::time::{Sleep, sleep};

use crate::{CallError, Cause};

/// A response, with the start of its body or all of it in memory.
pub(crate) struct ReadAhead {
    url: Url,
    head: Parts,
    data: Vec<u8>,
    trailers: Option<HeaderMap>,
    unread: Option<reqwest::Body>,
}

impl ReadAhead {
    /// Reads until the body ends or more than `limit` bytes have come. A limit of 0 reads nothing.
    pub(crate) async fn read(response: Response, limit: usize) -> reqwest::Result<Self> {
        let url = response.url().clone();
        let (head, body) = http::Response::from(response).into_parts();
        let mut ahead = Self { url, head, data: Vec::new(), trailers: None, unread: Some(body) };
        while let Some(body) = &mut ahead.unread
            && limit > 0
            && ahead.data.len() <= limit
        {
            match body.frame().await.transpose()?.map(Frame::into_data) {
                Some(Ok(data)) => ahead.data.extend_from_slice(&data),
                Some(Err(frame)) => ahead.trailers = frame.into_trailers().ok(),
                None => ahead.unread = None,
            }
        }
        Ok(ahead)
    }

    /// The head and the body, if the body has ended.
    pub(crate) fn whole(&self) -> Option<(&Parts, &[u8])> {
        self.unread.is_none().then_some((&self.head, &self.data))
    }

    /// The response as it came. If the unread part fails or pauses too long, the error holds `key`.
    pub(crate) fn into_response(self, key: Key, longest_pause: Duration) -> Response {
        let Self { url, mut head, data, trailers, unread } = self;
        // reqwest takes the URL from a private extension, which only its builder can make.
        if let Some(extensions) = http::Response::builder().url(url).extensions_mut() {
            head.extensions.extend(std::mem::take(extensions));
        }
        let body =
            Rejoined { data: data.into(), unread, trailers, key, longest_pause, pause: None };
        http::Response::from_parts(head, reqwest::Body::wrap(body)).into()
    }
}

/// What was read ahead, and then the rest.
struct Rejoined {
    data: Bytes,
    unread: Option<reqwest::Body>,
    trailers: Option<HeaderMap>,
    key: Key,
    longest_pause: Duration,
    /// Runs only while the caller waits for the server, so a slow reader is no stall.
    pause: Option<Pin<Box<Sleep>>>,
}

impl Body for Rejoined {
    type Data = Bytes;
    type Error = CallError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, CallError>>> {
        let this = self.get_mut();
        if !this.data.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut this.data)))));
        }
        let Some(unread) = &mut this.unread else {
            return Poll::Ready(this.trailers.take().map(Frame::trailers).map(Ok));
        };
        let frame = match Pin::new(unread).poll_frame(cx) {
            Poll::Ready(frame) => frame.map(|frame| frame.map_err(Cause::from)),
            Poll::Pending => {
                let pause = this.pause.get_or_insert_with(|| Box::pin(sleep(this.longest_pause)));
                ready!(pause.as_mut().poll(cx));
                Some(Err(Cause::TimedOut))
            }
        };
        this.pause = None;
        let with_key = |cause| CallError::new(Some(this.key.clone()), cause);
        Poll::Ready(frame.map(|frame| frame.map_err(with_key)))
    }

    fn size_hint(&self) -> SizeHint {
        self.unread
            .as_ref()
            .map_or(Some(0), |unread| unread.size_hint().exact())
            .and_then(|unread| unread.checked_add(self.data.len() as u64))
            .map_or_else(SizeHint::new, SizeHint::with_exact)
    }
}
