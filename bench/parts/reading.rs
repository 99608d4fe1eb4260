//! The work that grows with a message's size.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput};
use ravelin::bench::sample::Payload;
use ravelin::detect::{Detector, Wanted};
use ravelin::frame::{OwnedFrame, Scanner, Surrogates};

use crate::{SIZES, exchanges};

const PAYLOADS: [Payload; 7] = [
    Payload::Prose,
    Payload::Code,
    Payload::Json,
    Payload::Escapes,
    Payload::NonLatin,
    Payload::Rows,
    Payload::Image,
];

/// Times `work` on results of each kind and size, made ready by `prepare`.
fn on_results<T>(
    criterion: &mut Criterion,
    name: &str,
    prepare: impl Fn(Vec<u8>) -> T,
    mut work: impl FnMut(&T),
) {
    let mut group = criterion.benchmark_group(name);
    for (payload, size) in
        PAYLOADS.into_iter().flat_map(|payload| SIZES.map(|size| (payload, size)))
    {
        let results: Vec<_> =
            exchanges(payload, size).into_iter().map(|(_, result)| prepare(result)).collect();
        let mut results = results.iter().cycle();
        group.throughput(Throughput::Bytes(size as u64));
        group.bench_function(BenchmarkId::new(format!("{payload:?}"), size), |bencher| {
            bencher.iter(|| work(results.next().unwrap()))
        });
    }
}

pub fn frame(criterion: &mut Criterion) {
    let mut scanner = Scanner::default();
    on_results(
        criterion,
        "frame",
        |bytes| bytes,
        |bytes| {
            black_box(scanner.scan(bytes, Surrogates::Replace).unwrap().root().len());
        },
    );
}

pub fn detect(criterion: &mut Criterion) {
    let (mut detector, mut findings) = (Detector::default(), Vec::new());
    let wanted = Wanted::SECRETS | Wanted::HIDDEN | Wanted::INJECTION | Wanted::ORDERS;
    on_results(
        criterion,
        "detect",
        |bytes| OwnedFrame::scan(bytes, Surrogates::Replace).unwrap(),
        |result| {
            findings.clear();
            result
                .root()
                .strings()
                .for_each(|(_, text)| detector.inspect(text, wanted, &mut findings));
            black_box(&findings);
        },
    );
}
