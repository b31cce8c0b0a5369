//! A stream of frames that arrives in pieces. The first byte chooses their size, and the kind of
//! frame.

use tokio::io::AsyncWriteExt;

use crate::protocol::wire::{Budget, FrameReader};

const MAX_FRAME_BYTES: usize = 100_000;

pub(super) fn run(input: &[u8]) {
    let Some((&choice, stream)) = input.split_first() else { return };
    // Zeros at the end let a short input complete a long frame.
    let stream = [stream, &vec![0; usize::from(choice >> 6) * 30_000]].concat();
    super::block_on(async {
        let (mut peer, socket) = tokio::io::duplex((1 << (choice & 15)).max(stream.len() / 50));
        let sent = stream.clone();
        tokio::spawn(async move { peer.write_all(&sent).await });
        let mut reader = FrameReader::new(socket, Budget::new(1 << 16), MAX_FRAME_BYTES);
        let (are_tokens, mut rest) = (choice & 16 != 0, &stream[..]);
        for _ in 0..100 {
            let frame = match are_tokens {
                true => reader.next_token().await.ok(),
                false => reader.next().await.ok().flatten(),
            };
            let expected = rest.split_first_chunk().and_then(|(size, after)| {
                let size = u32::from_be_bytes(*size) as usize;
                let is_allowed = size <= MAX_FRAME_BYTES && (size >= 8 || are_tokens);
                after.split_at_checked(size).filter(|_| is_allowed)
            });
            assert_eq!(frame.as_ref().map(|it| &it.bytes[..]), expected.map(|(body, _)| body));
            let Some((frame, (_, after))) = frame.zip(expected) else { return };
            assert_eq!(frame.lease.bytes(), frame.bytes.len());
            rest = after;
        }
    });
}
