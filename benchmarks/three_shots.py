"""A scoring-only track: `revisit` with a third shot, which is the first view under a new pose.

Usage: osabench run --plugin benchmarks/three_shots.py --set tracks=[three-shots] --models ...
"""

from osabench import hookimpl
from osabench.data.exam_tracks import CLEAR_FRAME_COUNT, NARROW_HALF_ANGLES, ExamTrack, PlannedStep
from osabench.data.shadows import draw_shadow


def plan_three_shots(planner):
    shots = [PlannedStep(view, planner.draw_pose()) for view in (0, 1, 0)]
    for shot in shots:
        yield from [shot] * CLEAR_FRAME_COUNT
    while True:
        shot = shots[planner.rng.integers(3)]
        for is_shadowed in planner.rng.random(2) < 0.7:
            shadow = draw_shadow(planner.rng, NARROW_HALF_ANGLES) if is_shadowed else None
            yield shot._replace(shadow=shadow)


@hookimpl
def osabench_tracks():
    return {"three-shots": ExamTrack(plan_three_shots, 20, 0)}
