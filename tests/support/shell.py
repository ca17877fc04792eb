"""The command line, run as from a shell."""

import json
import re
import shlex
import subprocess

from tests.support.paths import BUILD
from tests.support.server import BINARY, SANITIZER_REPORT, WAIT_SECONDS, clean_environment
from tests.support.tables import Subject

ESCAPES = "\x1b]0;title\x07\x9b2J\u202e\r\n\x7f"
ESCAPED = r"\u001b]0;title\u0007\u009b2J\u202e\u000d\n\u007f"


class Shell:
    """In a line, T stands for a table in a namespace of the test's own."""

    def __init__(self, server):
        self.server, self.namespace = server, server.new_namespace()
        self.table, self.subject = f"{self.namespace}.t", Subject(server, self.namespace)
        self.env = clean_environment() | {"FRAZIL_SERVER": server.url, "TERM": "xterm"}
        self.env |= {"FRAZIL_CREDENTIAL": server.credential or ""}

    def words(self, line):
        return [BINARY, *(self.table if word == "T" else word for word in shlex.split(line))]

    def __call__(self, line, rows="", code=0, **variables):
        """Returns what it prints or, if it is to fail, its one line of complaint."""
        options = {"capture_output": True, "timeout": WAIT_SECONDS, "env": self.env | variables}
        ended = subprocess.run(self.words(line), input=rows.encode(), **options)
        self.stdout, self.stderr = ended.stdout.decode(), ended.stderr.decode()
        assert ended.returncode == code and not SANITIZER_REPORT.search(self.stderr), self.stderr
        if not code:
            return self.stdout
        assert code == 2 or self.stderr.count("\n") == 1, self.stderr
        return self.stderr

    def json(self, line, rows=""):
        return json.loads(self(f"{line} --json", rows))

    def cells(self, line, code=0):
        self(line, code=code)
        return [re.split(r"\s{2,}", row.strip()) for row in self.stdout.splitlines()]

    def loaded(self):
        self("create T id:long item:string --key id --property frazil.services.enabled=false")
        self("upsert T -", "id,item\n1,Sledge\n20,Mittens\n")
        return self

    def offered(self, line):
        """What bash would complete the last word to."""
        script = 'source <(frazil completion bash); COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))\n'
        script += '_frazil frazil; echo "${COMPREPLY[@]}"'
        env = self.env | {"PATH": f"{BUILD}:/usr/bin:/bin"}
        return subprocess.check_output(
            ["bash", "-c", script, "-", "frazil", *line.split(" ")], env=env, text=True
        ).split()
