"""The weld-defect paper's protocol, on SYNTHETIC data.

No public table of weld defects was found, so the rows below are drawn from made-up distributions.
They show how to run the protocol. They say nothing about real welds or the paper's results.

    python examples/weld_defects.py [sweep.png]
"""

import sys

import numpy as np

import kcm

FEATURES = np.array(["contrast", "length over width", "roundness", "distance from centre"])
# Invented means of the four features.
CLASSES = {
    "lack of penetration": (0.8, 9.0, 0.15, 0.05),
    "undercut": (0.5, 7.0, 0.20, 0.90),
    "porosity": (0.6, 1.1, 0.90, 0.40),
    "linear slag": (0.5, 4.0, 0.35, 0.45),
    "nonlinear slag": (0.5, 2.6, 0.48, 0.45),
}


def synthetic(each, seed):
    rng = np.random.default_rng(seed)
    means = np.repeat(list(CLASSES.values()), each, axis=0)
    return means * rng.lognormal(0, 0.25, means.shape), np.repeat(list(CLASSES), each)


def describe(title, report):
    print(f"\n{title}: accuracy {report['accuracy']:.2f} on new rows")
    print(f"no output positive: {report['none_positive']}, several: {report['several_positive']}")
    for name, counts, recall in zip(
        report["classes"], report["confusion"], report["recall"], strict=True
    ):
        print(f"{name:>20}", *(f"{count:4}" for count in counts), f"  recall {recall:.2f}")


training, new = synthetic(60, 0), synthetic(100, 1)
print("All data here is synthetic.")

# 1. Sweep the hidden layer with momentum, choosing on training data as the paper did.
paper = {"optimizer": "momentum", "select_on": "training"}
five = kcm.PatternClassifier(range(1, 13), **paper).fit(*training)
print("\nneurons  training accuracy  validation accuracy  training error")
for row in five.sweep_:
    accuracies = f"{row['training_accuracy']:17.2f}  {row['validation_accuracy']:19.2f}"
    print(f"{row['n_hidden']:7}  {accuracies}  {row['training_error']:14.3f}")
if sys.argv[1:]:
    five.plot_sweep().figure.savefig(sys.argv[1])

# 2. Five classes, then four, with the two kinds of slag inclusion as one.
describe(f"Five classes, {five.n_hidden_} neurons", five.evaluate(*new))
merge = {"slag": ["linear slag", "nonlinear slag"]}
four = kcm.PatternClassifier(range(1, 13), merge=merge, **paper).fit(*training)
describe(f"Four classes, {four.n_hidden_} neurons", four.evaluate(*new))

# 3. Rank the features, then retrain on 4, 3, 2 and 1 of them.
print("\nrelevance")
for relevance, name in sorted(
    zip(four.relevance(training[0]), FEATURES, strict=True), reverse=True
):
    print(f"{relevance:9.3f}  {name}")
print("\nvalidation accuracy")
for entry in four.eliminate(*training):
    print(f"{entry['validation_accuracy']:19.2f}  {', '.join(FEATURES[entry['features']])}")
