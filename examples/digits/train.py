"""Trains the demo's network, and writes it with its calibration and test data beside this file."""

import warnings
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

HERE = Path(__file__).resolve().parent
SEED = 0
EPOCHS = 15
BATCH_SIZE = 64
CALIBRATION_SAMPLES = 200


def conv_norm(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs)
    )


class Residual(nn.Module):  # type: ignore[misc]  # PyTorch is not in the linters' environment.
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            conv_norm(channels, channels), nn.ReLU(), conv_norm(channels, channels)
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return torch.relu(features + self.body(features))


def make_network() -> nn.Module:
    return nn.Sequential(
        conv_norm(1, 64),
        nn.ReLU(),
        Residual(64),
        nn.MaxPool2d(2),
        conv_norm(64, 32),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(32, 10),
    )


def train(network: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> None:
    optimizer = torch.optim.AdamW(network.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH_SIZE):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimizer.step()
        schedule.step()
    network.eval()


def export(network: nn.Module) -> None:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(
            network,
            (torch.zeros(1, 1, 8, 8),),
            str(HERE / "digits.onnx"),
            input_names=["image"],
            output_names=["logits"],
            opset_version=17,
            dynamo=False,
            do_constant_folding=False,  # Leaves batch norm for qopt to fold.
        )


def main() -> None:
    torch.manual_seed(SEED)
    torch.set_num_threads(1)  # The order of sums, and so the weights, vary with the thread count.
    pixels, labels = load_digits(return_X_y=True)
    images = (pixels / 16).astype(np.float32).reshape(-1, 1, 8, 8)
    train_images, test_images, train_labels, test_labels = train_test_split(
        images, labels, test_size=0.25, stratify=labels, random_state=SEED
    )

    network = make_network()
    train(network, torch.from_numpy(train_images), torch.from_numpy(train_labels))
    export(network)
    np.savez_compressed(HERE / "calibration.npz", image=train_images[:CALIBRATION_SAMPLES])
    np.savez_compressed(HERE / "test.npz", image=test_images, labels=test_labels)

    correct = network(torch.from_numpy(test_images)).argmax(1).numpy() == test_labels
    print(f"{correct.sum()} of {len(correct)} held-out digits are classified correctly")


if __name__ == "__main__":
    main()
