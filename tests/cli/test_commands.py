import json
import logging
import re

import pytest

from osabench.cli import main
from osabench.config import load_protocol
from support import files, tiny
from support.exam_runs import write_exam_runs
from support.results import create_result, create_results


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    def run_cli(*arguments):
        monkeypatch.setattr("sys.argv", ["osabench", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger("osabench"), "handlers", [])
    return run_cli


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --models osa,basline", "Did you mean baseline?"),
        ("run --models mine", "need --plugin FILE.py"),
        ("run --models osa --set base=camus", "Did you mean _base_"),
        ("run --models osa --set train.lrr=1", "Did you mean train.lr"),
        ("run --models osa --protocol camus --data .", "database_nifti/patientNNNN"),
        ("run --models osa --data .", "phantom takes no --data"),
        ("run --models osa --device cuda:99", "no cuda:99"),
        ("run --models osa --seeds 0", "--seeds takes"),
        ("run --models osa --set tracks=[lonng]", "Did you mean long"),
        ("run --models osa --set data.reader=camsu", "Did you mean camus"),
        ("report absent", "no file or directory absent"),
        ("report . --out result.json", "could overwrite"),
        ("report . --out tables.pdf", "Or add --format"),
        ("report . --models osa", "need --format latex"),
        ("run --models osa --protocol recall --save-masks", "predicts no masks"),
        ("evaluate .", "no result.json"),
        ("predict . a.avi --spacing 0", "spacing is '0'"),
        ("predict . a.avi --fps nan", "--fps takes"),
        ("score absent --name tool", "not a directory of masks"),
        ("leaderboard", "no directory leaderboard"),
        ("check absent.py", "absent.py"),
    ],
)
def test_invalid_input_prints_one_error_and_exits_with_2(cli, tmp_path, arguments, message):
    status, out, error = cli(*arguments.split())
    assert (status, out, error.count("Error: ")) == (2, "", 1)
    assert message in error
    assert not list(tmp_path.iterdir())


def test_version_matches_changelog(cli):
    latest = re.search(r"\n## (\d.+)", (tiny.ROOT / "CHANGELOG.md").read_text())[1]
    assert cli("--version")[:2] == (0, f"osabench {latest}, benchmark version 3\n")


def test_models_and_protocols_are_listed(cli):
    models = {row["name"]: row for row in json.loads(cli("models", "--json")[1])}
    assert (models["baseline"]["state_bytes"], models["livos"]["parameters"]) == (65536, 129 * 256)
    assert models["osa"]["options"]["ns_steps"] == 6
    assert "camus-stills-shadow" in cli("protocols")[1]


def test_check_accepts_template_and_rejects_in_place_update(cli, tmp_path):
    assert cli("new", "mine")[0] == cli("check", "mine.py")[0] == 0
    file = tmp_path / "mine.py"
    file.write_text(file.read_text().replace("self.decay * state", "state.mul_(self.decay)"))
    status, out, _ = cli("check", "mine.py")
    assert (status, "FAIL  no change in place" in out) == (1, True)


def test_data_summarizes_clips_and_draws_contact_sheet(cli, tmp_path):
    root = files.write_camus(tmp_path / "camus")
    status, out, _ = cli("data", "--protocol", "camus", "--data", root, "--json")
    expected = {"id": "patient0003_4CH", "split": "test", "frames": 5, "ed": 4, "es": 0}
    expected |= {"spacing": [0.25, 0.5], "ed_area": 144, "es_area": 64}
    assert (status, expected.items() <= json.loads(out)["clips"][-1].items()) == (0, True)
    assert len(list(tmp_path.glob("runs/camus/contact-sheet-*.png"))) == 1


def test_predict_continues_after_invalid_clip(cli, comparison, tmp_path):
    good = files.write_video(tmp_path / "good.avi", tiny.load_clips("val")[0].frames)
    (tmp_path / "bad.avi").write_text("not a video")
    status, out, error = cli("predict", comparison.runs[0].path, "bad.avi", good, "--json")
    assert (status, json.loads(out)[1]["frames"], "bad.avi" in error) == (2, 12, True)
    assert [path.name for path in (tmp_path / "predictions").iterdir()] == ["good"]
    assert json.loads(out)[1]["run"] == comparison.runs[0].path.name


def test_score_reads_the_calibrated_output_of_predict(cli, comparison, tmp_path):
    clip = tiny.load_clips("val")[0]
    files.write_video(tmp_path / "a.avi", clip.frames)
    files.write_images(tmp_path / "masks", {"0.png": files.create_box(9, (64, 64))})
    (tmp_path / "manifest.csv").write_text("clip,masks,patient,split\na.avi,masks,p,test")
    calibration = ["--spacing", "0,5x0,4", "--fps", "20", "--json"]
    [summary] = json.loads(cli("predict", comparison.runs[0].path, "a.avi", *calibration)[1])
    assert (summary["spacing"], summary["fps"]) == ([0.5, 0.4], 20)
    command = "score predictions --name tool --protocol manifest --data ."
    status, out, _ = cli(*command.split())
    assert (status, "no verdict: tool" in out, "Spectral" in out) == (0, True, False)


def test_predict_refuses_several_runs(cli, comparison, tmp_path):
    clip = files.write_video(tmp_path / "clip.avi", tiny.load_clips("val")[0].frames)
    status, _, error = cli("predict", *(run.path for run in comparison.runs), clip)
    assert (status, "Name one run" in error) == (2, True)
    assert not (tmp_path / "predictions").exists()


def test_data_truncates_skipped_cases(cli, tmp_path):
    files.write_nifti(tmp_path / "clip.nii", files.create_ramp(1))
    files.write_nifti(tmp_path / "mask.nii", files.create_box(5)[None])
    rows = ["clip,masks,patient,split", "clip.nii,mask.nii,p,test"]
    rows += [f"absent{n}.avi,mask.nii,p{n},train" for n in range(25)]
    (tmp_path / "manifest.csv").write_text("\n".join(rows))
    status, out, _ = cli("data", "--protocol", "manifest", "--data", ".")
    assert (status, "And 5 more" in out, "no clip to train on" in out) == (0, True, True)


def test_leaderboard_copies_no_weights_or_images(cli, comparison, tmp_path):
    assert cli("leaderboard", comparison.runs[0].path.parents[1])[0] == 0
    assert {path.suffix for path in tmp_path.rglob("*.*")} == {".md", ".json", ".svg"}
    assert cli("leaderboard", "--format", "latex")[1].count("\\toprule") == 6


def test_report_prints_verdicts_of_comparison(cli, comparison, tmp_path):
    runs_directory = comparison.runs[0].path.parent
    status, out, _ = cli("report", runs_directory, "--json")
    rows = json.loads(out)["verdicts"]
    assert (status, rows) == (0, comparison.verdicts.to_dicts())
    assert [(row["metric"], row["verdict"]) for row in rows] == [
        (metric, "undecided") for metric in ("score", "dice", "shadow")
    ]
    assert cli("report", runs_directory, "--out", "table.csv")[0] == 0
    assert len((tmp_path / "table.csv").read_text().splitlines()) == 3


def test_report_writes_private_page_beside_the_streams(cli, tmp_path):
    create_result("old").save(tmp_path / "public/old/result.json")
    protocol = load_protocol("phantom", tiny.EXAM_SETTINGS | {"tracks": ["occlusion"]})
    write_exam_runs(tmp_path / "runs", protocol, {"new": 80}, seed_count=1)
    assert cli("report", "public", "runs")[:2] == (0, "Wrote runs/report.html\n")
    [page] = tmp_path.rglob("*.html")
    assert page.stat().st_mode & 0o077 == 0
    assert "test0000_2CH" in page.read_text()
    assert "test0000" not in cli("report", "runs", "--format", "markdown")[1]


@pytest.mark.slow
def test_report_writes_latex_and_pdf_figures(cli, tmp_path):
    for result in create_results({"a:x=1": 90, "b": 85}):
        result.save(tmp_path / f"runs/{result.model[0]}{result.seed}/result.json")
    options = "--tables accuracy --models a:x=1 --columns hd95,dice --name a:x=1=k=1"
    assert cli("report", "runs", "--out", "paper/tables.tex", *options.split())[0] == 0
    text = (tmp_path / "paper/tables.tex").read_text()
    assert "Model & HD95 (mm) & Dice \\\\\n\\midrule\nk=1 & " in text
    assert (tmp_path / "paper/tables-figures/phantom-training.pdf").read_bytes()[:4] == b"%PDF"


def test_run_writes_page_beside_markdown_report(comparison):
    assert comparison.page.parent == comparison.report.parent
    assert "momentum:mu=0.25" in comparison.page.read_text()


def test_cache_reports_its_size_and_clears(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("OSABENCH_CACHE", str(tmp_path))
    user_files = [tmp_path / "clips/mine.mp4", tmp_path / "features/mine/mine.npy"]
    for path in user_files:
        path.parent.mkdir(parents=True)
        path.touch()
    expected_bytes = sum(path.stat().st_size for path in tiny.load_clips("val").paths)
    summary = json.loads(cli("cache", "--json")[1])
    assert (summary["path"], summary["bytes"]) == (str(tmp_path), expected_bytes)
    assert json.loads(cli("cache", "--clear", "--json")[1])["bytes"] == 0
    assert all(path.exists() for path in user_files)
