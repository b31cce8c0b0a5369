//! Generates the salt and the iteration count with which an unknown user is challenged.
//!
//! SCRAM sends both before the client has proved anything. Without a convincing decoy, anyone could
//! find out which user names exist.
//!
//! Invariant: to someone without the key, a decoy looks like a stored user's challenge. Each admin
//! client writes salts in its own way, so a decoy takes the shape of a stored credential. Each
//! shape is chosen with the frequency that it has among the stored credentials.

use std::fmt;

use imbl::OrdMap;

use super::{Credential, Hash, ITERATIONS, OWN_SALT_BYTES};

/// The alphabets of salts that are text. A salt belongs to the first that has all its bytes.
const ALPHABETS: [&[u8]; 4] = [
    b"0123456789abcdef",
    b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ",
    b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_",
    b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ+/",
];
const BASE_36: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyz";

/// The secret from which all nodes of a cluster make the same decoys.
#[derive(Clone, PartialEq, prost::Message)]
#[prost(skip_debug)]
pub(crate) struct DecoyKey {
    #[prost(bytes, tag = "1")]
    secret: Vec<u8>,
}

impl DecoyKey {
    pub(crate) fn new(secret: &[u8]) -> Self {
        Self { secret: secret.to_vec() }
    }
}

impl fmt::Debug for DecoyKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[hidden]")
    }
}

/// What a challenge reveals about the tool that created a credential.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Shape {
    iterations: u32,
    salt: SaltForm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum SaltForm {
    /// A number of 130 bits in base 36, as Kafka's Java client writes it.
    Java,
    /// `alphabet` is an index into [`ALPHABETS`].
    Text {
        alphabet: u8,
        length: u16,
    },
    Binary {
        length: u16,
    },
}

/// How many stored credentials have each shape. Cloning is cheap.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Shapes(OrdMap<(Hash, Shape), u32>);

impl Shapes {
    pub(super) fn add(&mut self, hash: Hash, credential: &Credential) {
        *self.0.entry((hash, Shape::of(credential))).or_default() += 1;
    }

    pub(super) fn remove(&mut self, hash: Hash, credential: &Credential) {
        let key = (hash, Shape::of(credential));
        if let Some(count @ 2..) = self.0.remove(&key) {
            self.0.insert(key, count - 1);
        }
    }

    /// The salt and the iterations for `user`.
    pub(super) fn decoy(&self, key: &DecoyKey, hash: Hash, user: &str) -> (Vec<u8>, u32) {
        let seed = Hash::Sha256.hmac(&key.secret, user.as_bytes());
        // Weighted rendezvous hashing: a change of the stored users moves few names to another
        // shape. The draw leaves out `hash`, since one tool usually made both of a user's
        // credentials.
        let score = |shape: Shape, count: u32| {
            let bytes = random_bytes(&seed, &shape.label(), 4);
            let number = bytes.iter().fold(0.0, |sum, &byte| sum * 256.0 + f64::from(byte));
            let uniform = (number + 0.5) / 2_f64.powi(32);
            uniform.ln() / f64::from(count)
        };
        let stored = self.0.iter().filter(|((its_hash, _), _)| *its_hash == hash);
        let scored = stored.map(|(&(_, shape), &count)| (score(shape, count), shape));
        let best = scored.max_by(|a, b| a.0.total_cmp(&b.0));
        let shape = best.map_or(Shape::OWN, |(_, shape)| shape);

        // When a user's shape changes, the whole salt changes, as it does with a new password.
        let label = [hash.mechanism().name().as_bytes(), &shape.label()].concat();
        (shape.salt.write(|length| random_bytes(&seed, &label, length)), shape.iterations)
    }
}

impl Shape {
    /// The shape of the credentials that klamm creates itself.
    const OWN: Self = Self {
        iterations: *ITERATIONS.start(),
        salt: SaltForm::Binary { length: OWN_SALT_BYTES as u16 },
    };

    fn of(credential: &Credential) -> Self {
        Self { iterations: credential.iterations, salt: SaltForm::of(&credential.salt) }
    }

    /// The input to the generator for this shape. Every release must return the same bytes.
    /// Otherwise an upgrade would change the salts of unknown users only, and give them away.
    fn label(self) -> Vec<u8> {
        let (kind, length) = match self.salt {
            SaltForm::Java => (0, 0),
            SaltForm::Binary { length } => (1, length),
            SaltForm::Text { alphabet, length } => (2 + alphabet, length),
        };
        [&self.iterations.to_be_bytes()[..], &[kind], &length.to_be_bytes()].concat()
    }
}

impl SaltForm {
    fn of(salt: &[u8]) -> Self {
        let is_in = |alphabet: &[u8]| salt.iter().all(|byte| alphabet.contains(byte));
        let length = salt.len() as u16;
        match ALPHABETS.iter().position(|alphabet| is_in(alphabet)) {
            Some(1) if is_in(BASE_36) && (22..=26).contains(&length) => Self::Java,
            Some(index) => Self::Text { alphabet: index as u8, length },
            None => Self::Binary { length },
        }
    }

    fn write(self, random: impl Fn(usize) -> Vec<u8>) -> Vec<u8> {
        match self {
            Self::Java => {
                let mut number = random(17);
                number[0] &= 0b11;
                in_base_36(number)
            }
            Self::Text { alphabet, length } => {
                let alphabet = ALPHABETS[usize::from(alphabet)];
                // With one byte for each letter, the first letters would be noticeably more common.
                let letter =
                    |&pair| alphabet[usize::from(u16::from_be_bytes(pair)) % alphabet.len()];
                random(2 * usize::from(length)).as_chunks().0.iter().map(letter).collect()
            }
            Self::Binary { length } => random(length.into()),
        }
    }
}

/// `length` pseudorandom bytes, determined by `seed` and `label`.
fn random_bytes(seed: &[u8], label: &[u8], length: usize) -> Vec<u8> {
    let block = |number: u32| Hash::Sha256.hmac(seed, &[label, &number.to_be_bytes()].concat());
    (0..).flat_map(block).take(length).collect()
}

/// `number` has its most significant byte first.
fn in_base_36(mut number: Vec<u8>) -> Vec<u8> {
    let mut digits = Vec::new();
    while number.iter().any(|&byte| byte != 0) {
        let mut remainder = 0;
        for byte in &mut number {
            let part = remainder * 256 + usize::from(*byte);
            *byte = (part / 36) as u8;
            remainder = part % 36;
        }
        digits.push(BASE_36[remainder]);
    }
    digits.reverse();
    digits
}
