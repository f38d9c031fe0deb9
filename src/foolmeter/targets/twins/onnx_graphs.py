"""Convert an ONNX file to a torch module with onnx2pytorch, and check it against onnxruntime."""

import traceback
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foolmeter.core.errors import listed
from foolmeter.targets.input_spec import InputSpec
from foolmeter.targets.model import Model
from foolmeter.targets.onnx_file import open_session, output_array
from foolmeter.targets.outputs import OutputChoice
from foolmeter.targets.scores import are_probabilities
from foolmeter.targets.twins import onnx_rewrites as rewrites
from foolmeter.targets.twins.call import as_logits
from foolmeter.targets.twins.layers import Layer, Scoring, as_columns, gradient, same_scores
from foolmeter.targets.twins.registry import NoTwinError
from foolmeter.targets.twins.sources import OnnxSource

ADVICE = "Audit the model that the file was exported from."
WITHOUT_GRADIENT = {
    *("QuantizeLinear", "DynamicQuantizeLinear", "ArgMax", "ArgMin", "Hardmax", "OneHot"),
    *("Round", "Floor", "Ceil", "Sign", "Cast", "Greater", "Less"),
}


class Graph(nn.Module):
    """A converted graph, from a batch in foolmeter's layout to logits ``(n, classes)``.

    ``size`` is the only batch size that the graph takes, if it insists on one. Batches of that size
    then run in turn, or all at once if ``vectorised`` is set.
    """

    def __init__(
        self, body: nn.Module, spec: InputSpec, to_logits: Layer, size: int | None
    ) -> None:
        super().__init__()
        self.body, self.spec, self.to_logits, self.size = body, spec, to_logits, size
        self.vectorised = False
        # Integer pixels stay in float32, as the graph's first step is to convert them to it.
        self.dtype = getattr(torch, spec.dtype.name if spec.dtype.kind == "f" else "float32")
        self.device = torch.device("cpu")

    def forward(self, x: Tensor) -> Tensor:
        if x.device != self.device and self.dtype != torch.float64:
            self.device = x.device
            self.body.to(x.device)
        given = self.spec.arranged(x).to(self.device).to(self.dtype)
        size = self.size or len(x)
        filled = given[torch.arange(-(-len(x) // size) * size) % len(x)]  # this is also a copy
        with warnings.catch_warnings(action="ignore"):  # the converter uses deprecated indexing
            if self.vectorised:
                scores = torch.vmap(self.body)(filled.unflatten(0, (-1, size)))
            else:
                scores = torch.stack([self.body(part) for part in filled.split(size)])
        return self.to_logits(scores.reshape(len(filled), -1)[: len(x)].to(x.dtype).to(x.device))


def onnx_twin(source: OnnxSource, model: Model, x: Tensor) -> Scoring:
    """Convert the graph, and compare its scores with the file's own on the batch ``x``."""
    try:
        import onnx
        from onnx2pytorch import ConvertModel
    except ImportError as error:
        raise NoTwinError(
            f"converting an ONNX file needs {error.name}, which is not installed. In your clone of "
            'foolmeter, run: pip install ".[onnx]"'
        ) from error
    spec = model.input_spec
    assert spec is not None
    output, real = _real_scores(source, model, spec, x)
    proto, probabilities = onnx.load(source.path), are_probabilities(real.numpy())
    labels = rewrites.class_labels(proto.graph)
    rewrites.lower_linear_operators(proto.graph)
    to_logits = _to_logits(
        rewrites.end_at_logits(proto.graph, output, probabilities), probabilities
    )
    if foreign := [node.op_type for node in proto.graph.node if node.domain not in ("", "ai.onnx")]:
        raise _unconverted(f"the operator {foreign[0]}")
    if not any(one.domain in ("", "ai.onnx") for one in proto.opset_import):
        proto.opset_import.append(onnx.helper.make_opsetid("", 13))
    rewrites.fold_constants(proto)
    rewrites.drop_training_mode(proto.graph)

    def converted(proto: Any, size: int | None) -> Graph:
        with warnings.catch_warnings(action="ignore"):
            body = ConvertModel(proto).eval().requires_grad_(False)
            twin = Graph(body, spec, to_logits, size)
            if size is not None:
                with suppress(Exception):  # not every operator can be vectorised
                    twin.vectorised = True
                    return _checked(twin, proto.graph, x, as_logits(real))
                twin.vectorised = False
            return _checked(twin, proto.graph, x, as_logits(real))

    if size := spec.declared and spec.declared[0]:
        with suppress(Exception):  # one large batch is far quicker, if the graph allows it
            freed = onnx.ModelProto.FromString(proto.SerializeToString())
            rewrites.free_batch_size(freed.graph, size)
            return Scoring([converted(freed, None)], labels, float32_only=True)
    try:
        return Scoring([converted(proto, size or None)], labels, float32_only=True)
    except NoTwinError:
        raise
    except Exception as error:
        raise _unconverted(_culprit(error)) from error


def _real_scores(
    source: OnnxSource, model: Model, spec: InputSpec, x: Tensor
) -> tuple[str, Tensor]:
    """Return the name of the output that holds the scores, and its values ``(n, columns)``."""
    session, parts, name = open_session(source.path), [], ""
    names = [output.name for output in session.get_outputs()]
    for batch, rows in spec.batches(x.cpu().numpy()):
        raw = session.run(names, {session.get_inputs()[0].name: batch})
        outputs = dict(zip(names, map(output_array, raw), strict=True))
        name = OutputChoice(source.output, True, model.choice.n_classes).names(outputs)[0]
        parts.append(np.atleast_1d(outputs[name]).reshape(len(batch), -1)[:rows])
    if parts[0].dtype.kind != "f":
        raise NoTwinError(
            f"the output {name!r} of the ONNX file holds labels, which have no gradient. Export "
            "the model with its scores."
        )
    return name, torch.from_numpy(np.concatenate(parts).astype(np.float64))


def _to_logits(removed: str | None, probabilities: bool) -> Layer:
    """Return the layer from the graph's output to logits, given the operator that was removed."""
    if removed == "Sigmoid":
        return lambda x: as_columns(x) if x.shape[1] == 1 else F.logsigmoid(x)
    return as_logits if probabilities and removed is None else as_columns


def _checked(twin: Graph, graph: Any, x: Tensor, real: Tensor) -> Graph:
    with torch.no_grad():
        mine = twin(x).cpu().double()
    used = WITHOUT_GRADIENT.intersection(node.op_type for node in graph.node)
    if not gradient([twin], x[:2]).any():
        named = listed(sorted(used - {"Cast"} or used))
        through = f"its operator {named}" if used else "its operators"
        raise NoTwinError(f"the ONNX graph passes no gradient through {through}. {ADVICE}")
    if not same_scores(mine, real, 3e-2 if twin.dtype == torch.float16 else 1e-3):
        raise NoTwinError(
            f"the ONNX graph gave other scores once onnx2pytorch had converted it. {ADVICE}"
        )
    return twin


def _culprit(error: Exception) -> str:
    """Name the operator that onnx2pytorch was working on, which its errors do not always do."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    nodes = [frame.f_locals.get("node") for frame in frames]
    operators = [node.op_type for node in nodes if node is not None and hasattr(node, "op_type")]
    what = f"the operator {operators[-1]}" if operators else "a part"
    return f"{what} ({type(error).__name__}: {str(error).partition(chr(10))[0][:120]})"


def _unconverted(what: str) -> NoTwinError:
    return NoTwinError(f"{what} of the ONNX graph does not convert to torch. {ADVICE}")
