"""Pipelines of MNE, pyriemann, scikit-learn and skorch, fitted on the real data in the usual ways.

Run as a script, it compares each twin with its pipeline on the held-out epochs, and times it.
"""

import time
import warnings

import mne
import numpy as np
import torch
from braindecode.models import EEGNet
from common import data_path, record
from mne import decoding
from pyriemann import classification, estimation, spatialfilters
from pyriemann.tangentspace import TangentSpace
from scipy import signal
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from skorch import NeuralNetClassifier

from foolmeter.data.load import load_data
from foolmeter.evaluation.checks import check_model
from foolmeter.evaluation.twins import find_twin
from foolmeter.runtime.journal import Journal
from foolmeter.targets.load import load_model
from foolmeter.targets.loading import Loading

HELD_OUT = 100


def raw64():
    """Subject 7's left and right fist, 64×256 in volts at 8-30 Hz. Two runs are held out."""
    parts = []
    for path in sorted(data_path("eeg/raw64").glob("S007*.edf")):
        raw = mne.io.read_raw_edf(path, preload=True).filter(8, 30)
        events, _ = mne.events_from_annotations(raw, {"T1": 1, "T2": 2})
        epochs = mne.Epochs(raw, events, tmin=0.5, tmax=0.5 + 255 / 160, baseline=None)
        parts.append((epochs.get_data(), epochs.events[:, 2] - 1))
    return [
        np.concatenate(one) for runs in (parts[:4], parts[4:]) for one in zip(*runs, strict=True)
    ]


def stored(name, subjects):
    """The first subjects' epochs in microvolts. Up to 100 from the last third of the runs test."""
    data = np.load(data_path(f"eeg/{name}.npz"))
    x, y, runs = data["X"].astype(float), data["y"].astype(np.int64), data["run"]
    chosen = np.isin(data["subject"], np.unique(data["subject"])[:subjects])
    order = np.unique(runs[chosen])
    late = np.isin(runs, order[-max(1, len(order) // 3) :])
    test = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(chosen & late))[:HELD_OUT])
    return x[chosen & ~late], y[chosen & ~late], x[test], y[test]


def band(low, high):
    sections = signal.butter(4, (low, high), "bandpass", fs=128, output="sos")
    return FunctionTransformer(lambda x: signal.sosfiltfilt(sections, x))


def as_float32():
    return FunctionTransformer(lambda x: x.astype(np.float32))


def recipes():
    """Map each data set to the steps of each pipeline, by name."""
    lda, csp, covariances = LinearDiscriminantAnalysis, decoding.CSP, estimation.Covariances

    def shrunk():
        return lda(solver="lsqr", shrinkage="auto")

    def regression(**options):
        return LogisticRegression(max_iter=1000, **options)

    bank = make_union(*(make_pipeline(band(low, low + 4), csp(4)) for low in range(8, 32, 4)))
    search = GridSearchCV(SVC(), {"C": [0.5, 1, 4], "gamma": ["scale", 0.05]}, cv=3)
    network = NeuralNetClassifier(
        EEGNet(22, 2, 256),
        criterion=torch.nn.CrossEntropyLoss,
        optimizer=torch.optim.Adam,
        lr=0.005,
        max_epochs=8,
        batch_size=32,
        train_split=None,
        verbose=0,
    )
    return {
        "raw64": {
            "CSP + LDA": [csp(4), lda()],
            "tangent space + LR": [covariances("oas"), TangentSpace(), regression()],
            "MDM": [covariances("lwf"), classification.MDM()],
            "pyriemann CSP + LDA": [covariances("oas"), spatialfilters.CSP(6), lda()],
        },
        "p300": {
            "Scaler + Vectorizer + LR": [
                *(decoding.Scaler(scalings="mean"), decoding.Vectorizer()),
                regression(C=0.01, class_weight="balanced"),
            ],
            "Xdawn + LDA": [spatialfilters.Xdawn(2), decoding.Vectorizer(), shrunk()],
            "Vectorizer + PCA + SVC": [
                *(decoding.Vectorizer(), StandardScaler(), PCA(30, random_state=0)),
                SVC(class_weight="balanced"),
            ],
            "ERP covariances + MDM": [estimation.ERPCovariances(), classification.MDM()],
            "xDAWN covariances + tangent space + LR": [
                *(estimation.XdawnCovariances(2, estimator="oas"), TangentSpace()),
                regression(class_weight="balanced"),
            ],
        },
        "motor2": {
            "filter + CSP + searched SVC": [band(8, 30), csp(6), search],
            "filter bank CSP + selection + LDA": [bank, SelectKBest(k=10), shrunk()],
            "filter + FgMDM": [band(8, 30), covariances("oas"), classification.FgMDM()],
            "filter + CSP + Gaussian process": [band(8, 30), csp(6), GaussianProcessClassifier()],
            "Scaler + skorch EEGNet": [decoding.Scaler(scalings="mean"), as_float32(), network],
        },
        "motor4": {
            "filter + tangent space + SVC": [band(8, 30), covariances(), TangentSpace(), SVC()],
            "filter + FgMDM": [band(8, 30), covariances("lwf"), classification.FgMDM()],
        },
    }


def pipelines():
    """Yield ``(name, fitted pipeline, held-out X, held-out y)`` for each kind of pipeline."""
    mne.set_log_level("error")
    torch.manual_seed(0)
    for data, by_name in recipes().items():
        subjects = {"motor2": 3, "motor4": 2}.get(data, 1)
        x, y, held_out, labels = raw64() if data == "raw64" else stored(data, subjects)
        for name, steps in by_name.items():
            with warnings.catch_warnings(action="ignore"):
                pipeline = make_pipeline(*steps).fit(x, y)
            yield f"{data}: {name}", pipeline, held_out.astype(np.float32), labels


def measure(pipeline, x, y):
    """Count the labels that differ, and time a forward and backward pass over 100 epochs."""
    data, batch = load_data((x, y)), torch.from_numpy(x)
    model = load_model(pipeline, Loading(torch.device("cpu"), scores=True))
    model.adapt_to(data)
    checked = check_model(model, data, (), Journal(), 64)
    started = time.process_time()
    twin = find_twin(checked, batch[:8], Journal())
    built, times = time.process_time() - started, []
    own = pipeline.predict(x.astype(float))
    hundred = batch[torch.arange(100) % len(batch)].requires_grad_()
    for _ in range(5):
        started = time.process_time()
        torch.autograd.grad(twin(hundred)[:, 0].sum(), hundred)
        times.append(time.process_time() - started)
    return {
        "shape": x.shape,
        "accuracy": float((own == y).mean()),
        "labels_that_differ": int((twin(batch).argmax(1).numpy() != own).sum()),
        "float64": twin.float64,
        "seconds_to_build": built,
        "milliseconds_a_pass": 1000 * float(np.median(times)),
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    figures = {}
    for name, *case in pipelines():
        figures[name] = measure(*case)
        print(name, figures[name], flush=True)
    record("twins", figures)
