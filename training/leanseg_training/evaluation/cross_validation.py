"""Score the models of a cross-validation, each on the patients that it did not train on."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

from leanseg.core.errors import LeanSegError
from leanseg_training.data.cache import CACHE_DIRECTORY, load_cache
from leanseg_training.data.cases import Case
from leanseg_training.data.public_sets import list_cases
from leanseg_training.evaluation.calibration import MIN_PATIENT_COUNT
from leanseg_training.evaluation.held_out import list_held_out_sets
from leanseg_training.evaluation.patients import score_patients
from leanseg_training.evaluation.summaries import Rows, ScoredSet
from leanseg_training.experiment import Experiment
from leanseg_training.exporting.model import export_run
from leanseg_training.trainer.checkpoints import read_checkpoint
from leanseg_training.trainer.folds import get_fold_directory, split_fold
from leanseg_training.trainer.provenance import check_training_cases


def score_folds(
    experiment: Experiment,
    run_directory: Path,
    fold_count: int,
    data_directory: Path,
    device: str,
    overwrite: bool = False,
) -> dict[str, ScoredSet]:
    """Export each fold's checkpoint, and score it through the pipeline.

    Without `overwrite`, a fold's earlier model is replaced only if it was not edited.

    Returns:
        The out-of-fold scores of each data set, under the key that a model card gives them.

    Raises:
        LeanSegError: If a fold has no checkpoint, or was trained on a case that it now holds out.
    """
    cases = {case.name: case for case in list_cases(experiment.task, data_directory)}
    cached_cases, _ = load_cache(run_directory / CACHE_DIRECTORY)
    scored_sets: dict[str, ScoredSet] = defaultdict(lambda: ScoredSet([], {}))
    for fold_index in range(fold_count):
        fold_directory = get_fold_directory(run_directory, fold_index, fold_count)
        model_directory = fold_directory / "model"
        training_cases, held_out_cases = split_fold(cached_cases, fold_index, fold_count)
        check_training_cases(read_checkpoint(fold_directory), [case.name for case in training_cases], fold_directory)
        command = f"leanseg-train train --folds {fold_count}"
        export_run(experiment, fold_directory, model_directory, command, training_cases, overwrite)
        cases_by_source: dict[str, list[Case]] = defaultdict(list)
        for cached_case in held_out_cases:
            case = cases[cached_case.name]
            if case.source:
                cases_by_source[case.source].append(case)
        for source, source_cases in cases_by_source.items():
            scored_set = scored_sets[f"{source}_out_of_fold"]
            scored_set.cases.extend(source_cases)
            scored_set.rows.update(score_patients(model_directory, source_cases, device))
    return dict(scored_sets)


def group_patients(scored_sets: dict[str, ScoredSet]) -> dict[str, Rows]:
    """Return each patient's scores once, by site or diagnosis, or by data set where it names neither."""
    groups: dict[str, Rows] = defaultdict(dict)
    for scored_set in scored_sets.values():
        for case in scored_set.cases:
            if not case.twin:
                groups[case.group or case.source][case.patient] = scored_set.rows[case.patient]
    return dict(groups)


def select_calibration_rows(rows: Rows, model_directory: Path, data_directory: Path) -> Rows:
    """Return `rows` without the model's held-out patients, who remain to check its calibration.

    Raises:
        LeanSegError: If fewer than `MIN_PATIENT_COUNT` patients are left.
    """
    held_out_patients = set()
    for cases in list_held_out_sets(model_directory, data_directory).values():
        for case in cases:
            held_out_patients.add(case.twin or case.patient)
    selected_rows = {patient: row for patient, row in rows.items() if patient not in held_out_patients}
    if len(selected_rows) < MIN_PATIENT_COUNT:
        raise LeanSegError(
            f"--calibrate needs {MIN_PATIENT_COUNT} patients outside the held-out sets of {model_directory.name}; "
            f"got {len(selected_rows)}."
        )
    return selected_rows
