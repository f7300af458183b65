"""The estimators behave as scikit-learn and its users expect."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_html_repr
from sklearn.utils.estimator_checks import parametrize_with_checks

import daskclust
from daskclust import DaskclustError, KCenter, KMeans, KMedian


def excused(estimator):
    reason = "Random draws differ between weighted and repeated rows, as in scikit-learn's KMeans."
    return {"check_sample_weight_equivalence_on_dense_data": reason}


# Several checks fit more clusters than their data have distinct rows.
@pytest.mark.filterwarnings("ignore:.*distinct:daskclust.DaskclustWarning")
@parametrize_with_checks([KMeans(3), KMedian(3), KCenter(3)], expected_failed_checks=excused)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_it_works_at_the_end_and_in_the_middle_of_a_pipeline(Estimator, blobs):
    scaled = StandardScaler().fit_transform(blobs)
    alone = Estimator(6, random_state=0).fit(scaled)
    pipeline = make_pipeline(StandardScaler(), Estimator(6, random_state=0))
    assert_array_equal(pipeline.fit_predict(blobs), alone.labels_)
    assert pipeline.score(blobs) == alone.score(scaled)
    longer = make_pipeline(StandardScaler(), Estimator(6, random_state=0), StandardScaler())
    assert_array_equal(longer.fit_transform(blobs), StandardScaler().fit_transform(alone.transform(scaled)))
    assert len(longer.get_feature_names_out()) == 6


def test_a_grid_search_ranks_by_score(Estimator, blobs):
    search = GridSearchCV(Estimator(random_state=0), {"n_clusters": [2, 6]}, cv=2).fit(blobs[:600])
    assert search.best_params_ == {"n_clusters": 6}


def test_showing_cloning_and_pickling_never_read_the_data(Estimator, blobs, make_store, chunk_reads):
    model = Estimator(6, random_state=0).fit(make_store(blobs, (1000, 3)))
    assert chunk_reads
    chunk_reads.clear()
    for shown in (model, make_pipeline(model)):
        assert Estimator.__name__ in repr(shown)
        assert Estimator.__name__ in estimator_html_repr(shown)
        assert shown._repr_mimebundle_()["text/html"]
        clone(shown)
        pickle.loads(pickle.dumps(shown))
    assert not chunk_reads


@pytest.fixture(params=["pickle", "save"])
def restore(request, tmp_path):
    def restore(model):
        if request.param == "pickle":
            return pickle.loads(pickle.dumps(model))
        model.save(tmp_path / "model")
        return daskclust.load(tmp_path / "model")

    return restore


def test_a_restored_model_has_dropped_its_source(Estimator, blobs, make_store, restore):
    store = make_store(blobs, (1000, 3))
    model = Estimator(6, standardize=True, random_state=0).fit(store)
    restored = restore(model)
    assert type(restored) is Estimator
    assert restored.get_params() == model.get_params()
    assert_array_equal(restored.predict(blobs), model.labels_)
    with pytest.raises((DaskclustError, AttributeError), match=r"score\(X\)"):
        _ = restored.cost_
    assert restored.score(store) == -model.cost_


def test_a_restored_model_keeps_what_was_computed(Estimator, blobs, make_store, restore):
    model = Estimator(6, random_state=0).fit(make_store(blobs, (1000, 3)))
    cost, restored = model.cost_, restore(model)
    assert restored.cost_ == cost
    assert_array_equal(restored.cluster_sizes_, np.bincount(model.predict(blobs)))


@pytest.mark.parametrize("method", ["predict", "transform", "score", "assign"])
def test_an_unfitted_model_says_so(Estimator, Q, method):
    with pytest.raises(NotFittedError):
        getattr(Estimator(), method)(Q)


def test_a_second_fit_forgets_the_first(Estimator, Q, blobs, make_store):
    model = Estimator(2, random_state=0).fit(Q).fit(make_store(blobs, (1000, 3)))
    assert model.n_features_in_ == 3
    assert model.cluster_sizes_.sum() == len(blobs)
    assert model.cost_ == pytest.approx(-model.score(blobs))
