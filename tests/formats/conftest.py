"""The samples are served with the clock at the time of their making."""

from tests.reliability.conftest import shim, shim_library  # noqa: F401
