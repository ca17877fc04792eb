"""A real Chromium, driven by Playwright, which only the engines' environment has."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlencode

from tests.support.server import WAIT_SECONDS, Server


@contextmanager
def chromium() -> Iterator[Any]:
    from playwright.sync_api import expect, sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "chromium is not on PATH: `scripts/test --engines` installs it"
    expect.set_options(timeout=WAIT_SECONDS * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


def table_url(server: Server, identifier: tuple[str, ...], tab: str = "overview") -> str:
    query = [*(("in", level) for level in identifier[:-1]), ("name", identifier[-1])]
    return f"{server.url}/#/{tab}?{urlencode(query)}"
