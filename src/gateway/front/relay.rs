//! Passes a request to the worker that owns its session, and the answer back.

use std::rc::Rc;

use bytes::Bytes;
use hyper::body::Body as _;
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_local;

use super::mcp::Call;
use super::refusal::Refused;
use super::worker::Worker;
use crate::transport::http::body::{Body, next_chunk};
use crate::transport::http::server::Response;

/// A body that can cross threads. Dropping it, or the wait for it, tells the owner that the client has gone.
enum Relayed {
    Whole(Bytes),
    /// Holds one piece, so a slow client is felt on the other side.
    Stream(mpsc::Receiver<Bytes>),
}

pub(super) async fn ask(worker: &Worker, owner: usize, call: Call) -> Response {
    let (reply, answer) = oneshot::channel();
    worker.front.on(owner, move |owner| {
        drop(spawn_local(answer_for_another(Rc::clone(owner), call, reply)))
    });
    let Ok(response) = answer.await else { return worker.refuse(Refused::Ended, None) };
    response.map(|body| match body {
        Relayed::Whole(bytes) => bytes.into(),
        Relayed::Stream(mut pieces) => Body::stream(move |cx| pieces.poll_recv(cx)),
    })
}

async fn answer_for_another(
    owner: Rc<Worker>,
    call: Call,
    mut reply: oneshot::Sender<http::Response<Relayed>>,
) {
    let session = owner.find_session(&call);
    let (head, mut body) = tokio::select! {
        biased;
        response = owner.answer(call, session) => response.into_parts(),
        () = reply.closed() => return,
    };
    if body.size_hint().exact().is_some() {
        let Ok(whole) = next_chunk(&mut body).await;
        let _ =
            reply.send(http::Response::from_parts(head, Relayed::Whole(whole.unwrap_or_default())));
        return;
    }
    let (sender, pieces) = mpsc::channel(1);
    let _ = reply.send(http::Response::from_parts(head, Relayed::Stream(pieces)));
    let copy = async {
        while let Ok(Some(piece)) = next_chunk(&mut body).await
            && sender.send(piece).await.is_ok()
        {}
    };
    tokio::select! { () = copy => (), () = sender.closed() => () }
}
