"""The README's animation: the phantom's first `revisit` stream, for each of the given runs.

Usage: python benchmarks/animation.py OUT.svg RUN_DIRECTORY...
"""

import sys
from html import escape
from pathlib import Path

from osabench.results.storage import load_result
from osabench.results.streams import OUTLINE_SIZE as SIZE
from osabench.results.streams import STREAMS_FILE, load_streams

SECONDS_PER_FRAME = 0.5


def render_panel(index, directory):
    result = load_result(directory / "result.json")
    assert result.protocol.settings["data.reader"] == "phantom", "Real images stay private."
    stream = next(s for s in load_streams(directory / STREAMS_FILE) if s.footage.track == "revisit")
    footage, frame_count = stream.footage, len(stream.footage.outlines)

    def animate(attribute, values):
        return (
            f'<animate attributeName="{attribute}" values="{";".join(map(str, values))}" '
            f'dur="{SECONDS_PER_FRAME * frame_count}s" calcMode="discrete" '
            'repeatCount="indefinite"/>'
        )

    return f"""\
<svg x="{index * SIZE}" width="{SIZE}" height="{SIZE}" fill="none" stroke-width="3">
<image width="{SIZE}" height="{SIZE * frame_count}" preserveAspectRatio="none"
 href="data:image/jpeg;base64,{footage.image}">
{animate("y", range(0, -SIZE * frame_count, -SIZE))}</image>
<path stroke="white" stroke-dasharray="6">{animate("d", footage.outlines)}</path>
<path stroke="#E69F00">{animate("d", stream.prediction.outlines)}</path>
<text x="12" y="32" fill="white" font-size="22">{escape(result.model.partition(":")[0])}</text>
</svg>
"""


if __name__ == "__main__":
    out, *directories = map(Path, sys.argv[1:])
    panels = "".join(render_panel(index, directory) for index, directory in enumerate(directories))
    out.write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {SIZE * len(directories)} {SIZE}" '
        f'font-family="sans-serif">\n{panels}</svg>\n'
    )
