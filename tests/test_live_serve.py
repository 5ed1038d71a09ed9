import json
import random
import shutil
import subprocess
import time
import urllib.parse
import urllib.request
from collections import Counter
from contextlib import contextmanager, suppress

import pytest
from support.commands import PYTHON, assert_refused, free_port, needs, start, wait_for, wattline

from wattline.live import serve
from wattline.live.cgroups import Owner
from wattline.live.ledger import Ledger
from wattline.live.monitor import IDLE

parser = pytest.importorskip("prometheus_client.parser")
CPU, GPU = ("cpu", "modelled"), ("gpu", "measured")
FAMILIES = [f"wattline_{name}_joules_total" for name in ("energy", "process", "cgroup", "domain")]


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=20) as page:
        return page.read().decode()


def scrape(url, name=None):
    families = parser.text_string_to_metric_families(fetch(url))
    return [one for family in families for one in family.samples if name in (None, one.name)]


@contextmanager
def busy(name):
    script = "import sys\nopen('/proc/self/comm', 'wb').write(eval(sys.argv[1]))\nwhile 1: pass"
    with subprocess.Popen([PYTHON, "-c", script, repr(name), "--token=hunter2"]) as process:
        try:
            yield str(process.pid)
        finally:
            process.kill()


def labels_of(url, pid):
    return [one.labels for one in scrape(url) if one.labels.get("pid") == pid]


@pytest.mark.parametrize("seed", range(5))
def test_under_churn_totals_are_bounded_monotonic_and_conserved(seed):
    rng, living, most = random.Random(seed), set(), seed * 3
    ledger, given, last, ended = Ledger(most, lambda: living), Counter(), {}, set()
    for _ in range(400):
        living -= {owner for owner in sorted(living) if rng.random() < 0.05}
        living |= {Owner("process", "p", rng.randrange(300)) for _ in range(rng.randrange(4))}
        step = {
            source: {one: rng.paretovariate(1) for one in sorted(living) if rng.random() < 0.5}
            for source in (CPU, GPU)
        }
        step[CPU][IDLE] = 10.0
        ledger.add(step, rng.choice([1, 1, 30]))
        given.update({source: sum(amounts.values()) for source, amounts in step.items()})
        now = {tuple(series): joules for *series, joules in ledger.totals()}
        assert len({number for _, number, _ in now if number}) <= most
        assert all(joules >= last.get(series, 0) for series, joules in now.items())
        assert not ended & now.keys(), "a series came back, and would look reset"
        for source, joules in given.items():
            assert sum(now[one] for one in now if one[2] == source) == pytest.approx(joules)
        ended |= last.keys() - now.keys()
        last = now


def test_a_heavy_newcomer_gets_a_series_at_once_and_the_ended_leave_later():
    crowd = {Owner("process", "light", pid): 0.01 for pid in range(1000)}
    heavy = Owner("process", "heavy", 5000)
    ledger = Ledger(10, lambda: set(crowd))
    ledger.add({CPU: crowd}, 1)
    ledger.add({CPU: crowd | {heavy: 20.0}}, 1)
    ledger.add({CPU: crowd}, 60)
    assert {owner: joules for owner, _, _, joules in ledger.totals()}[heavy] == 20
    ledger.add({CPU: crowd}, 100)
    assert heavy not in {owner for owner, *_ in ledger.totals()}


def test_served_counters_rise_add_up_and_hide_arguments(machine):
    with busy(b"db -psecret") as pid, serve(port=0, interval_s=0.1) as server:
        wait_for(lambda: any(one["name"] == "db" for one in labels_of(server.url, pid)))
        last = {}
        for _ in range(8):
            samples = scrape(server.url)
            total, *sums = (sum(one.value for one in samples if one.name == n) for n in FAMILIES)
            assert sums == pytest.approx([total] * 3)
            counters = {str(one[:2]): one.value for one in samples if one.name.endswith("_total")}
            assert all(value >= last.get(key, 0) for key, value in counters.items())
            last = counters
            time.sleep(0.1)
        text = fetch(server.url)
    assert total > 0
    assert 'kind="idle",name="(idle)",origin="measured"' in text
    assert not any(word in text for word in ("secret", "hunter2"))
    with pytest.raises(OSError):
        fetch(server.url)


def test_only_so_many_processes_have_a_series():
    with busy(b"one"), busy(b"other"), serve(port=0, interval_s=0.3, max_rows=1) as server:
        samples = scrape(server.url, FAMILIES[1])
    assert sum("pid" in one.labels for one in samples) == 1
    assert next(one.value for one in samples if one.labels["kind"] == "other") > 0


def test_a_vanished_sensor_has_no_series_and_the_model_says_its_error(machine):
    with serve(port=0, interval_s=0.1) as server:
        machine.sensor.kill()
        shutil.rmtree(machine.counter.parent)
        wait_for(lambda: scrape(server.url, "wattline_model_error_ratio"))
        samples = scrape(server.url)
    assert {one.labels["origin"] for one in samples if one.name in FAMILIES} == {"modelled"}
    up = {one.labels["domain"]: one.value for one in samples if one.name == "wattline_domain_up"}
    assert up == {"package-0": 0, "cpu-model": 1}


@needs("promtool")
def test_promtool_accepts_the_page_even_with_an_awkward_name():
    with busy(b'a"\\\n\xff{') as pid, serve(port=0, interval_s=0.1) as server:
        wait_for(lambda: any(one["name"][0] == "a" for one in labels_of(server.url, pid)))
        page = fetch(server.url).encode()
    done = subprocess.run(["promtool", "check", "metrics"], input=page, capture_output=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, b"")


@needs("prometheus")
def test_prometheus_computes_the_simulated_watts(machine, tmp_path):
    address = f"127.0.0.1:{free_port()}"

    def query(text):
        with suppress(OSError):
            url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': text})}"
            return [float(one["value"][1]) for one in json.loads(fetch(url))["data"]["result"]]

    with serve(port=0, interval_s=0.05) as server:
        job = {"job_name": "w", "static_configs": [{"targets": [f"127.0.0.1:{server.port}"]}]}
        settings = {"global": {"scrape_interval": "250ms"}, "scrape_configs": [job]}
        (tmp_path / "settings").write_text(json.dumps(settings))
        command = ["prometheus", "--config.file=settings", "--storage.tsdb.path=data"]
        command.append(f"--web.listen-address={address}")
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as prometheus:
            try:
                wait_for(lambda: query("sum_over_time(up[1m]) > 9"), 60)
                watts = query('sum(rate(wattline_process_joules_total{kind!="retired"}[2s]))')
            finally:
                prometheus.kill()
    assert watts == [pytest.approx(machine.idle_w, rel=0.25)]


def test_the_command_listens_on_loopback_and_ends_cleanly():
    with start("serve", "--port", 0, "--json", stdout=subprocess.PIPE) as process:
        try:
            where = json.loads(process.stdout.readline())
            assert scrape(where["url"], FAMILIES[0])[0].value > 0
            with open("/proc/net/tcp") as sockets:
                assert f"0100007F:{where['port']:04X} 00000000:0000 0A" in sockets.read()
            assert_refused(wattline("serve", "--port", where["port"]), "already in use")
        finally:
            process.terminate()
    assert process.returncode == 0


@pytest.mark.parametrize(
    "option", [("--port", 70000), ("--host", ""), ("--max-rows", -1), ("--interval", 600)]
)
def test_bad_options(option):
    assert_refused(wattline("serve", *option), option[0].rpartition("-")[2])
