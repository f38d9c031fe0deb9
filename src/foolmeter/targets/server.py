"""Audit a model on the user's server, over the REST form of the Open Inference Protocol.

The protocol is also called KServe V2, and MLServer and Triton speak it. Tensors travel as JSON.
"""

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from foolmeter.core.errors import InputError, ModelError, UnreachableError, listed
from foolmeter.core.keys import key_of
from foolmeter.core.samples import Samples
from foolmeter.runtime.journal import note_retry
from foolmeter.targets.connection import TOKEN_VARIABLE, Connection
from foolmeter.targets.input_spec import InputSpec
from foolmeter.targets.loading import Loading
from foolmeter.targets.model import Model
from foolmeter.targets.outputs import OutputChoice, read_outputs

# A tensor's ``name``, ``datatype`` and ``shape``, as the model's metadata gives them.
TensorMetadata = dict[str, Any]
UNDECLARED_INPUT = {"name": "input-0", "datatype": "FP32", "shape": []}
FLOATS = {f"FP{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)}
INTEGERS = {
    f"{u}INT{bits}": np.dtype(f"{u}INT{bits}".lower())
    for u in ("", "U")
    for bits in (8, 16, 32, 64)
}
INPUT_DTYPES = FLOATS | INTEGERS
OUTPUT_DTYPES = INPUT_DTYPES | {"BF16": np.dtype("float32")}
# How far the probabilities of a row may sum from 1. It allows for half precision.
SUM_TOLERANCE = 0.01


def load_server(url: str, loading: Loading) -> Model:
    """Read the metadata of the model at ``url``, and return a model that queries it."""
    connection = Connection(_model_url(url), loading.rate_limit, loading.timeout)
    metadata = connection.metadata()
    declared_input, outputs = _only_input(metadata, url), metadata.get("outputs") or []
    requested = _requested_outputs(outputs, loading.output)
    # Only Triton gives this setting. It is 0 if Triton adds no batch axis to the model's shapes.
    max_batch_size = connection.configuration().get("max_batch_size")
    if max_batch_size is not None:
        returned = [one for one in outputs if not requested or one["name"] in requested]
        _refuse_half_precision([declared_input, *returned], url)
    shape = tuple(side if side > 0 else None for side in declared_input["shape"])
    spec = ServedInput(shape or None, INPUT_DTYPES[declared_input["datatype"]])
    choice = OutputChoice(loading.output, loading.scores)
    client = Client(connection, declared_input, spec, choice, requested, max_batch_size)
    key = key_of(connection.url, metadata.get("versions"))
    return Model(connection.url, client, source_key=key, input_spec=spec, served=True)


@dataclass
class ServedInput(InputSpec):
    """A server's input, whose declared shape may or may not begin with a batch axis.

    The metadata does not say which, so the data decides. Without a batch axis, ``declared`` gains
    one of length 1, and each input is sent in a request of its own.
    """

    has_batch_axis: bool = True

    def adapt_to(self, data: Samples, name: str) -> None:
        if self.declared is not None and not self.layout:
            readings = [(True, self.declared), (False, (1, *self.declared))]
            if self.declared[0] not in (None, 1):  # 3×224×224 is hardly a batch of 3 grey images
                readings.reverse()
            fitting = (one for one in readings if _fits(InputSpec(one[1], self.dtype), data))
            self.has_batch_axis, self.declared = next(fitting, readings[0])
        super().adapt_to(data, name)


def _fits(spec: InputSpec, data: Samples) -> bool:
    try:
        spec.adapt_to(data, "")
    except InputError:
        return False
    return True


@dataclass
class Client:
    """A function from a float32 batch to the server's answers, with a row for each input.

    ``requested`` names the outputs to ask for, and is empty to leave that to the server.
    """

    connection: Connection
    declared_input: TensorMetadata
    spec: ServedInput
    choice: OutputChoice
    requested: list[str]
    max_batch_size: int | None
    _version: str | None = None
    _seen_positive: set[str] = field(default_factory=set)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        size, answers = self.max_batch_size or len(x), []
        parts = (x[start : start + size] for start in range(0, len(x), size))
        for batch, real in (pair for part in parts for pair in self.spec.batches(part)):
            note_retry(len(batch) - real)
            answers.append(read_outputs(self._infer(batch), self.choice)[:real])
        return np.concatenate(answers)

    def _infer(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        tensor = {
            "name": self.declared_input["name"],
            "datatype": self.declared_input["datatype"],
            "shape": batch.shape if self.spec.has_batch_axis else batch.shape[1:],
            "data": batch.ravel(),
        }
        wanted = {"outputs": [{"name": name} for name in self.requested]} if self.requested else {}
        response = self.connection.infer({"inputs": [tensor], **wanted}, len(batch))
        self._check_version(response.get("model_version"))
        try:
            return {one["name"]: self._decode(one, len(batch)) for one in response["outputs"]}
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise ModelError(
                f"The server's outputs cannot be read ({error!r}). Each needs a name, a datatype, "
                "a shape, and as many values as that shape holds."
            ) from error

    def _check_version(self, version: str | None) -> None:
        self._version = self._version or version
        if version and version != self._version:
            raise UnreachableError(
                f"{self.connection.url} went from version {self._version} of the model to version "
                f"{version} during the audit. End the URL with /versions/{version} to audit it."
            )

    def _decode(self, tensor: dict[str, Any], rows: int) -> np.ndarray:
        """Convert one output tensor of a response to an array whose first axis is the batch."""
        shape = tuple(tensor["shape"])
        if rows == 1 and shape[:1] != (1,):
            shape = (1, *shape)
        values = np.array(tensor["data"], OUTPUT_DTYPES.get(tensor["datatype"])).reshape(shape)
        if values.dtype.kind != "f":
            return values
        if (values > SUM_TOLERANCE).any():
            self._seen_positive.add(tensor["name"])
        if tensor["name"] in self._seen_positive or not np.isnan(values).any():
            return values
        is_null = np.array(tensor["data"], object).reshape(shape) == np.array(None)
        return _with_minus_infinity(values, is_null)


def _with_minus_infinity(values: np.ndarray, is_null: np.ndarray) -> np.ndarray:
    """Read null as minus infinity in the rows that this makes into log-probabilities.

    MLServer sends NaN and both infinities as null. If the other classes of a row already hold all
    the probability, the nulls can only be minus infinity. Any other null stays NaN, which makes
    that input an error. The caller rules out outputs that are not log-probabilities, since an
    overflowed softmax gives the same row, ``[null, 0]``.
    """
    filled = np.where(is_null, -np.inf, values).reshape(len(values), -1)
    complete = np.abs(np.exp(filled).sum(1, keepdims=True) - 1) <= SUM_TOLERANCE
    return np.where(complete, filled, values.reshape(filled.shape)).reshape(values.shape)


def _model_url(url: str) -> str:
    """Check the form of ``url``, and return it without a final ``/infer``."""
    parts = urlsplit(url)
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise InputError(
            "The model's URL would be printed in the report, so it may hold no password or "
            f"query. Put a token in {TOKEN_VARIABLE}."
        )
    path = parts.path.rstrip("/").removesuffix("/infer")
    if not parts.hostname or not re.search(r"/v2/models/[^/]+(/versions/[^/]+)?$", path):
        raise InputError(
            f"{url} is not a model's URL. Write it as http://HOST:PORT/v2/models/NAME."
        )
    return parts._replace(path=path).geturl()


def _only_input(metadata: dict[str, Any], url: str) -> TensorMetadata:
    """Return the model's one input, or refuse a model whose inputs foolmeter cannot supply."""
    inputs = [UNDECLARED_INPUT | one for one in metadata.get("inputs") or [{}]]
    if len(inputs) > 1:
        raise InputError(
            f"{url} takes the inputs {listed(one['name'] for one in inputs)}, but foolmeter sends "
            "exactly one tensor. Audit a Python function that adds the others and calls the server."
        )
    if (datatype := inputs[0]["datatype"]) not in INPUT_DTYPES:
        raise InputError(
            f"{url} takes {datatype}, but foolmeter sends only {listed(INPUT_DTYPES)}. Serve the "
            "model with an FP32 input, or audit a Python function that calls the server."
        )
    return inputs[0]


def _requested_outputs(outputs: list[TensorMetadata], named: str | None) -> list[str]:
    """List the output that ``--output`` names, and the declared outputs that can hold labels."""
    if named is None:
        return []
    names = [one["name"] for one in outputs]
    labels = [one["name"] for one in outputs if one["datatype"] in {*INTEGERS, "BOOL", "BYTES"}]
    return list(dict.fromkeys([named, *labels])) if named in names else [named]


def _refuse_half_precision(tensors: list[TensorMetadata], url: str) -> None:
    for tensor in tensors:
        if tensor["datatype"] in ("FP16", "BF16"):
            raise InputError(
                f"The tensor {tensor['name']} of {url} is {tensor['datatype']}, which Triton does "
                "not carry in JSON. Serve the model with an FP32 input and FP32 scores. If this is "
                "only a further output, name the scores with --output."
            )
