from contextlib import ExitStack, nullcontext

import pytest

import osabench
from osabench.runs import device_lock
from osabench.runs.device_lock import acquire_device, lock_device
from osabench.utils.errors import DeviceBusyError
from support.results import FIXTURES
from support.tiny import CPU

RUN_DIRECTORY = FIXTURES / "released/d6afe9a/baseline"


def raise_timeout():
    raise TimeoutError


@pytest.mark.parametrize(
    ("held", "one_core", "is_granted"),
    [
        ([True], True, True),
        ([True, True], True, False),
        ([True], False, False),
        ([False], True, False),
    ],
)
def test_one_core_jobs_share_cpu_and_exclusive_jobs_do_not(monkeypatch, held, one_core, is_granted):
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: {0, 1})
    with ExitStack() as stack:
        for is_one_core in held:
            stack.enter_context(lock_device(CPU, is_one_core, raise_timeout))
        if not is_granted:
            stack.enter_context(pytest.raises(TimeoutError))
        stack.enter_context(lock_device(CPU, one_core, raise_timeout))


@pytest.mark.parametrize(
    ("busy_count", "retries", "is_granted"), [(2, True, True), (1, False, False), (99, True, False)]
)
def test_busy_device_is_retried_while_unlocked(monkeypatch, busy_count, retries, is_granted):
    errors = [DeviceBusyError()] * busy_count

    def initialize_device(device):
        if errors:
            raise errors.pop()

    def assert_unlocked():
        with lock_device(CPU, False, raise_timeout):
            pass

    monkeypatch.setattr(device_lock, "initialize_device", initialize_device)
    monkeypatch.setattr(device_lock, "BUSY_RETRY_SECONDS", 0)
    with (
        nullcontext() if is_granted else pytest.raises(DeviceBusyError),
        acquire_device(CPU, False, assert_unlocked, retries=retries),
    ):
        assert not errors


def test_evaluate_waits_for_device(tmp_path, monkeypatch):
    def raise_if_waiting(label, fraction):
        if "waiting" in label:
            raise_timeout()

    monkeypatch.setattr("osabench.api.show_progress", lambda: nullcontext(raise_if_waiting))
    with lock_device(CPU, False, raise_timeout), pytest.raises(TimeoutError):
        osabench.evaluate(RUN_DIRECTORY, out=tmp_path, device="cpu")


def test_run_needs_no_lock_without_writable_cache(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("OSABENCH_CACHE", str(tmp_path / "file/cache"))
    run = osabench.load(RUN_DIRECTORY, device="cpu")
    with run.lock_device(print):
        assert run.segmenter.device == CPU
