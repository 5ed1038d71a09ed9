"""Measures fitting and predicting with three machine-learning libraries, on one data set.

pip install scikit-learn lightgbm xgboost-cpu && python examples/learners.py
"""

import importlib

import numpy as np

import wattline

LEARNERS = {
    "scikit-learn": (
        "sklearn.ensemble",
        "HistGradientBoostingClassifier",
        {"max_iter": 100, "early_stopping": False},
    ),
    "lightgbm": ("lightgbm", "LGBMClassifier", {"n_estimators": 100, "verbose": -1}),
    "xgboost": ("xgboost", "XGBClassifier", {"n_estimators": 100}),
}

random = np.random.default_rng(0)
features = random.normal(size=(100_000, 20))
labels = features[:, 0] * features[:, 1] + np.sin(features[:, 2]) > random.normal(0, 0.3, 100_000)
train, test = slice(50_000), slice(50_000, None)

models = {}
for library, (module, name, options) in LEARNERS.items():
    try:
        models[library] = getattr(importlib.import_module(module), name)(**options)
    except ImportError:
        print(f"{library} is not installed, so it is left out")

accuracy = {}
with wattline.measure() as run:
    for library, model in models.items():
        # These libraries work in pools of threads, so the regions cover the whole process.
        with wattline.region(f"{library} fit", whole_process=True):
            model.fit(features[train], labels[train])
        with wattline.region(f"{library} predict", whole_process=True):
            accuracy[library] = np.mean(model.predict(features[test]) == labels[test])

joules = {row["name"]: row["energy_j"] for row in run.rows("region")}
print(f"{'library':<14}{'fit J':>9}{'predict J':>11}{'accuracy':>10}   (energy is {run.origin})")
for library in models:
    fit_j, predict_j = joules[f"{library} fit"], joules[f"{library} predict"]
    print(f"{library:<14}{fit_j:>9.2f}{predict_j:>11.2f}{accuracy[library]:>10.1%}")
