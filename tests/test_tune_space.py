"""Values, constraints, placeholders, the TOML file, and the search on known costs."""

import itertools
import math
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wattline import WattlineError
from wattline.experiment.parameters import parse_parameters, parse_values
from wattline.experiment.templates import fill
from wattline.experiment.tuning import read_config
from wattline.experiment.tuning.job import Cores
from wattline.experiment.tuning.search import Search
from wattline.experiment.tuning.space import Space


def space_of(*constraints, **params):
    return Space(parse_parameters(params), constraints)


def allowed(space):
    return [tuple(space.params(point).values()) for point in space.known]


def searched(space, cost, trials, seed=0):
    search, costs = Search(space, trials, seed), {}
    while len(costs) < trials and (point := search.propose(costs)) is not None:
        assert point not in costs
        assert space.allows(np.array([point]))[0]
        costs[point] = cost(*point)
    return costs


@pytest.mark.parametrize(
    ("given", "values"),
    [
        ("1, 2,007", "1 2 007"),
        ("1..3,8..70*2", "1 2 3 8 16 32 64"),
        ("0.1..0.3+0.1", "0.1 0.2 0.3"),
        (r"0\,1,../x", "0,1 ../x"),
        ([True, 1.5, "1..2", np.int64(3)], "true 1.5 1..2 3"),
        (4, "4"),
    ],
)
def test_values(given, values):
    assert parse_values("n", given) == values.split()


@pytest.mark.parametrize("given", ["", [], "4..1", "0..8*2", "1..8+0", "1..x", "1..9999999999"])
def test_bad_values(given):
    with pytest.raises(WattlineError, match="n"):
        space_of(n=given)


@pytest.mark.parametrize(
    "text",
    [
        "a + b <= 5",
        "2 < a * b < 9 and not a == b",
        "a % b == 0 or a // b > 1",
        "max(a, b, 2) - min(a, b) >= abs(-a) / 2",
        "a in (1, 4) or kind not in ['x']",
        "kind == 'x' and 2 ** a != 8",
    ],
)
def test_constraints_mean_what_they_do_in_python(text):
    every = itertools.product(range(1, 5), range(1, 5), "xy")
    expected = [(str(a), str(b), kind) for a, b, kind in every if eval(text)]
    assert allowed(space_of(text, a="1..4", b="1..4", kind="x,y")) == expected


def test_constraints_on_awkward_values():
    assert allowed(space_of("a + 0.2 <= 0.3", a="0.1,0.2")) == [("0.1",)]
    assert allowed(space_of("4 / a > 1", a="0,2")) == [("2",)]
    assert allowed(space_of("a == 'auto' or a > 1", a="auto,1,2")) == [("auto",), ("2",)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("open('made', 'w') == 1", "may not contain"),
        ("a.real == 1", "may not contain"),
        ("c < 2", "names c"),
        ("a = 1", "cannot be read"),
        ("a + 1", "comparison"),
        ("kind < 2", "is text"),
        ("-" * 5000 + "a > 0", "cannot be read"),
        ("a > 9 ** 9 ** 9 ** 9", "space is empty"),
    ],
)
def test_constraints_are_not_python(text, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(WattlineError, match=words):
        space_of(text, a="1,2", kind="x,y")
    assert not list(tmp_path.iterdir())


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.text("a '\"$`\\;|*(){}#\n-", max_size=8))
def test_values_stay_text_in_a_shell(value):
    script = """printf '%s/' {v} "<{v}>" '<{v}>' "$(printf '%s.' {v})" {{v}} "${v}" """
    line = fill(["env", "v=own", "sh", "-ec", script], {"v": value})
    printed = subprocess.run(line, capture_output=True, text=True, check=True).stdout
    assert printed == f"{value}/<{value}>/<{value}>/{value}./{{v}}/own/"


def test_a_plain_value_does_not_join_the_syntax_around_it():
    line = fill(["sh", "-c", "--", "x=a; echo $x{n} {n}>&1"], {"n": "2"})
    assert subprocess.check_output(line, text=True) == "a2 2\n"


@pytest.mark.parametrize(
    ("given", "order"),
    [("1M,64K,512", "512 64K 1M"), ("8,2,auto,4,1", "auto 1 2 4 8"), ("b,1,a", None)],
)
def test_which_values_have_an_order(given, order):
    (one,) = parse_parameters({"n": given})
    assert (" ".join(one.values) if one.ordered else None) == order


def test_only_an_ellipsis_splits_a_value():
    params = {"v": "-a -b", "none": ""}
    assert fill(["x", "{v}", "{v...}", "{none...}"], params) == ["x", "-a -b", "-a", "-b"]
    assert fill("x {v...} {none...}", params).split() == ["x", "-a", "-b"]


def test_cores_are_split_without_overlap():
    cores = Cores([0, 2, 4, 6], ["a", "1"])
    assert cores.of_each(2, {"a": "3"}) == [[0, 2, 4], [6]]
    assert cores.of_each(2, {"a": "4"}) == [[0, 2, 4, 6]] * 2
    assert allowed(space_of(*cores.constraints, a="1..8")) == [("1",), ("2",), ("3",)]


def test_the_search_ends_when_nothing_is_left():
    assert len(searched(space_of("a != b", a="1..4", b="1..4"), lambda a, b: 1, 50)) == 12


def test_a_large_space_is_searched_better_than_by_chance():
    def cost(a, b, c, kind):
        return math.inf if a + b > 32 else 1 + (a - 14) ** 2 + (b - c - 3) ** 2 + 20 * (kind != 1)

    space = space_of(a="0..19", b="0..19", c="0..19", kind="x,y,z")
    found = [min(searched(space, cost, 40, seed).values()) for seed in range(4)]
    assert np.mean(found) <= 2  # 40 random trials average 14


def test_a_space_too_large_to_list_keeps_its_constraints():
    space = space_of("p0 + p1 + p2 <= 4", **{f"p{index}": "0..9" for index in range(25)})
    assert space.size is None
    assert len(searched(space, lambda *point: 1 + sum(point), 15)) == 15


@pytest.mark.parametrize(
    "cost", [lambda a: 1.0, lambda a: math.inf, lambda a: [1, math.inf][a % 2]]
)
def test_costs_that_teach_nothing(cost):
    assert len(searched(space_of(a="0..30"), cost, 30)) == 30


def test_a_toml_file_as_windows_saves_it(tmp_path):
    text = 'Command = "x {v}"\nmax-slowdown = "5 %"\nlog = "l"\n[params]\nv = [1.10, 2, "b"]\n'
    (tmp_path / "t.toml").write_text(text, "utf-8-sig", newline="\r\n")
    read = read_config(tmp_path / "t.toml")
    assert (read["command"], read["params"]) == ("x {v}", {"v": ["1.10", "2", "b"]})
    assert (read["max_slowdown"], read["log"]) == (0.05, str(tmp_path / "l"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("trails = 5", "did you mean trials"),
        ("trials = 2.5", "whole number"),
        ("max_slowdown = 5", "percentage"),
        ("params = 3", "table"),
        ("[params]\nn = {a = 1}", "table of lists"),
        ('[params]\nn = [1]\ncommand = "x"', "above"),
        ("trials = ", "not valid TOML"),
    ],
)
def test_faults_in_a_toml_file(tmp_path, text, words):
    (tmp_path / "t.toml").write_text(text)
    with pytest.raises(WattlineError, match=words):
        read_config(tmp_path / "t.toml")


@pytest.mark.parametrize("value", ["a b", "it's; $HOME", '"'])
@pytest.mark.parametrize(
    "script",
    [
        "# it's {v}\nprintf '%s\\n' {v}",
        "cat <<END\n{v}\nEND",
        "cat <<'END'\n{v}\nEND",
        "true <<END\nit's\nEND\nprintf '%s\\n' {v}",
    ],
)
def test_comments_and_here_documents_do_not_change_a_value(script, value):
    assert (
        subprocess.check_output(fill(["sh", "-c", script], {"v": value}), text=True) == f"{value}\n"
    )
