"""One model of every kind that MODEL can be, with data and the labels that its owner would get."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
import torch
from PIL import Image
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from torch import nn

from foolmeter.data.load import load_data
from foolmeter.defences.loading import open_model
from foolmeter.evaluation.checks import check_model
from foolmeter.runtime.journal import Journal
from foolmeter.targets.loading import Loading
from tests.toys import problem

CPU = torch.device("cpu")
KINDS = {}


@dataclass
class Kind:
    """``own`` holds the labels that the model's own library gives for the inputs of ``data``."""

    model: Any
    data: Any
    own: Any
    options: dict = field(default_factory=dict)


def reading_of(model, data, access="scores", **options):
    """Open and examine a model as an audit does, and return its reading and all of the inputs."""
    samples = load_data(data)
    loaded = open_model(model, Loading(CPU, scores=access == "scores", **options))
    loaded.adapt_to(samples)
    reading = check_model(loaded, samples, (), Journal(), 64).reading
    return reading, samples.read(np.arange(len(samples)))


def kind(build):
    KINDS[build.__name__.replace("_", " ")] = build
    return build


def noisy(classes, labels=None):
    """Flat features with random labels, on which votes tie and thresholds matter."""
    rng = np.random.default_rng(classes)
    x, y = rng.standard_normal((240, 2, 4)).astype(np.float32), np.arange(240) % classes
    x[:, 0, 0] += 0.5 * y
    return x, y if labels is None else np.array(labels)[y]


def fitted(estimator, classes, labels=None):
    x, y = noisy(classes, labels)
    flat = x.reshape(len(x), -1)
    estimator = clone(estimator).fit(flat[:120].astype(float), y[:120])
    return Kind(estimator, (x, y), estimator.predict(flat.astype(float)))


def exported(folder, case, **options):
    from skl2onnx import to_onnx

    graph = to_onnx(case.model, np.zeros((1, 8), np.float32), options=options)
    onnx.save(graph, folder / "m.onnx")
    return Kind(folder / "m.onnx", case.data, case.own)


ONE_VS_ONE = SVC(kernel="linear", decision_function_shape="ovo")
ESTIMATORS = {
    "LDA": (LinearDiscriminantAnalysis(), 3, ["rest", "left", "right"]),
    "forest": (RandomForestClassifier(4, random_state=0), 3),
    "binary SVC": (SVC(), 2, [769, 770]),
    "SVC of 4 classes": (SVC(), 4),
    "one-vs-one SVC of 3 classes": (ONE_VS_ONE, 3),
    "one-vs-one SVC of 4 classes": (make_pipeline(StandardScaler(), ONE_VS_ONE), 4, [1, 2, 3, 4]),
    "search around a one-vs-one SVC": (GridSearchCV(ONE_VS_ONE, {"C": [1, 2]}, cv=2), 3),
    "bagged one-vs-one SVC": (BaggingClassifier(ONE_VS_ONE, 9, random_state=0), 4),
    "fixed threshold": (FixedThresholdClassifier(LogisticRegression(), threshold=0.7), 2),
    "fixed threshold for the first class": (
        FixedThresholdClassifier(SVC(), threshold=0.4, pos_label="a"),
        2,
        ["a", "b"],
    ),
    "tuned threshold": (TunedThresholdClassifierCV(LogisticRegression(), cv=2), 2),
}
for name, given in ESTIMATORS.items():
    KINDS[name] = lambda _, given=given: fitted(*given)
for name in ("LDA", "binary SVC", "SVC of 4 classes", "one-vs-one SVC of 3 classes"):
    KINDS[f"ONNX {name}"] = lambda folder, name=name: exported(folder, KINDS[name](folder))


@kind
def onnx_without_a_zipmap(folder):
    return exported(folder, KINDS["LDA"](folder), zipmap=False)


@kind
def skops_file(folder):
    import skops.io

    case = KINDS["fixed threshold"](folder)
    skops.io.dump(case.model, folder / "m.skops")
    return Kind(folder / "m.skops", case.data, case.own)


class Returning(nn.Module):
    """A linear model that returns ``pack(features, logits)``."""

    def __init__(self, pack, classes=3):
        super().__init__()
        self.body, self.head, self.pack = nn.Linear(8, 16), nn.Linear(16, classes, False), pack

    def forward(self, x):
        features = self.body(x.flatten(1))
        return self.pack(features, self.head(features))


PACKS = {
    "logits": lambda f, z: z,
    "(features, logits)": lambda f, z: (f, z),
    "[logits, features]": lambda f, z: [z, f],
    "(loss, logits, states)": lambda f, z: (z.sum(), z, (f, None)),
    "a dict": lambda f, z: {"embedding": f, "out": z},
    "(labels, probabilities)": lambda f, z: (z.argmax(1), z.softmax(1)),
    "crops": lambda f, z: z[..., None] + f[:, :15].view(-1, 3, 5).diff(append=f[:, :15:5, None]),
}


def returning(pack, as_function=False):
    module, (x, y) = Returning(pack), noisy(3)
    own = module.head(module.body(torch.tensor(x).flatten(1))).argmax(1)
    model = (lambda batch: module(torch.from_numpy(batch))) if as_function else module
    return Kind(model, (x, y), own)


for name, pack in PACKS.items():
    KINDS[f"module returning {name}"] = lambda _, pack=pack: returning(pack)
    if name != "crops":
        KINDS[f"function returning {name}"] = lambda _, pack=pack: returning(pack, True)


@kind
def function_of_two_outputs_behind_an_input_scale(_):
    case = returning(PACKS["(features, logits)"], as_function=True)
    return Kind(case.model, (case.data[0] / 4, case.data[1]), case.own, {"input_scale": "4"})


@kind
def module_with_a_threshold_of_its_own(_):
    module = Returning(lambda f, z: {"label": (z.diff()[:, 0] > 0.2).long(), "logits": z}, 2)
    x, y = noisy(2)
    return Kind(module, (x, y), module(torch.tensor(x))["label"], {"input_scale": "1"})


@kind
def exported_program_of_a_fixed_batch(folder):
    case = returning(PACKS["(features, logits)"])
    torch.export.save(torch.export.export(case.model, (torch.zeros(7, 2, 4),)), folder / "m.pt2")
    return Kind(folder / "m.pt2", case.data, case.own, {"allow_pickle": True})


@kind
def python_file(folder):
    linear, x, y = problem(classes=3)
    np.save(folder / "w.npy", linear.weight.detach().numpy())
    (folder / "my.py").write_text(
        "import numpy as np\nW = np.load(__file__[:-5] + 'w.npy')\n"
        "model = lambda x: x.reshape(len(x), -1) @ W.T\n"
    )
    return Kind(f"{folder}/my.py:model", (x, y), y)


@kind
def our_own_file(folder):
    import foolmeter

    _, x, y = problem()
    foolmeter.train("shallow", (x, y), folder / "m.safetensors", epochs=2, quiet=True)
    _, x, y = problem(seed=1)
    own = foolmeter.load_classifier(folder / "m.safetensors")(torch.tensor(x)).argmax(1)
    return Kind(folder / "m.safetensors", (x, y), own)


def skorch_net(classes=3, net=None, **settings):
    from skorch import NeuralNetClassifier

    module = Returning(PACKS["logits"], classes)
    settings = {"criterion": nn.CrossEntropyLoss, "max_epochs": 1} | settings
    return (net or NeuralNetClassifier)(module, train_split=None, verbose=0, **settings)


def trained(estimator, classes=3, dtype=np.int64):
    x, y = noisy(classes)
    return Kind(estimator.fit(x, y.astype(dtype)), (x, y), estimator.predict(x))


@kind
def search_around_skorch(_):
    return trained(GridSearchCV(skorch_net(), {"lr": [0.01, 0.02]}, cv=2))


@kind
def search_around_a_pipeline_with_skorch(_):
    pipeline = make_pipeline(FunctionTransformer(np.tanh), skorch_net())
    return trained(GridSearchCV(pipeline, {"neuralnetclassifier__lr": [0.01]}, cv=2))


@kind
def skorch_returning_a_tuple(_):
    net = skorch_net().initialize()
    net.module_.pack = lambda f, z: (z, -z)
    return Kind(net, noisy(3), net.predict(noisy(3)[0]))


@kind
def skorch_with_a_threshold(_):
    from skorch import NeuralNetBinaryClassifier

    net = skorch_net(1, NeuralNetBinaryClassifier, criterion=nn.BCEWithLogitsLoss, threshold=0.55)
    return trained(net, 2, np.float32)


@kind
def skorch_with_its_own_predict(_):
    from skorch import NeuralNetClassifier

    class Weighted(NeuralNetClassifier):
        def predict(self, x):
            return (self.predict_proba(x) * [1, 1.3, 1]).argmax(1)

    return trained(skorch_net(net=Weighted))


@kind
def skorch_that_alters_its_inputs(_):
    from skorch import NeuralNetClassifier

    class Negating(NeuralNetClassifier):
        def infer(self, x):
            return super().infer(-x)

    return trained(skorch_net(net=Negating))


@kind
def cropped_decoding(_):
    from braindecode import EEGClassifier
    from braindecode.models import ShallowFBCSPNet
    from braindecode.training import CroppedLoss

    _, x, y = problem((3, 128), 40)
    network = ShallowFBCSPNet(3, 2, 128, 4, n_filters_spat=4, final_conv_length=1)
    network.to_dense_prediction_model()
    loss = {"criterion": CroppedLoss, "criterion__loss_function": nn.functional.cross_entropy}
    estimator = EEGClassifier(network, cropped=True, classes=[0, 1], **loss).initialize()
    with torch.no_grad():
        scores = network.eval()(torch.tensor(x))
        assert scores.ndim == 3
        list(network.parameters())[-1].sub_(scores.mean((0, 2)))
    return Kind(estimator, (x, y), estimator.predict(x))


@kind
def dense_braindecode_network_on_unlabelled_data(folder):
    case = cropped_decoding(folder)
    return Kind(case.model.module_, case.data[0], case.own)


@kind
def pyriemann_pipeline(_):
    from pyriemann.classification import MDM
    from pyriemann.estimation import Covariances

    _, x, y = problem()
    pipeline = make_pipeline(Covariances(), MDM()).fit(x.astype(float), y)
    return Kind(pipeline, (x, y), pipeline.predict(x.astype(float)))


def pictures(folder, sides=(40, 56), mode="RGB", count=24):
    """Write textured PNG files, and return their folder and the images in order."""
    rng, images = np.random.default_rng(0), []
    (folder := folder / "pictures").mkdir()
    for number in range(count):
        coarse = Image.fromarray(rng.integers(0, 216, (4, 5, 3), np.uint8)).resize(sides[::-1])
        pixels = np.minimum(coarse, 215) + rng.integers(0, 40, (*sides, 3), np.uint8)
        images.append(Image.fromarray(pixels).convert(mode))
        images[-1].save(folder / f"{number:02}.png")
    return folder, images


def balanced(network, head, x):
    """Shift an untrained network's scores so that it uses all of its classes, and label ``x``."""
    with torch.no_grad():
        head.weight.normal_()
        head.bias.sub_(network(x).mean(0))
        return network(x).argmax(1)


def one_channel(folder, mode):
    data, images = pictures(folder, (12, 12), mode)
    x = torch.tensor(np.stack([image.convert("L") for image in images]))[:, None] / 255
    network = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Tanh(), nn.Flatten(), nn.Linear(200, 3)).eval()
    return Kind(network, data, balanced(network, network[-1], x))


KINDS["one channel on grey files"] = lambda folder: one_channel(folder, "L")
KINDS["one channel on RGB files"] = lambda folder: one_channel(folder, "RGB")


@kind
def one_channel_function(folder):
    case = one_channel(folder, "RGB")
    return Kind(lambda x: case.model(torch.from_numpy(x)), case.data, case.own)


def saved_by_timm(folder, channels=3, names=("cat", "dog", "eel"), **config):
    import timm
    from timm.models._hub import save_for_hf

    data, images = pictures(folder)
    network = timm.create_model("test_resnet", num_classes=len(names), in_chans=channels).eval()
    colours = {"mean": (0.4,) * channels, "std": (0.2,) * channels}
    network.pretrained_cfg |= {"input_size": (channels, 32, 32), "crop_pct": 0.8} | colours | config
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    x = torch.stack([transform(one.convert("L" if channels == 1 else "RGB")) for one in images])
    own = balanced(network, network.get_classifier(), x)
    save_for_hf(network, folder / "net", {"label_names": list(names)}, safe_serialization=True)
    return Kind(folder / "net", data, own)


KINDS["timm folder"] = saved_by_timm
KINDS["timm folder that pads"] = lambda folder: saved_by_timm(folder, crop_mode="border")
KINDS["timm folder of one channel"] = lambda folder: saved_by_timm(folder, 1)


def saved_by_transformers(folder, processor, head=True, **config):
    import transformers

    data, images = pictures(folder)
    sizes = {"embedding_size": 8, "hidden_sizes": [8], "depths": [1], "num_labels": 3}
    model = transformers.ResNetForImageClassification(transformers.ResNetConfig(**sizes | config))
    x = processor(images, return_tensors="pt")["pixel_values"]
    own = balanced(lambda x: model.eval()(x).logits, model.classifier[1], x)
    (model if head else model.resnet).save_pretrained(folder / "net")
    processor.save_pretrained(folder / "net")
    return Kind(f"hf:{folder / 'net'}", data, own)


def processor_named(name):
    import transformers

    crop = {"crop_size": {"height": 24, "width": 24}}
    settings = {
        "MobileViT": {"size": {"shortest_edge": 32}, **crop},
        "ConvNext": {"size": {"shortest_edge": 24}, "crop_pct": 0.7},
        "EfficientNet": {"size": {"height": 30, "width": 30}, "rescale_offset": True},
        "Perceiver": {"size": {"height": 20, "width": 20}, **crop},
    }
    return getattr(transformers, f"{name}ImageProcessor")(**settings[name])


PROCESSORS = ("MobileViT", "ConvNext", "EfficientNet", "Perceiver")
for name in PROCESSORS:
    KINDS[f"{name} processor"] = lambda at, n=name: saved_by_transformers(at, processor_named(n))
