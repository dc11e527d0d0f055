import pickle

import corpora
import numpy as np
import pytest
import sklearn
from conftest import python
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import kcm


@pytest.mark.filterwarnings(
    "ignore:Estimator .* does not inherit", "ignore::sklearn.exceptions.SkipTestWarning"
)
@pytest.mark.parametrize("estimator", [kcm.SOM(), kcm.PatternClassifier()], ids=repr)
def test_check_estimator(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert sum(r["status"] == "passed" for r in results) > 35


def test_text_goes_through_pipelines_and_searches(docs, model):
    texts, labels = [d.text for d in docs], list(map(corpora.subject_of, docs))
    pipeline = make_pipeline(kcm.KeywordClusterMap(), kcm.PatternClassifier(4))
    search = GridSearchCV(pipeline, {"keywordclustermap__n_topics": [1, 5]}, cv=2).fit(
        texts, labels
    )
    assert search.best_params_ == {"keywordclustermap__n_topics": 5}
    assert search.best_score_ > 0.95
    assert cross_val_score(kcm.TextClassifier(), texts, labels, cv=2).min() > 0.95
    assert clone(model).get_params() == model.get_params()


def test_scikit_learn_is_not_needed():
    script = """
import sys, kcm
sys.modules["sklearn"] = None
kcm.KeywordClusterMap().fit(["moon rocket"]).transform(["moon"])
kcm.SOM().fit([[1.5], [2.5]])
print(kcm.PatternClassifier(2).fit([[0], [1]], ["a", "b"]).predict([[1]])[0])
"""
    assert python("-c", script).stdout == "b\n"


def test_a_not_fitted_error_survives_pickling():
    with pytest.raises(NotFittedError) as caught:
        kcm.SOM().predict([[1]])
    copy = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(copy, NotFittedError)
    assert isinstance(copy, kcm.errors.NotFittedError)
    assert str(copy) == str(caught.value)


def test_a_pipeline_scores_with_metadata_routing():
    X = np.random.default_rng(0).normal(size=(200, 3))
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = Pipeline([("network", kcm.PatternClassifier(4))]).fit(X, X[:, 0] > 0)
        assert pipeline.score(X, X[:, 0] > 0) > 0.9
        assert pipeline.score(X, X[:, 0] > 1, sample_weight=X[:, 0] > 1) == 1
