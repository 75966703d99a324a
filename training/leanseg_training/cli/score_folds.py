"""`leanseg-train score-folds`: score the models of a cross-validation."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from leanseg.core.errors import LeanSegError
from leanseg.models.directory import load_model
from leanseg_training.cli import arguments
from leanseg_training.data.cache import CACHE_DIRECTORY
from leanseg_training.data.preparation import refresh_cache
from leanseg_training.experiment import MODEL_SETTING_PREFIXES, Experiment, format_changed_settings


def add_parser(subparsers: arguments.Subparsers) -> ArgumentParser:
    parser = subparsers.add_parser("score-folds", help="score the models of train --folds")
    arguments.add_experiment_arguments(parser)
    arguments.add_data_argument(parser)
    arguments.add_device_argument(parser)
    parser.add_argument("--folds", type=arguments.parse_count, required=True, metavar="K", help="as passed to train")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--record", type=Path, metavar="DIRECTORY", help="write scores and calibration into its card")
    output.add_argument(
        "--calibrate", type=Path, metavar="DIRECTORY", help="write only the calibration, into a model of any network"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the folds' models even if they were edited")
    return parser


def run_command(args: Namespace) -> int:
    from leanseg_training.evaluation.calibration import check_across_groups
    from leanseg_training.evaluation.cards import record_calibration, record_scores
    from leanseg_training.evaluation.cross_validation import group_patients, score_folds, select_calibration_rows

    experiment, run_directory = arguments.load_experiment_arguments(args)
    if args.record:
        _check_model_is_of_experiment(args.record, experiment)
    if args.calibrate and load_model(args.calibrate).task != experiment.task:
        raise LeanSegError(f"The model of --calibrate, {args.calibrate}, is not of the task {experiment.task}.")
    refresh_cache(experiment, run_directory / CACHE_DIRECTORY)
    scored_sets = score_folds(experiment, run_directory, args.folds, args.data, args.device, args.overwrite)
    scores = {name: scored_set.summarize() for name, scored_set in scored_sets.items()}
    groups = group_patients(scored_sets)
    if len(groups) > 1:
        rows_by_group = {name: list(rows.values()) for name, rows in groups.items()}
        scores["calibration_across_groups"] = check_across_groups(rows_by_group)
    arguments.print_lines(json.dumps(scores, indent=2))
    all_rows = {}
    for rows in groups.values():
        all_rows.update(rows)
    if args.record:
        record_scores(args.record, scores)
        record_calibration(args.record, all_rows)
    if args.calibrate:
        record_calibration(args.calibrate, select_calibration_rows(all_rows, args.calibrate, args.data))
    return 0


def _check_model_is_of_experiment(model_directory: Path, experiment: Experiment) -> None:
    model = load_model(model_directory)
    model_experiment = replace(experiment, task=model.task, network=model.network, preprocessing=model.preprocessing)
    model_settings = model_experiment.get_settings(*MODEL_SETTING_PREFIXES)
    if changes := format_changed_settings(model_settings, experiment.get_settings(*MODEL_SETTING_PREFIXES)):
        raise LeanSegError(f"The model of --record, {model_directory}, is of another experiment ({changes}).")
