"""An OAuth provider: it signs tokens, and publishes its keys in a file and over HTTP."""

import hmac
import json
import ssl
import threading
import time
from base64 import urlsafe_b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from harness.ports import HOST

from security.certificates import Key, ec_key, replace_file, rsa_key

ISSUER, AUDIENCE = "the-provider", "the-cluster"
RSA, EC = "rsa-key", "ec-key"


class Provider:
    def __init__(self, home: Path):
        home.mkdir(parents=True, exist_ok=True)
        self.file = home / "jwks.json"
        self._keys: dict[str, Key] = {}
        self.publish(RSA, rsa_key())
        self.publish(EC, ec_key())

    def publish(self, id: str, key: Key) -> None:
        self._keys[id] = key
        listed = [{"kid": id, "use": "sig"} | _jwk(key) for id, key in self._keys.items()]
        replace_file(self.file, json.dumps({"keys": listed}).encode())

    def token(
        self, id: str = RSA, key: Key | None = None, alg: str | None = None, **claims: Any
    ) -> str:
        """`key` signs in place of the published one. A claim of `None` is left out."""
        key = key or self._keys[id]
        alg = alg or _jwk(key)["alg"]
        now = int(time.time())
        usual = {"sub": "alice", "iss": ISSUER, "aud": AUDIENCE, "iat": now - 7200}
        claims = usual | {"exp": now + 3600} | claims
        parts = {"alg": alg, "kid": id}, {k: v for k, v in claims.items() if v is not None}
        signed = ".".join(_base64(json.dumps(each).encode()) for each in parts)
        return f"{signed}.{_base64(_sign(key, alg, signed.encode()))}"

    @contextmanager
    def serving(self, identity: Path | None = None) -> Iterator[str]:
        """Yields the URL of the keys. With the PEM file of an `identity`, it is an https: one."""
        handler = partial(_Handler, directory=str(self.file.parent))
        with ThreadingHTTPServer((HOST, 0), handler) as server:
            if identity:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(identity)
                server.socket = context.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, daemon=True).start()
            scheme = "https" if identity else "http"
            try:
                yield f"{scheme}://{HOST}:{server.server_port}/{self.file.name}"
            finally:
                server.shutdown()


class _Handler(SimpleHTTPRequestHandler):
    """`?to=URL` redirects there, and `?loop` to itself."""

    def do_GET(self) -> None:
        query = self.path.partition("?")[2]
        if not query:
            return super().do_GET()
        self.send_response(302)
        self.send_header("Location", self.path if query == "loop" else query.removeprefix("to="))
        self.end_headers()


def _base64(data: bytes) -> str:
    return urlsafe_b64encode(data).decode().rstrip("=")


def _jwk(key: Key) -> dict[str, str]:
    if isinstance(key, rsa.RSAPrivateKey):
        numbers = key.public_key().public_numbers()
        n, e = _base64(numbers.n.to_bytes(256)), _base64(numbers.e.to_bytes(3))
        return {"kty": "RSA", "alg": "RS256", "n": n, "e": e}
    point = key.public_key().public_numbers()
    x, y = _base64(point.x.to_bytes(32)), _base64(point.y.to_bytes(32))
    return {"kty": "EC", "alg": "ES256", "crv": "P-256", "x": x, "y": y}


def _sign(key: Key, alg: str, data: bytes) -> bytes:
    if alg == "none":
        return b""
    if alg == "HS256":
        # A broker that lets the token choose would take the public key for a shared secret.
        public = key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
        return hmac.digest(public, data, "sha256")
    if isinstance(key, rsa.RSAPrivateKey):
        return key.sign(data, padding.PKCS1v15(), hashes.SHA256())
    r, s = decode_dss_signature(key.sign(data, ec.ECDSA(hashes.SHA256())))
    return r.to_bytes(32) + s.to_bytes(32)
