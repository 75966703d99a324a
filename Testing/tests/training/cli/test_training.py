"""The steps of `leanseg-train` together, from files to a scored model."""

import csv
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
import torch

from support.data_sets import run_training_command, write_small_experiment

STEP_COUNT = 70
BATCH_SIZE = 8
#: The command as it runs on a GPU host that has no imaging library, saving after every step.
MINIMAL_HOST_SCRIPT = """
import sys
sys.modules.update(SimpleITK=None, onnxruntime=None, pydicom=None, onnx=None)
from leanseg_training import cli
from leanseg_training.trainer import loop
loop.CHECKPOINT_SECONDS = 0
sys.exit(cli.main())
"""
SAVE_PARAMETERS_SCRIPT = """
import os, sys, torch
from leanseg_training import cli
from leanseg_training.trainer.module import TrainingModule
TrainingModule.on_train_end = lambda self: torch.save([*self.parameters()], os.environ["NODE_RANK"])
sys.exit(cli.main())
"""


@pytest.fixture(scope="module")
def exported_run(shared_phantom_directory, tmp_path_factory):
    """A run that started from another, was killed and resumed, and was exported after its recipe was edited."""
    directory = tmp_path_factory.mktemp("training")
    path = write_small_experiment(directory / "small.toml")
    assert run_training_command("prepare", path, "--run", directory / "first", "--data", shared_phantom_directory) == 0
    assert run_training_command("train", path, "--run", directory / "first", "--device", "cpu") == 0

    run_directory = directory / "second"
    checkpoint_path = run_directory / "last.ckpt"
    shutil.copytree(directory / "first" / "cache", run_directory / "cache")
    write_small_experiment(path, steps=STEP_COUNT, batch_size=BATCH_SIZE, crop_sizes=[48, 64], learning_rate=0.01)
    arguments = ["train", path, "--run", run_directory, "--device", "cpu", "--start-from", directory / "first"]
    with subprocess.Popen([sys.executable, "-c", MINIMAL_HOST_SCRIPT, *arguments]) as process:
        while process.poll() is None and not checkpoint_path.exists():
            time.sleep(0.05)
        process.kill()
    killed_progress = torch.load(checkpoint_path)["progress"]
    assert run_training_command(*arguments) == 0

    write_small_experiment(path, learning_rate=0.5)
    assert run_training_command("export", path, "--run", run_directory) == 0
    return SimpleNamespace(experiment_path=path, directory=run_directory, killed_progress=killed_progress)


def read_card(model_directory):
    return json.loads((model_directory / "card.json").read_bytes())


def test_a_killed_run_resumes_and_stops_after_its_steps(exported_run):
    progress = torch.load(exported_run.directory / "last.ckpt")["progress"]
    assert 0 < exported_run.killed_progress["images_seen"] < progress["images_seen"] == STEP_COUNT * BATCH_SIZE
    # The entry includes its duration, so a run that started again would have another.
    assert progress["validation"][0] == exported_run.killed_progress["validation"][0]


def test_the_exported_model_has_learned(exported_run, shared_phantom_directory):
    model_directory = exported_run.directory / "model"
    assert run_training_command("evaluate", model_directory, "--data", shared_phantom_directory, "--record") == 0
    assert read_card(model_directory)["scores"]["promise12_validation"]["dice"]["mean"] > 0.5
    assert b"site-packages" not in (model_directory / "graph.onnx").read_bytes()


def test_the_card_records_the_recipe_and_the_stages_that_ran(exported_run):
    training = read_card(exported_run.directory / "model")["training"]
    assert (training["learning_rate"], training["steps"], training["batch_size"]) == (0.01, STEP_COUNT, BATCH_SIZE)
    assert training["command"] == "leanseg-train train small.toml --start-from FOLDER"
    assert [stage["images_seen"] for stage in training["started_from"]] == [2 * 2]


def test_export_replaces_another_model_or_an_edited_card_only_with_overwrite(
    exported_run, shared_phantom_directory, tmp_path, monkeypatch, capsys
):
    import onnx

    run_directory = shutil.copytree(exported_run.directory, tmp_path / "run")
    graph = onnx.load(run_directory / "model" / "graph.onnx", load_external_data=False)
    monkeypatch.setattr("leanseg_training.exporting.model.trace_network", lambda *_: graph)
    export_arguments = ("export", exported_run.experiment_path, "--run", run_directory, "--float")
    shutil.rmtree(run_directory / "model")
    assert run_training_command(*export_arguments, "-o", tmp_path / "other") == 0
    assert run_training_command(*export_arguments, "-o", tmp_path / "other") == 1
    assert "contains a model" in capsys.readouterr().err
    assert run_training_command(*export_arguments, "-o", tmp_path / "other", "--overwrite") == 0

    model_directory = run_directory / "model"
    evaluate_arguments = ("evaluate", model_directory, "--data", shared_phantom_directory, "--record")
    assert run_training_command(*export_arguments) == 0
    assert run_training_command(*evaluate_arguments) == 0
    assert run_training_command(*export_arguments) == 0
    (model_directory / "card.json").write_text(json.dumps(read_card(model_directory) | {"name": "Edited"}))
    assert run_training_command(*evaluate_arguments) == 0
    assert run_training_command(*export_arguments) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert read_card(model_directory)["name"] == "Edited"
    assert run_training_command(*export_arguments, "--overwrite") == 0
    assert read_card(model_directory)["name"] != "Edited"


def test_fold_scores_are_not_recorded_in_a_model_of_another_experiment(exported_run, tmp_path, capsys):
    path = write_small_experiment(tmp_path / "wide.toml", network={"width": 16})
    arguments = ("--data", tmp_path, "--folds", 2, "--record", exported_run.directory / "model")
    assert run_training_command("score-folds", path, *arguments) == 1
    assert "network.width changed from 8 to 16" in capsys.readouterr().err
    arguments = ("--data", tmp_path, "--folds", 2, "--calibrate", exported_run.directory / "model")
    assert run_training_command("score-folds", "skin", *arguments) == 1
    assert "is not of the task skin" in capsys.readouterr().err


def test_two_hosts_on_loopback_share_the_work_and_keep_the_same_weights(run_step, shared_phantom_directory, tmp_path):
    path = write_small_experiment(tmp_path / "small.toml", network={"csp": True, "attention": True}, steps=12)
    assert run_step("prepare", "--data", shared_phantom_directory) == 0
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    environment = os.environ | {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
    }
    arguments = ["train", path, "--run", tmp_path / "run", "--device", "cpu", "--nodes", "2"]
    command = [sys.executable, "-c", SAVE_PARAMETERS_SCRIPT, *arguments]
    hosts = [subprocess.Popen(command, cwd=tmp_path, env=environment | {"NODE_RANK": rank}) for rank in "01"]
    try:
        assert [host.wait(300) for host in hosts] == [0, 0]
    finally:
        for host in hosts:
            host.kill()
    assert all(map(torch.equal, torch.load(tmp_path / "0"), torch.load(tmp_path / "1")))
    assert torch.load(tmp_path / "run" / "last.ckpt")["progress"]["images_seen"] == 2 * 12 * 2
    curve_path = next(tmp_path.glob("run/curves/*/metrics.csv"))
    rows = list(csv.DictReader(curve_path.read_text().splitlines()))
    assert sum(bool(row["loss"]) for row in rows) == 1
    assert sum(bool(row["validation_dice"]) for row in rows) == 6


@pytest.mark.usefixtures("use_few_calibration_crops")
def test_each_patient_is_scored_by_the_one_fold_that_did_not_train_on_it(run_step, phantom_directory, tmp_path, capsys):
    data_arguments = ("--data", phantom_directory)
    assert run_step("prepare", *data_arguments, "--include-validation") == 0
    assert run_step("train", "--folds", 5) == 1
    assert "patient count, 4" in capsys.readouterr().err
    assert run_step("train", "--folds", 2) == 0
    capsys.readouterr()
    assert run_step("score-folds", *data_arguments, "--folds", 2) == 0
    assert json.loads(capsys.readouterr().out)["promise12_out_of_fold"]["patients"] == 4

    # Case03 is the validation set, and only the first fold trained on it.
    assert run_training_command("evaluate", tmp_path / "run/fold-1-of-2/model", *data_arguments) == 1
    assert "none is left to score" in capsys.readouterr().err
    assert run_training_command("evaluate", tmp_path / "run/fold-2-of-2/model", *data_arguments) == 0

    # Without Case00, each other patient moves to the fold that trained on it.
    (phantom_directory / "promise12" / "Case00.mhd").unlink()
    assert run_step("score-folds", *data_arguments, "--folds", 2) == 1
    assert "was trained on Case01" in capsys.readouterr().err


def test_a_missing_input_is_named(tmp_path, capsys):
    for arguments, message in (
        (["prepare", "liver", "--data", tmp_path], "neither a file nor"),
        (["prepare", "skin", "--data", tmp_path], "splits.json (No such file"),
        (["train", "skin", "--run", tmp_path], "no prepared cases"),
        (["export", "skin", "--run", tmp_path], "no checkpoint"),
    ):
        assert run_training_command(*arguments) == 1
        assert message in capsys.readouterr().err
