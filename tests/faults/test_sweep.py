"""Whichever call to the store or the database fails, replies keep their promises."""

import os
import random

import pytest

from tests.faults.scenarios import SCENARIOS
from tests.faults.sweep import DURABLE, Sweep

pytestmark = pytest.mark.sqlite

SEED = int(os.environ.get("FRAZIL_SEED", "1"))
FAILURES_SHOWN = 5


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_sample_of_faults(name, tmp_path):
    """One at a call that makes something durable, where most is at stake, and one elsewhere."""
    print(f"FRAZIL_SEED={SEED}")
    sweep = Sweep(SCENARIOS[name](), tmp_path)
    faults = sweep.faults()
    random.Random(f"{SEED} {name}").shuffle(faults)
    for is_durable in (True, False):
        some = [fault for fault in faults if fault.site.startswith(DURABLE) == is_durable]
        assert any(map(sweep.fires, some[:10] + faults[:10]))  # A read has none that is durable.


@pytest.mark.parametrize("name", ["commit", "transaction", "keyed-sum"])
def test_every_fault_of_the_pointer_swap(name, tmp_path):
    sweep = Sweep(SCENARIOS[name](), tmp_path)
    swaps = [f for f in sweep.faults() if f.site.startswith("db.commit UPDATE schedule SET wakes")]
    assert len(swaps) >= 5 and all(sweep.fires(fault) for fault in swaps)


@pytest.mark.parametrize(
    ("name", "mode", "site"),
    [
        ("index", "after", "db.commit UPDATE jobs SET state = 'running'"),
        ("purge", "before", "db.run SELECT 1 FROM holds"),
    ],
)
def test_a_fault_that_once_did_harm(name, mode, site, tmp_path):
    sweep = Sweep(SCENARIOS[name](), tmp_path)
    assert sweep.fires(next(f for f in sweep.faults() if f.mode == mode and site in f.site))


@pytest.mark.full
@pytest.mark.parametrize("name", SCENARIOS)
def test_every_fault(name, tmp_path):
    sweep = Sweep(SCENARIOS[name](), tmp_path)
    faults = sweep.faults()
    fired, failures = 0, []
    for fault in faults:
        try:
            fired += sweep.fires(fault)
        except Exception as failure:
            failures.append(failure)
        if len(failures) == FAILURES_SHOWN:
            break
    print(f"{name}: {fired} of {len(faults)} faults fired")
    if failures:
        raise ExceptionGroup(name, failures)
    # The others were calls of background work, which came at another time.
    assert fired > len(faults) / 2
