import json

import pytest

from wattline.live.cgroups import Cgroups

ID = "0123456789ab" + "c" * 52
SHORT = ID[:12]
POD = "1a2b3c4d-0000-1111-2222-333344445555"
POD_SLICE = f"kubepods-burstable-pod{POD.replace('-', '_')}.slice"
USER = "/user.slice/user-1000.slice"


def write(root, path, text):
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    (root / path).write_text(text)


def cgroup_of(root, text):
    write(root, "proc/1/cgroup", text)
    return Cgroups(str(root)).of(1)


@pytest.mark.parametrize(
    ("path", "kind", "name"),
    [
        ("/", "cgroup", "/"),
        ("/slurm/uid_7/job_12", "cgroup", "/slurm/uid_7/job_12"),
        (f"/docker/{ID}", "docker", SHORT),
        (f"/system.slice/docker-{ID}.scope/system.slice/cron.service", "docker", SHORT),
        (f"/../docker-{ID}.scope", "docker", SHORT),
        (f"/machine.slice/libpod-{ID}.scope/container", "podman", SHORT),
        (f"{USER}/user@1000.service/user.slice/libpod-{ID}.scope", "podman", SHORT),
        (f"/machine.slice/libpod-conmon-{ID}.scope", "systemd", f"libpod-conmon-{ID}.scope"),
        (f"/kubepods/burstable/pod{POD}/{ID}", "kubernetes", f"pod-1a2b3c4d/{SHORT}"),
        (f"/{POD_SLICE}/cri-containerd-{ID}.scope", "kubernetes", f"pod-1a2b3c4d/{SHORT}"),
        (f"/{POD_SLICE}/crio-{ID}.scope", "kubernetes", f"pod-1a2b3c4d/{SHORT}"),
        (
            f"/system.slice/containerd.service/{POD_SLICE}:cri-containerd:{ID}",
            "kubernetes",
            f"pod-1a2b3c4d/{SHORT}",
        ),
        (f"/default/{ID}", "container", SHORT),
        ("/lxc.payload.web/system.slice/cron.service", "container", "web"),
        (r"/machine.slice/machine-qemu\x2d1\x2dvm.scope/libvirt/vcpu0", "machine", "qemu-1-vm"),
        ("/system.slice/systemd-udevd.service/udev", "systemd", "systemd-udevd.service"),
        (f"{USER}/session-3.scope", "systemd", "session-3.scope"),
        (f"{USER}/user@1000.service/app.slice/dbus.service", "systemd", "user-1000/dbus.service"),
    ],
)
@pytest.mark.parametrize(
    "layout",
    ["0::{}\n", "4:cpu,cpuacct:{}\n1:name=systemd:/\n0::/\n", "4:cpuacct:/\n1:name=systemd:{}\n"],
    ids=["v2", "hybrid", "v1"],
)
def test_names(tmp_path, layout, path, kind, name):
    assert cgroup_of(tmp_path, layout.format(path)).owner[:2] == (kind, name)


def test_a_container_outranks_the_service_that_runs_it(tmp_path):
    text = f"4:cpuacct:/docker/{ID}\n0::/system.slice/containerd.service\n"
    assert cgroup_of(tmp_path, text).owner.id == SHORT


def test_runtimes_files_give_names_and_damage_to_them_is_harmless(tmp_path):
    docker = f"var/lib/docker/containers/{ID}/config.v2.json"
    podman = "var/lib/containers/storage/overlay-containers/containers.json"
    write(tmp_path, docker, json.dumps({"Name": "/web", "Config": {"Env": ["KEY=secret"]}}))
    write(tmp_path, podman, json.dumps([{"id": "other"}, {"id": ID, "names": ["db"]}]))
    write(tmp_path, f"var/log/containers/dns-7f_kube-system_core-dns-{ID}.log", "")
    paths = f"/docker/{ID}", f"/libpod-{ID}.scope", f"/kubepods/pod{POD}/{ID}"
    names = [cgroup_of(tmp_path, f"0::{path}\n").owner.name for path in paths]
    assert names == ["web", "db", "kube-system/dns-7f/core-dns"]
    write(tmp_path, docker, "{")
    write(tmp_path, podman, "[1]")
    assert {cgroup_of(tmp_path, f"0::{path}\n").owner.name for path in paths[:2]} == {SHORT}


def test_cpu_time_comes_from_the_hierarchy_that_has_the_cgroup(tmp_path):
    mounts = "1 0 0:1 / /v2 rw - cgroup2 x rw\n2 0 0:2 /top /v1 rw - cgroup x rw,cpu,cpuacct\n"
    write(tmp_path, "proc/self/mountinfo", mounts)
    write(tmp_path, "v2/a/cpu.stat", "usage_usec 1500000\nuser_usec 1\n")
    write(tmp_path, "v1/a/cpuacct.usage", "2500000000\n")
    texts = "0::/a\n", "2:cpu,cpuacct:/top/a\n0::/\n", "2:cpuacct:/\n1:name=systemd:/a\n", "0::/b\n"
    assert [cgroup_of(tmp_path, text).cpu_s() for text in texts] == [1.5, 2.5, None, None]
