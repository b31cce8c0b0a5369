"""Keys and certificates as Java's keytool and the usual scripts for Kafka make them."""

import subprocess
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

from security.certificates import STORE_PASSWORD, Identity, signed_by

SEQUENCE, BIT_STRING, VERSION, EXTENSIONS = 0x30, 0x03, 0xA0, 0xA3


def keytool(store: Path, line: str, kind: str = "JKS", password: str = STORE_PASSWORD) -> Path:
    options = ["-keystore", str(store), "-storetype", kind, "-storepass", password, "-noprompt"]
    command = ["keytool", "-J-XX:TieredStopAtLevel=1", *line.split(), *options]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return store


def generate(store: Path, key: str, kind: str = "JKS", key_password: str = STORE_PASSWORD) -> Path:
    """A store with one self-signed key, such as "EC -groupname secp256r1", for loopback."""
    own = f"-alias own -dname CN=broker -ext san=ip:127.0.0.1 -keypass {key_password}"
    return keytool(store, f"-genkeypair {own} -keyalg {key}", kind)


def version_one(signer: Identity, subject: str, days: int = 1) -> Identity:
    """What `openssl x509 -req` makes before OpenSSL 3.2: no version, and no extensions."""
    usual = signed_by(signer, subject, days)
    content, algorithm, _ = _members(usual.der())
    kept = [field for field in _members(content) if field[0] not in (VERSION, EXTENSIONS)]
    content = _encoded(SEQUENCE, b"".join(kept))
    assert isinstance(signer.key, ec.EllipticCurvePrivateKey)
    signature = _encoded(BIT_STRING, b"\0" + signer.key.sign(content, ec.ECDSA(hashes.SHA256())))
    made = x509.load_der_x509_certificate(_encoded(SEQUENCE, content + algorithm + signature))
    assert made.version == x509.Version.v1
    return Identity(usual.key, [made, *usual.chain[1:]])


def _encoded(tag: int, value: bytes) -> bytes:
    if len(value) < 0x80:
        return bytes([tag, len(value)]) + value
    length = len(value).to_bytes((len(value).bit_length() + 7) // 8)
    return bytes([tag, 0x80 + len(length)]) + length + value


def _extent(der: bytes) -> tuple[int, int]:
    """Where the first value begins and ends."""
    if der[1] < 0x80:
        return 2, 2 + der[1]
    start = 2 + der[1] - 0x80
    return start, start + int.from_bytes(der[2:start])


def _members(sequence: bytes) -> list[bytes]:
    rest, members = sequence[slice(*_extent(sequence))], []
    while rest:
        _, end = _extent(rest)
        members.append(rest[:end])
        rest = rest[end:]
    return members
