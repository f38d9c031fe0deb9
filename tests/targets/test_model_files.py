"""Models from the libraries that users have, each made with the real library."""

import pickle

import joblib
import numpy as np
import onnx
import pytest
import skops.io
import torch
from onnx import TensorProto, helper, numpy_helper
from pyriemann.classification import MDM
from pyriemann.estimation import Covariances
from pyriemann.tangentspace import TangentSpace
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

import foolmeter
from foolmeter import InputError
from tests.toys import audit, problem, shards

SEARCH = {"attack": "square", "access": "scores", "eps": "0.3sd", "queries_per_input": 30}


def linear_onnx(path, weight, shape, kind=TensorProto.FLOAT, bias=0.0, extra=()):
    """A linear model of whatever it is given, flattened. ``extra`` names further outputs."""
    constants = {"w": weight.reshape(len(weight), -1).T, "b": np.zeros(len(weight)) + bias}
    nodes = [
        helper.make_node("Cast", ["x"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Flatten", ["floats"], ["flat"]),
        helper.make_node("Gemm", ["flat", "w", "b"], ["logits"]),
        *(helper.make_node("Neg", ["logits"], [name]) for name in extra),
    ]
    outputs = [
        helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in (*extra, "logits")
    ]
    tensors = [numpy_helper.from_array(v.astype(np.float32), n) for n, v in constants.items()]
    graph = helper.make_graph(
        nodes, "g", [helper.make_tensor_value_info("x", kind, shape)], outputs, tensors
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path
    )
    return path


def weights(model, shape):
    return model.weight.detach().numpy().reshape(-1, *shape)


@pytest.mark.parametrize(
    ("declared", "order"),
    [
        (["n", 3, 64], (0, 1, 2)),
        ([1, 3, 64], (0, 1, 2)),
        ([7, 1, 3, 64], (0, 1, 2)),
        (["n", 3, 64, 1], (0, 1, 2)),
        (["n", 64, 3], (0, 2, 1)),
        (["n", 192], (0, 1, 2)),
    ],
)
def test_onnx_in_any_layout_and_batch_size_gives_the_modules_own_audit(tmp_path, declared, order):
    model, x, y = problem(count=30)
    path = linear_onnx(
        tmp_path / "m.onnx", weights(model, (3, 64)).transpose(order), declared, TensorProto.DOUBLE
    )
    found, wanted = (shards(audit(one, (x, y), **SEARCH)) for one in (path, model))
    assert np.array_equal(found["X"], wanted["X"]) and np.array_equal(
        found["after"], wanted["after"]
    )


def test_an_image_model_may_want_channels_last_bytes_and_its_own_size(tmp_path):
    model, x, y = problem((3, 10, 12), 40)
    weight = weights(model, (3, 10, 12)).transpose(0, 2, 3, 1)
    path = linear_onnx(
        tmp_path / "m.onnx",
        weight / 255,
        [1, 10, 12, 3],
        TensorProto.UINT8,
        -0.5 * weight.sum((1, 2, 3)),
    )
    assert audit(path, (x, y)).clean.accuracy == 1
    doubled = audit(path, (x.repeat(2, 2).repeat(2, 3), y))
    assert doubled.clean.accuracy > 0.85 and "resizes each image to 10×12" in doubled.html()


def test_of_several_outputs_the_scores_are_found_or_must_be_named(tmp_path):
    model, x, y = problem()
    clear, vague = (
        linear_onnx(
            tmp_path / f"{extra}.onnx", weights(model, (3, 64)), ["n", 3, 64], extra=[extra]
        )
        for extra in ("embedding", "aux_logits")
    )
    assert (
        audit(clear, (x, y)).clean.accuracy
        == audit(vague, (x, y), output="logits").clean.accuracy
        == 1
    )
    with pytest.raises(InputError, match=r"aux_logits, logits.*--output"):
        audit(vague, (x, y))
    with pytest.raises(InputError, match=r"shape 3×64, but .* 3×60"):
        audit(clear, (x[..., :60], y))


def test_an_image_model_without_its_normalisation_is_refused_with_the_option_that_fixes_it(
    tmp_path,
):
    model, x, _ = problem((3, 8, 8), 300, classes=4)
    mean, std = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    weight = weights(model, (3, 8, 8))
    weight = weight - weight.mean((2, 3), keepdims=True)
    bias = np.array([0.9, 0, 0, -0.9])
    y = (np.einsum("nchw,kchw->nk", (x - mean) / std, weight) + bias).argmax(1)
    path = linear_onnx(tmp_path / "m.onnx", weight, ["n", 3, 8, 8], bias=bias)
    with pytest.raises(InputError, match=r"--input-scale (imagenet|symmetric)"):
        audit(path, (x, y))
    assert audit(path, (x, y), input_scale="imagenet").clean.accuracy == 1
    assert 0.3 < audit(path, (x, y), input_scale=1).clean.accuracy < 0.85


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize("access", ["labels", "scores"])
def test_scikit_learns_onnx_export_keeps_its_labels(tmp_path, zipmap, access):
    from skl2onnx import to_onnx

    _, x, y = problem(classes=3)
    flat, labels = x.reshape(len(x), -1), np.array(["rest", "left", "right"])[y]
    estimator = LogisticRegression().fit(flat[:80], labels[:80])
    onnx.save(to_onnx(estimator, flat[:1], options={"zipmap": zipmap}), tmp_path / "m.onnx")
    report = audit(tmp_path / "m.onnx", (x, labels), access=access)
    assert report.clean.accuracy == pytest.approx(estimator.score(flat, labels))


def power_problem():
    rng = np.random.default_rng(0)
    y = np.array([769, 770])[np.arange(120) % 2]
    x = rng.standard_normal((120, 4, 64)) * 1e-5
    x[y == 770, 0] *= 1.25
    return x, y


def riemann():
    return make_pipeline(Covariances("oas"), TangentSpace(), LogisticRegression())


@pytest.mark.parametrize("access", ["labels", "scores"])
@pytest.mark.parametrize("build", [riemann, lambda: make_pipeline(Covariances(), MDM())])
def test_a_pyriemann_pipeline_is_taken_as_it_is(build, access):
    x, y = power_problem()
    pipeline = build().fit(x[:60], y[:60])
    report = audit(pipeline, (x[60:], y[60:]), access=access)
    assert 0.7 < report.clean.accuracy == pytest.approx(pipeline.score(x[60:], y[60:]))


def test_an_estimator_of_flat_features_gives_scores_by_its_decision_function():
    _, x, y = problem()
    estimator = LinearSVC().fit(x.reshape(len(x), -1), y + 1)
    report = audit(estimator, (x, y + 1), **SEARCH | {"eps": "1sd"})
    assert report.clean.accuracy == 1 and report.runs[0].flip_rate > 0.3


def test_skops_opens_known_estimators_and_nothing_that_could_run_code(tmp_path):
    x, y = power_problem()
    pipeline = riemann().fit(x, y)
    skops.io.dump(pipeline, safe := tmp_path / "safe.skops")
    assert audit(safe, (x, y)).clean.accuracy == pytest.approx(pipeline.score(x, y))
    skops.io.dump(
        make_pipeline(FunctionTransformer(np.load), pipeline), risky := tmp_path / "risky.skops"
    )
    with pytest.raises(InputError, match=r"load.*--allow-pickle"):
        audit(risky, (x, y))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("ending", [".pkl", ".joblib", ".pt2", ".pt", ".PKL"])
def test_nothing_is_unpickled_unasked(tmp_path, ending):
    (path := tmp_path / f"model{ending}").write_bytes(pickle.dumps(Trap(tmp_path / "sprung")))
    for role in ({"model": path}, {"surrogate": path}, {"defence": path}):
        with pytest.raises(InputError, match="--allow-pickle"):
            audit(**{"model": problem()[0], "data": problem()[1]} | role)
    assert not (tmp_path / "sprung").exists()


def test_pickles_and_exported_programs_open_behind_the_flag(tmp_path):
    model, x, y = problem()
    estimator = LogisticRegression().fit(x.reshape(len(x), -1), y)
    joblib.dump(estimator, tmp_path / "m.joblib")
    (tmp_path / "m.pkl").write_bytes(pickle.dumps(estimator))
    layers = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, 2, bias=False))
    layers[1].weight = model.weight
    torch.export.save(torch.export.export(layers, (torch.tensor(x[:5]),)), tmp_path / "m.pt2")
    for name in ("m.joblib", "m.pkl", "m.pt2"):
        assert audit(tmp_path / name, (x, y), allow_pickle=True).clean.accuracy == 1
    assert (
        audit(tmp_path / "m.pt2", (x, y), allow_pickle=True, attack="white-box", eps="1sd")
        .runs[0]
        .flip_rate
        == 1
    )


@pytest.mark.filterwarnings("ignore")
def test_braindecodes_classifier_and_its_bare_module_are_taken_as_they_are(eeg_file):
    from braindecode import EEGClassifier
    from braindecode.models import EEGNet

    data = np.load(eeg_file)
    x, y = data["X"][:200], data["y"][:200]
    network = EEGNet(x.shape[1], 2, x.shape[2])
    estimator = EEGClassifier(
        network, train_split=None, max_epochs=1, classes=[0, 1], verbose=0
    ).fit(x, y)
    for model in (estimator, network):
        report = audit(model, (x, y), attack="white-box", limit=40)
        found = shards(report)
        assert np.array_equal(found["after"], estimator.predict(found["X"]))
        assert np.array_equal(found["before"], estimator.predict(x[found["index"]]))


def test_a_hugging_face_classifier_gets_its_own_preprocessing(tmp_path):
    import transformers
    from PIL import Image

    sizes = {
        "hidden_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 16,
    }
    config = transformers.ViTConfig(
        image_size=16, patch_size=4, id2label=dict(enumerate("abc")), initializer_range=0.5, **sizes
    )
    torch.manual_seed(0)
    transformers.ViTForImageClassification(config).save_pretrained(tmp_path)
    transformers.ViTImageProcessor(
        size=16, image_mean=[0.2, 0.4, 0.6], image_std=[0.1] * 3
    ).save_pretrained(tmp_path)
    pipeline = transformers.pipeline("image-classification", str(tmp_path))
    pixels = np.random.default_rng(0).integers(256, size=(20, 16, 16, 3), dtype=np.uint8)
    labels = [answer[0]["label"] for answer in pipeline([Image.fromarray(one) for one in pixels])]
    assert len(set(labels)) > 1
    for model in (f"hf:{tmp_path}", pipeline, pipeline.model):
        assert audit(model, (pixels, labels)).clean.accuracy == 1


def test_check_passes_a_sound_model_and_foretells_the_audits_queries(cli, eeg_model, eeg_file):
    status, text = cli("check", eeg_model, eeg_file, "--attack", "noise")
    most = audit(eeg_model, eeg_file).results["most_queries"]
    assert status == 0 and f"at most {most:,} queries" in text
    assert all(
        topic in text for topic in ("Shape", "Layout", "Units", "Labels", "Accuracy", "Randomness")
    )


def test_check_and_the_report_name_the_wrong_unit_and_the_wrong_order_of_labels():
    model, x, y = problem(count=200)

    def in_microvolts(batch):
        return model.logits(batch) + np.array([0, 0.01])

    for data, hint in {(1e-6, 0): "--input-scale 1e6", (1, 1): "--classes 1,0"}.items():
        pair = x * data[0], y ^ data[1]
        checkup = foolmeter.check(in_microvolts, pair, quiet=True)
        assert not checkup.passed and hint in str(checkup)
        assert repr(report := audit(in_microvolts, pair)).startswith("Robustness means nothing")
        assert hint in report.html()
    assert foolmeter.check(in_microvolts, (x * 1e-6, y), input_scale="1e6", quiet=True).passed
