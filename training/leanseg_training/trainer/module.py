"""One training run as a Lightning module: its step, its schedule, its validation and its saved state."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Sequence
from itertools import cycle
from statistics import fmean
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import Timer
from torch import Tensor, nn

from leanseg.networks import KLONet
from leanseg_training.baselines import build_any_network
from leanseg_training.data.cache import CachedCase
from leanseg_training.experiment import Experiment, Recipe
from leanseg_training.trainer.augmentation import augment_batch
from leanseg_training.trainer.cuda import GraphedStep, MatrixUpsample, replace_amax_pooling
from leanseg_training.trainer.depthwise import accelerate_depthwise_gradients
from leanseg_training.trainer.losses import compute_deep_supervision_loss
from leanseg_training.trainer.optimizers import create_optimizers
from leanseg_training.trainer.sampler import Batch, CropSampler
from leanseg_training.trainer.validation import score_cases

WARM_UP_FRACTION = 0.04
MAX_GRADIENT_NORM = 2.0
#: Batches differ in crop size, so batch norm averages its statistics over about 50 of them.
BATCH_NORM_MOMENTUM = 0.02
#: Reading the loss waits for the GPU, so it is not read at every step.
LOG_INTERVAL_STEPS = 10
#: Validations in a run, evenly spaced over its budget.
VALIDATION_COUNT = 5


def compute_loss(network: nn.Module, batch: Batch, recipe: Recipe, has_whole: bool, use_bfloat16: bool) -> Tensor:
    # A captured graph must cast the weights again at each replay, so autocast may not cache them.
    with torch.autocast(batch.images.device.type, torch.bfloat16, use_bfloat16, cache_enabled=False):
        outputs = network(batch.images.contiguous(memory_format=torch.channels_last))
    outputs = outputs if isinstance(outputs, list) else [outputs]
    return compute_deep_supervision_loss(outputs, batch.targets, batch.has_parts, recipe, has_whole)


class TrainingModule(lightning.LightningModule):
    """Lightning's batch is only a crop size: the crops themselves are drawn on the device, inside the step."""

    def __init__(
        self,
        experiment: Experiment,
        training_cases: Sequence[CachedCase],
        validation_cases: Sequence[CachedCase],
        timer: Timer,
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.experiment = experiment
        self.training_cases = training_cases
        self.validation_cases = validation_cases
        self.timer = timer
        self.network = build_any_network(experiment.network).to(memory_format=torch.channels_last)
        self.batch_norms = [layer for layer in self.network.modules() if isinstance(layer, nn.BatchNorm2d)]
        #: The fields that the model card records of the run. It is saved in each checkpoint.
        self.progress: dict[str, Any] = {"images_seen": 0}
        #: The weights of the best validation so far, if the recipe keeps them.
        self.best_weights: dict[str, Tensor] | None = None

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        self.use_bfloat16 = _supports_bfloat16(self.network, self.device)
        dtype = torch.bfloat16 if self.use_bfloat16 else torch.float32
        return create_optimizers(self.network, self.experiment.recipe, dtype)

    def train_dataloader(self) -> Iterable[int]:
        return cycle(self.experiment.recipe.crop_sizes)

    def on_train_start(self) -> None:
        recipe = self.experiment.recipe
        # A resumed run, and each process of a distributed one, draws its own crops.
        torch.manual_seed(recipe.seed + self.progress["images_seen"] + self.global_rank)
        trained_splits = {*self.progress.get("trained_splits", []), *(case.split for case in self.training_cases)}
        self.progress["trained_splits"] = sorted(trained_splits)
        self.sampler = CropSampler(self.training_cases, self.experiment, self.device)
        self.loss = torch.zeros((), device=self.device)
        self.compute_loss = compute_loss
        self.run_step: Callable[[int], None] = self._run_step
        self.parameter_groups = [group for optimizer in self.trainer.optimizers for group in optimizer.param_groups]
        for group in self.parameter_groups:
            # Set here, since a checkpoint from another device has just replaced the groups' values.
            group["lr"] = torch.zeros((), device=self.device)
            group["capturable"] = self.device.type == "cuda"
        for batch_norm in self.batch_norms:
            batch_norm.momentum = BATCH_NORM_MOMENTUM
        if self.device.type == "cuda":
            self._configure_cuda()
        else:
            accelerate_depthwise_gradients(self.network)
        if self.validation_cases and "validation" not in self.progress:
            self._validate(budget_spent=0.0)

    def _configure_cuda(self) -> None:
        recipe = self.experiment.recipe
        if isinstance(self.network, KLONet):
            self.network.upsample = MatrixUpsample()
        if recipe.compile:
            # A function is compiled for at most 8 sets of shapes in a process, and each fold or method adds its own.
            torch.compiler.reset()
            replace_amax_pooling(self.network)
            self.compute_loss = torch.compile(compute_loss, dynamic=False)
            self.sampler.interpolate = torch.compile(self.sampler.interpolate, dynamic=False)
        # DDP's gradient exchange needs the host, so it cannot be captured.
        if recipe.cuda_graph and self.trainer.world_size == 1:
            self.run_step = GraphedStep(self._run_step)

    def training_step(self, crop_size: int) -> None:
        recipe = self.experiment.recipe
        images_per_step = recipe.batch_size * self.trainer.world_size
        step_count = self.progress["images_seen"] // images_per_step + 1
        budget_spent = self._get_training_minutes() / recipe.minutes if recipe.minutes else step_count / recipe.steps
        budget_spent = self.trainer.strategy.broadcast(budget_spent)
        rate_factor = max(0.0, min(budget_spent / WARM_UP_FRACTION, (1 - budget_spent) / (1 - WARM_UP_FRACTION)))
        for group in self.parameter_groups:
            group["lr"].fill_(group["peak_lr"] * rate_factor)
        if self.device.type != "cuda":
            # A CPU run can be so short that the initial statistics would otherwise outlast it.
            for batch_norm in self.batch_norms:
                batch_norm.momentum = max(BATCH_NORM_MOMENTUM, 16 / (15 + step_count))
        self.run_step(crop_size)
        self.progress["images_seen"] += images_per_step
        if step_count % LOG_INTERVAL_STEPS == 0:
            self._log_metrics({"loss": self.loss.item()}, budget_spent)
        if self.validation_cases and self._is_validation_due(budget_spent):
            self._validate(budget_spent)
        if budget_spent >= 1:
            self.trainer.should_stop = True
            if self.best_weights:
                self.network.load_state_dict(self.best_weights)

    def _run_step(self, crop_size: int) -> None:
        batch = augment_batch(self.sampler.draw_batch(crop_size), self.experiment)
        has_whole = "whole" in self.experiment.card
        self.network.zero_grad()
        loss = self.compute_loss(self.network, batch, self.experiment.recipe, has_whole, self.use_bfloat16)
        self.manual_backward(loss)
        nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM)
        for optimizer in self.trainer.optimizers:
            optimizer.step()
        self.loss.copy_(loss.detach())

    def _get_training_minutes(self) -> float:
        """Return the minutes spent so far, without validation, which could otherwise use up a short budget."""
        validation_seconds = sum(entry["seconds"] for entry in self.progress.get("validation", []))
        return (self.timer.time_elapsed() - validation_seconds) / 60

    def _is_validation_due(self, budget_spent: float) -> bool:
        previous = self.progress["validation"][-1]["budget_spent"]
        return int(min(budget_spent, 1) * VALIDATION_COUNT) > int(previous * VALIDATION_COUNT)

    def _validate(self, budget_spent: float) -> None:
        start_seconds = self.timer.time_elapsed()
        self.network.eval()
        dice = fmean(score_cases(self._predict_logits, self.validation_cases, self.experiment))
        self.network.train()
        history = self.progress.setdefault("validation", [])
        if self.experiment.recipe.keep_best and all(dice > entry["dice"] for entry in history):
            self.best_weights = copy.deepcopy(self.network.state_dict())
        seconds = self.timer.time_elapsed() - start_seconds
        history.append({"budget_spent": min(budget_spent, 1.0), "dice": dice, "seconds": seconds})
        self._log_metrics({"validation_dice": dice}, budget_spent)

    @torch.no_grad()
    def _predict_logits(self, images: Tensor) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, self.use_bfloat16):
            return self.network(images.to(self.device, memory_format=torch.channels_last)).float().cpu()

    def _log_metrics(self, metrics: dict[str, float], budget_spent: float) -> None:
        metrics |= {"budget_spent": budget_spent, "images": self.progress["images_seen"]}
        self.trainer.progress_bar_metrics.update(metrics)
        for logger in self.loggers:
            logger.log_metrics(metrics, self.trainer.fit_loop.total_batch_idx)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        recipe = self.experiment.recipe
        step_count = self.progress["images_seen"] // (recipe.batch_size * self.trainer.world_size)
        # In the model card, these replace the recipe's budget.
        spent = {"minutes": round(self._get_training_minutes(), 1), "steps": 0 if recipe.minutes else step_count}
        checkpoint["progress"] = self.progress | spent
        checkpoint["best_weights"] = self.best_weights

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.progress = checkpoint["progress"]
        self.best_weights = checkpoint.get("best_weights")


def _supports_bfloat16(network: nn.Module, device: torch.device) -> bool:
    """Return False where bfloat16 would be emulated, which is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # PyTorch 2.13 hangs on a long depth-wise bfloat16 kernel with 16 channels or fewer.
    is_narrow = any(isinstance(layer, nn.Conv2d) and 1 < layer.groups <= 16 for layer in network.modules())
    return device.type == "cpu" and not is_narrow and torch.cpu._is_avx512_bf16_supported()
