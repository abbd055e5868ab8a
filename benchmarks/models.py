"""The benchmarked networks, and where their cached files are."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

ROOT = Path(__file__).resolve().parents[1]
CACHE = ROOT / "build-benchmarks/models"


@dataclass(frozen=True)
class Model:
    name: str
    hub_name: str
    # Picks the function in networks.py that gets the network and its preprocessing.
    kind: Literal[
        "timm",
        "image-transformer",
        "detector",
        "text-classifier",
        "text-embedder",
        "speech-recognizer",
        "speech-encoder",
    ]
    # The timm architecture to time with seeded weights if the hub refuses the trained ones.
    stand_in: str | None = None
    # For a convolutional network whose work is mostly in dense layers, as a transformer's is.
    has_dense_blocks: bool = False
    # For a slow network: the samples that each of the two splits is thinned to.
    max_samples: int | None = None

    @property
    def data(self) -> str:
        """The option that supplies its samples."""
        return "sentences" if self.kind.startswith(("text", "speech")) else "images"

    @property
    def is_transformer(self) -> bool:
        return self.kind != "timm"

    @property
    def is_embedder(self) -> bool:
        return self.kind == "text-embedder"

    @property
    def is_classifier(self) -> bool:
        return self.kind in ("timm", "image-transformer", "text-classifier")

    @property
    def output(self) -> str:
        return "last_hidden_state" if self.kind.endswith(("embedder", "encoder")) else "logits"

    def file(self, suffix: str) -> Path:
        return CACHE / f"{self.name}.{suffix}"

    @property
    def onnx(self) -> Path:
        return self.file("onnx")

    @property
    def calibration(self) -> Path:
        return self.file("calibration.npz")

    @property
    def evaluation(self) -> Path:
        return self.file("evaluation.npz")

    @property
    def seeded_marker(self) -> Path:
        return self.file("seeded")

    @property
    def timing_only(self) -> bool:
        """Whether the cached network has seeded weights, so that accuracy means nothing."""
        return self.seeded_marker.exists()


MODELS = {
    model.name: model
    for model in (
        Model("resnet18", "timm/resnet18.a1_in1k", "timm"),
        Model("resnet50", "timm/resnet50.a1_in1k", "timm"),
        Model("mobilenetv2", "timm/mobilenetv2_100.ra_in1k", "timm", stand_in="mobilenetv2_100"),
        Model("efficientnet_b0", "timm/efficientnet_b0.ra_in1k", "timm"),
        Model("convnext_tiny", "timm/convnext_tiny.in12k_ft_in1k", "timm", has_dense_blocks=True),
        Model("vit", "google/vit-base-patch16-224", "image-transformer"),
        Model(
            "distilbert",
            "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
            "text-classifier",
        ),
        Model("minilm", "Xenova/all-MiniLM-L6-v2", "text-embedder"),
        Model("detr", "facebook/detr-resnet-50", "detector", max_samples=24),
        Model("wav2vec2", "facebook/wav2vec2-base-960h", "speech-recognizer", max_samples=16),
        Model("whisper_encoder", "openai/whisper-tiny", "speech-encoder", max_samples=12),
    )
}
