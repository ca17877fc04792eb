"""HTTPS, judged by curl, OpenSSL and PyIceberg."""

import shutil
import signal
import socket
import ssl
import subprocess
from dataclasses import dataclass
from http.client import HTTPSConnection
from pathlib import Path

import pyarrow as pa
import pytest

from tests.support.accounts import ROOT_CREDENTIAL, WITH_AUTH
from tests.support.server import BINARY, WAIT_SECONDS, Server, clean_environment
from tests.support.tables import eventually


def run(*command, **env):
    options = {"capture_output": True, "text": True, "timeout": WAIT_SECONDS}
    return subprocess.run(command, env=clean_environment() | env, input="", **options)


@dataclass
class Identity:
    certificate: Path
    key: Path

    @property
    def flags(self):
        return ["--tls-cert", str(self.certificate), "--tls-key", str(self.key)]


def issue(folder, name, issuer=None):
    made = Identity(folder / f"{name}.pem", folder / f"{name}.key")
    command = ["openssl", "req", "-x509", "-nodes", "-subj", f"/CN={name}", "-newkey", "ec"]
    command += ["-pkeyopt", "ec_paramgen_curve:P-256", "-addext", "subjectAltName=IP:127.0.0.1"]
    command += ["-addext", "keyUsage=digitalSignature,keyCertSign"]
    command += ["-CA", issuer.certificate, "-CAkey", issuer.key] if issuer else []
    run(*command, "-keyout", made.key, "-out", made.certificate).check_returncode()
    return made


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tls")


@pytest.fixture(scope="module")
def authority(folder):
    return issue(folder, "authority")


@pytest.fixture(scope="module")
def secure(folder, authority):
    """Clients trust only the authority, so the server must send its chain."""
    middle = issue(folder, "middle", authority)
    own = issue(folder, "server", middle)
    own.certificate.write_text(own.certificate.read_text() + middle.certificate.read_text())
    running = Server(folder, [*own.flags, *WITH_AUTH]).start()
    yield running
    running.stop()


def test_pyiceberg_and_curl(secure, authority, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(authority.certificate))
    catalog = secure.catalog()
    catalog.create_namespace("shop")
    rows = pa.table({"id": range(30_000)})
    catalog.create_table("shop.orders", rows.schema, properties={"a": "b" * 99_999}).append(rows)
    assert catalog.load_table("shop.orders").scan().to_arrow() == rows

    url = f"{secure.url}/frazil/v1/namespaces/shop/tables/orders/rows"
    curl = ["curl", "--silent", "--fail", "--user", ROOT_CREDENTIAL, url]
    assert run(*curl).returncode == 60  # The issuer is unknown.
    assert len(run(*curl, "--cacert", authority.certificate).stdout.splitlines()) == len(rows)
    assert run("curl", f"http://127.0.0.1:{secure.port}/healthz").returncode != 0


def test_versions(secure):
    def speaks(version):
        offer = [f"-{version}", "-cipher", "ALL:@SECLEVEL=0"]
        return run("openssl", "s_client", "-connect", f"127.0.0.1:{secure.port}", *offer)

    assert [speaks(version).returncode for version in ("tls1_2", "tls1_3")] == [0, 0]
    for version in ("tls1", "tls1_1"):
        old = speaks(version)
        assert old.returncode != 0 and "written 0 bytes" not in old.stdout


def test_commands(secure, authority):
    command = [BINARY, "stream", "list", "--server", secure.url, "--credential", ROOT_CREDENTIAL]
    assert "certificate" in run(*command).stderr
    assert run(*command, "--ca-file", authority.certificate).returncode == 0
    variables = {"FRAZIL_LISTEN": f"0.0.0.0:{secure.port}", "FRAZIL_TLS_CERT_FILE": "any.pem"}
    assert run(BINARY, "health", **variables).stdout == "ready\n"


def test_a_renewed_certificate_is_taken_up_and_a_broken_one_is_not(start_server, tmp_path):
    used, renewed = issue(tmp_path, "used"), issue(tmp_path, "renewed")
    trust = ssl.create_default_context(cafile=used.certificate)
    trust.load_verify_locations(renewed.certificate)
    server = start_server(*used.flags)

    def name_on(connection):
        connection.request("GET", "/healthz")
        assert b"alive" in connection.getresponse().read()
        return connection.sock.getpeercert()["subject"][0][0][1]

    def connect():
        return HTTPSConnection("127.0.0.1", server.port, context=trust, timeout=WAIT_SECONDS)

    kept = connect()
    assert name_on(kept) == "used"
    shutil.copy(renewed.certificate, used.certificate)
    server.process.send_signal(signal.SIGHUP)
    eventually(lambda: "keeping the old certificate" in server.log)
    assert name_on(connect()) == "used"
    shutil.copy(renewed.key, used.key)
    server.process.send_signal(signal.SIGHUP)
    eventually(lambda: "read the TLS certificate again" in server.log)
    assert (name_on(connect()), name_on(kept)) == ("renewed", "used")


def test_a_handshake_that_never_ends_is_cut(start_server, authority):
    server = start_server(*authority.flags, "--client-seconds=1")
    with socket.create_connection(("127.0.0.1", server.port), WAIT_SECONDS) as connection:
        connection.sendall(b"\x16\x03\x01")
        assert connection.recv(100) == b""


def test_bad_files_are_named(authority, tmp_path):
    good, other, locked = authority, issue(tmp_path, "other"), tmp_path / "locked.key"
    run("openssl", "pkey", "-in", good.key, "-aes128", "-passout", "pass:hush", "-out", locked)
    for certificate, key, words in [
        (tmp_path / "absent", good.key, f"cannot read {tmp_path}/absent: No such file"),
        (good.certificate, tmp_path, "Is a directory"),
        (good.key, good.certificate, f"{good.key} holds no certificate"),
        (good.certificate, good.certificate, "holds no unencrypted private key"),
        (good.certificate, locked, f"{locked} holds no unencrypted private key"),
        (good.certificate, other.key, "do not match"),
        (good.certificate, good.key.read_text(), "expected the path of a file"),
        (good.certificate, "", "go together"),
    ]:
        variables = {"FRAZIL_TLS_CERT": str(certificate), "FRAZIL_TLS_KEY": str(key)}
        flags = ["--listen=127.0.0.1:0", "--data-dir", tmp_path / "data"]
        result = run(BINARY, "serve", *flags, **variables)
        assert result.returncode == 2 and words in result.stderr, result.stderr
        assert "PRIVATE KEY" not in result.stderr and not (tmp_path / "data").exists()
