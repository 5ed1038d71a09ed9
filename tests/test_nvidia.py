"""NVIDIA GPUs, through the real command and nvidia-ml-py, on a stand-in for the driver."""

import json
import os

import pytest
from support.commands import PYTHON, by_name, codes, measured, shown, wattline
from support.simulation import compile_c


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nvml")
    compile_c("nvml.c", folder, "-shared", "-fPIC").rename(folder / "libnvidia-ml.so.1")
    return folder


@pytest.fixture
def gpus(library, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(library), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")

    def configure(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    return configure


@pytest.mark.parametrize(
    ("visible", "expected"),
    [
        ("3", [3]),
        ("", []),
        ("0,2,-1,1", [0, 2]),
        ("2,9,1", [2]),
        ("GPU-50,1", [5, 1]),
        ("GPU-", []),
        ("MIG-abc", [1]),
        ("MIG-GPU-40000/1/0", [4]),
        ("MIG-unknown", []),
    ],
)
def test_only_the_gpus_that_the_job_can_see_are_counted(gpus, visible, expected):
    gpus(FAKE_GPUS=8, CUDA_VISIBLE_DEVICES=visible)
    rows = json.loads(wattline("doctor", "--json").stdout)["domains"]
    found = [row["name"] for row in rows if row["component"] == "gpu" and row["available"]]
    assert found == [f"gpu-{index}" for index in expected]


def test_a_measured_gpu_stands_beside_a_modelled_cpu(gpus):
    gpus(FAKE_GPUS=3, FAKE_REFUSED=1, CUDA_VISIBLE_DEVICES=1)
    result = measured("run", "sleep", 1, by="domain")
    row = by_name(result)["gpu-2"]
    assert (result["origin"], result["covers"]) == ("modelled", ["cpu-model", "gpu-2"])
    assert (row["origin"], row["method"]) == ("measured", "counter")
    assert row["total_j"] == pytest.approx(100 * result["duration_s"], rel=0.05)


@pytest.mark.parametrize("error", [3, 27])
def test_without_a_counter_power_is_integrated(gpus, error):
    gpus(FAKE_ENERGY_ERROR=error)
    result = measured("run", "sleep", 0.3, by="domain")
    row = by_name(result)["gpu-0"]
    assert row["method"] == "integrated power"
    assert row["total_j"] == pytest.approx(100 * result["duration_s"], rel=0.01)


def test_counter_and_power_that_disagree_are_flagged(gpus):
    gpus(FAKE_IDLE_W=37.4, FAKE_POWER_W=65.4)
    assert "sensor_disagreement" in codes(measured("run", "sleep", 2.1))


def test_a_mig_slice_is_labelled_as_the_whole_gpu(gpus):
    gpus(FAKE_GPUS=2, CUDA_VISIBLE_DEVICES="MIG-abc")
    assert "gpu_shared" in codes(measured("run", "true"))


def test_a_gpu_that_tells_nothing_is_missing_and_not_zero(gpus):
    gpus(FAKE_ENERGY_ERROR=3, FAKE_POWER_ERROR=3)
    result = measured("run", "true")
    assert result["covers"] == ["cpu-model"]
    assert "sensor_unreadable" in codes(result)


def test_a_driver_that_does_not_start_is_explained(gpus):
    gpus(FAKE_INIT_ERROR=18)
    assert "reboot" in wattline("doctor").stdout


def test_a_gpu_that_hangs_delays_nothing_else(gpus, machine):
    gpus(FAKE_HANG_AFTER_S=0.7)
    result = measured("run", "sleep", 1.5, by="domain")
    assert "gap" in codes(result)
    assert by_name(result)["package-0"]["seen_s"] == pytest.approx(result["duration_s"])


def test_a_shared_gpu_is_split_by_utilisation(gpus, tmp_path):
    users = tmp_path / "users"
    users.write_text("")
    gpus(FAKE_USERS=users)
    program = f"""
import os, time, wattline
time.sleep(0.7)
with wattline.region("train"):
    open("{users}", "w").write(f"{{os.getpid()}} 60 150\\n{os.getpid()} 20 50\\n")
    began = time.monotonic(); time.sleep(1.5); print(time.monotonic() - began)
    open("{users}", "w").close()
time.sleep(0.2)
"""
    seconds = float(wattline("run", "-o", tmp_path / "r", "--", PYTHON, "-c", program).stdout)
    row = by_name(shown(tmp_path / "r", "domain"))["gpu-0"]
    assert row["idle_origin"] == "idle_intervals"
    assert (row["active_j"], row["others_j"]) == pytest.approx((150 * seconds, 50 * seconds), 0.1)
    assert by_name(shown(tmp_path / "r", "function"))["(gpu)"]["self_j"] == pytest.approx(
        row["active_j"]
    )
    train = by_name(shown(tmp_path / "r", "region"))["train"]
    assert train["active_j"] == pytest.approx(row["active_j"], rel=0.1)
