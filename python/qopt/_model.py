"""Loading, quantizing and saving models."""

import html
import json
import pathlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain, islice
from os import PathLike
from tempfile import TemporaryDirectory
from typing import Any, NotRequired, Protocol, TypedDict, Unpack

from . import _core, _torch
from ._arrays import is_array, read_items
from ._compiled import CompiledModel, Shapes, describe
from ._encode import encode
from ._scoring import Metric, to_labels, wrap_metric
from .options import CompileOptions, LibraryOptions, LoadOptions, QuantizeOptions, SaveOptions

Path = str | PathLike[str]
# How many items of the samples show which dimensions of a PyTorch module vary.
EXAMPLE_ITEMS = 8


class TorchModule(Protocol):
    """torch.nn.Module, which this package does not import."""

    training: bool


class ModelProto(Protocol):
    """onnx.ModelProto, which this package does not import."""

    @property
    def graph(self) -> Any: ...

    def SerializeToString(self) -> bytes: ...


class FloatOp(TypedDict):
    name: str
    op: str
    reason: str
    int8_weights: bool


class OutputError(TypedDict):
    """`sqnr_db` is of the model as qopt runs it, and `onnx_sqnr_db` of its export."""

    name: str
    sqnr_db: float | None
    onnx_sqnr_db: NotRequired[float | None]


class StoredTensor(TypedDict):
    """A list has an entry for each channel. The bounds and bits are proven for any input."""

    name: str
    op: str
    scale: float | list[float]
    zero_point: int | list[int]
    min: int
    max: int
    bits: int


class RawPort(TypedDict):
    """An integer `q` stands for `scale * (q - zero_point)`."""

    dtype: str
    scale: float
    zero_point: int
    min: int
    max: int


class SearchPoint(TypedDict):
    estimated_time: float
    judged_sqnr_db: float | None
    assured_sqnr_db: float | None
    score: float | None
    raised_layers: int
    chosen: bool


class Goal(TypedDict):
    met: bool
    min_sqnr_db: float | None
    min_score: float | None
    max_kl: float | None
    widened_layers: list[str]
    judged_sqnr_db: float | None
    assured_sqnr_db: float | None
    float_layers: list[str]
    per_row_layers: list[str]
    int16_layers: list[str]
    int16_weight_layers: list[str]
    int8_weight_layers: list[str]
    trials: int
    resumed_trials: int
    compiled_stages: int
    out_of_budget: bool
    points: list[SearchPoint]


class Finetuning(TypedDict):
    kept: bool
    sqnr_db_before: float | None
    sqnr_db_after: float | None
    samples: int
    blocks: int
    improved_blocks: int
    resumed_blocks: int
    outer_activations_in_8_bits: bool


class Tokens(TypedDict):
    """Of a language model, against the float one."""

    kl: float | None
    agreement: float
    perplexity: float | None
    float_perplexity: float | None


class Report(TypedDict):
    """What `qopt-quantize --report` writes, without the size of a file."""

    layers: int
    int8_layers: int
    already_quantized: bool
    int8_mac_fraction: float | None
    float_ops: list[FloatOp]
    integer_only: bool
    tensors: list[StoredTensor]
    raw_inputs: dict[str, RawPort]
    raw_outputs: dict[str, RawPort]
    calibration_samples: int
    sqnr_samples: int
    held_out: bool
    trust_channels: bool | None
    loud_samples: list[int]
    outputs: list[OutputError]
    tokens: Tokens | None
    block_layers: dict[str, int]
    score: float | None
    float_score: float | None
    goal: Goal | None
    finetuning: Finetuning | None
    float_weight_bytes: int
    int8_weight_bytes: int


class Model:
    """A float or int8 network. No method changes it."""

    def __init__(self, model: _core.Model) -> None:
        self._model = model
        self.inputs = describe(model.inputs)
        self.outputs = describe(model.outputs)

    def save(self, path: Path, **options: Unpack[SaveOptions]) -> None:
        """Writes .onnx, .mlirbc or .mlir."""
        self._model.save(path, encode(options))

    def save_library(self, path: Path, **options: Unpack[LibraryOptions]) -> None:
        """Writes a .so library and its C header, as qopt-compile does."""
        self._model.save_library(path, encode(options))

    def compile(self, **options: Unpack[CompileOptions]) -> CompiledModel:
        """With open dimensions, the first call compiles, for all shapes that it can."""
        model, keywords = self._model, encode(options)
        uses_gpu = _core.check_compile_options(keywords)

        def with_state() -> CompiledModel:
            ports = _core.describe_with_state(model)
            return CompiledModel(ports, partial(compile_for, True), uses_gpu)

        def compile_for(has_state: bool, shapes: Shapes) -> _core.Compiled:
            return _core.compile(model, shapes, keywords, has_state)

        ports = model.inputs, model.outputs
        return CompiledModel(ports, partial(compile_for, False), uses_gpu, with_state)


class QuantizedModel(Model):
    def __init__(self, model: _core.Model, report: Report, summary: str, page: str) -> None:
        super().__init__(model)
        self.report = report
        self.summary = summary
        """The report as qopt-quantize prints it."""
        self._page = page

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        """For notebooks. A frame keeps the page's styles to itself."""
        style = "width: 100%; height: 40em; border: 0; resize: vertical"
        page = html.escape(self._page)
        return f'<iframe title="qopt report" sandbox style="{style}" srcdoc="{page}"></iframe>'


def _to_source(model: Any) -> Path | bytes | _core.Model:
    if isinstance(model, Model):
        return model._model
    if isinstance(model, str | PathLike):
        return model
    if not hasattr(model, "SerializeToString"):
        raise TypeError(
            f"expected a path, a Model or an onnx.ModelProto, not {type(model).__name__}; "
            "qopt.quantize also takes a torch.nn.Module"
        )
    for tensor in model.graph.initializer:
        if tensor.data_location == tensor.EXTERNAL:
            raise _core.Error(f"the data of '{tensor.name}' is in a file; pass the model's path")
    data: bytes = model.SerializeToString()
    return data


def load(model: Path | ModelProto, **options: Unpack[LoadOptions]) -> Model:
    """Takes a .onnx, .mlir or .mlirbc file, or a ModelProto, as it is."""
    return Model(_core.load(_to_source(model), encode(options)))


def _to_reader(samples: Path | Iterable[Any] | None) -> tuple[Any, bool] | None:
    if samples is None:
        return None
    if isinstance(samples, str | PathLike):
        return samples, False
    is_stacked = is_array(samples) or isinstance(samples, Mapping)
    return partial(read_items, [samples] if is_stacked else samples), is_stacked


@contextmanager
def _hiding(path: pathlib.Path) -> Iterator[None]:
    """The temporary file means nothing to the user."""
    try:
        yield
    except _core.Error as error:
        error.args = (str(error).replace(str(path), "the exported module"),)
        raise


def _export(module: Any, samples: Any, path: pathlib.Path) -> Any:
    """Returns `samples` as they were, though this reads the first few."""
    if samples is None or isinstance(samples, str | PathLike):
        raise _core.Error("a torch.nn.Module needs its samples as tensors, arrays or an iterable")
    if is_array(samples) or isinstance(samples, Mapping):
        _torch.export(module, [samples], path, is_stacked=True)
        return samples
    rest = iter(samples)
    first = [_torch.copy_item(item) for item in islice(rest, EXAMPLE_ITEMS)]
    _torch.export(module, first, path, are_single=_torch.yields_single_samples(samples))
    return chain(first, rest)


def quantize(
    model: Path | ModelProto | Model | TorchModule,
    samples: Path | Iterable[Any] | None = None,
    *,
    validation: Path | Iterable[Any] | None = None,
    labels: Path | Iterable[int] | None = None,
    metric: Metric | None = None,
    **options: Unpack[QuantizeOptions],
) -> QuantizedModel:
    """Quantizes a .onnx, .mlir or .mlirbc file, a ModelProto, a Model or a torch.nn.Module.

    `samples` is read once, an item at a time. An item is a sample or a batch: an array, a dict of
    arrays by input name, or a tuple that starts with the inputs. One array or dict in place of the
    iterable holds all samples along axis 0. A path is read as by qopt-quantize. Without samples,
    give a `table`.

    Layers stay in float until every output has 20 dB, also when saved as ONNX. `min_sqnr` or
    `max_drop` sets another goal, and `min_sqnr=0` none. It is judged on `validation`, or else on
    every fourth batch of the samples.

    `labels` are the classes of the one or the other. In their place, `metric` takes the
    outputs for all of `validation` by name, and returns a score of which more is better.
    """
    with ExitStack() as stack:
        if _torch.is_module(model):
            exported = pathlib.Path(stack.enter_context(TemporaryDirectory()), "module.onnx")
            stack.enter_context(_hiding(exported))
            model, samples = exported, _export(model, samples, exported)
        quantized, report, summary, page = _core.quantize(
            _to_source(model),
            _to_reader(samples),
            _to_reader(validation),
            labels if labels is None or isinstance(labels, str | PathLike) else to_labels(labels),
            None if metric is None else wrap_metric(metric),
            encode(options),
        )
    return QuantizedModel(quantized, json.loads(report), summary, page)
