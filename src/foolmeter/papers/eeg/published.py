"""The paper's Table I, in percent."""

from itertools import product

NETWORKS = {"eegnet": "EEGNet", "deep": "DeepCNN", "shallow": "ShallowCNN"}
COLUMNS = [("clean", ""), ("noise", ""), *product(("synthesis", "jacobian"), NETWORKS)]

# For each experiment, data set and target: RCA for each of COLUMNS, and under it BCA.
_TABLE = """
one p300 eegnet    73.81 73.78 54.90 41.39 72.71 62.36 54.58 72.07
                   72.71 72.46 54.63 50.80 71.79 61.64 55.55 72.02
one p300 deep      77.77 78.08 69.77 47.41 74.86 66.40 53.11 76.99
                   74.79 74.78 70.52 59.00 73.38 66.82 60.13 74.20
one p300 shallow   72.56 72.64 63.43 60.84 66.54 67.52 74.20 73.24
                   72.87 72.87 65.17 62.18 67.91 67.74 66.15 71.73
one ern eegnet     76.26 75.47 36.55 36.55 73.56 52.07 47.06 75.82
                   74.19 73.34 38.23 41.10 71.76 51.65 50.94 72.37
one ern deep       77.21 75.05 46.22 52.07 75.14 51.65 55.36 75.67
                   76.85 76.38 46.57 61.59 73.99 52.79 64.33 75.97
one ern shallow    71.85 71.51 70.69 69.75 44.82 72.16 70.73 52.10
                   71.17 70.95 71.44 70.66 49.81 71.50 71.22 53.57
one mi eegnet      54.93 52.93 31.77 35.96 40.27 37.07 35.26 41.01
                   54.62 52.78 31.70 36.07 40.28 36.87 35.24 41.02
one mi deep        49.38 49.73 41.91 39.24 38.14 45.36 40.56 41.09
                   49.18 49.56 41.78 39.08 38.05 45.22 40.48 41.06
one mi shallow     60.96 61.04 51.93 51.93 43.60 55.05 48.28 48.97
                   60.81 60.93 52.06 52.01 43.68 55.18 48.44 49.00
multi p300 eegnet  73.59 73.52 41.40 32.66 64.95 47.02 39.79 65.16
                   71.95 71.83 42.44 39.75 64.91 48.49 41.99 64.16
multi p300 deep    75.99 76.20 53.29 36.57 68.78 59.18 44.54 70.05
                   74.10 73.94 55.10 44.55 66.88 60.01 49.66 66.98
multi p300 shallow 72.23 72.24 59.66 51.76 53.80 59.75 51.40 52.38
                   71.90 71.85 60.17 55.15 49.60 61.73 57.91 52.54
multi ern eegnet   73.89 73.23 45.71 46.78 71.27 54.42 52.54 71.22
                   72.94 72.72 47.29 48.94 71.14 54.47 54.53 70.97
multi ern deep     74.24 73.86 56.78 53.85 72.44 59.64 57.77 72.73
                   72.69 72.38 55.07 53.33 70.89 58.32 57.54 71.43
multi ern shallow  71.86 71.77 70.15 68.49 58.28 70.44 70.31 63.51
                   71.45 71.21 70.46 69.28 59.42 70.30 70.18 63.80
multi mi eegnet    60.85 59.48 35.10 46.47 43.60 39.13 46.58 53.19
                   60.71 59.39 35.27 46.45 43.67 39.13 46.61 53.17
multi mi deep      55.83 55.65 47.06 45.32 42.54 48.68 48.45 48.72
                   55.57 55.39 46.90 45.31 42.46 48.59 48.38 48.57
multi mi shallow   64.71 64.18 57.26 57.94 46.74 59.44 59.04 54.56
                   64.62 64.09 57.32 57.98 46.84 59.49 59.07 54.56
"""


def _entries() -> dict[tuple[str, ...], tuple[float, float]]:
    lines, entries = [line.split() for line in _TABLE.strip().splitlines()], {}
    for first, second in zip(lines[::2], lines[1::2], strict=True):
        for column, rca, bca in zip(COLUMNS, first[3:], second, strict=True):
            entries[*first[:3], *column] = float(rca), float(bca)
    return entries


# By experiment, paradigm, target, method and substitute.
TABLE_I = _entries()
