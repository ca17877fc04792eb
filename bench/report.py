"""Measurements as rows of a Markdown table. A megabyte is 10^6 bytes."""

import os
import platform
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import median

from bench.measure import PeakMemory, proc_size
from tests.support.paths import ROOT

MB = 10**6
GB = 10**9
HEAP_GOAL = 256 * MB


@dataclass(frozen=True)
class Row:
    subject: str
    frazil: str
    goal: str
    is_met: bool
    yardstick: str = ""
    ratio: str = ""

    def __str__(self) -> str:
        result = "met" if self.is_met else "**missed**"
        cells = (self.subject, self.frazil, self.yardstick, self.ratio, self.goal, result)
        return f"| {' | '.join(cells)} |"


def number(value: float) -> str:
    """Three significant digits, or as many as come before the point."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def size(count: float) -> str:
    return f"{number(count / GB)} GB" if count >= GB else f"{number(count / MB)} MB"


def spread(samples: Sequence[float], unit: str, divisor: float) -> str:
    least, middle, most = (number(pick(samples) / divisor) for pick in (min, median, max))
    return f"{middle} {unit} ({least} to {most}, n={len(samples)})"


def times(seconds: Sequence[float]) -> str:
    return spread(seconds, "s", 1) if median(seconds) >= 1 else spread(seconds, "ms", 1e-3)


def race(
    subject: str, ours: Sequence[float], rival: str, theirs: Sequence[float], goal: float
) -> Row:
    """The goal is how many times as fast as the rival frazil should be."""
    speedup = median(theirs) / median(ours)
    return Row(
        subject,
        times(ours),
        yardstick=f"{rival}: {times(theirs)}",
        ratio=f"{number(speedup)} times as fast",
        goal="no slower" if goal == 1 else f"{goal} times as fast",
        is_met=speedup >= goal,
    )


def growth(
    subject: str, large: Sequence[float], smaller: str, small: Sequence[float], goal: float
) -> Row:
    """The goal is how many times the smaller case's time the larger may take."""
    factor = median(large) / median(small)
    return Row(
        subject,
        times(large),
        yardstick=f"{smaller}: {times(small)}",
        ratio=f"{number(factor)} times the time",
        goal=f"at most {goal} times the time",
        is_met=factor <= goal,
    )


def heap(subject: str, peak: PeakMemory, seconds: float) -> Row:
    return Row(
        subject,
        f"RssAnon {size(peak.anonymous)}, VmHWM {size(peak.resident)}, in {number(seconds)} s",
        goal=f"RssAnon under {size(HEAP_GOAL)}",
        is_met=peak.anonymous < HEAP_GOAL,
    )


def heading(is_quick: bool) -> str:
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    describe = ["git", "describe", "--always", "--dirty"]
    commit = subprocess.run(describe, cwd=ROOT, capture_output=True, text=True).stdout.strip()
    lines = [
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{size(proc_size('meminfo', 'MemTotal'))} of memory, Linux {platform.release()}; "
        f"frazil {commit or 'outside git'}, DuckDB {version('duckdb')}, "
        f"PyIceberg {version('pyiceberg')}, pyarrow {version('pyarrow')}, "
        f"Python {platform.python_version()}.",
        "Figures are medians, with the range and the number of runs.",
        *(["This is a quick run: the goals are not meant for so little data."] if is_quick else []),
        "",
        "| Benchmark | frazil | Yardstick | Ratio | Goal | Result |",
        "|---|---|---|---|---|---|",
    ]
    return "\n".join(lines)
