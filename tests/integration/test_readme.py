"""The README's first examples, run as they are written."""

import json
import re
import subprocess
import sys

from tests.support.paths import ROOT


def test_the_first_examples_work(start_server):
    server = start_server()
    text = (ROOT / "README.md").read_text().replace(":8181", f":{server.port}")

    def run(*command):
        environment = {"PATH": "/usr/bin:/bin"}
        return subprocess.check_output(command, cwd=ROOT, env=environment, text=True)

    load, get, status = (
        json.loads(run("bash", "-c", line + " --silent --fail"))
        for line in re.findall(r"^curl .*", text, re.MULTILINE)
    )
    assert (load["inserted"], get["item"], status["rows"]) == (10, "Ice skates", 10)
    (script,) = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    printed = run(sys.executable, "-c", script)
    assert "Ice skates" in printed and "Sledge" not in printed
