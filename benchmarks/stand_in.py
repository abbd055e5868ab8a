"""Seeded weights, for timing a network whose trained ones the hub refuses."""

from typing import Any

REFUSALS = (401, 403, 404)


def refusal(error: BaseException | None) -> int | None:
    """The status with which the hub refused, or None for any other failure, such as no network."""
    while error:  # The client wraps some refusals in the error that it uses for being offline.
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in REFUSALS:
            return int(status)
        error = error.__cause__
    return None


def seeded_network(architecture: str) -> Any:
    import timm
    import torch

    torch.manual_seed(0)
    network = timm.create_model(architecture)
    # With the initial batch statistics the activations fade to nothing, unlike a trained network's.
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        network.train()(torch.randn(4, *network.pretrained_cfg["input_size"]))
    return network.eval()
