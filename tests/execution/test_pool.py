import textwrap

import pytest

import osabench
from osabench.execution.supervisor import MAX_LOG_HEAD_BYTES, MAX_LOG_TAIL_BYTES
from support import tiny

pytestmark = pytest.mark.slow

EXCLUSIVE_DEVICE_PLUGIN = """
    import fcntl

    from osabench import RecurrentModel, hookimpl
    from osabench.core.memory import NullMemory
    from osabench.utils.errors import DeviceBusyError

    class ExclusiveModel(RecurrentModel):
        def create_untrained(self, protocol, device):
            # Like a CUDA context in exclusive compute mode, it lasts as long as its process.
            self.context = open(__file__)
            try:
                fcntl.flock(self.context, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise DeviceBusyError from None
            return super().create_untrained(protocol, device)

    @hookimpl
    def osabench_models():
        return [ExclusiveModel(name, NullMemory) for name in ("first", "second")]
"""


def test_hanging_and_printing_plugin_fails_alone(tmp_path, monkeypatch, no_report):
    monkeypatch.setattr(
        "osabench.execution.pool.get_progress_timeout", lambda is_check: 100 if is_check else 10
    )
    plugin = tiny.ROOT / "tests/support/faulty.py"
    hung, other = tiny.run_models(
        "faulty:failure=hang,framewise", tmp_path, {"train.batch": 4}, plugins=plugin
    ).runs
    assert (hung.result.status, other.result.status) == ("failed", "ok")
    assert "no progress for 10 s" in hung.result.error
    log = (hung.path / "log.txt").read_text()
    assert MAX_LOG_HEAD_BYTES < len(log) < MAX_LOG_HEAD_BYTES + 2 * MAX_LOG_TAIL_BYTES
    assert 'faulty.py", line' in log[-MAX_LOG_TAIL_BYTES:]


def test_models_are_timed_one_by_one_on_exclusive_device(tmp_path, caplog):
    (plugin := tmp_path / "exclusive.py").write_text(textwrap.dedent(EXCLUSIVE_DEVICE_PLUGIN))
    overrides = {"network.backbone": "test_resnet"}
    results = osabench.speed("first,second", 32, overrides=overrides, device="cpu", plugins=plugin)
    assert [bool(result.speed) for result in results] == [True, True]
    assert "one after another" in caplog.text
