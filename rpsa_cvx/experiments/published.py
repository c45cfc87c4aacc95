"""Figures as printed in the RPSA paper (Kuang and Wong) and on the LCFS poster (Wang et al.)."""

from rpsa_cvx.experiments.result import Table

FUSION_METHODS = ("CCA", "DCCA", "bgCCA", "bgDCCA", "bsCCA", "bsDCCA", "PLS", "RCE", "RPSA")
FUSION = {  # Table 3
    ("fac", "fou"): (0.86, 0.89, 0.86, 0.89, 0.84, 0.88, 0.94, 0.95, 0.98),
    ("fac", "kar"): (0.95, 0.98, 0.95, 0.98, 0.93, 0.98, 0.94, 0.98, 0.98),
    ("fac", "pix"): (0.86, 0.97, 0.86, 0.97, 0.86, 0.97, 0.94, 0.95, 0.98),
    ("fac", "zer"): (0.85, 0.88, 0.86, 0.88, 0.84, 0.87, 0.96, 0.97, 0.97),
    ("fac", "mor"): (0.73, 0.82, 0.75, 0.82, 0.74, 0.81, 0.88, 0.88, 0.97),
    ("fou", "kar"): (0.90, 0.90, 0.90, 0.90, 0.88, 0.89, 0.97, 0.96, 0.97),
    ("fou", "pix"): (0.76, 0.89, 0.77, 0.89, 0.74, 0.87, 0.98, 0.95, 0.98),
    ("fou", "zer"): (0.82, 0.83, 0.82, 0.83, 0.80, 0.81, 0.81, 0.85, 0.86),
    ("fou", "mor"): (0.75, 0.77, 0.75, 0.77, 0.74, 0.76, 0.44, 0.80, 0.84),
    ("kar", "pix"): (0.94, 0.95, 0.94, 0.95, 0.93, 0.94, 0.98, 0.96, 0.98),
    ("kar", "zer"): (0.90, 0.88, 0.90, 0.88, 0.89, 0.86, 0.83, 0.96, 0.96),
    ("kar", "mor"): (0.75, 0.80, 0.77, 0.80, 0.76, 0.79, 0.62, 0.86, 0.97),
    ("pix", "zer"): (0.83, 0.87, 0.83, 0.87, 0.80, 0.86, 0.84, 0.94, 0.97),
    ("pix", "mor"): (0.72, 0.79, 0.73, 0.79, 0.71, 0.77, 0.71, 0.84, 0.98),
    ("zer", "mor"): (0.68, 0.75, 0.72, 0.75, 0.70, 0.74, 0.72, 0.77, 0.84),
}
FUSION_TRIPLES = {"multi-view CCA": 0.93, "RPSA": 0.97}  # section 5.3

# Image query, the other query, and their average.
WIKI = {  # Table 6
    "RPSA": (0.280, 0.249, 0.265),
    "CCA": (0.182, 0.209, 0.196),
    "PLS": (0.207, 0.192, 0.199),
    "BLM": (0.237, 0.144, 0.191),
    "GMMFA": (0.264, 0.231, 0.248),
    "GMLDA": (0.272, 0.232, 0.253),
    "SM": (0.225, 0.223, 0.224),
    "SCM": (0.277, 0.226, 0.252),
}
PUBFIG = {  # Table 7
    "RPSA": (0.668, 0.568, 0.618),
    "RPSA without pairs": (0.589, 0.329, 0.459),
    "CCA": (0.323, 0.215, 0.269),
    "PLS": (0.323, 0.323, 0.323),
}
VOC = {  # the poster's Table 1
    "LCFS": (0.3438, 0.2674, 0.3056),
    "PCA + CCA": (0.2655, 0.2215, 0.2435),
    "PCA + PLS": (0.2757, 0.1997, 0.2377),
    "PCA + BLM": (0.2667, 0.2408, 0.2538),
    "PCA + GMMFA": (0.3090, 0.2308, 0.2699),
    "PCA + GMLDA": (0.2418, 0.2038, 0.2228),
}
LCFS_WIKI = {  # the poster's Table 2
    "LCFS": (0.2798, 0.2141, 0.2470),
    "CCA": (0.2549, 0.1846, 0.2198),
    "PLS": (0.2402, 0.1633, 0.2032),
    "BLM": (0.2562, 0.2023, 0.2293),
    "GMMFA": (0.2750, 0.2139, 0.2445),
    "GMLDA": (0.2751, 0.2098, 0.2425),
}

# Rank-1 rates of Sharma and Jacobs (CVPR 2011), on their own splits and preprocessing.
CUFS = {"CCA": 0.946, "PLS": 0.936}

PIE = {"RPSA": 0.957, "MvDA": 0.922, "PLS": 0.901, "ITML": 0.486}  # Table 5 and section 5.4
PIE_FRONTAL = "c27"
PIE_PROBES = {  # Table 4
    "c05 c37 c25 c22 c29 c11 c14 c34": {"RPSA": 0.98, "PGFR": 0.86},
    "c05 c22": {"RPSA": 0.96, "TFA": 0.95},
    "c05 c29 c37 c11 c07 c09": {"RPSA": 1.00, "LLR": 0.95, "ELF": 0.90},
}


def rows(figures: dict[str, tuple[float, float, float]], columns: list[str]) -> Table:
    """Rows of a table, labelled as published."""
    return {
        f"published {name}": dict(zip(columns, values, strict=True))
        for name, values in figures.items()
    }
