"""Orders for a server that runs with shim.c preloaded. They take effect at once."""

import ctypes
import mmap
import subprocess
from pathlib import Path

from tests.support.server import with_asan_option

GROWS, CHANGES, SYNCS = 1, 2, 4  # Kinds of disk call.
FILES, DATABASE = 1, 2  # Places, which may be on different disks.


class Orders(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in (
            "clock_offset_s",  # Of the time of day.
            "calls_to_live",  # If positive: kill -9 just before that disk call from now.
            "error",  # If not 0, the errno
            "failing_calls",  # of calls of these kinds
            "failing_places",  # in these places,
            "one_in",  # or of this share of them.
            "calls",  # The shim counts those that might have failed,
            "failures",  # and those that did.
        )
    )


def build_shim(folder: Path) -> Path:
    library, source = folder / "shim.so", Path(__file__).with_suffix(".c")
    options = ["-std=c17", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
    subprocess.run(["cc", *options, "-o", library, source, "-ldl"], check=True)
    return library


class Shim:
    def __init__(self, library: Path, folder: Path) -> None:
        path = folder / "orders"
        path.write_bytes(bytes(ctypes.sizeof(Orders)))
        with open(path, "r+b") as file:
            self.orders = Orders.from_buffer(mmap.mmap(file.fileno(), 0))
        self.env = {"LD_PRELOAD": str(library), "SHIM_ORDERS": str(path)}
        self.env |= with_asan_option("verify_asan_link_order=0")

    def fail(self, error: int, calls: int, places: int, one_in: int) -> None:
        self.orders.failing_calls, self.orders.one_in = calls, one_in
        self.orders.failing_places, self.orders.error = places, error

    def mend(self) -> None:
        self.orders.error = 0
