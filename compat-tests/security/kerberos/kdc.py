"""MIT's key distribution centre (KDC) on loopback, with two realms. HOME trusts AWAY."""

import os
import subprocess
from pathlib import Path

from harness.calls import wait_until
from harness.ports import HOST, free_ports

from security.listeners import is_listening

HOME, AWAY = "HOME.TEST", "AWAY.TEST"
# Kerberos names a server by its host, and clients differ in what they make of an IP address.
SERVER_HOST = "localhost"
SERVICE = f"kafka/{SERVER_HOST}"
MODULE = "com.sun.security.auth.module.Krb5LoginModule required"
AES_256, AES_128 = "aes256-cts-hmac-sha1-96", "aes128-cts-hmac-sha1-96"
AES_SHA2 = "aes256-cts-hmac-sha384-192"

CONFIGURATION = """\
[libdefaults]
  default_realm = {HOME}
  dns_lookup_kdc = false
  dns_lookup_realm = false
  dns_uri_lookup = false
  dns_canonicalize_hostname = false
  rdns = false
  qualify_shortname = ""
  udp_preference_limit = 1
[domain_realm]
  {SERVER_HOST} = {HOME}
[kdcdefaults]
  kdc_listen = {address}
  kdc_tcp_listen = {address}
[dbmodules]
  db_module_dir = {plugins}
[logging]
  default = FILE:{home}/kdc.log
[realms]
"""
REALM = """\
  {realm} = {{
    kdc = {silent}
    kdc = {address}
    database_name = {home}/{realm}.db
    key_stash_file = {home}/{realm}.stash
  }}
"""


class Kdc:
    def __init__(self, home: Path):
        prepare = Path(__file__).parents[1] / "prepare"
        self._root = Path(subprocess.check_output([prepare], text=True).splitlines()[-1])
        self.home, self.conf = home, home / "krb5.conf"
        self._process: subprocess.Popen[bytes] | None = None
        # Nothing listens on the first KDC of each realm, so every client must try the second.
        self._port, silent = free_ports(2)
        (plugins,) = self._root.glob("usr/lib/*/krb5/plugins/kdb")
        parts = {"home": home, "address": f"{HOST}:{self._port}", "silent": f"{HOST}:{silent}"}
        realms = [REALM.format(realm=realm, **parts) for realm in (HOME, AWAY)]
        general = CONFIGURATION.format(HOME=HOME, SERVER_HOST=SERVER_HOST, plugins=plugins, **parts)
        home.mkdir(parents=True, exist_ok=True)
        self.conf.write_text(general + "".join(realms))
        for realm in HOME, AWAY:
            self._run("sbin/kdb5_util", "-r", realm, "create", "-s", "-P", "master")
            self.admin(f"addprinc -pw shared krbtgt/{HOME}@{AWAY}", realm)

    def __enter__(self) -> "Kdc":
        command = [str(self._root / "usr/sbin/krb5kdc"), "-n", "-r", HOME, "-r", AWAY]
        self._process = subprocess.Popen(command, env=self._env(), stderr=subprocess.DEVNULL)
        wait_until(lambda: is_listening(self._port), "the KDC", pause=0.02)
        return self

    def __exit__(self, *_: object) -> None:
        assert self._process
        self._process.kill()
        self._process.wait()

    def admin(self, command: str, realm: str = HOME) -> None:
        self._run("sbin/kadmin.local", "-r", realm, "-p", "admin", *command.split())

    def add(self, principal: str, keys: str = f"{AES_256},{AES_128}", options: str = "") -> Path:
        """Creates a principal that must pre-authenticate, and returns its keytab."""
        self.admin(f"addprinc -randkey {options} {principal}", _realm(principal))
        if not principal.startswith("kafka/"):
            self.admin(f"modprinc +requires_preauth {principal}", _realm(principal))
        return self.change_keys(principal, keys)

    def change_keys(self, principal: str, keys: str = AES_256) -> Path:
        """Adds the new keys to the principal's keytab."""
        self.admin(f"ktadd -k {self.keytab(principal)} -e {keys} {principal}", _realm(principal))
        return self.keytab(principal)

    def keytab(self, principal: str) -> Path:
        return self.home / f"{principal.replace('/', '_')}.keytab"

    def jaas(self, principal: str, keytab: Path | None = None) -> str:
        keytab = keytab or self.keytab(principal)
        return f'{MODULE} useKeyTab=true storeKey=true keyTab="{keytab}" principal="{principal}";'

    def kinit(self, principal: str) -> Path:
        """Returns a new ticket cache."""
        cache = self.keytab(principal).with_suffix(".cache")
        self._run("bin/kinit", "-k", "-t", self.keytab(principal), "-c", cache, principal)
        return cache

    def _env(self) -> dict[str, str]:
        return os.environ | {"KRB5_CONFIG": str(self.conf), "KRB5_KDC_PROFILE": str(self.conf)}

    def _run(self, program: str, *arguments: str | Path) -> None:
        command = [self._root / "usr" / program, *arguments]
        done = subprocess.run(command, env=self._env(), capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def _realm(principal: str) -> str:
    return principal.partition("@")[2] or HOME
