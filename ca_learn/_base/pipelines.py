"""Finding the estimator in what a user passes to a tool."""

from typing import Any

from sklearn.pipeline import Pipeline


def split_pipeline(model: Any) -> tuple[Any, Any]:
    """The steps before the last, or None if there are none; and the last."""
    if not isinstance(model, Pipeline):
        return None, model
    return model[:-1] if len(model) > 1 else None, model[-1]
