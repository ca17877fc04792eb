"""The image, the package and a fresh clone, each really built and installed. None uses build/."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg.catalog.rest import RestCatalog

from tests.support.accounts import TOKENS
from tests.support.paths import ROOT
from tests.support.readme import run_examples
from tests.support.server import LISTENING, WAIT_SECONDS, Session, clean_environment
from tests.support.tables import eventually

pytestmark = [pytest.mark.engines, pytest.mark.full]

ANY_PORT = "FRAZIL_LISTEN=127.0.0.1:0"
TOOLS = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "DEBIAN_FRONTEND": "noninteractive",
    "BUILDAH_ISOLATION": "chroot",
}


def run(*command, **options):
    result = subprocess.run(
        command, env=clean_environment() | TOOLS, capture_output=True, text=True, **options
    )
    assert result.returncode == 0, f"{command}:\n{result.stdout[-4000:]}\n{result.stderr[-4000:]}"
    return result.stdout.strip()


def innermost(pid):
    """The last of a chain of children, since Buildah passes no signal on."""
    tasks = Path(f"/proc/{pid}/task").iterdir()
    children = [child for task in tasks for child in (task / "children").read_text().split()]
    return innermost(int(children[0])) if children else pid


@contextmanager
def serving(log, *command):
    """Yields the port, and then expects a clean stop."""
    with open(log, "wb") as output:
        process = subprocess.Popen(
            command,
            cwd=log.parent,
            env=clean_environment() | TOOLS,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )

    def listening():
        assert process.poll() is None, log.read_text()
        return LISTENING.search(log.read_text())

    try:
        yield int(eventually(listening)[1])
        os.kill(innermost(process.pid), signal.SIGTERM)
        assert process.wait(WAIT_SECONDS) == 0 and "stopping" in log.read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="module")
def debian(tmp_path_factory):
    """A bare Debian 12, in a folder."""
    if os.geteuid() != 0:
        pytest.skip("debootstrap and chroot need root")
    root = tmp_path_factory.mktemp("debian") / "root"
    run("debootstrap", "--variant=minbase", "bookworm", root)
    yield root
    shutil.rmtree(root)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone") / "frazil"
    run("git", "clone", ROOT.as_uri(), folder)
    run(folder / "scripts/build")
    return folder


def test_a_clone_runs_and_installs(clone, tmp_path):
    with serving(tmp_path / "log", "env", ANY_PORT, clone / "scripts/run") as port:
        run_examples(clone, port)
    run("cmake", "--install", clone / "build", "--prefix", tmp_path / "prefix")
    (program,) = (path for path in (tmp_path / "prefix").rglob("*") if path.is_file())
    with serving(tmp_path / "log", "env", ANY_PORT, program, "serve", "--data-dir=other") as port:
        run_examples(clone, port)


def test_the_package_installs_runs_and_leaves_the_data(debian, clone, tmp_path):
    root = tmp_path / "root"
    run("cp", "--archive", debian, root)
    run(clone / "scripts/package", root / "tmp")
    (package,) = (f"/tmp/{path.name}" for path in (root / "tmp").glob("frazil_*.deb"))
    run("chroot", root, "apt-get", "install", "--yes", "--no-install-recommends", package)

    unit = root / "lib/systemd/system/frazil.service"
    assert (root / "etc/systemd/system/multi-user.target.wants/frazil.service").is_symlink()
    run("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", f"--root={root}", unit)
    run("systemd-analyze", "security", "--offline=yes", "--threshold=25", unit)

    # As systemd would start it. PyIceberg, out here, must find the warehouse under the same path.
    service = dict(re.findall(r"^(\w+)=(.*)", unit.read_text(), re.MULTILINE))
    settings = root / service["EnvironmentFile"].lstrip("/")
    assert settings.stat().st_mode & 0o077 == 0
    warehouse = tmp_path / "warehouse"
    run("chroot", root, "install", "-d", "-o", service["User"], warehouse)
    warehouse.symlink_to(root / warehouse.relative_to("/"))
    command = ["chroot", f"--userspec={service['User']}:{service['Group']}", root, "env"]
    command += re.findall(r"^\w+=.*", settings.read_text(), re.MULTILINE)
    command += [ANY_PORT, f"FRAZIL_WAREHOUSE={warehouse}", *shlex.split(service["ExecStart"])]
    with serving(tmp_path / "log", *command) as port:
        run_examples(root / "usr/share/doc/frazil", port)

    settings.write_text("FRAZIL_WORKERS=2\n")
    run("chroot", root, "dpkg", "--install", package)
    assert settings.read_text() == "FRAZIL_WORKERS=2\n"
    run("chroot", root, "dpkg", "--purge", "frazil")
    assert not unit.exists() and not settings.exists()
    assert (root / "var/lib/frazil/catalog.db").stat().st_uid != 0
    shutil.rmtree(root)


def catalog_at(port, credential):
    url = f"http://127.0.0.1:{port}"
    settings = {"credential": credential, "oauth2-server-uri": url + TOKENS}
    return RestCatalog("frazil", uri=url, **settings)


def test_the_image_serves_pyiceberg(debian, tmp_path):
    storage = tmp_path / "storage"
    buildah = ["buildah", "--storage-driver=vfs", f"--root={storage}", f"--runroot={storage}/run"]
    empty = run(*buildah, "from", "scratch")
    run(*buildah, "add", empty, debian, "/")
    run(*buildah, "commit", "--rm", empty, "localhost/base")
    build = ["bud", "--format=docker", "--pull-never", "--build-arg=BASE=localhost/base"]
    run(*buildah, *build, "--tag=frazil", ROOT)
    config = json.loads(run(*buildah, "inspect", "--type=image", "frazil"))["Docker"]["config"]
    assert list(config["Volumes"]) == ["/var/lib/frazil"]

    volume, warehouse = tmp_path / "volume", tmp_path / "warehouse"
    for folder in (volume, warehouse):
        folder.mkdir()
        os.chown(folder, *map(int, config["User"].split(":")))
    container = run(*buildah, "from", "--pull-never", "localhost/frazil")

    def inside(*command, port=0):
        options = [f"--volume={volume}:/var/lib/frazil", f"--volume={warehouse}:{warehouse}"]
        options += [f"--env=FRAZIL_LISTEN=127.0.0.1:{port}", f"--env=FRAZIL_WAREHOUSE={warehouse}"]
        return [*buildah, "run", *options, container, "--", *command]

    assert run(*inside("sh", "-c", "id -un; command -v cc cmake; true")) == "frazil"
    log, rows = tmp_path / "log", pa.table({"id": [1, 2, 3]})
    with serving(log, *inside(*config["Entrypoint"], *config["Cmd"])) as port:
        (credential,) = re.findall(r"not be shown again: (\S+)", log.read_text())
        assert Session(f"http://127.0.0.1:{port}").get("/v1/namespaces").status_code == 401
        assert run(*inside(*config["Healthcheck"]["Test"][1:], port=port)) == "ready"
        catalog = catalog_at(port, credential)
        catalog.create_namespace("shop")
        catalog.create_table("shop.orders", rows.schema).append(rows)
    with serving(log, *inside(*config["Entrypoint"], *config["Cmd"])) as port:
        assert "credential" not in log.read_text()
        catalog = catalog_at(port, credential)
        assert catalog.load_table("shop.orders").scan().to_arrow() == rows
    shutil.rmtree(storage)
