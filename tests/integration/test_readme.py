"""The README."""

from tests.support.paths import ROOT
from tests.support.readme import run_examples


def test_the_first_examples_work(start_server):
    run_examples(ROOT, start_server().port)
