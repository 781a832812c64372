import os
from pathlib import Path

import pytest
from hypothesis import settings

from osabench.registry import Registry
from support import tiny

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
MARKERS_BY_FIXTURE = {"comparison": pytest.mark.slow, "real_data": pytest.mark.real_data}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture in MARKERS_BY_FIXTURE.keys() & item.fixturenames:
            item.add_marker(MARKERS_BY_FIXTURE[fixture])


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """No test uses the user's cache or the network."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OSABENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        # Workers read the variables. This process has read them already, on import.
        for name, value in {
            "HF_HUB_CACHE": tmp_path_factory.mktemp("hub"),
            "HF_HUB_OFFLINE": 1,
        }.items():
            patch.setenv(name, str(value))
            patch.setattr(f"huggingface_hub.constants.{name}", value)
        yield


@pytest.fixture(scope="session")
def registry():
    return Registry()


@pytest.fixture(scope="session")
def real_data():
    if not (directory := os.environ.get("OSABENCH_TEST_DATA")):
        pytest.skip("OSABENCH_TEST_DATA is not set")
    return Path(directory)


@pytest.fixture(scope="session")
def comparison(tmp_path_factory):
    """One real run of a built-in model and of a plugin file. Tests must not modify it."""
    directory = tmp_path_factory.mktemp("comparison")
    plugin = directory / "momentum.py"
    plugin.write_text((tiny.ROOT / "examples/momentum.py").read_text())
    return tiny.run_models("osa,momentum:mu=0.25", directory / "runs", plugins=plugin)


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("osabench.comparison.write_report", lambda *arguments: None)
