"""Targets for the texts that users write, or that their other tools write for them."""

import json
import math
import os
from contextlib import suppress
from functools import cache

from test_import_formats import LOGS, write_ppk

import wattline
from support.fuzzing.target import ROOT, assert_figures, assert_sound, target, written
from support.meter_logs import write_ppk2
from wattline.experiment.parameters import parse_cpus, parse_parameters, parse_share
from wattline.experiment.templates import check_placeholders, fill
from wattline.experiment.tuning.config import read_config
from wattline.experiment.tuning.constraints import Constraint
from wattline.predictors.c.flags import read_database
from wattline.predictors.cost.code.assembly import read_listing
from wattline.predictors.oracle.bench import read_measurements
from wattline.predictors.oracle.templates import DEFAULT_TEMPLATES, read_templates
from wattline.record.perf import events
from wattline.sensors.meters.rigfile import load_rig
from wattline.sensors.meters.spec import parse_spec

CFLOW = """subtask example { var numeric: n = 100, m = 2; link { async: Tx = sum(); }
proc cflow sum { (* a note *) loop (<is clc, LFOR>, n * (n - 1) / 2) {
  compute <is clc, 2*AILL, TILL>;
  case (<is clc, IFBR>) { 0.25: call cflow other; 0.1: break; 1 - 0.35: continue; } } }
proc cflow other { loop (<is clc, LFOR>, m) { compute <is clc, 3*TILL>; } return; } }
"""
CMODEL = "opcode,time,power,energy\nLFOR,1,10,1e-05\nIFBR,0.5,10,5e-06\nAILL,2,20,\nTILL,3,,9e-05\n"
_HMCL = "config Box { hardware { Tclk = 1 / 2; } clc { LFOR = 2 * Tclk, AILL = 2, TILL = 3; } }\n"
_CHAINS = "Opname,Opcode,Current,Power\nAdd,AILL;TILL,1,100\nTwo,TILL;TILL,1,50\n"
_C_SOURCE = """struct box { int rows; double cells[8][8]; } b = {3};
static int depth(int n) { int d = 0; while (n > 1) n /= 2, d++; return d; }
double work(int n) {
    double sum = 0.5; unsigned char k = 250; int steps[] = {1, 2, 4};
    for (int i = n; i >= 0; i -= 2)
        for (int j = 1; j < i * i && j != 70; j <<= 1) {
            if (i % 3 == 1) continue;
            switch (j & 3) { case 0: sum += b.cells[i & 7][k++ % 8]; default: sum *= steps[2]; }
        }
    do sum /= depth(5) + b.rows; while (--n > 4);
    return sum;
}
"""
HINTED = """int work(int n, int *a) {{
    int total = 0;
    #pragma capp {}
    while (a[total]) {{
        if (a[total] > 3) total++;
        switch (a[n]) {{ case 1: total += 2; break; case 2: total += 3; break; }}
    }}
    return total;
}}
"""
_LOOP_HINT = "Loop min(n, 50) * (n - 1) / 2"
_OTHER_LOGS = (
    '{"time": 1700000000, "plug": {"power_w": 5}}\n{"time": 1700000002, "plug": {"power_w": 7}}\n',
    "[12:00:01] U=5.0 V I=200 mA\n[12:00:02] U=5.1 V I=210 mA\n",
    "Zeit;Energie (Wh);phase\n2024-03-31T01:59:59+01:00;1,5;a\n2024-03-31T03:00:00+02:00;1,6;b\n",
)
_COUNTER_TABLE = "program,watts,cycles,misses\n" + "".join(
    f"p{n % 4},{10 + 2 * n + n % 3},{n + 1}e9,{n % 3}e6\n" for n in range(12)
)
_SETTINGS_TABLE = "n,tile,energy_j,duration_s\n1,8,40,4\n2,8,30,2\n4,8,35,1.5\n4,16,33,1.4\n"


def _text(content):
    return os.fsdecode(content)


def _without_comments(path):
    with open(path) as file:
        return "".join(line for line in file if not line.startswith("#"))


def _use_psim(folder, flow=CFLOW, table=CMODEL, chains=_CHAINS):
    tables = [written(folder / "table", table), written(folder / "chains", chains)]
    flows = [written(folder / "a.cflow", flow)]
    assert_sound(wattline.rank_predictions(flows, machines=tables, cflow=folder / "b.cflow").best)


@target(CFLOW)
def cflow(content, folder):
    _use_psim(folder, flow=content)


@target(CMODEL, _HMCL)
def price_table(content, folder):
    _use_psim(folder, table=content)


@target(_CHAINS, examples=15)
def chain_table(content, folder):
    _use_psim(folder, chains=content)


def _use_hints(folder, pragma=_LOOP_HINT, counts=""):
    source = written(folder / "a.c", HINTED.format(pragma))
    options = {"machine": written(folder / "table", CMODEL), "model": "additive"}
    side = written(folder / "counts", counts)
    assert_sound(wattline.predict(source, "work", {"n": 9}, counts_file=side, **options))


@target(_C_SOURCE, examples=15)
def c_source(content, folder):
    source = written(folder / "a.c", _text(content).replace("#", ""))  # and so no #include
    options = {"machine": written(folder / "table", CMODEL), "model": "additive"}
    assert_sound(wattline.predict(source, "work", {"n": 9}, **options))


@target(_LOOP_HINT, examples=15)
def pragma(content, folder):
    _use_hints(folder, pragma=_text(content).replace("#", ""))  # and so no #include


@target("5:If:1 / 4\n6:Case:min(0.25, (n - 1)), 0.5\n", examples=15)
def counts_file(content, folder):
    _use_hints(folder, counts=content)


@target(json.dumps([{"directory": ".", "file": "a.c", "command": "cc -I in -DN='1' -O2 a.c"}]))
def compile_commands(content, folder):
    database = read_database(written(folder / "commands.json", content))
    assert all(isinstance(flag, str) for flags in database.values() for flag in flags)


def _use_log(path):
    for options in ({}, {"voltage": 3}):
        with suppress(wattline.WattlineError):
            return assert_sound(wattline.import_log(path, **options))
    return assert_sound(wattline.import_log(path, interval=1))


@target(*(log[1] for log in LOGS), *_OTHER_LOGS, examples=60)
def meter_log(content, folder):
    _use_log(written(folder / "log", content))


@cache
def _ppk_files(folder):
    for write in (write_ppk, write_ppk2):
        write(folder / write.__name__, [2000.0, 3000.0] * 4)
    return [folder / "write_ppk", folder / "write_ppk2"]


@target(made_by=_ppk_files)
def ppk_log(content, folder):
    assert_sound(wattline.import_log(written(folder / "capture", content), voltage=3))


@target(_COUNTER_TABLE, examples=15)
def fit_table(content, folder):
    fitted = wattline.fit(written(folder / "table.csv", content), power="watts", group="program")
    json.dumps(fitted.to_dict(), allow_nan=False)


_KERNEL_TUNER_CACHE = """{"tune_params_keys": ["n"], "cache": {
"1": {"n": 1, "time": 4.0, "nvml_energy": 9.5}, "2": {"n": 2, "time": 3.0, "nvml_energy": 8.5},
"""


@target(_SETTINGS_TABLE, _KERNEL_TUNER_CACHE)
def replay_table(content, folder):
    path = written(folder / "table.csv", content)
    with suppress(wattline.WattlineError):
        assert_figures(wattline.scale(replay=path, ignore=["tile"]).to_dict())
    assert_figures(wattline.tune(replay=path, trials=3, seed=0).to_dict())


@target("loop,power_w\nADD,0.05\nADD+MUL,0.06\nADD,0.051\n", examples=15)
def loop_powers(content, folder):
    found = read_measurements(written(folder / "loops.csv", content))
    assert all(0 < watts < math.inf for watts in found.values())


@target("1: lock; addl $1, (%rax, %rbx, 4) # a note\n.quad .L2-.L1\n.loc 1 2\nrep;\n;")
def inline_assembly(content, folder):
    """The rest of a listing is the compiler's own."""
    start = '.file 1 "a.c"\n.type f, @function\nf:\n.loc 1 1 0\n'
    assert read_listing(f"{start}{_text(content)}\nret\n").functions


@target(_without_comments(ROOT / "examples/rig.toml"))
def rig(content, folder):
    found = load_rig(written(folder / "rig.toml", content))  # which opens no meter
    assert_figures([list(one.watts.weights.values()) for one in found.components])
    assert_figures([one.watts(0.1, {}) for one in found.channels.values() if one.rail_v == 5])


@target(_without_comments(DEFAULT_TEMPLATES), examples=15)
def instruction_templates(content, folder):
    assert all(read_templates(written(folder / "templates.toml", content)).expand())


@target(ROOT / "examples/tuning/pipeline.toml", ROOT / "examples/tuning/corun.toml")
def search_configuration(content, folder):
    assert isinstance(read_config(written(folder / "search.toml", content)), dict)


@target('a + b <= 4 and (a % 8 == 0 or b in (1, "x")) and not abs(min(a, b)) ** 2 > 1')
def constraint(content, folder):
    Constraint(_text(content), parse_parameters({"a": "1..3", "b": "1,x"}))


@target("cat <<'E' \"$(echo {a})\" # {b}\n{a}\nE\necho '{b...}' {{a}}")
def command_template(content, folder):
    check_placeholders([_text(content)], ("a", "b"))
    assert isinstance(fill(_text(content), {"a": "1", "b": "x $y"}), str)


@target("1,2,8..64*2,0..1+0.5,-O2,64K", "0-3,8", "5%", "all,a=cpu/event=0xd2/:uk", "x,name=a:b")
def option_value(content, folder):
    readers = (lambda text: parse_parameters({"n": text}), lambda text: events.parse([text]))
    for read in (*readers, parse_cpus, parse_share, parse_spec):
        with suppress(wattline.WattlineError):
            read(_text(content))
