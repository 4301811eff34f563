import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import optax_gcr as gcr
from benchmarks.files import read_rows
from benchmarks.paper.geometry import opposed_share
from benchmarks.regret import report, suites
from benchmarks.regret.methods import METHODS
from benchmarks.regret.redraw import redraw
from benchmarks.regret.runner import Results, missing_rungs, run_method
from benchmarks.regret.workload import draw_batches
from training.trainer import Trainer

WORKLOADS = {workload.name: workload for workload in suites.DESIGN}
DIGITS = WORKLOADS["digits_full_batch"]
OVERSHOOT = replace(WORKLOADS["teacher_full_batch"], steps=150)


def test_opposed_directions():
    points = np.array([[-1.0, 0], [1, 0]])
    assert opposed_share(points, np.zeros(2)) == 0.5
    assert opposed_share(points, np.array([0, 5.0])) == 0


@given(st.sampled_from(suites.DESIGN), st.integers())
def test_redrawn_workloads_differ_and_stay_cheap(old, seed):
    drawn = redraw([old] * 3, random.Random(seed))
    assert len({new.name for new in drawn}) == 3
    for new in drawn:
        assert new.build is old.build
        assert new.steps * new.batch_size <= 2 * old.steps * old.batch_size


@pytest.mark.parametrize(
    ("folder", "listed"),
    [
        ("regret", {name: s for name, s in suites.SUITES.items() if s is not suites.LARGE}),
        *((f"regret/draw-{n}", {f"Draw {n}": suites.draw_workloads(n)}) for n in (3, 4)),
    ],
)
def test_a_published_table_follows_from_runs_of_the_listed_workloads(tmp_path, folder, listed):
    published = Path(__file__).parents[1] / "docs/results" / folder
    names = {workload.name for suite in listed.values() for workload in suite}
    assert {row["workload"] for row in read_rows(published / "runs.csv")} == names
    table = report.write_report(Results(published / "runs.csv", 3), listed, tmp_path)
    assert table == (published / "table.md").read_text("utf-8")


def test_regret_is_chosen_on_validation_and_measured_on_test(tmp_path):
    results = Results(tmp_path / "runs.csv", 1)
    rows = [
        ("tuned", 0.1, 2, 1),
        ("tuned", 0.316, 1, 4),
        ("tuned", 1, "nan", "nan"),
        ("auto", "", 9, 5),
        ("dog", "", "nan", "nan"),
    ]
    fields = ("method", "lr", "validation_loss", "test_loss")
    results.add([{"workload": "w", "seed": 0, **dict(zip(fields, r, strict=True))} for r in rows])
    assert report.regret(results, "w", "auto") == 0.25
    assert report.regret(results, "w", "dog") == np.inf


def test_the_summary_has_a_median_for_each_base(tmp_path):
    losses = {"wide_adamw": "1.3", "gru_text": "1.05", "gru_sgd": "0.9"}
    results = Results(tmp_path / "runs.csv", 1)
    results.add(
        [
            {"workload": name, "method": method, "lr": "", "seed": "0"}
            | dict.fromkeys(("validation_loss", "test_loss"), loss)
            for name in losses
            for method, loss in (("tuned", "1"), ("auto", losses[name]))
        ]
    )
    text = report.write_report(results, {"Suite": [WORKLOADS[name] for name in losses]}, tmp_path)
    assert "| Above +10% | Median, adamw | Median, sgd |" in text
    assert "| auto | +5.0% | +11.7% | +30.0% | 1 of 3 | +17.5% | -10.0% |" in text


@pytest.mark.parametrize(
    ("losses", "missing"),
    [
        ([3, 2, 3], []),
        ([3, 2, 1], [3]),
        ([1, 2, np.inf], [-1]),
        ([np.inf] * 3, [-1]),
        ([np.inf, 2413, np.inf], [-1]),
        ([2414, 2413, 2415], [-1]),
    ],
)
def test_the_grid_grows_past_rates_that_kill_the_network(losses, missing):
    assert missing_rungs(dict(enumerate(losses))) == missing


def test_the_grid_ends_where_no_rate_trains():
    assert missing_rungs({-20: 1.35, -19: 1.349, -18: np.inf}) == []


def test_regret_command_brackets_the_best_rate_and_resumes(command):
    arguments = "--workload digits_full_batch --method auto --out out --seeds"
    output, error = command("benchmarks.regret", f"{arguments} 1")
    assert error is None
    assert "| digits_full_batch |" in output
    assert Path("out/regret.png").exists()
    first = read_rows(Path("out/runs.csv"))
    results = Results(Path("out/runs.csv"), 1)
    rungs = results.losses(DIGITS.name, "tuned", "validation")
    assert min(rungs) < results.best_rung(DIGITS.name, "tuned") < max(rungs)

    command("benchmarks.regret", f"{arguments} 2")
    rows = read_rows(Path("out/runs.csv"))
    assert rows[: len(first)] == first
    assert len({(row["method"], row["lr"], row["seed"]) for row in rows}) == len(rows) > len(first)


def test_a_new_draw_has_its_own_workloads_and_folder(command):
    generated = [w for w in suites.draw_workloads(2) if w.name.startswith("few_features")]
    name = min(generated, key=lambda workload: workload.steps).name
    arguments = f"--workload {name} --method auto --seeds 1 --out out"
    assert name in command("benchmarks.regret", arguments)[1]
    output, error = command("benchmarks.regret", f"{arguments} --draw 2")
    assert error is None
    assert "## Draw 2" in output
    assert {row["workload"] for row in read_rows(Path("out/draw-2/runs.csv"))} == {name}
    assert not Path("out/runs.csv").exists()


def test_a_group_stands_for_its_workloads(command, monkeypatch):
    group = [replace(DIGITS, name=name, steps=30) for name in ("first", "second")]
    monkeypatch.setattr(suites, "MEDIUM", group)
    monkeypatch.setattr(suites, "SUITES", {"Medium": group})
    output, error = command("benchmarks.regret", "--workload medium --method tuned --seeds 1")
    assert error is None
    assert "| first |" in output
    assert "| second |" in output


@pytest.mark.usefixtures("use_devices")
def test_every_method_trains(tmp_path):
    workload, results = replace(DIGITS, batch_size=32, steps=600), Results(tmp_path / "runs.csv", 1)
    problem = workload.build(tmp_path)
    for method in METHODS:
        run_method(workload, problem, method, results)
        assert report.final_losses(results, workload.name, method)[0] < 0.5, method


@pytest.mark.usefixtures("use_devices")
@pytest.mark.parametrize(
    "workload",
    [OVERSHOOT, replace(WORKLOADS["set_spread_sgd"], steps=5000)],
    ids=["overshoot", "steep fall"],
)
def test_the_first_descent_does_not_end_the_search(tmp_path, workload):
    results = Results(tmp_path / "runs.csv", 3)
    problem = workload.build(tmp_path)
    for method in ("tuned", "auto"):
        run_method(workload, problem, method, results)
    assert report.regret(results, workload.name, "auto") < 0.25


@pytest.mark.usefixtures("use_devices")
def test_the_rate_climbs_again_after_an_early_overshoot(tmp_path):
    task = OVERSHOOT.build(tmp_path).task
    trainer = Trainer(task, lambda lr: METHODS["auto"].build(OVERSHOOT, lr))
    states, rates = [trainer.init(1.0, 0)], []
    for batches in np.split(draw_batches(task, OVERSHOOT.batch_size, 80, seed=0), 2):
        states, _ = trainer.train(states, [batches])
        rates.append(float(gcr.gcr_metrics(states[0].opt_state)["lr_scale"]))
    assert rates[1] > 4 * rates[0]


def test_step_speed_reports_the_state_size(command):
    output, _ = command("benchmarks.step_speed", "--tree tiny --optimizer adagcr --rounds 1")
    assert output.split()[-2] == "4.0"
