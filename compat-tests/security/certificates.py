"""A certificate authority, and its certificates in the files that brokers and clients read."""

import ipaddress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, pkcs12
from harness.ports import HOST

Key = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey
STORE_PASSWORD = "password-of-the-store"


def rsa_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(65537, 2048)


def ec_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


@dataclass(frozen=True)
class Identity:
    key: Key
    # Its own certificate, then those of the authorities below the root.
    chain: list[x509.Certificate]

    def key_pem(self, password: str | None = None) -> str:
        encryption = _encryption(password) if password else serialization.NoEncryption()
        return self.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, encryption).decode()

    def chain_pem(self) -> str:
        return "".join(each.public_bytes(Encoding.PEM).decode() for each in self.chain)

    def der(self) -> bytes:
        return self.chain[0].public_bytes(Encoding.DER)

    def pem(self, path: Path, password: str | None = None) -> Path:
        return replace_file(path, (self.key_pem(password) + self.chain_pem()).encode())

    def pkcs12(self, path: Path) -> Path:
        own, *rest = self.chain
        encryption = _encryption(STORE_PASSWORD)
        data = pkcs12.serialize_key_and_certificates(b"own", self.key, own, rest, encryption)
        return replace_file(path, data)


class Authority:
    """All authorities have the same name, so that only a signature tells them apart."""

    def __init__(self, home: Path):
        home.mkdir(parents=True, exist_ok=True)
        self.home = home
        self.root = _certify("CN=Authority", ec_key(), None, 3650, is_authority=True)
        self.pem = replace_file(home / "authority.pem", self.root.chain_pem().encode())

    def issue(
        self, subject: str, key: Key | None = None, days: int = 1, intermediate: bool = False
    ) -> Identity:
        """Good for a client, and for a server on loopback. With `days` below 0 it has expired."""
        if not intermediate:
            return _certify(subject, key or ec_key(), self.root, days)
        issuer = _certify("CN=Intermediate", ec_key(), self.root, is_authority=True)
        made = _certify(subject, key or ec_key(), issuer, days)
        return Identity(made.key, made.chain + issuer.chain)

    def issue_ahead(self, subject: str, start: datetime) -> Identity:
        """Not valid before `start`."""
        return _certify(subject, ec_key(), self.root, start=start)

    def client(self, subject: str, days: int = 1) -> Path:
        made = self.issue(subject, days=days)
        return made.pem(self.home / f"{made.chain[0].serial_number:x}.pem")

    def pkcs12(self) -> Path:
        """A trust store."""
        entries = [pkcs12.PKCS12Certificate(self.root.chain[0], b"authority")]
        data = pkcs12.serialize_java_truststore(entries, _encryption(STORE_PASSWORD))
        return replace_file(self.home / "authority.p12", data)


def self_signed(subject: str, days: int = 1) -> Identity:
    """Its certificate says that it is no authority."""
    return _certify(subject, ec_key(), None, days)


def signed_by(signer: Identity, subject: str, days: int = 1) -> Identity:
    made = _certify(subject, ec_key(), signer, days)
    return Identity(made.key, made.chain + signer.chain)


def sub_authority(signer: Identity, only_for: str | None = None) -> Identity:
    """With `only_for`, it may sign only for hosts of that domain."""
    made = _certify("CN=Intermediate", ec_key(), signer, is_authority=True, only_for=only_for)
    return Identity(made.key, made.chain + signer.chain)


def trust_store(path: Path, *entries: Identity) -> Path:
    return replace_file(path, "".join(each.chain_pem() for each in entries).encode())


def replace_file(path: Path, data: bytes) -> Path:
    """No reader sees half of it."""
    temporary = path.with_suffix(".new")
    temporary.write_bytes(data)
    return temporary.replace(path)


def _encryption(password: str) -> serialization.KeySerializationEncryption:
    return serialization.BestAvailableEncryption(password.encode())


def _certify(
    subject: str,
    key: Key,
    issuer: Identity | None,
    days: int = 1,
    is_authority: bool = False,
    start: datetime | None = None,
    only_for: str | None = None,
) -> Identity:
    name, now = x509.Name.from_rfc4514_string(subject), datetime.now(UTC)
    signer = issuer.key if issuer else key
    builder = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(issuer.chain[0].subject if issuer else name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(start or now - timedelta(days=7))
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.BasicConstraints(is_authority, None), critical=True)
    )
    if only_for:
        builder = builder.add_extension(x509.NameConstraints([x509.DNSName(only_for)], None), True)
    if not is_authority:
        hosts = [x509.IPAddress(ipaddress.ip_address(HOST))]
        builder = builder.add_extension(x509.SubjectAlternativeName(hosts), critical=False)
    return Identity(key, [builder.sign(signer, hashes.SHA256())])
