import json
import shutil

import pytest

from leanseg.core.errors import LeanSegError
from leanseg.core.resources import get_shipped_model_directory
from leanseg.models.directory import load_model
from leanseg_training.data.cases import TRAINING
from leanseg_training.data.public_sets import list_cases
from leanseg_training.evaluation import cross_validation
from leanseg_training.evaluation.summaries import ScoredSet
from support.data_sets import run_training_command


def test_a_model_is_calibrated_without_its_held_out_patients_or_their_twins(data_directory, tmp_path, monkeypatch):
    cases = [case for case in list_cases("prostate", data_directory) if case.source]
    rows = {}
    for case in cases:
        dice = 0.875 if case.split == TRAINING else 0.25
        rows[case.patient] = {"dice": dice, "confidence": 1.0, "interval_error_gland_volume": 1 - dice, "flagged": 0}
    monkeypatch.setattr(cross_validation, "score_folds", lambda *_: {"out_of_fold": ScoredSet(cases, rows)})
    monkeypatch.setattr("leanseg_training.cli.score_folds.refresh_cache", lambda *_: None)
    model_directory = shutil.copytree(get_shipped_model_directory("prostate"), tmp_path / "model")
    scores = json.loads((model_directory / "card.json").read_bytes())["scores"]

    arguments = ("--data", data_directory, "--folds", 5, "--calibrate", model_directory)
    assert run_training_command("score-folds", "prostate-narrow", *arguments) == 0

    calibration = load_model(model_directory).calibration
    assert calibration.calibrate_confidence(1.0) == 0.875
    assert calibration.error_bounds == {"gland_volume": 0.125}
    assert json.loads((model_directory / "card.json").read_bytes())["scores"] == scores


def test_too_few_patients_do_not_replace_a_calibration(shared_phantom_directory):
    rows = {f"Case0{number}": {} for number in range(4)}
    model_directory = get_shipped_model_directory("prostate")
    with pytest.raises(LeanSegError, match=r"needs 9 patients .* got 3"):
        cross_validation.select_calibration_rows(rows, model_directory, shared_phantom_directory)
