//! Bodies to send, and reading a whole body within a limit.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt as _;
use hyper::body::{Frame, SizeHint};

type Source = dyn FnMut(&mut Context<'_>) -> Poll<Option<Bytes>>;

/// A body that is either complete or produced piece by piece.
#[derive(Default)]
pub struct Body {
    whole: Bytes,
    source: Option<Box<Source>>,
}

impl Body {
    /// Sends each piece as soon as `source` gives it. `source` is dropped when the peer goes away.
    pub fn stream(source: impl FnMut(&mut Context<'_>) -> Poll<Option<Bytes>> + 'static) -> Self {
        Self { whole: Bytes::new(), source: Some(Box::new(source)) }
    }
}

impl<T: Into<Bytes>> From<T> for Body {
    fn from(whole: T) -> Self {
        Self { whole: whole.into(), source: None }
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let piece = match &mut self.source {
            Some(source) => source(cx),
            None => {
                Poll::Ready(Some(std::mem::take(&mut self.whole)).filter(|whole| !whole.is_empty()))
            }
        };
        piece.map(|piece| piece.map(|piece| Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.source.is_none() && self.whole.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        if self.source.is_some() {
            SizeHint::new()
        } else {
            SizeHint::with_exact(self.whole.len() as u64)
        }
    }
}

#[derive(Debug)]
pub(super) enum ReadError<E> {
    TooLarge,
    Broken(E),
}

/// The next piece of `body`, or `None` at its end.
pub async fn next_chunk<B>(body: &mut B) -> Result<Option<Bytes>, B::Error>
where
    B: hyper::body::Body<Data = Bytes> + Unpin,
{
    while !body.is_end_stream()
        && let Some(frame) = body.frame().await
    {
        if let Ok(chunk) = frame?.into_data() {
            return Ok(Some(chunk));
        }
    }
    Ok(None)
}

/// Reads all of `body`. One that arrives in a single piece is not copied. `make_room` is awaited
/// with the length so far before more is read.
pub(super) async fn read_to_end<B>(
    body: &mut B,
    limit: usize,
    mut make_room: impl AsyncFnMut(usize),
) -> Result<Bytes, ReadError<B::Error>>
where
    B: hyper::body::Body<Data = Bytes> + Unpin,
{
    /// A declared length is believed this far before its bytes have come.
    const RESERVED_BYTES: usize = 256 * 1024;

    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if declared > limit {
        return Err(ReadError::TooLarge);
    }
    let mut whole = BytesMut::new();
    while let Some(chunk) = next_chunk(body).await.map_err(ReadError::Broken)? {
        if whole.len() + chunk.len() > limit {
            return Err(ReadError::TooLarge);
        }
        if whole.is_empty() {
            if body.is_end_stream() {
                return Ok(chunk);
            }
            whole.reserve(declared.min(RESERVED_BYTES));
        }
        whole.extend_from_slice(&chunk);
        make_room(whole.len()).await;
    }
    Ok(whole.freeze())
}
