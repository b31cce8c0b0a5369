//! Fuzz targets for all that parses what a client, an operator or a disk gives. Each takes any
//! bytes, and panics if the code under test does or if it breaks a property.
//!
//! `scripts/fuzz` runs them under libFuzzer. The tests here replay the inputs in `corpus/`, one in
//! Base64 on each line, and seeded mutations of them.

mod batches;
mod frames;
#[cfg(libfuzzer)]
mod libfuzzer;
mod requests;
mod sasl;
mod schemas;
mod settings;
mod telemetry;

use std::cell::Cell;
use std::panic::catch_unwind;
use std::sync::Once;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::schema::Format;
use crate::security::fuzz as keys;
use crate::storage::tests::fuzz as stored;

type Target = fn(&[u8]);

/// With the number of mutations that a test tries.
const TARGETS: [(&str, Target, usize); 13] = [
    ("avro", |input| _ = schemas::run(Format::Avro, input), 2000),
    ("batches", batches::run, 2000),
    ("frames", frames::run, 1000),
    ("journal", |input| block_on(stored::damaged_journal(input)), 300),
    ("json-schema", |input| _ = schemas::run(Format::Json, input), 500),
    ("kerberos", |input| _ = keys::kerberos(input), 1000),
    ("keystore", |input| _ = keys::keystore(input), 1000),
    ("migration", |input| block_on(stored::migration(input)), 300),
    ("protobuf", |input| _ = schemas::run(Format::Protobuf, input), 300),
    ("requests", requests::run, 100),
    ("sasl", sasl::run, 500),
    ("settings", settings::run, 2000),
    ("telemetry", |input| _ = telemetry::run(input), 2000),
];

thread_local! {
    static PANICS: Cell<usize> = const { Cell::new(0) };
}

/// Runs `work` on this thread, on a clock that jumps ahead whenever every task waits. A panic in
/// any task counts, though tokio would swallow it.
fn block_on<T>(work: impl Future<Output = T>) -> T {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANICS.set(PANICS.get() + 1);
            usual(panic);
        }));
    });
    let (earlier, seed) = (PANICS.get(), tokio::runtime::RngSeed::from_bytes(&[]));
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).rng_seed(seed).build().unwrap();
    let outcome = runtime.block_on(work);
    assert_eq!(PANICS.get(), earlier, "a task has panicked");
    outcome
}

fn corpus(target: &str) -> Vec<Vec<u8>> {
    let path = format!("{}/src/testing/fuzz/corpus/{target}.txt", env!("CARGO_MANIFEST_DIR"));
    let text = std::fs::read_to_string(path).unwrap();
    text.lines().map(|line| BASE64_STANDARD.decode(line).unwrap()).collect()
}

fn mutated(corpus: &[Vec<u8>], random: &mut StdRng) -> Vec<u8> {
    let mut input = corpus.choose(random).unwrap().clone();
    for _ in 0..random.random_range(1..4) {
        let at = random.random_range(0..=input.len());
        let end = input.len().min(at + random.random_range(0..9));
        let other = corpus.choose(random).unwrap();
        let replacement = match random.random_range(0..4) {
            0 => vec![*[0, 1, 0x7f, 0x80, 0xff].choose(random).unwrap(); end - at],
            1 => (at..end).map(|_| random.random()).collect(),
            2 => Vec::new(),
            _ => other[random.random_range(0..=other.len())..].to_vec(),
        };
        input.splice(at..end, replacement);
    }
    input
}

#[test]
fn the_corpus_and_its_mutations_break_nothing() {
    let seed = std::env::var("FUZZ_SEED").map_or(0, |seed| seed.parse().unwrap());
    for (name, run, mutations) in TARGETS {
        let (corpus, mut random) = (corpus(name), StdRng::seed_from_u64(seed));
        assert!(corpus.len() >= 20, "the corpus of {name} is nearly empty");
        let more = (0..mutations).map(|_| mutated(&corpus, &mut random));
        for input in corpus.iter().cloned().chain(more) {
            let outcome = catch_unwind(|| run(&input));
            assert!(outcome.is_ok(), "{name} fails on {}", BASE64_STANDARD.encode(&input));
        }
    }
}

#[test]
fn the_corpora_of_keys_reach_past_the_first_check() {
    assert!(corpus("keystore").iter().any(|input| keys::keystore(input)));
    let accepted = corpus("kerberos").into_iter().filter(|input| keys::kerberos(input));
    let choices = std::collections::BTreeSet::from_iter(accepted.map(|input| input[0]));
    // Choice 8 is a forged signature, which must never be accepted.
    assert_eq!(Vec::from_iter(choices), [0, 1, 2, 3, 4, 5, 6, 7, 9]);
}
