"""The project's own scripts."""

import shutil
import subprocess
import sys

import pytest

from tests.support.paths import ROOT


def check_includes(folder, source, include):
    (folder / source).parent.mkdir(parents=True)
    (folder / source).write_text(f"#include <stdio.h>\n#include {include}\n")
    command = [sys.executable, ROOT / "scripts" / "check_includes.py", source]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("source", "include"),
    [
        ("storage/avro/a.c", '"storage/avro/b.h"'),
        ("storage/scan/a.c", '"storage/parquet/b.h"'),
        ("server/server.h", '"server/jobs/b.h"'),
        ("api/routes.c", '"api/frazil/b.h"'),
        ("api/iceberg/a.c", '"api/routes.h"'),
        ("tests/unit/a.c", '"api/http/b.h"'),
    ],
)
def test_an_include_may_point_down(tmp_path, source, include):
    result = check_includes(tmp_path, source, include)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.parametrize(
    ("source", "include"),
    [
        ("base/a.c", '"storage/store/b.h"'),
        ("base/a.c", "<storage/store/b.h>"),
        ("base/a.c", '"base/../server/db/b.h"'),
        ("base/a.c", '"b.h"'),
        ("storage/avro/a.c", '"storage/parquet/b.h"'),
        ("storage/scan/a.h", '"storage/index/b.h"'),
        ("server/jobs/a.c", '"server/server.h"'),
        ("api/wire.h", '"api/iceberg/b.h"'),
        ("api/http/a.c", '"api/routes.h"'),
        ("storage/unlisted/a.c", '"base/b.h"'),
    ],
)
def test_a_planted_violation_is_caught(tmp_path, source, include):
    result = check_includes(tmp_path, source, include)
    assert result.returncode == 1
    assert result.stdout.startswith(f"{source}:")


def test_without_apt_the_missing_packages_are_named(tmp_path):
    for tool in ("bash", "dirname", "nproc", "ninja"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    env = {"PATH": str(tmp_path), "HOME": str(tmp_path)}
    result = subprocess.run([ROOT / "scripts" / "build"], env=env, capture_output=True, text=True)
    assert result.returncode == 1
    assert {"cmake", "libjansson-dev"} <= set(result.stderr.split())
    assert not {"ninja-build", "shellcheck"} & set(result.stderr.split())
