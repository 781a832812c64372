import csv
import errno
import io
import os
import socket

import pytest
import torch

from osabench import InputError
from osabench.utils.files import lock_file, write_atomically
from osabench.utils.text import format_csv, slugify
from osabench.utils.weights import load_tensors, save_tensors


def test_full_disk_raises_and_keeps_old_file(tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_atomically(tmp_path / "result", "old")
    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(InputError, match="result: No space left"):
        write_atomically(tmp_path / "result", "new")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("result", "old")]


def test_corrupt_weights_are_detected(tmp_path):
    path = tmp_path / "weights"
    save_tensors(path, {"a": torch.ones(9)})
    assert load_tensors(path)["a"].sum() == 9
    path.write_bytes(path.read_bytes()[:-1] + b"\x3e")
    with pytest.raises(InputError, match="weights is corrupt"):
        load_tensors(path)


def test_csv_cells_and_slugs_are_escaped():
    rows = list(csv.reader(io.StringIO(format_csv([{"a": "=1+1", "b": -1.5, "c": 'x,"y\n'}]))))
    assert rows == [["a", "b", "c"], ["'=1+1", "-1.5", 'x,"y\n']]
    assert slugify("../a b/$(c)") == "a-b-c"


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def no_flock(request, monkeypatch):
    def raise_error(*arguments):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr("fcntl.flock", raise_error)


def raise_interrupt():
    raise KeyboardInterrupt


def test_lock_is_exclusive_without_flock(tmp_path, no_flock):
    for _ in range(2):
        with (
            lock_file(tmp_path / "lock", pytest.fail),
            pytest.raises(KeyboardInterrupt),
            lock_file(tmp_path / "lock", raise_interrupt),
        ):
            pass


def test_lock_of_killed_process_on_other_node_expires(tmp_path, no_flock, monkeypatch):
    monkeypatch.setattr("osabench.utils.files.LEASE_SECONDS", 0.2)
    with lock_file(tmp_path / "lock", pytest.fail):
        marker = (tmp_path / "lock.lease").read_text()
    (tmp_path / "lock.lease").write_text(marker.replace(socket.gethostname(), "other-node"))
    waits = iter(range(100))
    with lock_file(tmp_path / "lock", lambda: next(waits)):
        assert next(waits) > 0
