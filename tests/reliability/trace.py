"""What a power loss would keep at each moment of a server's system calls, as strace wrote them.

Only what POSIX promises counts. A file's bytes are durable once a sync of it has begun after the
last write and has succeeded, and a name likewise by a sync of its folder. The rules:

1. When the database's log first names a metadata file, all that the file needs is durable.
2. When a success is sent, the transaction that named its metadata files is durable in the log.
3. The log starts over only when the database is durable.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from tests.reliability.history import Violation

WRITES = ("write", "writev", "pwrite64", "pwritev", "pwritev2", "ftruncate", "fallocate")
SENDS = ("sendto", "sendmsg")
SYNCS = ("fsync", "fdatasync", "syncfs", "sync")
OPENS = ("open", "openat")
MKDIRS = ("mkdir", "mkdirat")
LINKS = ("link", "linkat", "rename", "renameat", "renameat2")
CALLS = WRITES + SENDS + SYNCS + OPENS + MKDIRS + LINKS

LINE = re.compile(r"(\d+) +(?:<\.\.\. \w+ resumed>(.*)|(\w+\(.*))")
UNFINISHED = " <unfinished ...>"
TOKEN = re.compile(r'(\w+)<([\\x0-9a-f]*)>|"([\\x0-9a-f]*)"')
RESULT = re.compile(r"\) += (-?\d+)")
SUCCESS = re.compile(rb"HTTP/1\.1 2\d\d .*?\r\nX-Request-Id: (\S+)\r\n", re.DOTALL)
# A metadata file, or a name that a test gives to something else that it wants watched.
METADATA = re.compile(rb"\d+-[0-9a-f-]{36}(?:\.gz)?\.metadata\.json|watched_[a-z]+_name")
FRAME_HEADER_BYTES, LOG_HEADER_BYTES = 24, 32


def strace(output: os.PathLike) -> list[str]:
    """A launcher for a Server. The strings are long enough for a page of the database."""
    options = ["-D", "-f", "-q", "-y", "-xx", "-s", "4200", "--seccomp-bpf"]
    return ["strace", *options, "-e", "trace=?" + ",?".join(CALLS), "-o", os.fspath(output)]


@dataclass(eq=False)
class Call:
    name: str
    text: str
    began: int  # The number of its line.
    descriptors: list[tuple[str, str]] = field(default_factory=list)  # With paths; a result's too.
    strings: list[bytes] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)  # The strings, from the descriptor before each.

    def parse(self) -> "Call":
        self.descriptors, self.strings, self.paths, folder = [], [], [], ""
        for number, path, string in TOKEN.findall(self.text):
            value = bytes.fromhex((path or string).replace("\\x", ""))
            if number:
                folder = os.fsdecode(value).removesuffix(" (deleted)")
                self.descriptors.append((number, folder))
                continue
            self.strings.append(value)
            if self.name in OPENS + MKDIRS + LINKS:
                self.paths.append(os.path.normpath(os.path.join(folder, os.fsdecode(value))))
        return self


def _events(lines: Iterable[str]) -> Iterator[tuple[int, Call, bool]]:
    """Each call as it begins, and again as it ends if it succeeded."""
    open_calls = {}
    for number, line in enumerate(lines, 1):
        if not (match := LINE.match(line)):
            continue
        thread, rest, text = match.groups()
        if text:
            call = Call(text.partition("(")[0], text.removesuffix(UNFINISHED), number).parse()
            yield number, call, False
            if text.endswith(UNFINISHED):
                open_calls[thread] = call
                continue
        else:
            call = open_calls.pop(thread)
            call.text += rest
            call.parse()
        if (result := RESULT.search(call.text)) and int(result[1]) >= 0:
            yield number, call, True


@dataclass
class Node:
    """A file or a folder. Times are numbers of lines, and 0 is before the trace."""

    written: int = 0
    synced: int = 0  # When the latest sync that succeeded began.


class Disk:
    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.named: dict[str, int] = {}  # When each new name was made.
        self._opened: dict[str, tuple[str, bool]] = {}  # By descriptor: a path, and O_DSYNC.

    def node(self, path: str) -> Node:
        return self.nodes.setdefault(path, Node())

    def apply(self, call: Call, now: int) -> None:
        if call.name in OPENS:
            number, path = call.descriptors[-1]
            self._opened[number] = (path, bool(re.search(r"O_D?SYNC", call.text)))
            if "O_TMPFILE" in call.text or ("O_CREAT" in call.text and path not in self.named):
                self.nodes[path], self.named[path] = Node(written=now), now
        elif call.name in WRITES:
            number, path = call.descriptors[0]
            self.node(path).written = now
            if self._opened.get(number) == (path, True):
                self.node(path).synced = now
        elif call.name in MKDIRS:
            self.named[call.paths[0]] = now
        elif call.name in LINKS:
            source, target = call.paths
            if source.startswith("/proc/self/fd/"):
                source = self._opened[os.path.basename(source)][0]
            self.nodes[target], self.named[target] = self.node(source), now
        elif call.name in SYNCS:
            whole = [*self.nodes, *map(os.path.dirname, self.named)]
            for path in [call.descriptors[0][1]] if call.name.startswith("f") else whole:
                self.node(path).synced = max(self.node(path).synced, call.began)

    def unsynced_bytes(self, path: str) -> bool:
        return self.node(path).written > self.node(path).synced

    def require_name(self, path: str, when: str) -> None:
        if path not in self.named:
            raise Violation(f"{when}, {path} did not exist")
        while (folder := os.path.dirname(path)) != path:
            if self.named.get(path, 0) > self.node(folder).synced:
                raise Violation(f"{when}, the name {path} was not synced")
            path = folder

    def require(self, path: str, when: str) -> None:
        self.require_name(path, when)
        if self.unsynced_bytes(path):
            raise Violation(f"{when}, the bytes of {path} were not synced")


class TraceChecker:
    """For a trace from the first start of a server on the SQLite file `database`.

    `needs` gives the paths that a metadata file's name stands for, its own among them, but for
    those that the server did not write. `vouches` maps request ids to such names.
    """

    def __init__(
        self,
        database: str,
        needs: Callable[[str], Iterable[str]],
        vouches: Mapping[str, Iterable[str]],
    ) -> None:
        self.database, self.log = database, f"{database}-wal"
        self.needs, self.unanswered = needs, dict(vouches)
        self.disk = Disk()
        self.committed: dict[str, int | None] = {}  # When each name's transaction was all written.
        self._is_last_frame = False

    def check(self, lines: Iterable[str]) -> None:
        for now, call, has_ended in _events(lines):
            if has_ended:
                self.disk.apply(call, now)
            if call.name in WRITES and call.strings and call.descriptors[0][1] == self.log:
                (self._log_written if has_ended else self._writing_log)(call.strings[0], now)
            elif call.name in SENDS + WRITES and not has_ended:
                self._sending(b"".join(call.strings), now)
        if self.unanswered:
            raise Violation(f"the trace shows no reply to {sorted(self.unanswered)}")

    def _writing_log(self, data: bytes, now: int) -> None:
        if len(data) == LOG_HEADER_BYTES and self.disk.unsynced_bytes(self.database):
            raise Violation(f"at line {now}, the log started over before the database was synced")
        for name in map(bytes.decode, METADATA.findall(data)):
            if name not in self.committed:
                self.committed[name] = None
                for path in self.needs(name):
                    self.disk.require(path, f"when line {now} moved a pointer to {name}")

    def _log_written(self, data: bytes, now: int) -> None:
        """A frame is a header and then a page. A transaction's last header has a size in it."""
        if len(data) == FRAME_HEADER_BYTES:
            self._is_last_frame = any(data[4:8])
        elif self._is_last_frame:
            self._is_last_frame = False
            self.committed = {name: at or now for name, at in self.committed.items()}

    def _sending(self, data: bytes, now: int) -> None:
        if not (reply := SUCCESS.match(data)):
            return
        when = f"when line {now} acknowledged {reply[1].decode()}"
        for name in self.unanswered.pop(reply[1].decode(), ()):
            if not (committed := self.committed.get(name)):
                raise Violation(f"{when}, the pointer to {name} was not committed")
            if committed > self.disk.node(self.log).synced:
                raise Violation(f"{when}, the pointer to {name} was not synced")
            self.disk.require_name(self.database, when)
            self.disk.require_name(self.log, when)
