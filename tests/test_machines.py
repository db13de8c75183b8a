"""Containers' quotas, Windows' behaviour as simulated here, and clusters without workers."""

import errno
import sqlite3
import sys
from contextlib import closing
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from stored import make_fake_segmenter
from stream_servers import serve_connections

from ovseg_cli.commands import terminal
from ovseg_cli.core import atomic, cores
from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.files import make_sqlite_uri
from ovseg_cli.models.device import Device, choose_device
from ovseg_cli.models.folder import ModelFolder
from ovseg_cli.pipeline.pools import suitable_workers

GIGABYTE = 10**9
CGROUP_LAYOUTS = {
    "v2 with a limit on the parent": (
        "0::/pod/container\n",
        {
            "pod/cpu.max": "250000 100000\n",
            "pod/memory.max": f"{4 * GIGABYTE}\n",
            "pod/memory.current": f"{3 * GIGABYTE}\n",
            "pod/memory.stat": f"anon 5\ninactive_file {2 * GIGABYTE}\n",
            "pod/container/cpu.max": "max 100000\n",
            "pod/container/memory.max": "max\n",
            "pod/container/memory.current": "5\n",
        },
    ),
    "v1 mounted at the root": (
        "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n1:name=systemd:/\n",
        {
            "cpu/cpu.cfs_quota_us": "300000\n",
            "cpu/cpu.cfs_period_us": "100000\n",
            "memory/memory.limit_in_bytes": f"{4 * GIGABYTE}\n",
            "memory/memory.usage_in_bytes": f"{GIGABYTE}\n",
        },
    ),
    "v1 without limits": (
        "4:memory:/\n2:cpu:/\n",
        {
            "cpu/cpu.cfs_quota_us": "-1\n",
            "cpu/cpu.cfs_period_us": "100000\n",
            "memory/memory.limit_in_bytes": "9223372036854771712\n",
            "memory/memory.usage_in_bytes": "5\n",
        },
    ),
}


@pytest.mark.parametrize("layout", CGROUP_LAYOUTS)
def test_threads_and_workers_follow_a_containers_quotas(tmp_path, monkeypatch, layout):
    membership, files = CGROUP_LAYOUTS[layout]
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cores, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(cores, "CGROUP_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cores, "read_cpu_quota", cores.read_cpu_quota.__wrapped__)
    monkeypatch.setattr("os.process_cpu_count", lambda: 64)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=500 * GIGABYTE))
    device = choose_device("cpu")
    expected = (64, 64) if "without" in layout else (3, 2)
    assert (device.threads, suitable_workers(device, [100] * 200)) == expected


def test_sqlite_uris_have_no_host(tmp_path):
    assert make_sqlite_uri(PureWindowsPath(r"\\nas\share\a b")) == "file:////nas/share/a%20b"
    assert make_sqlite_uri(PureWindowsPath(r"C:\data\a")) == "file:///C:/data/a"
    path = tmp_path / "50% #1 é.sqlite"
    with closing(sqlite3.connect(make_sqlite_uri(path), uri=True)) as database:
        database.execute("CREATE TABLE t (a)")
    assert path.exists()


def test_a_file_in_use_is_retried_and_then_named(tmp_path, monkeypatch):
    def replace_unless_in_use(source, target):
        if next(is_in_use):
            raise PermissionError(errno.EACCES, "Access is denied", str(source))
        return original_replace(source, target)

    original_replace, path = Path.replace, tmp_path / "summary.csv"
    is_in_use = iter([True, False, True, True, True])
    monkeypatch.setattr(Path, "replace", replace_unless_in_use)
    monkeypatch.setattr(atomic, "RETRY_DELAYS_SECONDS", (0, 0))
    with atomic.write_atomically(path) as partial:
        partial.write_text("first")
    with (
        pytest.raises(atomic.FileInUseError, match=r"summary\.csv, which is open"),
        atomic.write_atomically(path) as partial,
    ):
        partial.write_text("second")
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "first"


def test_windows_closed_pipe_error_is_a_broken_pipe(monkeypatch):
    console = type(terminal.results)(file=Mock(encoding="utf-8"))
    console.file.write.side_effect = OSError(errno.EINVAL, "Invalid argument")
    monkeypatch.setattr(terminal, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(console, "on_broken_pipe", sys.exit)
    with pytest.raises(SystemExit):
        console.print("a row")


def test_an_unwritable_model_directory_that_lacks_a_model_says_what_to_do(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OvsegError, match="lacks the text model, and cannot be written"):
        ModelFolder(Device(False, 1), tmp_path / "file" / "models").prepare(["text"])


@pytest.mark.slow
def test_a_cluster_without_workers_is_reported_and_times_out(monkeypatch):
    from distributed import LocalCluster

    from ovseg_cli.pipeline import cluster

    monkeypatch.setattr(cluster, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(cluster, "WORKER_TIMEOUT_SECONDS", 0.2)
    segmenter, notes = make_fake_segmenter(), []
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, **options, scheduler_kwargs={"dashboard": False}) as empty:
        with pytest.raises(OvsegError, match="no worker joined"):
            cluster.ClusterPool(empty.scheduler_address, segmenter, "cpu", notes.append)
        assert len(notes) == 1 and "has no workers" in notes[0]
        for scheme, advice in (("tls", "certificates"), ("http", "as in tcp://")):
            with pytest.raises(OvsegError, match=advice):
                cluster.ClusterPool(
                    empty.scheduler_address.replace("tcp", scheme), segmenter, "cpu"
                )


@pytest.mark.slow
def test_a_port_that_never_answers_is_no_scheduler(monkeypatch):
    from ovseg_cli.pipeline import cluster

    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with serve_connections() as host, pytest.raises(OvsegError, match="no Dask scheduler answers"):
        cluster.ClusterPool(f"tcp://{host}", make_fake_segmenter(), "cpu")
