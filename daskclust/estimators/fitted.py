"""What the three estimators share: fitting, the fitted attributes, and applying a model to rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from daskclust.algorithms.assign import Assigner, tally
from daskclust.algorithms.fit import fit
from daskclust.algorithms.model import Model, Tally
from daskclust.algorithms.settings import Settings, draw_seed
from daskclust.errors import DaskclustError, InputError
from daskclust.io import sources
from daskclust.passes import Run, lazy_array
from daskclust.passes.run import nothing
from daskclust.points import Block, Points


class Assignment(NamedTuple):
    labels: Any
    distances: Any


class CenterEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """A subclass names its objective and its arguments, which are the fields of `Settings`."""

    objective: ClassVar[str]
    cost_names: ClassVar[tuple[str, ...]] = ("cost_",)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centers of ``X``: an array, a table, a path, or what `daskclust.open` returns.

        ``y`` is there for pipelines. ``sample_weight`` holds one weight of 0 or more for each row.
        """
        arguments = self.get_params(deep=False)
        settings = Settings(self.objective, seed=draw_seed(arguments.pop("random_state")), **arguments)
        points = sources.open(_table_shaped(X), weights=sample_weight)
        if points.in_memory:
            model = fit(points, settings, Run())
            labels = _empty(points, np.int32)
            self.adopt(model, tally(points, model, Run(), write=lambda block, values, _: _put(labels, block, values)))
            self.labels_ = labels
        else:
            fingerprint = points.fingerprint and points.fingerprint()
            self.adopt(fit(points, settings, Run()))
            self._source = points, fingerprint
        return self

    def adopt(self, model: Model, totals: Tally | None = None) -> Self:
        """Become the fitted estimator of ``model``, and forget any earlier fit."""
        for name in [name for name in vars(self) if name.endswith("_") or name == "_source"]:
            delattr(self, name)
        self.model_, self.cluster_centers_ = model, model.centers
        self.n_iter_, self.n_passes_, self.n_omitted_ = max(1, model.n_iter), model.n_passes, model.n_omitted
        self._n_features_out, self.n_features_in_ = model.centers.shape
        if model.features.names and model.features.meta.get("kind") == "table":
            self.feature_names_in_ = np.array(model.features.names, object)
        if model.center_indices is not None:
            self.center_indices_ = model.center_indices
        if model.lower_bound is not None:
            self.lower_bound_ = model.lower_bound
        self._keep(totals)
        return self

    def _keep(self, totals: Tally | None) -> None:
        self._tally = totals
        if totals:
            self.cluster_sizes_ = totals.sizes
            for name in self.cost_names:
                setattr(self, name, totals.cost)

    def __getattr__(self, name: str) -> Any:
        # These are no properties, so that listing or showing the attributes never starts a read.
        if name not in ("labels_", "cluster_sizes_", *self.cost_names) or "model_" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        if "_source" not in vars(self):
            raise AttributeError(
                f"{name} had not been computed when this model was parted from its data. "
                "Use predict(X) for the labels, and score(X) for minus the cost."
            )
        points, fingerprint = self._source
        if points.fingerprint and points.fingerprint() != fingerprint:
            raise DaskclustError(
                f"{points.name} has changed since the fit, so {name} can no longer be computed. "
                "Fit again, or use predict(X) and score(X) on the data as they are now."
            )
        if name == "labels_":
            return self.predict(points)
        self._keep(tally(points, self.model_, Run()))
        return vars(self)[name]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_source"}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.nan_policy != "raise"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """`fit`, then ``labels_``."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: Any) -> Any:
        """Each row's nearest center, as int32 in the layout of ``X``; -1 for an omitted row or an outlier.

        Data in memory give a NumPy array, and others a Dask array that reads each chunk once.
        """
        return self._per_row(self._open(X), "predict", Assigner.labels, np.int32)

    def transform(self, X: Any) -> Any:
        """The distance from each row to each center, with a last dimension of ``n_clusters``."""
        return self._per_row(self._open(X), "transform", Assigner.table, None, len(self.cluster_centers_))

    def assign(self, X: Any) -> Assignment:
        """``labels``, and the ``distances`` to those centers. Computed together, lazy ones share one read."""
        points = self._open(X)
        both = self._per_row(points, "assign", Assigner.pairs, np.float64, 2)
        return Assignment(both[..., 0].astype(np.int32), both[..., 1])

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the exact cost of ``X`` at the fitted centers. One pass."""
        return -tally(self._open(X, sample_weight), self.model_, Run()).cost

    def save(self, path: Any, *, overwrite: bool = False, storage_options: dict[str, Any] | None = None) -> None:
        """Store the model, without the data, in a folder that `daskclust.load` opens."""
        from daskclust.estimators.storage import save_model

        check_is_fitted(self)
        save_model(self.model_, path, self._tally, overwrite=overwrite, storage_options=storage_options)

    def write(
        self,
        X: Any,
        out: Any,
        *,
        sample_weight: Any = None,
        distances: bool = False,
        overwrite: bool = False,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        """Label ``X`` in one pass, and write a run folder with the labels, sizes, cost and model."""
        from daskclust.estimators.storage import write_result

        points = self._open(X, sample_weight)
        write_result(
            self.model_,
            points,
            out,
            Run(),
            overwrite=overwrite,
            distances=distances,
            storage_options=storage_options,
        )

    def _open(self, X: Any, weights: Any = None) -> Points:
        check_is_fitted(self)
        X = _table_shaped(X)
        if isinstance(X, np.ndarray) and X.ndim == 2 and X.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting {self.n_features_in_} "
                "features as input. Give it the columns that it was fitted on."
            )
        return sources.open_like(X, self.model_.features, weights=weights)

    def _per_row(
        self,
        points: Points,
        verb: str,
        method: Callable[..., np.ndarray],
        dtype: Any,
        width: int | None = None,
    ) -> Any:
        assigner, points = Assigner.of(self.model_, points), self.model_.view(points)
        phase, function = f"{self.objective}-{verb}", partial(method, assigner)
        dtype = dtype or np.result_type(points.dtype, assigner.centers.dtype)
        if not points.in_memory:
            return lazy_array(points, phase, lambda block: function(block).astype(dtype, copy=False), dtype, width)
        out = _empty(points, dtype, width)
        Run().reduce(points, phase, lambda block: _put(out, block, function(block)), nothing)
        return out


def _table_shaped(X: Any) -> Any:
    """scikit-learn's convention: a flat array might be one row or one column, so it is refused."""
    if isinstance(X, list | tuple) and not any(isinstance(item, str) for item in X[:1]):
        flat = bool(X) and np.ndim(X[0]) == 0
    else:
        flat = isinstance(X, np.ndarray) and X.ndim == 1 and X.dtype.names is None
    if flat:
        raise InputError(
            "Expected a 2D array of rows and columns, got a 1D array. Reshape your data with "
            "X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    return X


def _empty(points: Points, dtype: Any, width: int | None = None) -> np.ndarray:
    shape = Run().measure(points).shape
    assert shape is not None
    return np.empty(shape if width is None else (*shape, width), dtype)


def _put(out: np.ndarray, block: Block, values: np.ndarray) -> None:
    region = out[block.tiling.slices(block.index)]
    region[...] = values.reshape(region.shape)
