import importlib.metadata
import re
import subprocess
import sys
from pathlib import Path
from typing import Literal

import pytest
import torch

import osabench
from osabench import InputError
from osabench.core.options import options_of, parse_settings
from osabench.registry import Registry
from osabench.scaffold import create_plugin

HOOK = "import osabench\n@osabench.hookimpl\ndef osabench_{}(): return {}"


def test_options_are_typed_by_signature():
    def build(a: float = 1, b=True, c: Literal[1, 2] = 1, d: int | None = 3, e="x", f=None): ...

    assignments = ["a=1e-3", "b=no", "c=2", "d=none", "e=007", "f=4"]
    expected = {"a": 0.001, "b": False, "c": 2, "d": None, "e": "007", "f": 4}
    assert parse_settings("model", assignments, options_of(build)) == expected


def test_spec_configures_copy_of_model(registry):
    model = registry.resolve_model("osa:ns_steps=3:gamma=2:coefficients=muon")
    assert model.name == "osa:ns_steps=3:gamma=2:coefficients=muon"
    assert model.create_memory(osabench.Dims()).steps == [(3.4445, -4.775, 2.0315)] * 3
    assert registry.resolve_model("osa").settings["ns_steps"] == 6
    assert registry.resolve_model("baseline:enhancer=apfe").enhancer.__name__ == "APFE"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("oas", "Did you mean osa"),
        ("osa:ns_step=3", "Did you mean ns_steps"),
        ("osa:ns_steps=2.5", "integer"),
        ("osa:ns_steps=0", "greater than or equal to 1"),
        ("osa:gamma=nan", "gamma"),
        ("osa:gamma", "one value"),
        ("osa:coefficients=fast", "'minimax', 'muon' or 'taylor'"),
        ("osa:enhancer=afpe", "Did you mean apfe"),
    ],
)
def test_invalid_spec_error_names_cause(registry, spec, message):
    with pytest.raises(InputError, match=message):
        registry.resolve_model(spec)


def test_import_error_is_logged_and_isolated(monkeypatch, caplog):
    installed = importlib.metadata.entry_points(group="osabench")
    broken = importlib.metadata.EntryPoint("broken", "no_such_module", "osabench")
    monkeypatch.setattr("osabench.registry.entry_points", lambda group: [broken, *installed])
    assert Registry().resolve_model("osa").name == "osa"
    assert "broken (no_such_module) did not load" in caplog.text


def test_duplicate_name_error_lists_both_plugins(tmp_path):
    [file] = create_plugin("osa", tmp_path, [], package=False)
    with pytest.raises(InputError, match=r"osabench_osa.* and .*osa\.py"):
        Registry([file]).resolve_model("osa")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\n1 / 0", r"ZeroDivisionError.*line 2"),
        ("def f(:", "SyntaxError"),
        ("", "@hookimpl"),
        (HOOK.format("models", "{}"), r"must return a list.*, not \{\}"),
    ],
)
def test_invalid_plugin_file_is_explained(tmp_path, caplog, source, message):
    (tmp_path / "bad.py").write_text(source)
    registry = Registry([tmp_path / "bad.py"])
    assert re.search(f"bad.py.*{message}", caplog.text)
    assert registry.resolve_model("osa").name == "osa"
    with pytest.raises(InputError, match=r"bad\.py, fix that plugin"):
        registry.resolve_model("mine")


def test_generated_plugin_passes_checks_and_overwrites_nothing(tmp_path):
    [file] = create_plugin("my-idea", tmp_path, ["osa"], package=False)
    osabench.check(file)
    for name, message in [
        ("my-idea", "already exists"),
        ("osa", "already a model"),
        ("../x", "not a valid"),
    ]:
        with pytest.raises(InputError, match=message):
            create_plugin(name, tmp_path, ["osa"], package=False)


@pytest.mark.parametrize(
    ("kind", "value", "message"),
    [
        ("metric", "{'mine': len}", r"Metric\(compute\).*, not \{'mine'"),
        ("track", "{'score': len}", "'score' is reserved"),
        ("reader", "{'camus': len}", "defined by both"),
    ],
)
def test_invalid_component_is_explained(tmp_path, kind, value, message):
    (tmp_path / "mine.py").write_text(HOOK.format(f"{kind}s", value))
    with pytest.raises(InputError, match=message):
        Registry([tmp_path / "mine.py"]).resolve_component(kind, "camus")


def test_harness_names_no_model(registry):
    pattern = "|".join(name for name in registry.list_names() if name != "delta")
    paths = Path(osabench.__file__).parent.rglob("*.py")
    assert [path.name for path in paths if re.search(rf"\b({pattern})\b", path.read_text())] == []


def test_cli_imports_no_heavy_library():
    code = "import sys, osabench.cli; print({'torch', 'numpy', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("statement", "expected_name"),
    [
        ("torch.autocast('cpu', torch.float16).__enter__()", "autocast"),
        ("torch.set_default_dtype(torch.float64)", "default dtype"),
        ("torch.set_default_device('meta')", "default device"),
        ("torch.set_num_threads(torch.get_num_threads() + 1)", "thread count"),
        ("torch.manual_seed(1234)", "seed"),
        ("torch.set_grad_enabled(False)", "gradient mode"),
        ("torch.set_float32_matmul_precision('medium')", "matmul precision"),
        ("torch.rand(3)", None),
    ],
)
def test_change_to_global_torch_state_is_named_and_undone(caplog, statement, expected_name):
    def compute_product():
        weight = torch.rand(64, 64, requires_grad=True)
        return weight @ weight

    torch.manual_seed(0)
    expected, thread_count = compute_product(), torch.get_num_threads()
    torch.manual_seed(0)
    hook = "@osabench.hookimpl\ndef osabench_models(): return []"
    Registry({Path("/greedy.py"): f"import osabench, torch\n{statement}\n{hook}"})
    actual = compute_product()
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)
    assert actual.requires_grad and torch.get_num_threads() == thread_count
    assert torch.get_float32_matmul_precision() == "highest"
    if expected_name:
        assert f"/greedy.py changed torch's {expected_name} on import" in caplog.text
    else:
        assert not caplog.text
