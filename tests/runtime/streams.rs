use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use ravelin::runtime::{Listener, Stream, aside, bind, connect, yield_now};
use ravelin::transport::lines::{Line, LineReader, LineWriter};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use crate::on_each_backend;

const MOMENT: Duration = Duration::from_millis(5);

async fn tcp_pair() -> (Stream, Stream) {
    let listener = Listener::new(bind(([127, 0, 0, 1], 0).into()).unwrap()).unwrap();
    let near = connect(listener.local_addr().unwrap()).await.unwrap();
    (near, Stream::from_tcp(listener.accept().await.unwrap().0).unwrap())
}

async fn pairs() -> [(Stream, Stream); 2] {
    [Stream::pipe().unwrap(), tcp_pair().await]
}

#[test]
fn writes_of_every_size_arrive_whole_and_in_order() {
    on_each_backend(async || {
        let sent: Vec<u8> = (0..6_000_000_u32).map(|n| (n % 251) as u8).collect();
        for (mut writer, mut reader) in pairs().await {
            let send = async {
                let (mut rest, mut sizes) =
                    (&sent[..], [1, 4096, 4097, 300, 16 << 10, 1 << 20, 7].into_iter().cycle());
                while !rest.is_empty() {
                    let piece = rest.split_off(..sizes.next().unwrap().min(rest.len())).unwrap();
                    writer.write_all(piece).await.unwrap();
                }
                writer.shutdown().await.unwrap();
                drop(writer);
            };
            let mut received = Vec::new();
            tokio::join!(send, reader.read_to_end(&mut received)).1.unwrap();
            assert!(received == sent);
        }
    });
}

#[test]
fn an_abandoned_read_loses_nothing() {
    on_each_backend(async || {
        for (mut writer, mut reader) in pairs().await {
            assert!(timeout(MOMENT, reader.read_u8()).await.is_err());
            writer.write_all(b"ab").await.unwrap();
            assert_eq!([reader.read_u8().await.unwrap(), reader.read_u8().await.unwrap()], *b"ab");
        }
    });
}

#[test]
fn dropping_a_stream_with_a_read_pending_sends_its_last_write_and_closes_it() {
    on_each_backend(async || {
        let (mut near, mut far) = tcp_pair().await;
        assert!(timeout(MOMENT, near.read_u8()).await.is_err());
        near.write_all(b"bye").await.unwrap();
        drop(near);
        let mut received = Vec::new();
        far.read_to_end(&mut received).await.unwrap();
        assert_eq!(received, b"bye");
    });
}

#[test]
fn hundreds_of_streams_that_wake_together_and_take_each_others_place_keep_their_own_bytes() {
    on_each_backend(async || {
        for round in 0..2 {
            let (mut writers, mut readers) = (Vec::new(), tokio::task::JoinSet::new());
            for number in 0..300 {
                let (writer, mut reader) = Stream::pipe().unwrap();
                readers.spawn_local(async move { (number, reader.read_u32().await.unwrap()) });
                writers.push((number, writer));
            }
            tokio::time::sleep(MOMENT).await;
            for (number, writer) in &mut writers {
                let bytes = u32::to_be_bytes(*number + round);
                assert_eq!(writer.try_write(&[std::io::IoSlice::new(&bytes)]).unwrap(), 4);
            }
            assert!(readers.join_all().await.iter().all(|(number, got)| *got == number + round));
        }
    });
}

#[test]
fn flushed_lines_keep_their_order_behind_one_that_did_not_fit() {
    on_each_backend(async || {
        let (near, mut far) = Stream::pipe().unwrap();
        let (writer, mut received) = (LineWriter::new(near), Vec::new());
        let sizes = [10, 300 << 10, 20, 17 << 10, 0, 40 << 10].into_iter().cycle();
        let lines: Vec<_> = sizes.zip(b'a'..=b'z').map(|(size, byte)| vec![byte; size]).collect();
        let send = async {
            for pair in lines.chunks(2) {
                pair.iter().for_each(|line| writer.send(line));
                writer.flush();
                yield_now().await;
            }
            writer.close();
        };
        tokio::join!(send, far.read_to_end(&mut received)).1.unwrap();
        assert!(received == [lines.join(&b'\n'), vec![b'\n']].concat());
    });
}

#[test]
fn a_sender_that_is_held_back_goes_on_when_another_one_flushes() {
    on_each_backend(async || {
        let (near, _far) = Stream::pipe().unwrap();
        let writer = LineWriter::new(near);
        (0..257).for_each(|_| writer.send(&[b'x'; 1023]));
        let mut drained = pin!(writer.drained());
        assert!(poll_fn(|cx| Poll::Ready(drained.as_mut().poll(cx))).await.is_pending());
        writer.flush();
        drained.await;
    });
}

#[test]
fn a_reset_is_an_error_after_the_bytes_that_came_before_it() {
    on_each_backend(async || {
        let listener = Listener::new(bind(([127, 0, 0, 1], 0).into()).unwrap()).unwrap();
        let mut near = connect(listener.local_addr().unwrap()).await.unwrap();
        let mut far = listener.accept().await.unwrap().0;
        assert!(timeout(MOMENT, near.read_u8()).await.is_err());
        std::io::Write::write_all(&mut far, b"half").unwrap();
        socket2::SockRef::from(&far).set_linger(Some(Duration::ZERO)).unwrap();
        drop(far);
        let mut received = Vec::new();
        let error = near.read_to_end(&mut received).await.unwrap_err();
        assert_eq!((error.kind(), &*received), (std::io::ErrorKind::ConnectionReset, &b"half"[..]));
    });
}

#[test]
fn a_port_cannot_be_bound_twice() {
    let first = bind(([127, 0, 0, 1], 0).into()).unwrap();
    assert_eq!(
        bind(first.local_addr().unwrap()).unwrap_err().kind(),
        std::io::ErrorKind::AddrInUse
    );
}

#[test]
fn a_writer_holds_back_its_sender_until_the_peer_reads() {
    on_each_backend(async || {
        let (near, far) = Stream::pipe().unwrap();
        let (writer, mut reader) = (LineWriter::new(near), LineReader::new(far, usize::MAX));
        writer.send(b"first");
        writer.send(&vec![b'x'; 4 << 20]);
        assert!(timeout(MOMENT, writer.drained()).await.is_err());
        let send = async {
            writer.drained().await;
            writer.send(b"last");
            writer.close();
            writer.closed().await;
        };
        let mut lengths = Vec::new();
        let receive = async {
            while reader.fill().await.unwrap() {
                while let Some(Line::Complete(line)) = reader.next_line() {
                    lengths.push(line.len());
                }
            }
        };
        tokio::join!(send, receive);
        assert_eq!(lengths, [5, 4 << 20, 4]);
    });
}

#[test]
fn a_writer_learns_that_its_peer_is_gone_whether_idle_or_blocked() {
    on_each_backend(async || {
        for backlog in [0, 4 << 20] {
            let (near, far) = Stream::pipe().unwrap();
            let writer = LineWriter::new(near);
            writer.send(&vec![b'x'; backlog]);
            yield_now().await;
            assert!(timeout(MOMENT, writer.closed()).await.is_err());
            drop(far);
            writer.closed().await;
            writer.drained().await;
        }
    });
}

#[test]
fn an_aborted_writer_closes_its_stream_with_lines_unwritten() {
    on_each_backend(async || {
        let (near, mut far) = Stream::pipe().unwrap();
        let writer = LineWriter::new(near);
        writer.send(&vec![b'x'; 4 << 20]);
        far.read_u8().await.unwrap();
        writer.abort();
        assert!(far.read_to_end(&mut Vec::new()).await.unwrap() < 1 << 20);
    });
}

#[test]
fn work_aside_runs_on_another_thread_and_survives_a_panic() {
    on_each_backend(async || {
        assert!(aside(|| panic!("a bug in the work")).await.is_err());
        assert_ne!(
            aside(|| std::thread::current().id()).await.unwrap(),
            std::thread::current().id()
        );
    });
}
