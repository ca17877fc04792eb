"""Runs tests/tools/avro_tool.c."""

import json
import re
import subprocess
from pathlib import Path
from typing import Any

from tests.support.paths import BUILD, ROOT

# The tool exits with a Status, so the numbers come from that enum.
_STATUSES = re.findall(r"^    (OK|ERR_\w+),", (ROOT / "base/status.h").read_text(), re.MULTILINE)
INVALID, TOO_LARGE, UNSUPPORTED, CORRUPT = (
    _STATUSES.index(f"ERR_{name}") for name in ("INVALID", "TOO_LARGE", "UNSUPPORTED", "CORRUPT")
)


class RefusedError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def run(folder: Path, *args: object, stdin: str = "") -> Any:
    """What the tool printed. Every file that it touches must lie below `folder`."""
    command = [BUILD / "avro_tool", *map(str, args)]
    done = subprocess.run(
        command, cwd=folder, input=stdin.encode(), capture_output=True, timeout=60
    )
    message = done.stderr.decode(errors="replace")
    if done.returncode > 100:
        raise RefusedError(done.returncode - 100, message)
    assert done.returncode == 0, message
    return json.loads(done.stdout, object_hook=_number)


def _number(value: dict[str, Any]) -> Any:
    if "real" in value:
        return float.fromhex(value["real"]).hex()
    if "decimal" in value:
        return int.from_bytes(bytes.fromhex(value["decimal"]), signed=True)
    return value


def printed(value: Any) -> Any:
    """A value from fastavro, as the tool prints it."""
    if isinstance(value, str):
        value = value.encode()
    if isinstance(value, bytes | float):
        return value.hex()
    return value
