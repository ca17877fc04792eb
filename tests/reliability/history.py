"""What clients sent and saw, and the check that one order of events explains all of it.

A register is a range of keys in a table. Each write to it stores a token of its own there, and says
which token it replaces, so the writes that landed must form a chain. The history is strictly
serializable if those chains, the reads and real time together have no cycle. That makes each
register linearizable, and a transaction over several of them atomic.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum
from graphlib import CycleError, TopologicalSorter

Register = tuple[str, int]  # A table, and the range's first key, whose row holds the token.
Rows = dict[int, str | None]  # None deletes a key.
Pointer = tuple[int, str]  # A metadata file's version and location.


class Violation(AssertionError):
    pass


class Outcome(Enum):
    ACKNOWLEDGED = "acknowledged"
    REFUSED = "refused"
    UNKNOWN = "unknown"


@dataclass(eq=False)
class Operation:
    token: str
    kind: str
    start: float
    end: float = math.inf
    outcome: Outcome = Outcome.UNKNOWN
    found: dict[Register, Rows] = field(default_factory=dict)  # A read's: all the rows.
    replaces: dict[Register, str | None] = field(default_factory=dict)
    writes: dict[Register, Rows] = field(default_factory=dict)
    pointers: dict[str, Pointer] = field(default_factory=dict)  # By table, as the reply had them.
    snapshots: list[int] = field(default_factory=list)  # Those that the reply vouches for.


def token_in(register: Register, rows: Rows) -> str | None:
    return rows.get(register[1])


def _what_happened(operations: list[Operation]) -> list[Operation]:
    """A write whose outcome is unknown happened if anyone saw it."""
    seen = {token_in(*found) for op in operations for found in op.found.items()}
    for op in operations:
        if op.outcome is Outcome.REFUSED and op.token in seen:
            raise Violation(f"a refused write landed: {op}")
    return [op for op in operations if op.outcome is Outcome.ACKNOWLEDGED or op.token in seen]


def _successors(operations: list[Operation]) -> dict[tuple[Register, str | None], Operation]:
    successors = {}
    for op in operations:
        for replaced in op.replaces.items():
            if (rival := successors.setdefault(replaced, op)) is not op:
                raise Violation(f"a write was lost, since two replaced {replaced}:\n{rival}\n{op}")
    return successors


def _add_real_time(order: TopologicalSorter, operations: list[Operation]) -> None:
    """Through a chain of moments, which takes a few edges for each operation."""
    moments = [(op.start, False, op) for op in operations]
    moments += [(op.end, True, op) for op in operations if op.outcome is Outcome.ACKNOWLEDGED]
    for number, (_, is_end, op) in enumerate(sorted(moments, key=lambda moment: moment[:2])):
        order.add(number + 1, number)
        if is_end:
            order.add(number + 1, op)
        else:
            order.add(op, number)


class History:
    """Threads may append to `operations`."""

    def __init__(self) -> None:
        self.operations: list[Operation] = []
        self.rows: dict[Register, Rows] = defaultdict(dict)  # As of the last check.
        self.pointers: dict[str, Pointer] = {}  # Likewise.

    def check(self) -> None:
        """Judges the operations so far and forgets them, so none may be able to land any more."""
        operations, self.operations = _what_happened(self.operations), []
        for op in self._order(operations):
            self._replay(op)
        self._check_pointers(operations)

    def _order(self, operations: list[Operation]) -> list[Operation]:
        writers = {(register, op.token): op for op in operations for register in op.writes}
        successors = _successors(operations)
        order = TopologicalSorter()
        for op in operations:
            read = {register: token_in(register, rows) for register, rows in op.found.items()}
            for register, token in (read | op.replaces).items():
                if writer := writers.get((register, token)):
                    order.add(op, writer)
                elif token != token_in(register, self.rows[register]):
                    raise Violation(f"{register} held {token}, an old or unknown write: {op}")
                if (successor := successors.get((register, token), op)) is not op:
                    order.add(successor, op)
        _add_real_time(order, operations)
        try:
            return [op for op in order.static_order() if isinstance(op, Operation)]
        except CycleError as error:
            cycle = "\n".join(str(op) for op in error.args[1] if isinstance(op, Operation))
            raise Violation(f"no order explains these:\n{cycle}") from None

    def _replay(self, op: Operation) -> None:
        for register, rows in op.found.items():
            if rows != self.rows[register]:
                raise Violation(f"{register} had other rows than {self.rows[register]}: {op}")
        for register, rows in op.writes.items():
            self.rows[register] = {k: v for k, v in (self.rows[register] | rows).items() if v}

    def _check_pointers(self, operations: list[Operation]) -> None:
        """Services move pointers too, and change no register."""
        files = {(table, version): file for table, (version, file) in self.pointers.items()}
        floors = {}
        moments = [(op.start, False, op) for op in operations if op.pointers]
        moments += [(op.end, True, op) for op in operations if op.pointers]
        for _, is_end, op in sorted(moments, key=lambda moment: moment[:2]):
            if not is_end:
                floors[op] = dict(self.pointers)
                continue
            for table, pointer in op.pointers.items():
                if files.setdefault((table, pointer[0]), pointer[1]) != pointer[1]:
                    raise Violation(f"{table} forked from {files[table, pointer[0]]}: {op}")
                if pointer < floors[op].get(table, pointer):
                    raise Violation(f"{table} went back from {floors[op][table]}: {op}")
                self.pointers[table] = max(pointer, self.pointers.get(table, pointer))
