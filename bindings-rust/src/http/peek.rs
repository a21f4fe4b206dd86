//! Reading the start of a body, and leaving the whole of it for the caller.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use http_body::{Body, Frame, SizeHint};
use reqwest::{Response, ResponseBuilderExt};
use ritenta::Reply;

type Piece = reqwest::Result<Frame<<reqwest::Body as Body>::Data>>;

/// The pieces that were read, and then the rest of the body unless it has ended.
struct Rejoined {
    read: VecDeque<Piece>,
    rest: Option<reqwest::Body>,
    size: SizeHint,
}

impl Body for Rejoined {
    type Data = <reqwest::Body as Body>::Data;
    type Error = reqwest::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Piece>> {
        self.size = SizeHint::new();
        match (self.read.pop_front(), &mut self.rest) {
            (None, Some(rest)) => Pin::new(rest).poll_frame(context),
            (piece, _) => Poll::Ready(piece),
        }
    }

    fn size_hint(&self) -> SizeHint {
        self.size
    }
}

/// Gives the response back as it was, with as much of its body as came within `limit` bytes and the core's time. The
/// flag says that the body broke off.
pub(super) async fn peek(response: Response, limit: usize) -> (Response, Vec<u8>, bool) {
    let address = http::Response::builder().url(response.url().clone());
    let (mut head, mut body) = http::Response::<reqwest::Body>::from(response).into_parts();
    head.extensions.extend(address.extensions_ref().cloned().unwrap_or_default());

    let (mut read, mut start, size) = (VecDeque::new(), Vec::new(), body.size_hint());
    let reading = async {
        while start.len() <= limit {
            let Some(piece) = poll_fn(|context| Pin::new(&mut body).poll_frame(context)).await else {
                return true;
            };
            start.extend(piece.iter().filter_map(Frame::data_ref).flatten());
            let is_broken = piece.is_err();
            read.push_back(piece);
            if is_broken {
                return true;
            }
        }
        false
    };
    let has_ended =
        tokio::time::timeout(Duration::from_micros(Reply::BODY_TIMEOUT), reading).await == Ok(true);
    let is_cut = read.back().is_some_and(Result::is_err);
    let body = reqwest::Body::wrap(Rejoined { read, rest: (!has_ended).then_some(body), size });
    (http::Response::from_parts(head, body).into(), start, is_cut)
}
