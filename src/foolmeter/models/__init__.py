"""The networks that foolmeter trains, and their files.

The EEG networks are built from ``(n_channels, n_times, n_classes)``.
"""

from foolmeter.models.deep import DeepCNN
from foolmeter.models.eegnet import EEGNet
from foolmeter.models.shallow import ShallowCNN
from foolmeter.models.small_cnn import SmallCNN

__all__ = ["DeepCNN", "EEGNet", "ShallowCNN", "SmallCNN"]
