"""Intensity augmentation of a whole batch, on the batch's device."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from leanseg_training.experiment import Experiment, Recipe
from leanseg_training.trainer.random_batch import RandomBatch
from leanseg_training.trainer.sampler import Batch


def augment_batch(batch: Batch, experiment: Experiment) -> Batch:
    """Augment the sampler's crops, and return one image for each labelled slice."""
    recipe = experiment.recipe
    if experiment.preprocessing.photo_size:
        images = augment_photographs(borrow_skin(batch.images, batch.targets, recipe.borrowed_skin_share), recipe)
    else:
        images = augment_mri(batch.images, recipe)
    # The slices of a whole stack are the channels of one crop until here, so that they are augmented alike.
    shape = (recipe.batch_size, -1, *images.shape[2:])
    batch = Batch(images.reshape(shape), batch.targets.reshape(shape), batch.has_parts.expand(recipe.batch_size))
    return apply_mixup(batch, recipe.mixup_probability) if recipe.mixup_probability else batch


def _blur(images: Tensor, width: int = 3) -> Tensor:
    """Apply a box filter, as sums of shifted views: on a CPU that is faster than pooling."""
    size = images.shape[-1]
    padded = functional.pad(images, (width // 2,) * 4, "replicate")
    rows = sum((padded[:, :, shift : shift + size] for shift in range(1, width)), padded[:, :, :size])
    return sum((rows[..., shift : shift + size] for shift in range(1, width)), rows[..., :size]) / width**2


def _blur_or_sharpen(images: Tensor, random: RandomBatch) -> Tensor:
    """Sharpen more often than blur, because the sampler's linear interpolation has blurred already."""
    return images.lerp(_blur(images), random.draw_uniform(-1.2, 0.8) * random.draw_flags(0.7))


def augment_mri(images: Tensor, recipe: Recipe) -> Tensor:
    """Change sharpness, contrast, shading and noise. Pixels outside the field of view stay 0, as at inference."""
    random = RandomBatch(len(images), images.device)
    is_in_field = images != 0
    images = _blur_or_sharpen(images, random)
    if recipe.occlusion_probability:
        images = _occlude_with_other_crop(images, random, recipe.occlusion_probability)
    if recipe.degradation_probability:
        images = _degrade_mri(images, random, recipe.degradation_probability)
    images = _remap_mri_intensity(images, random, recipe.intensity_strength)
    noise_level = random.draw_uniform(0, 0.3) * random.draw_flags(0.4)
    return (images + torch.randn_like(images) * noise_level) * is_in_field


def _occlude_with_other_crop(images: Tensor, random: RandomBatch, probability: float) -> Tensor:
    """Add another crop's fine texture, and replace random blobs by its content, each with `probability`."""
    other = images.roll(1, 0).transpose(2, 3).flip(2)
    texture = other - _blur(other, 7)
    images = images + texture * (random.draw_uniform(0, 0.6) * random.draw_flags(probability))
    blobs = ((random.draw_smooth_field(images.shape[-1], 7) - 1) * 8).sigmoid()
    return images.lerp(other, blobs * random.draw_flags(probability))


def _degrade_mri(images: Tensor, random: RandomBatch, probability: float) -> Tensor:
    """Apply strong blur, a ghost, and the uneven contrast, shading and noise of a surface coil."""
    size = images.shape[-1]
    images = images.lerp(_blur(images, 5), random.draw_uniform(0, 0.9) * random.draw_flags(probability))
    ghost = torch.where(random.draw_flags(0.5), images.roll(size // 5, 3), images.roll(size // 7, 2))
    images = images + ghost * (random.draw_uniform(-0.3, 0.3) * random.draw_flags(probability))
    coil_strength = random.draw_uniform(0, 0.35) * random.draw_flags(probability)
    contrast = (random.draw_smooth_field(size, 5) * coil_strength).exp()
    images = images * contrast + random.draw_smooth_field(size, 7) * coil_strength
    noise_level = random.draw_uniform(0, 0.5) * random.draw_flags(probability)
    noise_level = noise_level * (random.draw_smooth_field(size, 3) * 0.7).exp()
    return images + _blur(torch.randn_like(images)) * noise_level


def _remap_mri_intensity(images: Tensor, random: RandomBatch, strength: float) -> Tensor:
    # Preprocessing maps black to -3, and the mean of a pixel's surroundings to 0.
    ratio = (images / 3 + 1).clamp_min(0)
    ratio = ratio ** (random.draw_uniform(-0.4, 0.4) * strength).exp()
    bias_field = (random.draw_smooth_field(images.shape[-1], 4) * random.draw_uniform(0, 0.09 * strength)).exp()
    slice_gain = random.draw_uniform(0.98, 1.02, images.shape[1])
    images = ((ratio * bias_field * slice_gain - 1) * 3).clamp_max(8)
    # A ripple in the grey scale changes which tissues look alike, as another sequence would.
    ripple = (images * random.draw_uniform(1, 2.5) + random.draw_uniform(0, 6.3)).sin()
    images = images + ripple * (random.draw_uniform(0, 0.25 * strength) * random.draw_flags(0.5))
    return images * random.draw_uniform(0.85, 1.15) + random.draw_uniform(-0.15, 0.15)


def borrow_skin(images: Tensor, lesions: Tensor, fraction: float) -> Tensor:
    """Multiply the first `fraction` of `images` by the texture around the next image's lesion."""
    count = min(round(fraction * len(images)), len(images) - 1)
    if not count:
        return images
    recipients = images[:count] + 2
    donors = (images[1 : count + 1] + 2).clamp_min(0)
    # Pigment fades out past the outline, so a soft margin is excluded with the lesion.
    coarse = functional.adaptive_avg_pool2d(lesions[1 : count + 1].sum(1, keepdim=True), images.shape[-1] // 8)
    skin = 1 - functional.interpolate(functional.max_pool2d(coarse, 3, 1, 1), images.shape[2:], mode="bilinear")
    # Dark corners would lower a plain mean, so the tone is weighted by brightness.
    weight = skin * donors.mean(1, keepdim=True) ** 2 + 1e-6
    tone = (donors * weight).sum((2, 3), keepdim=True) / weight.sum((2, 3), keepdim=True)
    texture = (donors / (tone + 1e-3)).clamp(0.25, 1.25) - 1
    amplitude = RandomBatch(count, images.device).draw_uniform(0.5, 1)
    return torch.cat([recipients * (1 + texture * skin * amplitude) - 2, images[count:]])


def augment_photographs(images: Tensor, recipe: Recipe) -> Tensor:
    """Apply colour casts, exposure, grey scale, hair and the dark corners of a dermoscope."""
    random = RandomBatch(len(images), images.device)
    size = images.shape[-1]
    cast = 0.13 * recipe.intensity_strength
    colour = ((_blur_or_sharpen(images, random) + 2) / 4).clamp(0, 1) ** random.draw_uniform(-0.3, 0.3).exp()
    colour = colour * (random.draw_uniform(1 - cast, 1 + cast, 3) * random.draw_uniform(0.8, 1.15))
    saturation = random.draw_uniform(0.7, 1.3) * ~random.draw_flags(0.07)
    colour = colour.mean(1, keepdim=True).lerp(colour, saturation)
    shading = (random.draw_smooth_field(size, 3) * random.draw_uniform(0, 0.06)).exp()
    # The zero lines of smooth fields are thin curves that cross each other, like hairs.
    hair = (1 - random.draw_smooth_field(size, 3, 6).abs().amin(1, keepdim=True) * size / 4).clamp_min(0)
    hair = hair * (random.draw_uniform(0.4, 0.9) * random.draw_flags(0.15))
    line = torch.linspace(-1, 1, size, device=images.device)
    radius = torch.hypot(line * random.draw_uniform(0.9, 1.35), line[:, None] * random.draw_uniform(0.9, 1.1))
    corners = ((radius - random.draw_uniform(1.1, 1.5)) * random.draw_uniform(10, 60)).sigmoid()
    corners = corners * (random.draw_uniform(0.75, 1) * random.draw_flags(0.25))
    colour = colour * (shading * (1 - hair) * (1 - corners))
    grain = torch.randn_like(colour[0])  # One pattern serves the batch: drawing noise on a CPU is slow.
    return colour.addcmul_(grain, random.draw_uniform(0, 0.015)).clamp_(0, 1).mul_(4).sub_(2)


def apply_mixup(batch: Batch, probability: float) -> Batch:
    """Blend each image and its target, with `probability`, with the previous ones in the batch."""
    random = RandomBatch(len(batch.images), batch.images.device)
    is_mixed = random.draw_flags(probability)
    weight = random.draw_uniform(0, 0.5) * is_mixed
    return Batch(
        images=batch.images.lerp(batch.images.roll(1, 0), weight),
        targets=batch.targets.lerp(batch.targets.roll(1, 0), weight),
        has_parts=batch.has_parts & (batch.has_parts.roll(1) | ~is_mixed.flatten()),
    )
