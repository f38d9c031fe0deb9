"""Rewrite an ONNX graph in memory, so that the part which computes its scores will convert."""

from contextlib import suppress
from typing import Any

import numpy as np

from foolmeter.core.labels import label_text

ML_DOMAIN = "ai.onnx.ml"
# The operators that change neither the order of the scores nor what their softmax is.
PASSING_ON = {"Identity", "ZipMap", "Cast"}
POST_TRANSFORMS = {b"NONE": "Identity", b"SOFTMAX": "Softmax", b"LOGISTIC": "Sigmoid"}


def attributes(node: Any) -> dict[str, Any]:
    from onnx import helper

    return {one.name: helper.get_attribute_value(one) for one in node.attribute}


def class_labels(graph: Any) -> tuple[str, ...]:
    """Return the labels of the score columns, which scikit-learn's exports state."""
    for node in graph.node:
        for name, values in attributes(node).items() if node.domain == ML_DOMAIN else ():
            if name.startswith("classlabels"):
                return tuple(label_text(v.decode() if isinstance(v, bytes) else v) for v in values)
    return ()


def lower_linear_operators(graph: Any) -> None:
    """Replace the ``Scaler`` and ``LinearClassifier`` of scikit-learn's exports by arithmetic."""
    from onnx import helper, numpy_helper

    nodes: list[Any] = []

    def apply(operator: str, source: str, values: Any, target: str) -> str:
        operand = np.asarray(values, np.float32)
        graph.initializer.append(numpy_helper.from_array(operand, f"{target}_operand"))
        nodes.append(helper.make_node(operator, [source, f"{target}_operand"], [target]))
        return target

    for node in graph.node:
        given, target = attributes(node) if node.domain == ML_DOMAIN else {}, node.output[-1]
        transform = POST_TRANSFORMS.get(given.get("post_transform", b"NONE"))
        if node.op_type == "Scaler":
            centred = apply("Sub", node.input[0], given["offset"], f"{target}_centred")
            apply("Mul", centred, given["scale"], target)
        elif node.op_type == "LinearClassifier" and transform:
            weights = np.reshape(given["coefficients"], (len(given["intercepts"]), -1)).T
            products = apply("MatMul", node.input[0], weights, f"{target}_products")
            values = apply("Add", products, given["intercepts"], f"{target}_values")
            nodes.append(helper.make_node(transform, [values], [target]))
        elif node.op_type == "Normalizer" and given["norm"] in (b"L1", b"L2"):
            order = int(given["norm"][1:])
            nodes.append(helper.make_node("LpNormalization", node.input, [target], p=order))
        else:
            nodes.append(node)
    _set(graph.node, nodes)


def end_at_logits(graph: Any, output: str, probabilities: bool) -> str | None:
    """Keep only the nodes that lead to ``output``, stopping short of a last softmax or sigmoid.

    Those would saturate in float32, and pass no gradient. Returns the name of the one removed.
    """
    from onnx import helper

    makers = {name: node for node in graph.node for name in node.output}
    removed, passed = None, PASSING_ON | ({"LpNormalization"} if probabilities else set())
    while (node := makers.get(output)) and node.op_type in passed:
        output = node.input[0]
    if probabilities and node and node.op_type in ("Softmax", "Sigmoid"):
        removed, output = node.op_type, node.input[0]
    needed, kept = {output}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            kept.append(node)
            needed.update(_inputs_of(node))
    _set(graph.node, kept[::-1])
    _set(graph.output, [helper.make_empty_tensor_value_info(output)])
    return removed


def _inputs_of(node: Any) -> list[str]:
    """List what a node reads, including what the branches of an ``If`` or a ``Loop`` do."""
    inner = [one for attribute in node.attribute for one in attribute.g.node]
    return [*node.input, *(name for one in inner for name in _inputs_of(one))]


def fold_constants(proto: Any) -> None:
    """Compute whatever does not depend on the input, and store it among the weights.

    onnx2pytorch builds a layer such as a convolution only from stored weights, while some networks
    compute theirs, as braindecode's ShallowFBCSPNet does.
    """
    from onnx import numpy_helper
    from onnx.reference import ReferenceEvaluator

    graph, nodes = proto.graph, []
    weights = {one.name: one for one in graph.initializer}
    opsets = {one.domain: one.version for one in proto.opset_import}
    for node in graph.node:
        names = [name for name in _inputs_of(node) if name]
        if all(name in weights for name in names):
            with suppress(Exception):  # onnx2pytorch may still manage what the evaluator cannot
                given = {name: numpy_helper.to_array(weights[name]) for name in names}
                results = ReferenceEvaluator(node, opsets).run(None, given)
                for name, values in zip(node.output, results, strict=True):
                    graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
                    weights[name] = graph.initializer[-1]
                continue
        nodes.append(node)
    _set(graph.node, nodes)


def drop_training_mode(graph: Any) -> None:
    """Remove ``training_mode=0``, which is the default, and which onnx2pytorch refuses."""
    for node in graph.node:
        if node.op_type == "BatchNormalization":
            _set(node.attribute, [a for a in node.attribute if a.name != "training_mode" or a.i])


def free_batch_size(graph: Any, size: int) -> None:
    """Let each ``Reshape`` that fixes a batch of ``size`` keep whatever batch size it is given."""
    from onnx import numpy_helper

    constants = {one.name: one for one in graph.initializer}
    for node in graph.node:
        if node.op_type != "Reshape" or node.input[1] not in constants:
            continue
        shape = numpy_helper.to_array(constants[node.input[1]]).copy()
        if len(shape) and shape[0] == size:
            shape[0] = 0 if -1 in shape else -1
            node.input[1] = f"{node.output[0]}_any_batch"
            graph.initializer.append(numpy_helper.from_array(shape, node.input[1]))
            _set(node.attribute, [])


def _set(field: Any, values: list[Any]) -> None:
    copies = [type(one).FromString(one.SerializeToString()) for one in values]
    del field[:]
    field.extend(copies)
