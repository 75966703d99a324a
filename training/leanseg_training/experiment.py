"""An experiment: the network, preprocessing and training recipe in one TOML file."""

from __future__ import annotations

import hashlib
import json
import tomllib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from leanseg.core.errors import LeanSegError
from leanseg.models.settings import Preprocessing, Windows

#: The directory is inside the package in a wheel, and beside it in a checkout.
EXPERIMENT_DIRECTORY = Path(__file__).with_name("experiments")
if not EXPERIMENT_DIRECTORY.is_dir():
    EXPERIMENT_DIRECTORY = Path(__file__).parents[1] / "experiments"

#: JSON values by their dotted TOML key, such as `recipe.learning_rate`.
type Settings = dict[str, Any]
#: The settings that determine what the weights compute. `windows` may be tuned after training.
MODEL_SETTING_PREFIXES = ("task", "network.", "preprocessing.")


@dataclass(frozen=True)
class Recipe:
    """The `[recipe]` table of an experiment: budget, optimizer, loss and augmentation."""

    #: The budget: minutes, or if that is 0, steps.
    minutes: float = 0.0
    steps: int = 0
    batch_size: int = 16
    #: "muon" or "adam".
    optimiser: str = "muon"
    learning_rate: float = 4e-3
    weight_decay: float = 0.05
    dice_weight: float = 1.2
    cross_entropy_weight: float = 0.8
    boundary_weight: float = 0.0
    #: The focal Tversky loss's false-negative weight, false-positive weight and exponent. It replaces all others.
    focal_tversky: Sequence[float] = ()
    #: Dice for each image, rather than over the batch's pixels together.
    dice_per_image: bool = False
    #: Each batch takes one of these sizes, so that the network learns to work on crops sized to the organ.
    crop_sizes: Sequence[int] = (96,)
    rotation_degrees: float = 180.0
    zoom: Sequence[float] = (0.8, 1.25)
    #: Half the range of the logarithm of each in-plane axis's own zoom.
    aspect_range: float = 0.1
    #: Half the range of the logarithm of the zoom along the stack.
    slice_zoom_range: float = 0.15
    #: The largest standard deviation of each elastic displacement, as a fraction of half the crop.
    coarse_warp: float = 0.05
    fine_warp: float = 0.0
    #: The standard deviation of the in-plane shift between input slices, in mm for each mm along the stack.
    slice_shear: float = 0.0
    #: The probability that a crop lies between slices, tilted by up to `tilt_degrees`.
    oblique_probability: float = 0.0
    tilt_degrees: float = 12.0
    #: The probability that a crop lies within two slices of either end of the organ.
    end_slice_probability: float = 0.0
    #: Scales the ranges of gamma, bias field, grey-scale ripple and colour cast.
    intensity_strength: float = 1.0
    #: For MRI, the probability of each of: strong blur, a ghost, uneven contrast, uneven noise.
    degradation_probability: float = 0.0
    #: For MRI, the probability of each of: another crop's texture added, blobs replaced by its content.
    occlusion_probability: float = 0.0
    #: The probability that a crop and its target are blended with another's.
    mixup_probability: float = 0.0
    #: The probability that a crop is mirrored in its plane. Labels that tell left from right need 0.
    mirror_probability: float = 0.5
    #: If positive: the probability that a crop is near a random labelled pixel. All other crops are anywhere.
    anchor_probability: float = 0.0
    #: Whether the order of the slices may be reversed.
    flip_slices: bool = False
    #: The fraction of crops whose neighbouring slices are hidden, as they are in a scan of one slice.
    lone_slice_share: float = 0.0
    #: The fraction of crops taken at the scale of the localization pass.
    locate_share: float = 0.0
    #: The fraction of photographs that are multiplied by another's skin texture: hair, ink, rulers and spots.
    borrowed_skin_share: float = 0.0
    #: Scales how often a case is drawn if it has all its labels, against those with only an outline.
    parts_weight: float = 1.0
    #: Whether a batch is consecutive slices of one scan, for a network that attends across them.
    whole_stacks: bool = False
    #: Whether the run ends with the weights of its best validation, the starting ones included, or with its last.
    keep_best: bool = False
    #: Whether a single CUDA device replays each step as a graph.
    cuda_graph: bool = False
    #: Whether CUDA uses `torch.compile`, which needs Triton and takes about a minute for each crop size.
    compile: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        if max(self.minutes, self.steps) <= 0:
            raise ValueError("recipe.minutes or recipe.steps must be positive")
        if self.optimiser not in ("muon", "adam"):
            raise ValueError(f"recipe.optimiser must be muon or adam; got {self.optimiser!r}")


@dataclass(frozen=True)
class Experiment:
    name: str
    task: str
    network: dict[str, Any]
    preprocessing: Preprocessing
    windows: Windows
    recipe: Recipe
    #: The fields of the model card that are not measured: labels, data, terms.
    card: dict[str, Any]

    def get_settings(self, *prefixes: str) -> Settings:
        """Return the settings whose dotted keys start with one of `prefixes`."""
        fields = asdict(self)
        settings = {"task": self.task}
        for section in ("network", "preprocessing", "windows", "recipe"):
            for key, value in fields[section].items():
                settings[f"{section}.{key}"] = json.loads(json.dumps(value))  # A tuple becomes a list.
        return {key: value for key, value in settings.items() if key.startswith(prefixes)}


def format_changed_settings(saved: Settings, current: Settings) -> str:
    """Name each key of `current` that has another value in `saved`. Return an empty string if there is none.

    A key that `saved` lacks was added by a later version, unless it is an optional argument of the network.
    """
    keys = saved.keys() & current.keys()
    if "network.architecture" in keys:
        keys |= {key for key in saved | current if key.startswith("network.")}
    changes = []
    for key in sorted(keys):
        if saved.get(key) != current.get(key):
            changes.append(f"{key} changed from {saved.get(key, 'its default')} to {current.get(key, 'its default')}")
    return "; ".join(changes)


def compute_digest(*values: object) -> str:
    """Return a short hash of `values`, to name a directory after its inputs."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:12]


def list_model_experiments() -> list[str]:
    """Return the names of the bundled experiments that train one model."""
    return sorted(path.stem for path in EXPERIMENT_DIRECTORY.glob("*.toml") if "-table" not in path.stem)


def list_table_experiments() -> list[str]:
    """Return the names of the papers' tables."""
    return sorted(path.stem for path in EXPERIMENT_DIRECTORY.glob("*-table*.toml"))


def load_experiment(name: str) -> Experiment:
    """Load an experiment.

    Args:
        name: One of `list_model_experiments`, or the path of a TOML file.

    Raises:
        LeanSegError: If the file does not exist or is not a valid experiment.
    """
    shipped_names = list_model_experiments()
    path = EXPERIMENT_DIRECTORY / f"{name}.toml" if name in shipped_names else Path(name)
    if not path.is_file():
        raise LeanSegError(f"{name} is neither a file nor one of the experiments {', '.join(shipped_names)}.")
    try:
        return create_experiment(path.stem, read_toml(path))
    except KeyError as error:
        raise LeanSegError(f"{path.name} is not a valid experiment: it lacks the key {error}.") from error
    except (ValueError, TypeError) as error:
        raise LeanSegError(f"{path.name} is not a valid experiment: {error}.") from error


def read_toml(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8-sig"))


def create_experiment(name: str, document: dict[str, Any]) -> Experiment:
    """Create an experiment from a parsed TOML `document`, deriving the network's `channels` and `classes`."""
    preprocessing = Preprocessing(**document["preprocessing"])
    derived_arguments = {"channels": preprocessing.channels, "classes": len(document["card"]["labels"]) + 1}
    return Experiment(
        name=name,
        task=document["task"],
        network=document["network"] | derived_arguments,
        preprocessing=preprocessing,
        windows=Windows(**document["windows"]),
        recipe=Recipe(**document["recipe"]),
        card=document["card"],
    )
