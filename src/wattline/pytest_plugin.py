"""`pytest --wattline`: reports each test's energy. Without that option it does nothing."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

import wattline

if TYPE_CHECKING:
    from _pytest.terminal import TerminalReporter


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("wattline").addoption
    add("--wattline", action="store_true", help="report each test's energy")
    add("--wattline-output", metavar="FILE", help="also keep the recording in this file")
    add("--wattline-top", type=int, default=20, metavar="N", help="tests to list; 0 for all")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("wattline") or config.getoption("wattline_output"):
        config.pluginmanager.register(_Meter(config), "wattline-meter")


class _Meter:
    """One measurement for the session, and a region for each test with its set-up and teardown."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        # Under pytest-xdist the controller measures, and its workers only make marks.
        self._run = None if hasattr(config, "workerinput") else wattline.measure()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        try:
            if self._run:
                self._run.start()
        except wattline.WattlineError as error:
            raise pytest.UsageError(f"wattline: {error}") from None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Iterator[None]:
        with wattline.region(item.nodeid, whole_process=True):
            yield

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        if self._run:
            self._run.stop()

    def pytest_terminal_summary(self, terminalreporter: TerminalReporter) -> None:
        if not self._run:
            return
        from wattline.views.terminal import Look, render

        terminalreporter.section("energy by test")
        try:
            look = Look("region", self._config.getoption("wattline_top"), width=140)
            terminalreporter.write_line(render(self._run.profile, look))
            if path := self._config.getoption("wattline_output"):
                self._run.save(path)
        except wattline.WattlineError as error:
            terminalreporter.write_line(f"wattline: {error}", red=True)
