"""Whatever a parser is given, the result is sound or the error is ours."""

import shutil
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, settings
from support.fuzzing import TARGETS
from support.fuzzing.target import RUNNING

from wattline import WattlineError

_QUICK = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", TARGETS)
def test_changed_input_gives_a_sound_result_or_our_error(name, folder):
    target, accepted = TARGETS[name], []
    if missing := [tool for tool in target.tools if not shutil.which(tool)]:
        pytest.skip(f"needs {', '.join(missing)}")

    def attempt(given):
        with suppress(WattlineError):
            accepted.append(target.use(given, folder))

    with RUNNING:
        settings(_QUICK, max_examples=target.examples)(target.hypothesis_test(folder, attempt))()
    assert accepted, "no input got past the parser"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("replay_table", "n,energy_j,duration_s\n1,40,4\n2,30,1e-320\n"),
        ("replay_table", '{"cache": ' + "9" * 5000),
    ],
    ids=["tiny time", "long number"],
)
def test_an_input_that_once_failed(name, content, folder):
    with suppress(WattlineError):
        TARGETS[name].use(content.encode(), folder)
