"""`wattline import` on tables: units, times, rules, broken rows and the command itself."""

import gzip
import json
import random
import subprocess
import sys

import numpy as np
import pytest
from support.commands import assert_refused, by_name, shown, wattline

from wattline import WattlineError, load
from wattline.logs.importing import import_log

PLAIN = "time_s,power_w\n0,10\n1,20.5\n2,30\n"
PLAIN_J = 40.5
RECORDS = [{"time_s": n, "plug": {"power_w": watts}} for n, watts in enumerate((10, 20.5, 30))]


@pytest.fixture
def read(tmp_path):
    def imported(content, **options):
        path = tmp_path / "log.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return import_log(path, **options)

    return imported


def notes(profile):
    return {caveat.code: caveat.message for caveat in profile.caveats}


def steady(times, watts=10):
    return "time_s,power_w\n" + "".join(f"{time},{watts}\n" for time in times)


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.strip(),
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        gzip.compress(PLAIN.encode(), mtime=0),
        "Power log, bench 2\nOperator,Kim\n\n" + PLAIN + "\n,\n",
        "sep=;\nTime (s);Power (W)\n0;10\n1;20,5\n2;30\n",
        'time_s,power_w\n"0","10,0"\n"1","20,5"\n"2","30,0"\n',
        "# Time [ms]   Power [mW]\n0      10000\n1000   20500\n2000   30000\n",
        "time_s;power_mw\n0;0;10.000;0\n1;0;20.500;0\n2;0;30.000;0\n",
        "Time\tPower\ns\tkW\n0\t0.01\n1\t0.0205\n2\t0.03\n",
        "power,elapsed_s\n10 W,0\n20500 mW,1\n30 W,2\n",
        "t_s;Power (µW)\n0;10.000.000,0\n1;20.500.000,0\n2;30.000.000,0\n".encode("cp1252"),
        "time_s,Voltage/V,Current/mA\n0,5,2000\n1,5,4100\n2,10,3000\n",
        "time_s,power_w\n2,30\n1,20.5\n0,10\n",
        "time_s,cpu_w,total_w,limit_w\n0,1,10,99\n1,1,20.5,99\n2,1,30,99\n",
        "ts,watts\n1700000000000,10\n1700000001000,20.5\n1700000002000,30\n",
        "time_s,energy_mj\n0,1000\n1,16250\n2,41500\n",
        "time_s,host,gpu,power_w\n0,a,7,10\n1,a,7,20.5\n2,a,90,30\n",
        json.dumps(RECORDS),
        json.dumps([RECORDS], indent=1).replace("\n", "\r\n").encode("utf-16"),
        json.dumps(RECORDS).removesuffix("]") + ",",
    ],
)
def test_a_table_reads_the_same_however_it_is_saved(read, content):
    profile = read(content)
    assert (profile.total_j, profile.duration_s) == pytest.approx((PLAIN_J, 2))
    assert not profile.caveats


@pytest.mark.parametrize(
    "stamps",
    [
        ("2024-03-31T23:59:59.5Z", "2024-04-01T02:00:00.5+02:00"),
        ("31/03/2024 23:59:59", "01/04/2024 00:00:00"),
        ("3/31/24 11:59:59 PM", "4/1/24 12:00:00 AM"),
        ("1.2.2024 23:59:59", "2.2.2024 0:0:0"),
        ("31 Mar 2024 23:59:59", "1 April 2024 00:00:00"),
        ("20240331T235959", "20240401T000000"),
        ("20240331_235959", "20240401_000000"),
        ("20240331235959", "20240401000000"),
        ("2024-03-31_23-59-59", "2024-04-01_00-00-00"),
        ("Dec 31 23:59:59", "Jan  1 00:00:00"),
        ("Feb 28 23:59:59", "Mar  1 00:00:00"),
        ("Feb 29 23:59:59", "Mar  1 00:00:00"),
        ("23:59:59.25", "00:00:00.25"),
        (" 2024- 3- 2  9: 7: 6. 96", " 2024- 3- 2  9: 7: 7.096"),
        ("45382.5", str(45382.5 + 1 / 86400)),
    ],
)
def test_stamps_one_second_apart(read, stamps):
    profile = read("date,power_w\n" + "".join(f"{stamp},10\n" for stamp in stamps))
    assert profile.total_j == pytest.approx(10, rel=1e-5)


def test_day_and_month_are_never_guessed(read):
    log = "time,power_w\n01/02/2024 23:00,10\n02/02/2024 01:00,10\n"
    with pytest.raises(WattlineError, match="--dates"):
        read(log)
    assert read(log, dates="dmy").duration_s == 7200
    one_day = read("time,power_w\n01/02/2024 23:00:07,10\n01/02/2024 23:01:00,10\n")
    assert one_day.total_j == pytest.approx(530)
    assert "--dates" in notes(one_day)["date_order"]
    assert "start_unix_s" not in one_day.recording.nodes[0].facts


@pytest.mark.parametrize(
    ("content", "option", "remedy", "joules"),
    [
        ("time_s,current_ma\n0,500\n2,500\n", "--voltage", {"voltage": 3}, 3),
        ("power_w\n10\n20\n", "--interval", {"interval": 2}, 60),
        ("time_s,power\n0,10\n2,10\n", "--unit", {"unit": "mW"}, 0.02),
        ("time_s,POWER_MW\n0,10\n2,10\n", "--unit", {"unit": "MW"}, 2e7),
        ("time,power_w\n0,10\n2,10\n", "--time-unit", {"time_unit": "min"}, 1200),
        ("time_s,a_w,b_w\n0,1,2\n2,1,2\n", "--column", {"column": ["a_w", "b"]}, 6),
        ("time_s;power_w\n0;1,500\n2;1,500\n", "--decimal", {"decimal": ","}, 3),
        ("time_s,energy_j\n0,2\n1,2\n2,2\n", "--rule", {"rule": "steps"}, 6),
        ("time_s,power_w\n0,-5\n2,-5\n", "--scale", {"scale": -1}, 10),
        ("0,5\n2,5\n", "--column", {"column": "2", "time": "1", "unit": "W", "time_unit": "s"}, 10),
        (steady([0, 1, 2, 5, 3, 4, 6]), "line 6.*--out-of-order", {"out_of_order": "sort"}, 60),
        (steady([0, 1, 2, 3, 1, 2, 3]), "line 6.*--out-of-order", {"out_of_order": "shift"}, 60),
    ],
)
def test_what_a_log_does_not_say_is_asked_for(read, content, option, remedy, joules):
    with pytest.raises(WattlineError, match=option):
        read(content)
    assert read(content, **remedy).total_j == pytest.approx(joules)


@pytest.mark.parametrize(("rule", "joules"), [("instant", 75), ("mean", 100), ("held", 50)])
def test_each_rule(read, rule, joules):
    assert read("time_s,power_w\n0,10\n1,20\n3,40\n", rule=rule).total_j == pytest.approx(joules)


@pytest.mark.parametrize("row", ["5,#VALUE!", "5,", "5,inf", "5", "5,10,7", "x,10", "lost link"])
def test_a_broken_row_is_reported_by_its_line(read, row):
    profile = read(steady(range(10)).replace("5,10", row))
    assert profile.total_j == pytest.approx(90)
    assert "line 7" in notes(profile)["broken_rows"]


def test_a_log_that_is_mostly_broken_is_refused(read):
    with pytest.raises(WattlineError, match="line 12"):
        read(steady(range(10)) + "".join(f"{time},ERR\n" for time in range(10, 20)))


def test_cells_that_are_out_of_place_are_not_read(read):
    with pytest.raises(WattlineError, match="3 cells for 2"):
        read(steady(range(10), watts="10,5"))
    rows = [f"{second},10,ok\n" for second in range(10)]
    rows[4:6] = "4,1\n", "5,7,10,ok\n"
    assert read("time_s,power_w,state\n" + "".join(rows)).total_j == 90


def test_a_totals_row_is_not_a_reading(read):
    profile = read("step,power_w\na,10\nb,20\nTotal,30\n", interval=1)
    assert profile.total_j == 30
    assert "line 4" in notes(profile)["broken_rows"]


def test_a_pause_of_the_meter_server_is_a_gap(read):
    rows = "0,10,a\n2,10,a\n2,,paused\n5,10,b\n6,10,b\n"
    assert read('time_s,"nic, modelled (W)",phase\n' + rows).origin == "modelled"
    profile = read("time_s,power_w,phase\n" + rows)
    assert profile.total_j == 30
    assert list(notes(profile)) == ["gap", "region_gap"]


def test_a_long_silence_is_a_gap(read):
    log = steady([*range(6), *range(3605, 3611)])
    assert read(log).total_j == pytest.approx(100)
    assert "gap" in notes(read(log))
    assert read(log, max_gap=4000).total_j == pytest.approx(36100)


@pytest.mark.parametrize(
    ("counts", "joules", "code"),
    [
        ([262130, 262140, 6, 16, 26], 40, None),
        ([1000, 1010, 0, 1030, 1040], 40, None),
        ([1000, 1010, 1020, 3, 13], 30, "counter_reset"),
    ],
)
def test_a_counter_that_wraps_misreads_or_resets(read, counts, joules, code):
    rows = "".join(f"{time},{count}\n" for time, count in enumerate(counts))
    profile = read("time_s,cumulative_j\n" + rows)
    assert profile.total_j == pytest.approx(joules)
    assert (code in notes(profile)) if code else not profile.caveats


def test_labels_become_regions_and_an_idle_log_is_subtracted(read, tmp_path):
    (tmp_path / "idle.csv").write_text(steady([0, 9], watts=4))
    log = "time_s,power_w,phase\n0,10,load\n1,10,load\n2,10,fit\n5,10,\n6,10,\n"
    assert {row["name"]: row["energy_j"] for row in read(log).rows("region")} == {
        "load": 20,
        "fit": 30,
    }
    profile = read(log, idle=tmp_path / "idle.csv")
    assert (profile.idle_j, profile.active_j, profile.total_j) == pytest.approx((24, 36, 60))
    assert profile.rows("region")[0]["active_j"] == pytest.approx(18)


@pytest.mark.parametrize("seed", range(8))
def test_thinning_keeps_every_joule_and_every_gap(read, seed):
    generator = np.random.default_rng(seed)
    steps = generator.uniform(0.5, 1.5, 3000)
    steps[generator.choice(np.arange(100, 2900, 50), 5, replace=False)] = 500
    times, watts = np.cumsum(steps), generator.uniform(0, 50, 3000)
    rows = "".join(map("{},{}\n".format, times.tolist(), watts.tolist()))
    profile = read("time_s,power_w\n" + rows, max_points=50)
    seen = steps[1:] < 500
    assert profile.total_j == pytest.approx(((watts[1:] + watts[:-1]) / 2 * steps[1:])[seen].sum())
    assert profile.rows("domain")[0]["seen_s"] == pytest.approx(steps[1:][seen].sum())
    assert len(profile.nodes[0].edges) < 80


@pytest.mark.parametrize("has_polars", [True, False])
@pytest.mark.parametrize("form", ["plain", "commas", "stamps", "dates"])
def test_a_large_table_gives_the_same_with_or_without_polars(read, monkeypatch, has_polars, form):
    if has_polars:
        pytest.importorskip("polars")
    else:
        monkeypatch.setitem(sys.modules, "polars", None)
    monkeypatch.setattr("wattline.logs.source.BLOCK_BYTES", 2**18)
    count, note = 9_000, "x" * 80  # four blocks
    watts = np.round(np.random.default_rng(0).uniform(1, 9, count), 2)
    times = [f"{row / 100:.2f}" for row in range(count)]
    header = {"stamps": "time", "dates": "date;time"}.get(form, "time_s")
    if header != "time_s":
        stamp = "2024-05-20 {}" if form == "stamps" else "5/20/2024;{} PM"
        clocks = (f"10:{row // 6000:02}:{row % 6000 / 100:05.2f}" for row in range(count))
        times = list(map(stamp.format, clocks))
    lines = [f"{time};{note};{value}" for time, value in zip(times, watts, strict=True)]
    lines.insert(3000, f"{times[3000]};{note};7;7")
    text = "\n".join([f"{header};note;power_w", *lines])
    profile = read(text.replace(".", ",") if form == "commas" else text)
    assert profile.total_j == pytest.approx((watts[1:] + watts[:-1]).sum() / 200, rel=1e-9)
    assert "(1): line 3002" in notes(profile)["broken_rows"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the limit")
def test_a_large_table_is_read_under_a_limit_on_address_space(tmp_path):
    pytest.importorskip("polars")
    log = tmp_path / "large.csv"
    log.write_text("time_s,power_w,x\n" + "".join(f"{n},2,{0:0999}\n" for n in range(10_001)))
    script = (
        "import resource, sys, wattline\n"
        "resource.setrlimit(resource.RLIMIT_AS, (2**35, 2**35))\n"
        "print(round(wattline.import_log(sys.argv[1]).total_j), 'polars' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, log]) == b"20000 False\n"


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_log_is_read_or_refused_in_one_line(read, seed):
    generator = random.Random(seed)
    logs = [
        PLAIN * 2,
        "Date;Time;Current (mA);V;phase\n"
        + "13.2.2024;10:00:01;1,5;5;a\n13.2.2024;10:00:02;2;5;b\n",
        "1.0,2.5,Joules,power/energy-pkg/,1,100\n2.0,2.5,Joules,power/energy-pkg/,1,100\n",
        "Time,02-22-2023 13:28:12.0,Watts,18,Mark,a\nTime,02-22-2023 13:28:13.0,Watts,19,Mark,a\n",
        "Core\tCPU\tPkgWatt\tTime_Of_Day_Seconds\n-\t-\t5\t1700000000\n-\t-\t6\t1700000005\n",
        "*** Sampled system activity (Sat Nov  8 15:54:21 2025 +0900) (50ms elapsed) ***\n"
        "CPU Power: 9 mW\n",
        "time_s,energy_j\n0,1\n1,2\n2,0\n3,4\n4,5\n5,9\n6,11\n7,15\n8,19\n",
    ]
    for _ in range(150):
        content = bytearray(generator.choice(logs).encode())
        for _ in range(generator.randint(1, 4)):
            at = generator.randrange(len(content))
            new = generator.choice(
                [b"", b",", b"\n", b'"', b"-", b"9e99", b"9e307", b"\xff", b":", b"0"]
            )
            content[at : at + generator.choice([0, 1, 1, 6])] = new
        try:
            result = read(bytes(content)).to_dict()
        except WattlineError as error:
            assert "\n" not in str(error)
            assert "is damaged" not in str(error), content
        else:
            assert json.loads(json.dumps(result, allow_nan=False))["total_j"] >= 0, content


def test_the_command_writes_a_recording_that_every_view_opens(tmp_path):
    log, output = tmp_path / "log.csv", tmp_path / "log.wattline"
    log.write_text("time_s,current_a,phase\n0,2,a\n1,2,b\n3,2,b\n")
    done = wattline("import", log, "--voltage", 5, "-o", output, "--json")
    result = json.loads(done.stdout)
    assert result == shown(output)
    assert result["energy_j"] == result["total_j"] == result["unattributed_j"] == 30
    assert result["idle_j"] is result["active_j"] is result["others_j"] is result["cpu_s"] is None
    region = by_name(shown(output, "region"))["b"]
    assert (region["energy_j"], region["active_j"]) == (20, None)
    assert "30.0 J measured" in wattline("show", output).stdout
    usage = load(output).nodes[0].usage
    assert (usage["voltage_v"].tolist(), usage["current_a"].tolist()) == ([5, 5], [2, 2])
    for name in ("pprof", "speedscope", "firefox", "perfetto", "csv"):
        assert wattline("export", output, "--format", name, "-o", tmp_path / name).returncode == 0
    assert wattline("report", output, "-o", tmp_path / "page.html").returncode == 0


def test_bad_input_is_refused_and_loses_nothing(tmp_path):
    log, output = tmp_path / "log.csv", tmp_path / "old.wattline"
    log.write_text(PLAIN)
    output.write_text("old")
    assert_refused(wattline("import", log, "-o", log), "cannot write")
    assert_refused(wattline("import", tmp_path / "absent.csv", "-o", output), "absent.csv")
    assert_refused(wattline("import", log, "--column", "gpu", "-o", output), "gpu", "power_w")
    assert_refused(wattline("import", log, "--voltage", "nan"), "--voltage")
    assert (log.read_text(), output.read_text()) == (PLAIN, "old")


def minute(header, row):
    """50 W for a minute."""
    stamps = (f"2025-03-14 10:{second // 60:02}:{second % 60:02}" for second in range(61))
    rows = (row.replace("@", at).replace("#", str(1741946400 + n)) for n, at in enumerate(stamps))
    return "\n".join(filter(None, (header, *rows))) + "\n"


@pytest.mark.parametrize(
    ("header", "row", "options"),
    [
        ("time,entity_id,state", "@,plug_power,50\n@,plug_voltage,230", {"unit": "W"}),
        ("time,name,value", "@,power,50\n@,voltage,230\n@,energy,7", {"unit": "W"}),
        ("time,sensor,value,unit", "@,a,230,V\n@,b,20,W\n@,c,0.03,kW", {}),
        ("time,channel,power_w", "@,L1,20\n@,L2,30\n@,total,50", {}),
        ("time,zone,power_w", "@,package-0,45\n@,core,30\n@,dram,5", {}),
        ("time,plug,power_w", "@,server,50\n@,kettle,2000", {"column": "Server"}),
        ("time,Voltage (V),Current (A),Power Factor", "@,250,0.4,0.5", {}),
        ("time,Voltage (V),Current (A),Power", "@,250,0.4,50", {"unit": "W"}),
        ("", "# 50", {"unit": "W"}),
        ("", "[@] 50 W", {}),
        ("time,host,gpu,power_w", "@,a,0,10\n@,a,1,10\n@,b,0,10\n@,b,1,20", {}),
        ("time,host,gpu,power_w", "@,a,0,25\n@,a,1,25\n@,b,0,9\n@,b,1,9", {"column": "a"}),
        ("time,socket,power_w", "@,0,20\n@,1,30", {}),
        ("time,rack,outlet,power_w", "@,A,x,10\n@,A,y,10\n@,B,x,10\n@,B,y,20", {}),
        ("channel,time,power_w", "L1,@,20\nL2,@,30\ntotal,@,50", {}),
        ("", "@,123 INFO power=50000mW voltage=230.1V", {}),
        ("", "#     Instantaneous power reading:   50 Watts", {}),
        ("", '{"time": "@", "plug": {"power_w": 50, "on": true}}', {}),
        ("", '# {"id": 0, "apower": 50, "voltage": 230}', {"unit": "W"}),
    ],
)
def test_only_what_was_drawn_is_counted(read, header, row, options):
    profile = read(minute(header, row), **options)
    assert (profile.total_j, profile.duration_s) == pytest.approx((3000, 60))


@pytest.mark.parametrize("name", ["host", "outlet"])
def test_more_devices_than_the_first_rows_show_are_added_up(read, name):
    rows = (f"{second},n{host},2\n" for second in range(4) for host in range(250))
    assert read(f"time_s,{name},power_w\n" + "".join(rows)).total_j == pytest.approx(1500)


def test_the_counters_of_devices_in_any_order_are_counters(read):
    zones = [("package-0", 9000, 45), ("dram", 3, 5)]
    rows = (
        f"{second},{name},{first + watts * second}\n"
        for second in range(61)
        for name, first, watts in random.Random(second).sample(zones, 2)
    )
    assert read("time_s,zone,energy_j\n" + "".join(rows)).total_j == pytest.approx(3000)


@pytest.mark.parametrize("name", ["gpu", "server"])
@pytest.mark.parametrize(("least", "step"), [(0, 1), (95, 1), (95, -1)])
def test_a_load_names_no_device(read, name, least, step):
    loads = random.Random(0).choices(range(least, 101), k=301)
    rows = [f"{second},{load},10\n" for second, load in enumerate(loads)][::step]
    assert read(f"time_s,{name},power_w\n" + "".join(rows)).total_j == pytest.approx(3000)


@pytest.mark.parametrize(("count", "seconds"), [(2, 100), (32, 100), (128, 10)])
def test_numbered_devices_that_report_on_their_own_are_added_up(read, count, seconds):
    late = random.Random(0).random
    rows = sorted((n + 0.9 * late(), gpu) for n in range(seconds + 1) for gpu in range(count))
    log = "time_s,gpu,power_w\n" + "".join(f"{time},{gpu},1\n" for time, gpu in rows)
    assert read(log).total_j == pytest.approx(count * seconds, rel=0.01)


@pytest.mark.parametrize(
    ("name", "seconds", "order"), [("gpu", 30, None), ("gpu", 1500, "sort"), ("name", 1500, "sort")]
)
def test_series_that_follow_each_other_are_added_up(read, name, seconds, order):
    label = "" if name == "gpu" else "plug"
    rows = (f"{n},{label}{one},{one + 1}\n" for one in range(2) for n in range(seconds + 1))
    profile = read(f"time_s,{name},power_w\n" + "".join(rows), out_of_order=order)
    assert profile.total_j == pytest.approx(3 * seconds)


def test_a_reading_repeated_for_each_core_counts_once(read):
    rows = (f"{n},{cpu},{49 + n % 3}\n" for n in range(60) for cpu in range(4))
    profile = read("time_s,cpu,package_power_w\n" + "".join(rows))
    assert profile.total_j / profile.duration_s == pytest.approx(50, rel=0.001)


def test_a_fast_loggers_own_labels_name_no_device(read):
    rows = (f"{row // 400},s{row},50\n" for row in range(2000))
    profile = read("time_s,sequence,power_w\n" + "".join(rows))
    assert profile.total_j == pytest.approx(250, rel=0.001)


def test_a_date_written_with_colons(read):
    assert read("time,watts\n2024:12:31 23:59:30,50\n2025:01:01 00:00:30,50\n").duration_s == 60


def test_lines_stamped_without_a_year(read):
    profile = read("Mar 14 10:00:00 50 W\nMar 15 10:00:00 50 W\nMar 16 10:00:00 50 W\n")
    assert profile.duration_s == 2 * 86400
    assert "start_unix_s" not in profile.recording.nodes[0].facts


def test_a_damaged_json_array_is_refused_and_not_cut_short(read):
    with pytest.raises(WattlineError, match="object 3"):
        read(json.dumps(RECORDS * 2).replace("30", "3 0", 1))


def test_a_state_that_alternates_is_not_a_device(read):
    rows = (f"{second},{'ab'[second % 2]},50\n" for second in range(61))
    assert read("time_s,mode,power_w\n" + "".join(rows)).total_j == pytest.approx(3000)
    edges = (f"{(row + 1) // 2},{'ab'[row // 2 % 2]},50\n" for row in range(120))
    profile = read("time_s,mode,power_w\n" + "".join(edges))
    assert profile.total_j / profile.duration_s == pytest.approx(50)


def test_readings_faster_than_their_stamps_weigh_the_same(read):
    profile = read(minute("time,watts", "\n".join(["@,100"] + ["@,50"] * 9)))
    assert profile.total_j / profile.duration_s == pytest.approx(55, rel=0.002)
    assert not profile.caveats


def test_an_overload_and_a_torn_record_are_broken_rows(read):
    for content in (
        minute("time,watts", "@,50").replace(":09,50", ":09,9.9E37"),
        minute("", '{"time": "@", "power_w": 50}').replace(':09", "power_w": 50}', ""),
    ):
        profile = read(content)
        assert profile.total_j == pytest.approx(3000)
        assert "broken_rows" in notes(profile)


def test_a_series_that_follows_a_long_one_is_not_mixed_with_it(read):
    rows = [
        f"sensor.{name},{value},{1741946400 + second}\n"
        for name, value in (("plug_power", 50), ("plug_voltage", 230))
        for second in range(301)
    ]
    for kept in (rows, rows[:301]):
        profile = read("entity_id,state,last_changed\n" + "".join(kept), unit="W")
        assert profile.total_j == pytest.approx(15000)
