"""A model on the user's server, over the REST form of the Open Inference Protocol (KServe V2)."""

import re
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from foolmeter.core.errors import InputError, ModelError, UnreachableError, listed
from foolmeter.core.journal import note_retry
from foolmeter.core.keys import key_of
from foolmeter.targets.connection import TOKEN_VARIABLE, Connection
from foolmeter.targets.input_spec import InputSpec
from foolmeter.targets.loading import Loading
from foolmeter.targets.model import Model
from foolmeter.targets.outputs import OutputChoice, read_outputs

UNDECLARED = {"name": "input-0", "datatype": "FP32", "shape": []}


def load_server(url: str, loading: Loading) -> Model:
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
    connection = Connection(parts._replace(path=path).geturl(), loading.rate_limit, loading.timeout)
    about = _metadata(connection)
    inputs = about.get("inputs") or [UNDECLARED]
    if len(inputs) > 1:
        names = listed(one["name"] for one in inputs)
        raise InputError(f"{url} takes the inputs {names}. foolmeter can feed exactly one tensor.")
    declared = tuple(side if side > 0 else None for side in inputs[0]["shape"])
    if (dtype := _dtype(inputs[0]["datatype"])) is None:
        raise InputError(f"{url} takes {inputs[0]['datatype']}, and foolmeter sends only numbers.")
    port, choice = InputSpec(declared or None, dtype), OutputChoice(loading.output, loading.scores)
    asked = {} if loading.output is None else {"outputs": [{"name": loading.output}]}
    header = {"name": inputs[0]["name"], "datatype": inputs[0]["datatype"]}

    def function(x: np.ndarray) -> np.ndarray:
        answers = []
        for batch, real in port.batches(x):
            note_retry(len(batch) - real)
            tensor = header | {"shape": batch.shape, "data": batch.ravel()}
            outputs = _outputs(connection.ask("/infer", {"inputs": [tensor], **asked}, len(batch)))
            answers.append(read_outputs(outputs, choice)[:real])
        return np.concatenate(answers)

    key = key_of(connection.url, about.get("versions"))
    return Model(connection.url, function, source_key=key, port=port, served=True)


def _metadata(connection: Connection) -> dict[str, Any]:
    about = connection.ask("")
    if not isinstance(about, dict):
        raise UnreachableError(f"{connection.url} does not speak the Open Inference Protocol.")
    return about


def _dtype(datatype: str) -> np.dtype | None:
    match = re.fullmatch(r"(FP|INT|UINT)(8|16|32|64)", datatype)
    return match and np.dtype(match[0].lower().replace("fp", "float"))


def _outputs(answer: Any) -> dict[str, np.ndarray]:
    """JSON has no NaN, so servers send null, which NumPy reads as NaN."""
    try:
        return {
            one["name"]: np.array(one["data"], _dtype(one["datatype"])).reshape(one["shape"])
            for one in answer["outputs"]
        }
    except (KeyError, TypeError, ValueError) as error:
        raise ModelError("The server's answer holds no well-formed output tensors.") from error
