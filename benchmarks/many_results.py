"""How long `osabench leaderboard` takes for 1,000 results."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from osabench.results.storage import load_result
from osabench.runs.declarations import complete_declarations

MODEL_COUNT, SEED_COUNT = 50, 10


def main() -> None:
    """Generate 500 results from each of two stored ones."""
    stored = sorted(Path(__file__).parents[1].glob("leaderboard/results/*/osa-seed0-*.json"))
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as directory:
        for section, template in enumerate(map(load_result, (stored[0], stored[-1]))):
            assert template.accuracy
            template = complete_declarations(template)
            for model, seed in np.ndindex(MODEL_COUNT, SEED_COUNT):
                patients = {}
                for id, patient in template.patients.items():
                    dice = patient.dice * rng.uniform(0.98, 1)
                    patients[id] = patient.model_copy(update={"dice": dice, "score": dice})
                dice = float(np.mean([patient.dice for patient in patients.values()]))
                accuracy = template.accuracy.model_copy(update={"dice": dice})
                result = template.replace(
                    model=f"model{model}",
                    seed=seed,
                    score=dice,
                    patients=patients,
                    accuracy=accuracy,
                )
                result.save(Path(directory, "runs", f"{section}-{model}-{seed}", "result.json"))
        for arguments in (["runs"], [], ["--check"]):
            start_time = time.perf_counter()
            command = [sys.executable, "-m", "osabench", "leaderboard", *arguments]
            subprocess.run(command, cwd=directory, check=True, stdout=subprocess.DEVNULL)
            print(" ".join(command[2:]), f"took {time.perf_counter() - start_time:.1f} s")


if __name__ == "__main__":
    main()
