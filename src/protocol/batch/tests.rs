use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;

const NOW: Timestamp = Timestamp(1000);
const CODECS: [Codec; 5] = [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];

fn rules() -> BatchRules {
    BatchRules {
        max_bytes: 1 << 20,
        codec: None,
        levels: CompressionLevels::default(),
        needs_keys: false,
        timestamp_type: TimestampType::CreateTime,
        max_past_ms: i64::MAX,
        max_future_ms: 500,
    }
}

fn sample(codec: Codec) -> Batch {
    let plain = Batch::of(&[(10, b"one"), (30, b"two"), (20, &[7; 300])]);
    BatchRules { codec: Some(codec), ..rules() }.admit(plain, NOW).unwrap()
}

fn with_body(mut batch: Batch, body: Vec<u8>) -> Batch {
    batch.body = body.into();
    batch.seal();
    batch
}

fn on_the_wire(batch: &Batch) -> Vec<u8> {
    [&batch.header.0[..], &batch.body].concat()
}

#[test]
fn a_good_batch_is_admitted_without_a_copy() {
    for codec in CODECS {
        let sent = Bytes::from(on_the_wire(&sample(codec)));
        let admitted = rules().admit(Batch::from_produce(sent.clone()).unwrap(), NOW).unwrap();
        assert_eq!(admitted.header.codec(), Ok(codec));
        assert_eq!(on_the_wire(&admitted), sent);
        assert_eq!(admitted.body.as_ptr(), sent[HEADER_BYTES..].as_ptr());
    }
}

#[test]
fn times_are_found_inside_every_codec() {
    for batch in CODECS.map(sample) {
        assert_eq!(
            batch.first_at_or_after(Offset(0), Timestamp(10)),
            Ok(Some((Offset(0), Timestamp(10))))
        );
        assert_eq!(
            batch.first_at_or_after(Offset(0), Timestamp(15)),
            Ok(Some((Offset(1), Timestamp(30))))
        );
        assert_eq!(batch.first_at_or_after(Offset(0), Timestamp(31)), Ok(None));
    }
}

#[test]
fn raw_snappy_is_read_too() {
    let raw = snap::raw::Encoder::new().compress_vec(&sample(Codec::None).body).unwrap();
    assert!(rules().admit(with_body(sample(Codec::Snappy), raw), NOW).is_ok());
}

#[test]
fn an_unset_max_timestamp_is_computed() {
    let mut batch = sample(Codec::None);
    batch.header.set_max_timestamp(Timestamp::NONE);
    batch.seal();
    assert_eq!(rules().admit(batch, NOW), Ok(sample(Codec::None)));
}

#[test]
fn log_append_time_replaces_every_time() {
    let rules = BatchRules { timestamp_type: TimestampType::LogAppendTime, ..rules() };
    let batch = rules.admit(sample(Codec::Lz4), NOW).unwrap();
    assert!(batch.is_intact());
    assert_eq!(batch.first_at_or_after(Offset(0), Timestamp(31)), Ok(Some((Offset(0), NOW))));
}

#[test]
fn topic_rules_are_enforced() {
    let batch = sample(Codec::None);
    let size = batch.size();
    let refusal = |rules: BatchRules| rules.admit(batch.clone(), NOW).unwrap_err();
    assert_eq!(
        refusal(BatchRules { max_bytes: size - 1, ..rules() }),
        BatchError::TooLarge { size, limit: size - 1 }
    );
    assert_eq!(
        refusal(BatchRules { needs_keys: true, ..rules() }),
        BatchError::Records((0..3).map(|index| (index, RecordFault::NullKey)).collect())
    );
    assert_eq!(
        refusal(BatchRules { max_past_ms: 989, ..rules() }),
        BatchError::Records(vec![(0, RecordFault::TimeOutOfRange(Timestamp(10)))])
    );
}

#[test]
fn expansion_is_capped() {
    let body = zstd::encode_all(std::io::Read::take(std::io::repeat(0), 200 << 20), 1).unwrap();
    let bomb = with_body(sample(Codec::Zstd), body);
    assert_eq!(rules().admit(bomb, NOW), Err(BatchError::ExpandsTooFar));
    assert!(rules().admit(sample(Codec::Zstd), NOW).is_ok());
}

#[test]
fn any_flipped_bit_outside_the_leader_epoch_is_refused() {
    let good = on_the_wire(&sample(Codec::None));
    for at in (0..good.len()).filter(|at| !(12..16).contains(at)) {
        let mut bad = good.clone();
        bad[at] ^= 0x10;
        let result = Batch::from_produce(bad.into()).and_then(|batch| rules().admit(batch, NOW));
        assert!(result.is_err(), "byte {at}");
    }
}

#[test]
fn damage_under_a_right_crc_is_refused_or_harmless() {
    for seed in 0..5000 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut batch = sample(CODECS[seed as usize % CODECS.len()]);
        let mut body = batch.body.to_vec();
        let at = random.random_range(0..body.len().min(40));
        match random.random_range(0..3) {
            0 => body[at] = random.random(),
            1 => body.truncate(at),
            _ => batch.header.0[random.random_range(21..HEADER_BYTES)] = random.random(),
        }
        if let Ok(admitted) = rules().admit(with_body(batch, body), NOW) {
            assert!(admitted.is_intact(), "seed {seed}");
            assert_eq!(admitted.header.record_count(), 3, "seed {seed}");
            assert!(admitted.first_at_or_after(Offset(0), NOW).is_ok(), "seed {seed}");
        }
    }
}

#[test]
fn a_higher_level_compresses_better() {
    let text =
        Vec::from_iter((0..5000).map(|number| (number * number % 977).to_string())).join(" ");
    for codec in [Codec::Gzip, Codec::Zstd] {
        let [low, high] = [(1, -5), (9, 19)].map(|(gzip, zstd)| {
            let levels = CompressionLevels { gzip: Some(gzip), zstd: Some(zstd) };
            let rules = BatchRules { codec: Some(codec), levels, ..rules() };
            rules.admit(Batch::of(&[(0, text.as_bytes())]), Timestamp(0)).unwrap().size()
        });
        assert!(high < low, "{codec:?}");
    }
}
