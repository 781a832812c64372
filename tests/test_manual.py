"""The manual's commands, snippets and links."""

import ast
import re
import shlex
from unittest.mock import create_autospec

import pytest
import typer
import yaml
from markdown_it import MarkdownIt

import osabench
from osabench.cli import app
from osabench.config import load_protocol
from osabench.core.memory import NullMemory
from osabench.hooks import HookSpecs
from osabench.tuning import Tuning
from support import tiny

PAGES = sorted([*tiny.ROOT.glob("*.md"), *tiny.ROOT.glob("docs/*.md")])
LEADERBOARD = tiny.ROOT / "leaderboard/README.md"


class MyMemory(NullMemory):
    def __init__(self, dims, decay=0.9):
        super().__init__(dims)


def parse_page(page):
    return MarkdownIt().parse(page.read_text())


def list_blocks(language, pages=PAGES):
    tokens = (token for page in pages for token in parse_page(page))
    return [token.content for token in tokens if token.type == "fence" and token.info == language]


def list_commands(pages):
    lines = "".join(list_blocks("sh", pages)).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("osabench ")]


def list_anchors(page):
    tokens = parse_page(page)
    titles = [
        tokens[i + 1].content for i, token in enumerate(tokens) if token.type == "heading_open"
    ]
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


@pytest.mark.parametrize("arguments", list_commands([*PAGES, LEADERBOARD]), ids=" ".join)
def test_command_has_valid_options_models_and_settings(registry, arguments):
    name, *options = arguments
    values = typer.main.get_command(app).commands[name].make_context(name, [*options]).params
    if "--plugin" not in options:
        for spec in filter(None, (values.get("models") or "").split(",")):
            assert registry.resolve_model(spec).name
    pairs = [options[i + 1].split("=", 1) for i, word in enumerate(options) if word == "--set"]
    overrides = {key: yaml.safe_load(value) for key, value in pairs}
    assert load_protocol(values.get("protocol") or "phantom", overrides).name


@pytest.mark.parametrize("snippet", list_blocks("python"), ids=lambda text: text.split("\n")[0])
def test_snippet_uses_only_public_names(snippet):
    names = set()
    for node in ast.walk(ast.parse(snippet)):
        if isinstance(node, ast.ImportFrom) and node.module == "osabench":
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "osabench":
            names.add(node.attr)
    assert names <= {*osabench.__all__, "metrics"}


@pytest.mark.parametrize("snippet", list_blocks("python"), ids=lambda text: text.split("\n")[0])
def test_snippet_runs(snippet, comparison, monkeypatch):
    """Calls that train are only checked against their signatures, and return a real comparison."""
    run = osabench.load(comparison.runs[0].path)
    results = {"run": comparison, "evaluate": comparison, "speed": comparison.results, "load": run}
    for name, result in (results | {"tune": Tuning([], comparison)}).items():
        mock = create_autospec(getattr(osabench, name), return_value=result)
        monkeypatch.setitem(vars(osabench), name, mock)
    namespace = {name: getattr(osabench, name) for name in osabench.__all__}
    namespace |= {"osabench": osabench, "frames": tiny.load_clips("val")[0].frames}
    namespace |= {"MyMemory": MyMemory, "MyEnhancer": osabench.Enhancer}
    exec(snippet, namespace)
    for name, hook in namespace.items():
        if name.startswith("osabench_"):
            assert hasattr(HookSpecs, name) and hook()


@pytest.mark.parametrize("snippet", list_blocks("yaml"))
def test_protocol_snippet_loads(tmp_path, snippet):
    (path := tmp_path / "mine.yaml").write_text(snippet)
    assert load_protocol(path).data.size == yaml.safe_load(snippet)["data"]["size"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        assert not anchor or anchor in list_anchors(path), target
