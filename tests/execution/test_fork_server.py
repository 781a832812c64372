import json
import signal
from contextlib import closing

import pytest

from osabench.execution.fork_server import ForkServer
from osabench.execution.job import Job
from osabench.runs.identity import create_empty_result
from support import tiny

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server():
    with closing(ForkServer()) as server:
        yield server


@pytest.fixture
def log_file(tmp_path):
    with (tmp_path / "log.txt").open("w") as file:
        yield file


def read_events(process):
    return [json.loads(line) for line in process.events if line.strip()]


@pytest.mark.parametrize("mode", ["fork", "exec"])
def test_worker_returns_result_and_exit_status(server, log_file, registry, mode):
    model, protocol = registry.resolve_model("baseline"), tiny.create_protocol()
    result = create_empty_result(registry, model, registry.compute_source_digest(model), protocol)
    with closing(server.start_worker(log_file, mode)) as process:
        process.send_line(
            Job(stage="check", result=result, protocol=protocol, plugins={}).model_dump_json()
        )
        assert read_events(process) == [["result", result.model_dump(mode="json")], ["exit", 0]]


def test_worker_is_killed_on_request(server, log_file):
    with closing(server.start_worker(log_file, "fork")) as process:
        process.kill()
        assert read_events(process) == [["exit", -signal.SIGKILL]]
