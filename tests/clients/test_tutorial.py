"""The tutorial, the README and the Python page, with their commands run as they are written."""

import re
import subprocess
import sys
from contextlib import ExitStack

from tests.support.paths import ROOT
from tests.support.tables import eventually
from tests.support.terminal import checkout_environment, in_background

ON_PATH = "export PATH=$PWD/build:$PATH\n"


def blocks(page, server):
    """Each block's language and text, with the paragraph before it."""
    text = (ROOT / page).read_text().replace(":8181", f":{server.port}")
    return re.findall(
        r"^(.*)\n\n```(\w+)\n((?s:.*?))```$",
        text.replace("```\n\n```", "```\n\n\n```"),
        re.MULTILINE,
    )


def shows(output, expected):
    """Whether the lines are there in order, where … stands for anything."""
    lines = iter(" ".join(line.split()) for line in output.splitlines())
    patterns = (
        re.escape(" ".join(line.split())).replace("…", ".*") for line in expected.splitlines()
    )
    return all(any(re.fullmatch(pattern, line) for line in lines) for pattern in patterns)


def test_the_check_of_output_can_fail():
    assert shows("a  1\nx\nb 22", "a 1\nb …")
    assert not shows("a 1\nb 2", "b 2\na 1") and not shows("a 12", "a 1")


def test_the_tutorial(start_server, tmp_path):
    server = start_server()
    options = {"cwd": tmp_path, "env": checkout_environment(tmp_path, server)}
    steps, third = blocks("docs/tutorial.md", server), tmp_path / "third-terminal"
    assert (
        steps[0][2] == ON_PATH
        and len(steps) == (ROOT / "docs/tutorial.md").read_text().count("```") / 2
    )

    def run(script):
        return subprocess.check_output(["bash", "-ec", ON_PATH + script], text=True, **options)

    script = output = ""
    with ExitStack() as stack:
        for lead, language, text in steps:
            if language == "sh" and "--follow" in text:
                stack.enter_context(
                    in_background(["bash", "-c", f"{ON_PATH}exec {text}"], third, **options)
                )
                eventually(lambda: "Following" in third.read_text())
            elif language == "sh":
                script, output = text, run(text)
            elif "third terminal" in lead:
                eventually(lambda text=text: shows(third.read_text(), text))
            elif script.startswith("frazil timeline"):  # "A moment later"
                eventually(lambda script=script, text=text: shows(run(script), text))
            else:
                assert shows(output, text), output


def test_the_readmes_commands(start_server, tmp_path):
    server = start_server()
    options = {"cwd": tmp_path, "env": checkout_environment(tmp_path, server), "text": True}
    # Those that build and install are run on a fresh machine, by tests/engines/test_installing.py.
    output = "".join(
        subprocess.check_output(
            ["bash", "-ec", text] if language == "sh" else [sys.executable, "-c", text], **options
        )
        for _, language, text in blocks("README.md", server)
        if not text.startswith(("scripts/", "docker "))
    )
    assert shows(output, '{…"inserted":10,…\n{"id":42,…\n…Ice skates…\nrows 10\n_op …\n+I … 37 …')


def test_the_python_pages_examples(start_server, tmp_path):
    server = start_server()
    steps = blocks("docs/python.md", server)
    script = "".join(text for _, language, text in steps if language == "python")
    output = subprocess.check_output(
        [sys.executable, "-c", script], env=checkout_environment(tmp_path, server), text=True
    )
    assert shows(output, "".join(text for _, language, text in steps if language == "text")), output
