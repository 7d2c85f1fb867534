"""Fit a model's weights to labelled surveys."""

from dataclasses import replace

import torch

from terrasigma.lidar.learning.crops import CropSampler, Example
from terrasigma.lidar.learning.surveys import SurveySet
from terrasigma.lidar.model import Model
from terrasigma.nets.torch_ops import TorchOps
from terrasigma.nets.training import Schedule, fit, partial_label_loss
from terrasigma.nets.voxel_unet import trunk
from terrasigma.progress import Progress


def fit_weights(
    start: Model, data: SurveySet, schedule: Schedule, variety: float, progress: Progress
) -> Model:
    ops = TorchOps(start.weights)
    sampler = CropSampler(data, start.class_names, start.architecture.n_members, variety)
    # Rare classes weigh more, or they are never learnt. That would inflate their odds by the same
    # factor; supplying the factor here leaves the network's own odds true.
    inflation = torch.from_numpy(sampler.emphasis).log()

    def loss_of(example: Example) -> torch.Tensor:
        context = trunk(ops, start.architecture, example.graph)
        logits = ops.heads(example.features, context, example.voxel)
        losses = partial_label_loss(logits + inflation, torch.from_numpy(example.allowed))
        return (losses * torch.from_numpy(example.weights)).sum()

    fit(list(ops.parameters.values()), sampler, loss_of, schedule, progress)
    return replace(start, weights=ops.weights())
