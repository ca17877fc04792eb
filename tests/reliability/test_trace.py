"""The checker of system-call traces, on handmade ones."""

import re

import pytest

from tests.reliability.history import Violation
from tests.reliability.trace import TraceChecker

NAME = "00001-00000000-0000-0000-0000-000000000000.metadata.json"
LOG = "4</d/db-wal>"
STEPS = {
    "make database": 'openat(AT_FDCWD</>, "/d/db", O_RDWR|O_CREAT, 0600) = 3</d/db>',
    "make log": f'openat(AT_FDCWD</>, "d/db-wal", O_RDWR|O_CREAT, 0600) = {LOG}',
    "sync their names": "fsync(9</d>) = 0",
    "make folder": 'mkdirat(5</w>, "t", 0777) = 0',
    "sync its name": "fsync(5</w>) = 0",
    "open": 'openat(6</w/t>, ".", O_WRONLY|O_TMPFILE, 0666) = 7</w/t/#1>(deleted)',
    "write": 'write(7</w/t/#1>(deleted), "{}", 2) = 2',
    "sync": "fsync(7</w/t/#1>(deleted)) = 0",
    "link": f'linkat(AT_FDCWD</>, "/proc/self/fd/7", 6</w/t>, "{NAME}", AT_SYMLINK_FOLLOW) = 0',
    "sync folder": "fsync(6</w/t>) = 0",
    "header": f'pwrite64({LOG}, "{chr(0) * 24}", 24, 32) = 24',
    "pointer": f'pwrite64({LOG}, "file:///w/t/{NAME}", 4096, 56) = 4096',
    "last header": f'pwrite64({LOG}, "{chr(1) * 24}", 24, 4152) = 24',
    "last page": f'pwrite64({LOG}, "page", 4096, 4176) = 4096',
    "sync log": f"fdatasync({LOG}) = 0",
    "reply": 'sendmsg(8<socket:[1]>, {msg_iov=[{iov_base="HTTP/1.1 200 OK\r\nX-Request-Id: r\r\n"'
    ", iov_len=34}]}, MSG_NOSIGNAL) = 34",
    "checkpoint": 'pwrite64(3</d/db>, "page", 4096, 0) = 4096',
    "sync database": "fsync(3</d/db>) = 0",
    "start over": f'pwrite64({LOG}, "{chr(1) * 32}", 32, 0) = 32',
}


def as_strace_prints(call):
    def in_hex(match):
        return match[0][0] + "".join(f"\\x{ord(c):02x}" for c in match[0][1:-1]) + match[0][-1]

    line = re.sub(r'"[^"]*"|(?<=\w)<[^>]*>', in_hex, call)
    return line if line[0].isdigit() else f"1 {line}"


def check(changes):
    """Each change gives the calls, or the names of steps, that take the place of a step."""
    calls = [STEPS.get(call, call) for step in STEPS for call in changes.get(step, [step])]
    checker = TraceChecker("/d/db", lambda name: [f"/w/t/{name}"], {"r": [NAME]})
    checker.check(map(as_strace_prints, calls))


BEGIN_SYNC, END_SYNC = "2 fsync(6</w/t> <unfinished ...>", "2 <... fsync resumed>) = 0"
GOOD = {
    "as it is": {},
    "synced after it is named": {"sync": [], "sync folder": ["sync folder", "sync"]},
    "one sync for all": {"sync its name": [], "sync": [], "sync folder": ["syncfs(5</w>) = 0"]},
    "by another thread": {"sync folder": [BEGIN_SYNC, "sync its name", END_SYNC]},
    "written through": {"open": [STEPS["open"].replace("O_W", "O_DSYNC|O_W")], "sync": []},
    "renamed": {
        "open": ['openat(6</w/t>, "#1", O_WRONLY|O_CREAT, 0666) = 7</w/t/#1>'],
        "link": [f'renameat2(6</w/t>, "#1", 6</w/t>, "{NAME}", RENAME_NOREPLACE) = 0'],
    },
}
BAD = {
    "no sync of the file": ("the bytes of", {"sync": []}),
    "a write after it": ("the bytes of", {"link": ["write", "link"]}),
    "a failed sync": ("the bytes of", {"sync": ["fsync(7</w/t/#1>(deleted)) = -1 EIO (Error)"]}),
    "no sync of its folder": ("the name /w/t/0", {"sync folder": []}),
    "no sync of the parent": ("the name /w/t was", {"sync its name": []}),
    "a sync begun early": ("the name", {"link": [BEGIN_SYNC, "link"], "sync folder": [END_SYNC]}),
    "a sync under way": ("the name", {"sync folder": [BEGIN_SYNC], "reply": [END_SYNC, "reply"]}),
    "no file yet": ("did not exist", {"link": [], "reply": ["link", "sync folder", "reply"]}),
    "no sync of the log": ("pointer .* not synced", {"sync log": []}),
    "a sync too soon": ("not synced", {"last page": ["sync log", "last page"], "sync log": []}),
    "no commit": ("not committed", {"last header": ["header"]}),
    "an early reply": ("not committed", {"header": ["reply", "header"], "reply": []}),
    "a log with no name": ("the name /d/db", {"sync their names": []}),
    "no reply": ("no reply", {"reply": []}),
    "a lost checkpoint": ("started over", {"sync database": []}),
}


@pytest.mark.parametrize("changes", GOOD.values(), ids=list(GOOD))
def test_a_good_trace_passes(changes):
    check(changes)


@pytest.mark.parametrize(("words", "changes"), BAD.values(), ids=list(BAD))
def test_a_bad_trace_is_caught(words, changes):
    with pytest.raises(Violation, match=words):
        check(changes)
