import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from osabench.clinical.output import StagingDirectory

SIGNAL_SCRIPT = """
import pathlib, signal, sys
from osabench.clinical.output import StagingDirectory

with StagingDirectory(pathlib.Path(sys.argv[1])) as staging:
    (staging.path / "overlay.mp4").touch()
    signal.raise_signal(int(sys.argv[2]))
    staging.publish("clip")
"""


@pytest.mark.parametrize(
    ("signal_number", "hidden_count"), [(signal.SIGTERM, 0), (signal.SIGKILL, 1)]
)
def test_signal_leaves_no_visible_directory(tmp_path, signal_number, hidden_count):
    process = subprocess.run(
        [sys.executable, "-c", SIGNAL_SCRIPT, tmp_path, str(int(signal_number))]
    )
    assert process.returncode == -signal_number
    assert [path.name[0] for path in tmp_path.iterdir()] == ["."] * hidden_count


def test_signal_handler_is_installed_and_restored(tmp_path):
    original_handler = signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        with StagingDirectory(tmp_path):
            assert callable(signal.getsignal(signal.SIGTERM))
        assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    finally:
        signal.signal(signal.SIGTERM, original_handler)


def test_publish_skips_existing_entries(tmp_path):
    (tmp_path / "clip").mkdir()
    (tmp_path / "clip-2").touch()
    (tmp_path / "clip-3").symlink_to("missing")
    with StagingDirectory(tmp_path) as staging:
        assert staging.publish("clip") == tmp_path / "clip-4"


def test_concurrent_writers_do_not_overwrite_each_other(tmp_path, monkeypatch):
    # Both writers pass the existence check, as in a race.
    monkeypatch.setattr("os.path.lexists", lambda path: False)
    with ExitStack() as stack:
        writers = [stack.enter_context(StagingDirectory(tmp_path)) for _ in range(2)]
        for index, writer in enumerate(writers):
            (writer.path / "index").write_text(str(index))
            writer.publish("clip")
    contents = {path.name: (path / "index").read_text() for path in tmp_path.iterdir()}
    assert contents == {"clip": "0", "clip-2": "1"}
