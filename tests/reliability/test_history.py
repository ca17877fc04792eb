"""The checker of histories, on handmade ones."""

import pytest

from tests.reliability.history import History, Operation, Outcome, Violation

A, B = ("a", 0), ("b", 0)
REFUSED, UNKNOWN = Outcome.REFUSED, Outcome.UNKNOWN


def write(token, start, end, replaces, outcome=Outcome.ACKNOWLEDGED):
    writes = {register: {0: token} for register in replaces}
    return Operation(token, "write", start, end, outcome, replaces=replaces, writes=writes)


def read(start, end, register, token, others=None):
    rows = ({0: token} if token else {}) | (others or {})
    return Operation("r", "read", start, end, Outcome.ACKNOWLEDGED, found={register: rows})


def load(start, end, version, file="f"):
    return Operation("l", "load", start, end, Outcome.ACKNOWLEDGED, pointers={"a": (version, file)})


def check(*rounds):
    history = History()
    for operations in rounds:
        history.operations += operations
        history.check()


FIRST = write("x", 0, 1, {A: None})
BOTH = {A: None, B: None}

GOOD = {
    "a chain": [FIRST, write("y", 2, 3, {A: "x"}), read(4, 5, A, "y")],
    "reads on both sides": [write("x", 0, 9, {A: None}), read(1, 2, A, None), read(3, 4, A, "x")],
    "reads that overlap": [write("x", 0, 9, BOTH), read(1, 4, A, "x"), read(3, 5, B, None)],
    "a loser": [FIRST, write("y", 0, 1, {A: None}, REFUSED), read(2, 3, A, "x")],
    "in doubt, and lost": [write("y", 0, 1, {A: None}, UNKNOWN), FIRST, read(2, 3, A, "x")],
    "in doubt, and late": [
        write("x", 0, 1, {A: None}, UNKNOWN),
        read(2, 3, A, None),
        read(4, 5, A, "x"),
    ],
    "pointers that overlap": [load(0, 3, 1), load(1, 2, 2), load(4, 5, 2)],
}
BAD = {
    "lost at the end": ("no order", [FIRST, read(2, 3, A, None)]),
    "overwritten": ("was lost", [FIRST, write("y", 0, 1, {A: None})]),
    "refused, yet there": ("refused", [write("x", 0, 1, {A: None}, REFUSED), read(2, 3, A, "x")]),
    "from nowhere": ("unknown write", [read(0, 1, A, "x")]),
    "from the future": ("no order", [read(-2, -1, A, "x"), FIRST]),
    "seen, then unseen": (
        "no order",
        [write("x", 0, 9, {A: None}), read(1, 2, A, "x"), read(3, 4, A, None)],
    ),
    "half a transaction for a while": (
        "no order",
        [write("x", 0, 9, BOTH), read(1, 2, A, "x"), read(3, 4, B, None)],
    ),
    "half a transaction after a crash": (
        "no order",
        [write("x", 0, 1, BOTH, UNKNOWN), read(2, 3, B, "x"), read(4, 5, A, None)],
    ),
    "transactions in two orders": (
        "no order",
        [write("x", 0, 9, {A: None, B: "y"}), write("y", 0, 9, {A: "x", B: None})],
    ),
    "a stray row": ("other rows", [FIRST, read(2, 3, A, "x", {1: "w"})]),
    "a pointer that goes back": ("went back", [load(0, 1, 2), load(2, 3, 1)]),
    "a pointer that forks": ("forked", [load(0, 3, 1), load(1, 2, 1, "g")]),
}


@pytest.mark.parametrize("name", GOOD)
def test_a_good_history_passes(name):
    check(GOOD[name])


@pytest.mark.parametrize("name", BAD)
def test_a_bad_history_is_caught(name):
    words, operations = BAD[name]
    with pytest.raises(Violation, match=words):
        check(operations)


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ([FIRST], [read(2, 3, A, None)], "old or unknown"),
        ([FIRST], [write("y", 2, 3, {A: None})], "old or unknown"),
        ([write("x", 0, 1, {A: None}, UNKNOWN)], [read(2, 3, A, "x")], "old or unknown"),
        ([load(0, 1, 2)], [load(2, 3, 1)], "went back"),
        ([load(0, 1, 2)], [load(2, 3, 2, "g")], "forked"),
    ],
)
def test_a_check_binds_what_follows(before, after, words):
    with pytest.raises(Violation, match=words):
        check(before, after)
