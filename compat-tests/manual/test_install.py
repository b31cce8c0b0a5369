"""Each way to install gives a binary that runs the quick start, away from the checkout."""

import re
import subprocess
from configparser import ConfigParser

import pytest
from harness.broker import ROOT

from manual.reader import blocks, commands

pytestmark = pytest.mark.klamm_only


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    output(ROOT / "scripts/package", folder)
    return folder


def test_the_archive(reader, packages):
    output("tar", "-xzf", *packages.glob("*.tar.gz"), cwd=reader.home)
    [unpacked] = reader.home.iterdir()
    assert "Apache License" in (unpacked / "LICENSE").read_text()
    assert "librocksdb-sys" in (unpacked / "THIRD-PARTY.txt").read_text()
    reader.install(unpacked / "klamm")
    reader.follow_quick_start()


def test_the_debian_package(reader, packages):
    [package], root = packages.glob("*.deb"), reader.home
    assert re.search(r"libc6 \(>= .*libstdc", output("dpkg-deb", "--field", package, "Depends"))
    output("dpkg", "--extract", package, root)
    file = root / "lib/systemd/system/klamm.service"
    file.write_text(
        re.sub(" /etc/", f" {root}/etc/", file.read_text().replace("=/usr/", f"={root}/usr/"))
    )
    assert output("systemd-analyze", "verify", "--man=no", file, stderr=subprocess.STDOUT) == ""

    unit = ConfigParser()
    unit.read(file)
    reader.install(root / "usr/bin/klamm")
    (root / "state").mkdir()
    reader.follow_quick_start(unit["Service"]["ExecStart"], before="mount --bind state /var/lib")
    assert (root / "state" / unit["Service"]["StateDirectory"] / "db").is_dir()


@pytest.mark.full_only
@pytest.mark.timeout(7200)
@pytest.mark.parametrize("way", ["--git", "--path"])
def test_cargo_install(reader, tmp_path, way):
    """This takes what is committed, and builds all of it anew."""
    [block] = (
        each for each in blocks("docs/install.md") if f"cargo install --locked {way}" in each
    )
    output("git", "clone", "--quiet", ROOT, tmp_path / "clone")
    script = "\n".join(commands(block)).replace("URL", ROOT.as_uri())
    script = f"export CARGO_INSTALL_ROOT={tmp_path}/cargo TMPDIR={tmp_path}\n{script}"
    output("bash", "-ec", script, cwd=tmp_path / "clone" if way == "--path" else reader.home)
    reader.install(tmp_path / "cargo/bin/klamm")
    reader.follow_quick_start()
