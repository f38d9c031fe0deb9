"""The numbers that the paper reports. Rates and norms are in percent."""

# The three models are Inception-v3, ResNet-50 and VGG-16.
_COLUMNS = ("model1", "model2", "model3", "jpeg", "randomization", "denoiser")
_TABLE_1 = {
    "GAP": (69.4, 91.8, 90.3, 13.0, 14.1, 1.8),
    "GAP(ε1)": (84.4, 89.5, 90.8, 10.7, 12.3, 13.4),
    "WGAP-J1(ε1)": (91.1, 97.5, 98.5, 79.2, 73.5, 57.8),
    "WGAP-J2(ε1)": (81.1, 96.5, 97.3, 69.1, 68.8, 33.9),
    "WGAP-J3(ε1)": (34.2, 84.4, 88.7, 30.7, 30.3, 13.6),
    "GAP(ε2)": (92.6, 94.5, 97.1, 15.1, 17.5, 18.3),
    "WGAP-J1(ε2)": (97.6, 98.9, 99.2, 96.2, 85.5, 86.9),
    "WGAP-J2(ε2)": (85.4, 97.1, 99.3, 77.9, 76.0, 61.1),
    "WGAP-J3(ε2)": (55.4, 89.1, 95.7, 51.1, 47.0, 22.8),
    "GAP(ε3)": (95.1, 98.6, 99.6, 23.3, 25.1, 29.8),
    "WGAP-J1(ε3)": (99.4, 99.8, 99.7, 99.7, 93.6, 89.7),
    "WGAP-J2(ε3)": (92.2, 98.0, 99.3, 87.8, 83.6, 68.9),
    "WGAP-J3(ε3)": (56.3, 92.4, 95.7, 53.0, 44.5, 30.7),
}
TABLE_1 = {row: dict(zip(_COLUMNS, rates, strict=True)) for row, rates in _TABLE_1.items()}

# The fooling ratio behind ComDefend, and the L2 norm, under the headings as printed.
TABLE_2 = {
    "P-RGF": (24.5, 1.4),
    "GAP": (28.3, 3.3),
    "WGAP-J1(ε1)": (65.3, 4.2),
    "WGAP-J2(ε1)": (77.5, 4.8),
    "WGAP-J1(ε2)": (62.1, 5.1),
    "WGAP-J2(ε2)": (69.5, 5.4),
}

# Section 4.2, which gives Inception-v3's success as both 91.1 and 99.1, and two times.
PRGF_SUCCESS = dict(zip(_COLUMNS, (99.1, 99.6, 97.7, 81.1, 82.3, 89.5), strict=True))
PRGF_QUERIES = dict(zip(_COLUMNS, (649, 352, 370, 2120, 1816, 1784), strict=True))
PRGF_SECONDS = {"model1": 15.15}
