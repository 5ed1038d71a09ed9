"""Profiles three real programs, and compares their hot functions with perf's or py-spy's.

Needs perf, xz and g++, and py-spy and scikit-learn in this environment.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from bisect import bisect_right
from collections import Counter
from functools import cache
from pathlib import Path

import wattline

FIT = """
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC
x, y = make_classification(12000, 30, random_state=0)
RandomForestClassifier(60, random_state=0).fit(x, y)
SVC().fit(x, y).predict(x)
"""
SOURCE = '#include <regex>\nint main() { return std::regex_match("a", std::regex("a+")); }\n'


def plain(name, python):
    """Without the class, template arguments or clone suffix, which the tools write differently."""
    return (
        name.rpartition(".")[2]
        if python
        else re.split(r"[(<@]|\.(?=part|isra|cold|const)", name)[0]
    )


def by_wattline(command, python):
    shares = Counter()
    for row in wattline.profile(command, stdout=subprocess.DEVNULL).rows("function"):
        if row["name"] != "(kernel)":
            shares[plain(row["name"], python)] += row["cpu_s"]
    return shares


@cache
def function_starts(binary):
    """From readelf, so that addresses in stripped code are grouped without our help."""
    frames = subprocess.run(["readelf", "-wNf", binary], capture_output=True, text=True).stdout
    segments = subprocess.run(["readelf", "-lW", binary], capture_output=True, text=True).stdout
    code = re.search(r"LOAD +(\w+) (\w+) .* R E", segments)
    starts = sorted(int(start, 16) for start in re.findall(r"pc=(\w+)\.\.", frames))
    return starts, int(code[2], 16) - int(code[1], 16) if code else 0


def by_perf(command):
    record = ["perf", "record", "-q", "-e", "task-clock:u", "-F", "499", "--", *command]
    subprocess.run(record, stdout=subprocess.DEVNULL, check=True)
    listing = ["perf", "report", "-q", "--stdio", "--fields", "sample,dso,sym"]
    text = subprocess.run(listing, capture_output=True, text=True).stdout
    mapped = subprocess.run(["perf", "buildid-list"], capture_output=True, text=True).stdout
    paths = {Path(path).name: path for path in re.findall(r"/\S+", mapped)}
    shares = Counter()
    for count, binary, name in re.findall(r"(\d+) +(\S+) +\[\.\] (.*\S)", text):
        if name.startswith("0x") and (found := function_starts(paths.get(binary, "")))[0]:
            start = found[0][bisect_right(found[0], int(name, 16) + found[1]) - 1]
            name = f"{binary}+{start:#x}"
        shares[plain(name, python=False)] += int(count)
    return shares


def by_py_spy(command):
    py_spy = shutil.which("py-spy", path=sysconfig.get_path("scripts"))
    record = [py_spy, "record", "-f", "raw", "-o", "spy", "--nonblocking", "--", *command]
    subprocess.run(record, capture_output=True)
    shares = Counter()
    for line in Path("spy").read_text().splitlines():
        stack, _, count = line.rpartition(" ")
        shares[plain(stack.rpartition(";")[2].partition(" (")[0], python=True)] += int(count)
    return shares


def compare(title, ours, theirs):
    ours, theirs = ({name: n / one.total() for name, n in one.items()} for one in (ours, theirs))
    overlap = sum(min(share, theirs.get(name, 0)) for name, share in ours.items())
    print(f"{title}: {overlap:.0%} of CPU time is on the same function")
    for name in sorted(theirs, key=theirs.get, reverse=True)[:6]:
        print(f"  {ours.get(name, 0):6.1%} against {theirs[name]:6.1%}  {name}")


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    Path("regex.cpp").write_text(SOURCE)
    library = sorted(Path(sysconfig.get_path("stdlib")).glob("*/*.py"))
    Path("text").write_bytes(b"".join(path.read_bytes() for path in library)[:12_000_000])
    for title, command in {
        "g++ -O2": ["g++", "-O2", "-c", "regex.cpp"],
        "xz -6": ["xz", "-6", "-c", "text"],
    }.items():
        theirs = by_perf(command)
        compare(f"{title}, with perf", by_wattline(command, python=False), theirs)
        compare("  for scale, perf with itself", by_perf(command), theirs)
    fit = [sys.executable, "-c", FIT]
    compare("scikit-learn, with py-spy", by_wattline(fit, python=True), by_py_spy(fit))
