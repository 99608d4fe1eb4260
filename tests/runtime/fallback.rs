use ravelin::runtime::{Backend, Choice, Stream, block_on};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::{Era, Scratch, eventually, json, text};

/// Runs `test` once with each of the ring's calls denied, to its thread and all that it starts.
fn with_ring_denied(test: impl Fn() + Sync) {
    for (call, errno) in [
        (libc::SYS_io_uring_setup, libc::EPERM),
        (libc::SYS_io_uring_setup, libc::ENOMEM),
        (libc::SYS_io_uring_enter, libc::EPERM),
    ] {
        let (deny, arch) = (
            SeccompAction::Errno(errno.cast_unsigned()),
            std::env::consts::ARCH.try_into().unwrap(),
        );
        let filter =
            SeccompFilter::new([(call, Vec::new())].into(), SeccompAction::Allow, deny, arch)
                .unwrap();
        let program = BpfProgram::try_from(filter).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                seccompiler::apply_filter(&program).unwrap();
                test();
            });
        });
    }
}

#[test]
fn auto_falls_back_and_asking_for_the_ring_is_an_error() {
    with_ring_denied(|| {
        let selection = Backend::select(Choice::Auto).unwrap();
        assert_eq!(selection.backend, Backend::Poll);
        assert!(selection.fallback.is_some());
        assert!(Backend::select(Choice::Uring).unwrap_err().to_string().contains("--io poll"));
        let echoed = block_on(selection.backend, async {
            let (mut writer, mut reader) = Stream::pipe().unwrap();
            writer.write_u8(7).await.unwrap();
            reader.read_u8().await.unwrap()
        });
        assert_eq!(echoed.unwrap(), 7);
    });
}

#[test]
fn the_gateway_works_without_the_ring_and_status_says_so() {
    with_ring_denied(|| {
        let scratch = Scratch::new();
        let mock = scratch.mock("files", json!({}));
        let mut client = scratch.stdio(&["--io", "auto"], &mock).open(Era::Legacy);
        assert_eq!(text(&client.call("get_count", json!({}))), "1");
        let status = || scratch.run(&["status", "--format", "json"]).json().to_string();
        let status = eventually("a backend in the status", || {
            Some(status()).filter(|status| status.contains(r#""backend""#))
        });
        assert!(status.contains(r#""backend":"poll""#), "{status}");
    });
}
