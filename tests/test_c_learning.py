"""Counts that data decide, learnt from small runs and checked against gcov at a larger size."""

import shutil
from math import log
from pathlib import Path

import pytest
from support.c_programs import build_for_gcov, gcov_counts, marked_counts

from wattline.core.errors import WattlineError
from wattline.predictors.c.counting import count
from wattline.predictors.c.flow import Loop
from wattline.predictors.c.learning.fitting import Point, extrapolate
from wattline.predictors.c.learning.learnt import learn
from wattline.predictors.c.program import analyse
from wattline.predictors.source import CSource

pytestmark = pytest.mark.skipif(
    not (shutil.which("gcc") and shutil.which("gcov")), reason="needs gcc and gcov"
)
SORT = """#include <assert.h>
#include <stdlib.h>
#define UNTIL(done) while (!(done))
long marks;
static void merge_sort(int *a, int *spare, int n) {
  if (n < 2) return;
  marks++;
  int half = n / 2, i = 0, j = half, k = 0;
  merge_sort(a, spare, half);
  merge_sort(a + half, spare, n - half);
  UNTIL(k == n) {
    spare[k++] = j == n || (i < half && a[i] <= a[j]) ? a[i++] : a[j++];
    marks++;
  }
  #pragma GCC unroll 2
  for (i = 0; i < n; i++) switch ((a[i] = spare[i]) % 4) {
    case 0:
      marks++;
    case 1:
      marks++;
  }
}
void sort(int *a, int *spare, int n) { assert(a); merge_sort(a, spare, n); }
int main(int argc, char **argv) {
  int n = atoi(argv[1]), *a = calloc(n, 8);
  for (int i = 0; i < n; i++) a[i] = rand();
  sort(a, a + n, n);
}
"""


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(text):
    (path := Path("k.c").resolve()).write_text(text)
    return path


@pytest.mark.parametrize("arguments", ["{n}", None])
def test_recursion_loops_and_branches_extrapolate(arguments):
    path = written(SORT)
    build_for_gcov(path)
    program = analyse([path], "sort")
    learnt = learn(program, {"n": 4096}, arguments)
    flow = count(program, {"n": 2**17}, learnt=learnt)
    assert marked_counts(flow, path) == pytest.approx(gcov_counts(path, 2**17), rel=0.06)
    told = next(one.message for one in flow.caveats if one.code == "learning_runs")
    assert ("random" in told) == (arguments is None)


def test_a_size_given_as_a_macro_is_scaled():
    text = "char a[N + 1];\nint main(void) { a[N] = 1; for (int i = 0; !a[i]; i++); }"
    program = analyse([written(text)], None, ["-DN=256"])
    learnt = learn(program, {})
    assert (learnt.name, min(learnt.totals)) == ("N", 8)
    assert learnt.repeats(program.entry.sites[0], nested=False).value == 256


def test_a_function_is_learnt_apart_for_each_caller():
    text = """int length(const char *s) { int n = 0; while (s[n]) n++; return n; }
    int main(void) { return length("ab") + length("abcdefgh"); }"""
    flow = CSource([written(text)], learn=True).flow({})
    assert [one.iterations.value for one in flow.walk() if isinstance(one, Loop)] == [2, 8]


def test_runs_at_one_size_are_not_extrapolated():
    program = analyse([written(SORT)], "sort")
    with pytest.raises(WattlineError, match="cannot extrapolate to n=5000 from runs at 100 alone"):
        count(program, {"n": 5000}, learnt=learn(program, {"n": 5000}, "100"))


def test_a_program_that_fails_says_so():
    program = analyse([written(SORT)], "sort")
    with pytest.raises(WattlineError, match=r"cannot learn: the run ended \(Segmentation fault"):
        learn(program, {"n": 100}, "")


def test_code_runs_only_when_that_is_asked_for():
    path = written(
        "#include <stdio.h>\n"
        'int main(void) { FILE *f = fopen("ran", "w"); while (ftell(f) < 5) fputc(0, f); }'
    )
    with pytest.raises(WattlineError, match="--learn"):
        CSource([path]).flow({})
    assert not Path("ran").exists()
    [loop] = [one for one in CSource([path], learn=True).flow({}).walk() if isinstance(one, Loop)]
    assert (loop.iterations.value, loop.origin, Path("ran").exists()) == (5, "learnt", True)


@pytest.mark.parametrize(
    "law",
    [
        lambda n: 9.5,
        lambda n: 2 * log(n) - 1,
        lambda n: n / 4 + 3,
        lambda n: 1 / n,
        lambda n: n**1.5,
    ],
)
def test_noise_does_not_mislead_the_fit(law):
    noise = [0.01, -0.012, 0.008, -0.004, 0.003, 0.002, -0.001]
    points = [Point(2 ** (8 + at), law(2 ** (8 + at)) * (1 + one)) for at, one in enumerate(noise)]
    assert extrapolate(points, 2**24).value == pytest.approx(law(2**24), rel=0.05)


@pytest.mark.parametrize(("outside", "inside"), [("", "int n = 100;"), ("int n = 100;", "")])
def test_learning_runs_have_the_size_that_was_set_and_not_the_programs_own(outside, inside):
    path = written(
        f"#include <stdlib.h>\n{outside}\nint main() {{\n{inside}\nchar *a = calloc(n + 1, 1);\n"
        "a[rand() < 0 ? 0 : n] = 1;\nfor (int i = 0; !a[i]; i++);\n}\n"
    )
    flow = CSource([path], learn=True).flow({"n": 128})
    assert [one.iterations.value for one in flow.walk() if isinstance(one, Loop)] == [128]
