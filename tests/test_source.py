import pytest

from osabench.registry import Registry
from osabench.runs.tracing import trace_import_reads, trace_model_sources
from osabench.source import compute_code_digest
from support import tiny

PLUGIN = '''\
import sys
from pathlib import Path

from safetensors.numpy import load_file

from osabench import Memory, RecurrentModel, hookimpl

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE))
from NAME_helpers.constants import DECAY


class Mine(Memory):
    """A docstring."""

    def __init__(self, dims, gain=1.0):
        super().__init__(dims)
        self.table = (HERE / "constructed.txt").read_text()
        (HERE / "log.txt").write_text(str(id(self)))

    def write(self, state, key, value, context):
        import NAME_lazy

        return DECAY * state * load_file(HERE / "native.safetensors")  # A comment.


@hookimpl
def osabench_models():
    return [RecurrentModel("NAME", memory=Mine)]
'''
FILES = {
    "NAME.py": PLUGIN,
    "NAME_lazy.py": "VALUE = 1\n",
    "NAME_unused.py": "VALUE = 1\n",
    "NAME_helpers/__init__.py": "",
    "NAME_helpers/constants.py": "from .nested import DECAY\n",
    "NAME_helpers/nested.py": "DECAY = 1 * len(open(__file__[:-9] + 'imported.txt').read())\n",
    "NAME_helpers/imported.txt": "1",
    "constructed.txt": "1",
    "native.safetensors": "1",
}
SIGNIFICANT_EDITS = {
    "plugin": ("NAME.py", "1.0", "2.0"),
    "transitive import": ("NAME_helpers/nested.py", "1", "2"),
    "import in a function": ("NAME_lazy.py", "1", "2"),
    "file read on import": ("NAME_helpers/imported.txt", "1", "2"),
    "file read on construction": ("constructed.txt", "1", "2"),
    "file read natively": ("native.safetensors", "1", "2"),
}
INSIGNIFICANT_EDITS = {
    "comment": ("NAME.py", "A comment.", "Another."),
    "docstring": ("NAME.py", '"""A docstring."""', ""),
    "formatting": ("NAME.py", "DECAY * state", "(DECAY)*state"),
    "line endings": ("NAME.py", "\n", "\r\n"),
    "helper's comment": ("NAME_helpers/nested.py", "\n", "  # 1\n"),
    "unused module": ("NAME_unused.py", "1", "2"),
}


def write_plugin(directory, name):
    for file, text in FILES.items():
        path = directory / file.replace("NAME", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text.replace("NAME", name))
    return directory / f"{name}.py"


@pytest.fixture(scope="module")
def digests(tmp_path_factory):
    """Each edit has a plugin of its own, so that two traces cover all of them."""
    edits = {
        f"m{i}": edit for i, edit in enumerate((SIGNIFICANT_EDITS | INSIGNIFICANT_EDITS).items())
    }
    traces = []
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(tmp_path_factory.mktemp("restored"))
        for is_edited in (False, True):
            root = tmp_path_factory.mktemp("plugins")
            plugins = [write_plugin(root / name, name) for name in edits]
            for name, (_, (file, old, new)) in edits.items() if is_edited else ():
                path = root / name / file.replace("NAME", name)
                path.write_bytes(path.read_text().replace(old, new).encode())
            traces.append(
                trace_model_sources(Registry(plugins), list(edits), tiny.create_protocol())
            )
    return {edit: [trace[name].digest for trace in traces] for name, (edit, _) in edits.items()}


@pytest.mark.parametrize("edit", SIGNIFICANT_EDITS)
@pytest.mark.slow
def test_edit_changes_source_digest(digests, edit):
    assert digests[edit][0] != digests[edit][1]


@pytest.mark.parametrize("edit", INSIGNIFICANT_EDITS)
@pytest.mark.slow
def test_edit_and_move_keep_source_digest(digests, edit):
    assert digests[edit][0] == digests[edit][1]


def test_code_digest_is_same_in_every_python_version():
    text = "class A[T]:\n    def f(self, *, x=u'é'):\n        return f'{x!r:>{3}} {1e3}', [], 0\n"
    assert compute_code_digest(text) == "a9d061a17009878d"


def test_sources_exclude_libraries_and_sibling_models(registry):
    def list_names(spec):
        return {path.name for path in registry.find_sources(registry.resolve_model(spec))}

    assert list_names("framewise") == {"framewise.py"}
    assert {"quintics.py", "delta.py", "apfe.py"} <= list_names("osa")
    assert "fitting.py" in list_names("saab")


def test_arguments_of_hook_are_part_of_source(registry):
    specs = ["baseline", "livos", "saab", "saab-plain", "osa", "osa-no-apfe"]
    assert (
        len({registry.compute_source_digest(registry.resolve_model(spec)) for spec in specs}) == 6
    )


@pytest.mark.slow
def test_file_that_metric_reads_changes_its_digest(tmp_path):
    (plugin := tmp_path / "mine.py").write_text(
        "import osabench\n"
        "VALUE = open(__file__ + '.txt').read()\n"
        "@osabench.hookimpl\n"
        "def osabench_metrics(): return {'mine': osabench.Metric(lambda *_: float(VALUE))}"
    )
    (data_file := tmp_path / "mine.py.txt").write_text("7")
    registry = Registry([plugin])
    registry.import_reads = trace_import_reads(
        registry, tiny.create_protocol({"metrics": ["mine"]})
    )
    before = registry.compute_source_digest(metric := registry.resolve_component("metric", "mine"))
    data_file.write_text("42")
    assert registry.compute_source_digest(metric) != before
