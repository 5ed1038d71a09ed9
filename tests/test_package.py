"""The package as users get it: the wheel, other platforms, and the manual's own examples."""

import re
import subprocess
import sysconfig
import zipfile
from pathlib import Path

import pytest
from support.commands import PYTHON, assert_refused, needs, wattline
from support.synthetic import bursts

import wattline as library

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ELSEWHERE = """
import os, sys, numpy
sys.platform = "darwin"
for name in ("fcntl", "resource", "symbolic", "elftools", "pynvml"): sys.modules[name] = None
for name in ("sysconf", "uname", "pread", "memfd_create"): vars(os).pop(name, None)
from wattline.cli.main import main
main()
"""


def test_the_wheel_holds_every_file_and_profiles_on_its_own(tmp_path):
    pytest.importorskip("hatchling")
    build = [PYTHON, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    for path in (ROOT / "src").rglob("*"):
        if path.is_file() and "__pycache__" not in path.parts:
            assert (tmp_path / "site" / path.relative_to(ROOT / "src")).exists(), path
    # Without `site`, the editable install is out of reach.
    search = f"{tmp_path}/site:{sysconfig.get_path('purelib')}:{sysconfig.get_path('platlib')}"
    command = [PYTHON, "-Sm", "wattline", "profile", "--", PYTHON, ROOT / "examples/words.py"]
    done = subprocess.run(command, env={"PYTHONPATH": search}, capture_output=True, text=True)
    assert done.returncode == 0 and "if word not in seen:" in done.stderr


def test_elsewhere_reading_works_and_recording_says_why_not(tmp_path):
    def there(*arguments):
        command = [PYTHON, "-c", ELSEWHERE, *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    bursts([5, 30], 0.05, duration_s=1)[0].recording().save(tmp_path / "r")
    assert "f1" in there("show", "r").stdout
    assert "darwin" in there("doctor").stdout
    for arguments in (["report", "r", "-o", "r.html"], ["export", "r", "--format=csv", "-o", "c"]):
        assert there(*arguments).returncode == 0
    for arguments in (["run", "true"], ["calibrate"], ["top"], ["compare", "true", "false"]):
        assert_refused(there(*arguments), "Linux", "darwin")


def test_every_public_name_loads():
    assert all(callable(getattr(library, name)) for name in library.__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in titles]


@pytest.mark.parametrize(("word", "advice"), [("porfile", "`profile`?"), ("python3", "profile --")])
def test_a_wrong_verb_gets_advice(word, advice):
    assert_refused(wattline(word, "job.py"), word, advice)


@needs("bash")
@pytest.mark.parametrize(
    ("typed", "offered"),
    [("prof", "profile"), ("show x --by fun", "function"), ("report READ", "README.md")],
)
def test_bash_completes_verbs_choices_and_files(typed, offered):
    script = f"""{wattline("completion", "bash").stdout}
    COMP_WORDS=(wattline {typed}); COMP_CWORD={len(typed.split())}; COMP_LINE="wattline {typed}"
    _shtab_wattline; echo "${{COMPREPLY[@]}}"
    """
    done = subprocess.run(["bash"], input=script, cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.split() == [offered]
