"""Gets each kind of network from the hub, and prepares its samples by its own recipe.

A loader caches the ONNX file if it is missing, and returns the preprocessing. The frameworks are
imported late: they are slow to load, and read the telemetry switch as they do.
"""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image

import cache
import speech
import stand_in
from labelled import Splits
from models import CACHE, Model
from peer_cli import Array, Tensors
from progress import announce

TOKENS = 64
DETECTOR_SIDE = 320
SPOKEN_SECONDS = 3

Preprocess = Callable[[Sequence[str]], Tensors]


def for_images(transform: Callable[[Image.Image], Array]) -> Preprocess:
    return lambda paths: {
        "image": np.stack([transform(Image.open(path).convert("RGB")) for path in paths])
    }


def for_sentences(model: Model, *inputs: str) -> Preprocess:
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(model.hub_name)

    def preprocess(sentences: Sequence[str]) -> Tensors:
        tokens = tokenizer(
            list(sentences),
            padding="max_length",
            truncation=True,
            max_length=TOKENS,
            return_token_type_ids=True,
        )
        return {name: np.array(tokens[name], np.int64) for name in inputs}

    return preprocess


def fetch_timm(model: Model) -> Any:
    """The trained network or, if the hub refuses it, the model's stand-in."""
    import timm

    try:
        network = timm.create_model(f"hf-hub:{model.hub_name}", pretrained=True)
    except Exception as error:  # The client's errors share no narrower base.
        status = stand_in.refusal(error)
        if not (status and model.stand_in):
            raise
        announce(f"{model.name}: the hub refused {model.hub_name} with status {status}")
        CACHE.mkdir(parents=True, exist_ok=True)
        model.seeded_marker.touch()
        return stand_in.seeded_network(model.stand_in)
    model.seeded_marker.unlink(missing_ok=True)
    return network


def load_timm(model: Model) -> Preprocess:
    import timm

    cached = model.onnx.exists()
    if cached:  # Only its recipe is needed.
        name = model.stand_in if model.timing_only else f"hf-hub:{model.hub_name}"
        network = timm.create_model(name)
    else:
        network = fetch_timm(model)
    recipe = timm.data.resolve_model_data_config(network)
    if not cached:
        cache.export(model, network, {"image": np.zeros((1, *recipe["input_size"]), np.float32)})
    transform = timm.data.create_transform(**recipe)
    return for_images(lambda image: transform(image).numpy())


def fetch_transformer(model: Model, auto_class: Any) -> Any:
    # Eager attention exports as plain MatMul and Softmax, the form that the peers look for.
    return auto_class.from_pretrained(model.hub_name, attn_implementation="eager")


def load_image_transformer(model: Model) -> Preprocess:
    import transformers

    processor = transformers.AutoImageProcessor.from_pretrained(model.hub_name)
    if not model.onnx.exists():
        network = fetch_transformer(model, transformers.AutoModelForImageClassification)
        size = network.config.image_size
        cache.export(model, network, {"image": np.zeros((1, 3, size, size), np.float32)})
    return for_images(lambda image: processor(image, return_tensors="np")["pixel_values"][0])


def load_text_classifier(model: Model) -> Preprocess:
    import transformers

    preprocess = for_sentences(model, "input_ids", "attention_mask")
    if not model.onnx.exists():
        network = fetch_transformer(model, transformers.AutoModelForSequenceClassification)
        # Padded, and more than one, so that the trace takes no shortcut past the mask.
        cache.export(model, network, preprocess(["a sentence", "another"]), open_axes=True)
    return preprocess


def load_text_embedder(model: Model) -> Preprocess:
    import huggingface_hub

    if not model.onnx.exists():
        cache.copy(model, huggingface_hub.hf_hub_download(model.hub_name, "onnx/model.onnx"))
    return for_sentences(model, "input_ids", "attention_mask", "token_type_ids")


def load_detector(model: Model) -> Preprocess:
    import transformers

    size = {"height": DETECTOR_SIDE, "width": DETECTOR_SIDE}
    processor = transformers.AutoImageProcessor.from_pretrained(model.hub_name, size=size)
    if not model.onnx.exists():
        network = fetch_transformer(model, transformers.AutoModelForObjectDetection)
        cache.export(model, network, {"image": np.zeros((1, 3, *size.values()), np.float32)})
    return for_images(lambda image: processor(image, return_tensors="np")["pixel_values"][0])


def load_speech_model(model: Model) -> Preprocess:
    import transformers

    extractor = transformers.AutoFeatureExtractor.from_pretrained(model.hub_name)

    def preprocess(sentences: Sequence[str]) -> Tensors:
        sounds = [speech.speak(sentence, SPOKEN_SECONDS) for sentence in sentences]
        features = extractor(sounds, sampling_rate=speech.SAMPLE_RATE, return_tensors="np")
        return {"audio": features[extractor.model_input_names[0]]}

    if not model.onnx.exists():
        if model.kind == "speech-encoder":
            network = fetch_transformer(model, transformers.AutoModel).encoder
        else:
            network = fetch_transformer(model, transformers.AutoModelForCTC)
        cache.export(model, network, preprocess(["a sentence"]))
    return preprocess


LOADERS = {
    "timm": load_timm,
    "image-transformer": load_image_transformer,
    "text-classifier": load_text_classifier,
    "text-embedder": load_text_embedder,
    "detector": load_detector,
    "speech-recognizer": load_speech_model,
    "speech-encoder": load_speech_model,
}


def prepare(model: Model, splits: Splits) -> None:
    """Writes the model's cached files. The samples are always redone: the data may be new."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    preprocess = LOADERS[model.kind](model)
    if model.timing_only:
        announce(f"{model.name}: seeded weights, timing only; delete {model.onnx} to ask again")
    for path, examples in zip((model.calibration, model.evaluation), splits, strict=True):
        items, labels = zip(*examples, strict=True)
        cache.save_samples(path, preprocess(items), labels)
