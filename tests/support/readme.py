"""The README's first examples, run as they are written."""

import json
import re
import subprocess
import sys
from pathlib import Path


def run_examples(folder: Path, port: int) -> None:
    """`folder` holds README.md and examples/."""
    text = (folder / "README.md").read_text().replace(":8181", f":{port}")

    def run(*command: str) -> str:
        environment = {"PATH": "/usr/bin:/bin"}
        return subprocess.check_output(command, cwd=folder, env=environment, text=True)

    load, get = (
        json.loads(run("bash", "-c", line + " --silent --fail"))
        for line in re.findall(r"^curl .*", text, re.MULTILINE)
    )
    assert (load["inserted"], get["item"]) == (10, "Ice skates")
    (script,) = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    printed = run(sys.executable, "-c", script)
    assert "Ice skates" in printed and "Sledge" not in printed
