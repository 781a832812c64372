"""A self-contained page. Its content security policy allows no request, and only its scripts."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic_core import to_json

from osabench.report.document import PageChapter
from osabench.report.styles import COLORS, DARK_COLORS, Legend
from osabench.results.streams import OUTLINE_SIZE

SCRIPT_FILES = ("tables.js", "plots.js", "viewer.js", "page.js")


def render_html(chapters: Sequence[PageChapter], legend: Legend) -> str:
    environment = Environment(
        loader=PackageLoader("osabench.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    assets = files("osabench.report") / "assets"
    plotly_script = files("plotly").joinpath("package_data", "plotly.min.js").read_text("utf-8")
    page_script = "\n".join((assets / name).read_text("utf-8") for name in SCRIPT_FILES)

    def encode_data(chapter: PageChapter) -> str:
        panels = [panel for chart in chapter.charts for panel in chart.panels]
        models = [legend[model]._asdict() for model in chapter.models]
        data = {"models": models, "panels": panels, "streams": chapter.streams}
        # Without "<", no text can end the script element.
        return to_json(data, inf_nan_mode="null").decode().replace("<", r"\u003c")

    return environment.get_template("page.html").render(
        chapters=chapters,
        legend=legend,
        palette=list(zip(COLORS, DARK_COLORS, strict=True)),
        outline_size=OUTLINE_SIZE,
        encode_data=encode_data,
        plotly_script=plotly_script,
        page_script=page_script,
        script_hashes=[
            base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
            for script in (plotly_script, page_script)
        ],
    )
