import shutil

import pytest
from playwright.sync_api import expect

from osabench.config import load_protocol
from osabench.report.page import write_page
from osabench.results.storage import find_results
from osabench.results.streams import STREAMS_FILE, StoredStream, encode_streams, load_streams
from support import tiny
from support.browser import launch_chromium
from support.exam_runs import create_recall_result, write_exam_runs
from support.results import create_failure

pytestmark = pytest.mark.slow
expect.set_options(timeout=60_000)

HOSTILE_NAME = "<img src=x onerror=alert(1)>"
HOSTILE_CLIP = "</script><b>clip"
MEANS = {"best": 90, HOSTILE_NAME: 88, "equal": 88, "worst": 9}
PLOTTED_VALUES = "plot => plot.data.map(({y}) => y)"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("runs")
    protocol = load_protocol("phantom", tiny.EXAM_SETTINGS | {"tracks": ["occlusion", "switch"]})
    write_exam_runs(directory, protocol, MEANS)
    for path in directory.glob(f"*/{STREAMS_FILE}"):
        *streams, last = load_streams(path)
        footage = last.footage.model_copy(update={"clip": HOSTILE_CLIP})
        streams.append(StoredStream(footage=footage, prediction=last.prediction))
        path.write_bytes(encode_streams(streams))
    return directory


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def open_page(browser, tmp_path):
    """After each test, the page must have made no request, and logged no error."""
    problems, path, page = [], tmp_path / "report.html", browser.new_page()
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda r: r.url != path.as_uri() and problems.append(r.url))

    def write_and_open(directory=None, results=()):
        files = directory.glob(f"*/{STREAMS_FILE}") if directory else []
        write_page([*find_results([directory] if directory else []), *results], files, path)
        page.goto(path.as_uri())
        return page

    yield write_and_open
    page.close()
    assert problems == []


def list_models(table):
    return table.locator("tbody .name").all_inner_texts()


def find_plot(page, selector):
    """Scroll to the first match, which draws it."""
    (plot := page.locator(selector).first).scroll_into_view_if_needed()
    expect(plot.locator(".main-svg").first).to_be_visible()
    return plot


def load_shown_streams(page, runs):
    """Return each model's stored stream for the track and clip that the viewer shows."""
    track, text = (page.locator(f"[name={name}]").input_value() for name in ("track", "stream"))
    return [
        stream
        for path in sorted(runs.glob(f"*-0/{STREAMS_FILE}"))
        for stream in load_streams(path)
        if stream.footage.track == track and stream.footage.clip in text
    ]


def test_page_states_verdict_and_privacy(open_page, runs):
    page = open_page(runs)
    expect(page.locator(".summary")).to_contain_text("The winner is best")
    expect(page.locator(".privacy")).to_contain_text("contains images")
    grid = page.locator(".grid:visible")
    cells = grid.locator("tbody tr").nth(1).locator("td")
    verdicts = [cell.get_attribute("class") for cell in cells.all()]
    assert verdicts == ["worse", None, "tie", "better"]
    page.get_by_role("combobox", name="Metric").select_option("Dice, clear frames")
    expect(grid.locator(".better")).to_have_count(0)


def test_tables_sort_by_mouse_and_keyboard(open_page, runs):
    table = open_page(runs).locator(".sortable").first
    ranking = list_models(table)
    table.get_by_role("button", name="Model").click()
    assert list_models(table) == [HOSTILE_NAME, "best", "equal", "worst"]
    # As text, 9.00 would sort above 88.00.
    table.get_by_role("button", name="Score").press("Enter")
    assert list_models(table) == ranking
    assert (ranking[0], ranking[-1]) == ("best", "worst")
    table.get_by_role("button", name="Score").press("Space")
    assert list_models(table) == ranking[::-1]
    expect(table.locator("[aria-sort=ascending]")).to_have_text("Score")
    # The leader has no difference from itself, and a missing value is last in both directions.
    for _ in range(2):
        table.get_by_role("button", name="vs leader").click()
        assert list_models(table)[-1] == "best"


def test_choosing_models_changes_viewer_and_charts_but_no_colour(open_page, runs):
    page = open_page(runs)
    traces = find_plot(page, ".panels .plot").locator(".js-line")
    expect(traces).to_have_count(4)
    colors = traces.evaluate_all("lines => lines.map(line => line.style.stroke)")
    page.get_by_role("button", name="None").press("Enter")
    expect(page.locator(".tiles figure")).to_have_count(0)
    page.get_by_role("checkbox", name="worst").press("Space")
    expect(page.locator(".tiles figcaption")).to_contain_text(["worst"])
    find_plot(page, ".panels .plot")
    expect(traces).to_have_count(1)
    expect(traces).to_have_css("stroke", colors[-1])
    expect(page.locator(".sortable .swatch").nth(3)).to_have_css("color", colors[-1])
    assert len(set(colors)) == 4


def test_scrubbing_shows_stored_outlines_and_dice(open_page, runs):
    page = open_page(runs)
    page.locator("[name=track]").select_option("switch")
    best, *_ = load_shown_streams(page, runs)
    slider, tile = page.get_by_role("slider"), page.locator(".tiles figure").first
    slider.fill("5")
    slider.press("ArrowRight")
    expect(tile.locator(".truth")).to_have_attribute("d", best.footage.outlines[6])
    expect(tile.locator(".prediction")).to_have_attribute("d", best.prediction.outlines[6])
    expect(tile.locator("image")).to_have_attribute("y", "-600%")
    shown_dice = float(tile.locator("output").inner_text().removeprefix("Dice "))
    assert shown_dice == pytest.approx(best.prediction.dice[6], abs=0.051)
    expect(page.locator(".timeline h4")).to_have_text(["Dice", "Effective rank", "alpha", "beta"])
    expect(page.locator(".steps .shadowed")).to_have_count(len(best.footage.shadowed_steps))
    plot = find_plot(page, ".timeline .plot")
    assert plot.evaluate(PLOTTED_VALUES)[0] == best.prediction.dice
    # The plots and the steps share one time axis.
    point = plot.locator(".trace").first.locator(".point").nth(11).bounding_box()
    page.mouse.click(point["x"] + point["width"] / 2, point["y"])
    expect(slider).to_have_value("11")


def test_playing_advances_and_wraps_until_paused(open_page, runs):
    page = open_page(runs)
    page.clock.install(time=0)
    page.clock.pause_at(3600)
    page.get_by_role("button", name="Play").press("Enter")
    page.clock.run_for(14 * 200)
    page.get_by_role("button", name="Pause").press("Enter")
    page.clock.run_for(1000)
    expect(page.locator(".transport output")).to_have_text("Frame 3 of 12")


def test_viewer_offers_median_stream_and_largest_gap(open_page, runs):
    page, scores = open_page(runs), {}
    for path in runs.glob(f"*-0/{STREAMS_FILE}"):
        for stream in load_streams(path)[::2]:
            scores.setdefault(stream.footage.clip, []).append(stream.prediction.score)
    median = sorted(scores, key=lambda clip: sum(scores[clip]))[2]
    gap, clip = max((max(values) - min(values), clip) for clip, values in scores.items())
    options = page.locator("[name=stream] option")
    assert options.first.inner_text().startswith("median") and median in options.first.inner_text()
    expected = f"largest gap: {clip} (best {gap:.1f} above worst)"
    expect(options.filter(has_text="largest gap")).to_contain_text(expected)


def test_model_and_clip_names_are_shown_as_text(open_page, runs):
    page = open_page(runs)
    page.locator("[name=track]").select_option("switch")
    for selector in (".sortable", ".grid", ".chooser", ".tiles", "pre"):
        expect(page.locator(selector).first).to_contain_text(HOSTILE_NAME)
    expect(page.locator("[name=stream]")).to_contain_text(HOSTILE_CLIP)
    page.get_by_role("button", name="None").click()
    page.get_by_role("checkbox", name=HOSTILE_NAME).check()
    plot = find_plot(page, ".panels .plot")
    expect(plot.locator(".js-line")).to_have_count(1)
    plot.locator(".point").nth(3).hover(force=True)
    expect(plot.locator(".hovertext")).to_contain_text(HOSTILE_NAME)
    assert page.locator("img, main b").count() == 0


@pytest.mark.parametrize(("width", "scheme"), [(360, "dark"), (1280, "light")])
def test_every_plot_is_drawn_within_the_viewport(open_page, runs, width, scheme):
    page = open_page(runs)
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme)
    for index in range(page.locator(".plot").count()):
        plot = find_plot(page, f".plot >> nth={index}")
        expect(plot.locator(".scatterlayer .trace")).to_have_count(4)
    assert page.evaluate("document.documentElement.scrollWidth") == width
    background = {"dark": "rgb(21, 24, 29)", "light": "rgb(255, 255, 255)"}[scheme]
    expect(page.locator("body")).to_have_css("background-color", background)


def test_page_opens_for_earlier_versions_and_failures(open_page):
    results = find_results([tiny.ROOT / "tests/fixtures/released/d6afe9a"])
    page = open_page(results=[*results, create_failure("crashing", error="/home/me/mrn-7")])
    assert page.locator("article").count() > 1
    expect(page.get_by_text("No run has a score.")).to_have_count(1)
    find_plot(page, ".plot")
    assert page.locator(".viewer").count() == 0
    assert "mrn-7" not in page.locator("main").text_content()


def test_page_shows_recall_by_level(open_page):
    results = [create_recall_result(model, 0, 50 + 10 * i) for i, model in enumerate("ab")]
    page = open_page(results=results)
    expect(page.locator(".panels h4")).to_have_text(["capacity"])
    assert find_plot(page, ".plot").evaluate(PLOTTED_VALUES) == [[90, 30], [80, 20]]


def test_corrupt_streams_omit_only_that_model(open_page, runs, tmp_path, caplog):
    copy = shutil.copytree(runs, tmp_path / "runs")
    (copy / "0-0" / STREAMS_FILE).write_text('[{"footage": {"image": "https://"}}]')
    expect(open_page(copy).locator(".tiles figure")).to_have_count(3)
    assert "The viewer omits best" in caplog.text
