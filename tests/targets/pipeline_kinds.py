"""A small pipeline for every step, option and head that has a twin."""

from functools import cache, partial

import mne
import numpy as np
import torch
from mne import decoding
from pyriemann import classification, estimation, spatialfilters
from pyriemann.classification import MDM, FgMDM
from pyriemann.estimation import Covariances
from pyriemann.preprocessing import Whitening
from pyriemann.tangentspace import TangentSpace
from scipy import signal
from sklearn import ensemble, preprocessing
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA, KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.feature_selection import RFE, SelectKBest
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC, LinearSVC
from skorch import NeuralNetClassifier
from torch import nn

from foolmeter.data.load import load_data
from foolmeter.defences.loading import open_model
from foolmeter.evaluation.checks import check_model
from foolmeter.evaluation.twins import find_twin
from foolmeter.runtime.journal import Journal
from foolmeter.targets.loading import Loading

mne.set_log_level("error")
LDA, LR, Step = LinearDiscriminantAnalysis, LogisticRegression, FunctionTransformer
CSP, FLAT = decoding.CSP, decoding.Vectorizer()


def band(low, high):
    return partial(signal.sosfiltfilt, signal.butter(2, (low, high), "band", fs=128, output="sos"))


POWER = Step(lambda x: np.log(np.var(x, axis=-1)))
TANGENT = [Covariances(), TangentSpace()]
MEMBERS = [("lda", LDA()), ("bayes", GaussianNB())]
NETWORK = NeuralNetClassifier(
    nn.Sequential(nn.Flatten(), nn.LazyLinear(8), nn.Tanh(), nn.Linear(8, 3), nn.Softmax(1)),
    max_epochs=5,
    lr=0.2,
    train_split=None,
    verbose=0,
)
DISTANCES = "logeuclid", "euclid", "logdet", "wasserstein", "kullback_sym", "logchol", "thompson"
# A name that ends in "of two" is fitted on two classes, and any other on three.
PIPELINES = {
    "CSP of two": [CSP(3), LDA()],
    "CSP without log of two": [CSP(3, log=False), LDA()],
    "CSP space of two": [CSP(3, transform_into="csp_space"), *TANGENT, LR()],
    "Scaler": [decoding.Scaler(scalings="median"), FLAT, RidgeClassifier()],
    "MNE filter": [decoding.TemporalFilter(8, 30, 128, method="iir"), POWER, LDA()],
    "spatial PCA": [decoding.UnsupervisedSpatialFilter(PCA(3)), POWER, decoding.LinearModel(LR())],
    "MNE xDAWN": [decoding.XdawnTransformer(1), FLAT, StandardScaler(), LR()],
    "Xdawn": [spatialfilters.Xdawn(1), FLAT, preprocessing.MinMaxScaler(), LinearSVC()],
    "ERP covariances": [estimation.ERPCovariances(estimator="lwf", svd=2), MDM()],
    "xDAWN covariances": [estimation.XdawnCovariances(1), TangentSpace(), LR()],
    "time delays": [estimation.TimeDelayCovariances(2), estimation.Shrinkage(), MDM()],
    "pyriemann CSP of two": [Covariances(), spatialfilters.CSP(2), LDA()],
    "whitening": [Covariances(), Whitening(dim_red={"n_components": 3}), MDM()],
    "TSClassifier": [Covariances(), classification.TSClassifier()],
    "Riemannian SVC": [Covariances(), classification.SVC()],
    "distances as features": [Covariances(), MDM(), LR()],
    "FgMDM": [Covariances(), FgMDM()],
    "FgMDM of two": [Covariances(), FgMDM()],
    "log-Euclidean FgMDM": [Covariances(), FgMDM("logeuclid")],
    **{
        f"estimator {name}": [Covariances(name), MDM()]
        for name in ("cov", "corr", "oas", "lwf", "sch", "hub", "stu", "tyl")
    },
    **{
        f"distance {name}": [Covariances(), MDM({"mean": "logeuclid", "distance": name})]
        for name in DISTANCES
    },
    **{
        f"map {name}": [Covariances(), TangentSpace(name), StandardScaler(), LR()]
        for name in ("euclid", "logeuclid", "logchol", "wasserstein")
    },
    "filter bank by union of two": [
        make_union(*(make_pipeline(Step(band(low, low + 12)), CSP(2)) for low in (8, 20))),
        SelectKBest(k=3),
        LDA(),
    ],
    "filter bank in blocks": [
        Step(lambda x: np.concatenate([band(8, 20)(x), band(20, 32)(x)], 1)),
        estimation.BlockCovariances(4),
        MDM(),
    ],
    "reference and decimation": [
        Step(lambda x: signal.decimate(x - x.mean(1, keepdims=True), 4).reshape(len(x), -1)),
        PCA(6, whiten=True, random_state=0),
        SVC(decision_function_shape="ovo"),
    ],
    "spectrum in NumPy": [Step(lambda x: np.log(abs(np.fft.rfft(x)).mean(2))), LDA()],
    "columns": [POWER, make_column_transformer((PCA(1), [0, 1]), remainder="passthrough"), LDA()],
    "search": [GridSearchCV(make_pipeline(*TANGENT, "passthrough", SVC()), {"svc__C": [1]}, cv=2)],
    "numerical steps": [
        *TANGENT,
        preprocessing.PowerTransformer(),
        KernelPCA(4, kernel="rbf"),
        LR(),
    ],
    "normalizer": [*TANGENT, preprocessing.Normalizer(), SVC(kernel="poly", coef0=1)],
    "skorch": [decoding.Scaler(scalings="mean"), Step(lambda x: x.astype(np.float32)), NETWORK],
    **{
        name: [*TANGENT, head]
        for name, head in {
            "SVC of two": SVC(),
            "QDA": QuadraticDiscriminantAnalysis(reg_param=0.1),
            "perceptron": MLPClassifier(8, "tanh", max_iter=20, random_state=0),
            "Gaussian process of two": GaussianProcessClassifier(),
            "calibration": CalibratedClassifierCV(LinearSVC(), cv=2),
            "vote": ensemble.VotingClassifier(MEMBERS, voting="soft", weights=[2, 1]),
            "stack of two": ensemble.StackingClassifier(MEMBERS, cv=2),
            "bag": ensemble.BaggingClassifier(LR(), 3, max_features=0.8, random_state=0),
            "one against the rest": OneVsRestClassifier(SVC()),
            "elimination": RFE(LR(), step=5),
            "threshold of two": FixedThresholdClassifier(LR(), threshold=0.6),
        }.items()
    },
}


@cache
def simulated(classes):
    """Epochs of 4×64 in microvolts, in which each class has more power on one channel."""
    rng, y = np.random.default_rng(0), np.arange(72) % classes
    x = rng.standard_normal((72, 4, 64)) * (1 + 0.3 * (np.arange(4) == y[:, None]))[..., None]
    return (10 * (np.eye(4) + 0.4 * rng.standard_normal((4, 4))) @ x).astype(np.float32), y


def fit(steps, x, y):
    torch.manual_seed(0)
    return clone(make_pipeline(*steps)).fit(x.astype(float), y)


def checked_model(model, x, y, access="scores", named=(), **options):
    data = load_data((x, y))
    loaded = open_model(model, Loading(torch.device("cpu"), scores=access == "scores", **options))
    loaded.adapt_to(data)
    return check_model(loaded, data, named, Journal(), 64, probes=8)


def twin_for(model, x, y, *arguments, **options):
    checked = checked_model(model, x, y, *arguments, **options)
    return find_twin(checked, torch.tensor(x[:6]), Journal())
