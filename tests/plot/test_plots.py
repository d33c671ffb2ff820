from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.datasets import load_wine
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ca_learn as ca
from ca_learn import plot
from tests.helpers import assert_close

WINE, KIND = load_wine(return_X_y=True, as_frame=True)
HOSTILE = ["$a_b", r"$\frac$", "<b>x</b>"]
WINE = WINE.rename(columns=dict(zip(WINE.columns, HOSTILE, strict=False)))
LABELS = KIND.map(dict(enumerate(["_first", r"$\frac$", "third"]))).rename("$_$")


@pytest.fixture(autouse=True)
def drawn():
    """Every figure must render: text that was read as mathematics would fail here."""
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


def scaled(estimator, y=None):
    return make_pipeline(StandardScaler(), estimator).fit(WINE, y)


def dots(ax):
    points = np.vstack(
        [
            line.get_xydata()
            for line in ax.lines
            if line.get_marker() == "o" and line.get_markerfacecolor() != "none"
        ]
    )
    return points[np.argsort(points[:, 0])]


def test_scree_draws_the_shares_on_the_axes_given():
    model, ax = scaled(ca.PCA(5)), plt.subplots()[1]
    assert plot.scree(model, ax=ax) is ax
    assert_close([bar.get_height() for bar in ax.patches], model[-1].explained_variance_ratio_)


def test_biplot_labels_are_the_frames_and_do_not_collide():
    ax = plot.biplot(GridSearchCV(scaled(ca.PCA(2)), {}).fit(WINE), WINE, LABELS)
    ax.figure.canvas.draw()
    labels = [text for text in ax.texts if text.get_text()]
    assert {text.get_text() for text in labels} == set(WINE.columns)
    assert not any(
        a.get_window_extent().overlaps(b.get_window_extent()) for a, b in combinations(labels, 2)
    )
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("PC1 (36.2%)", "PC2 (19.2%)")
    assert {text.get_text() for text in ax.get_legend().get_texts()} == set(LABELS)


def test_loadings():
    model = ca.FactorAnalysis(3, rotation="varimax").fit(WINE)
    ax = plot.loadings(model)
    assert_close(ax.images[0].get_array(), model.loadings_)
    assert [label.get_text() for label in ax.get_yticklabels()] == list(WINE.columns)


def test_components_as_images_and_signals():
    model = ca.NMF(4).fit(WINE.iloc[:, :12])
    assert_close(
        plot.components(model, (3, 4)).images[2].get_array().ravel(),
        model.components_[2] / model.components_[2].max(),
    )
    assert len(plot.components(ca.KMeans(3).fit(WINE)).lines) == 3


@pytest.mark.parametrize("y", [None, LABELS, WINE["hue"]], ids=["plain", "classes", "values"])
def test_embedding_draws_every_row(y):
    model = scaled(ca.KernelPCA(3, kernel="rbf"))
    scores = model.transform(WINE)[:, [2, 0]]
    assert_close(
        dots(plot.embedding(model, WINE, y, components=(2, 0))), scores[np.argsort(scores[:, 0])]
    )


def test_a_clusterer_colours_by_its_own_labels():
    assert len(plot.embedding(scaled(ca.SpectralClustering(3))).get_legend().get_texts()) == 3


def test_canonical_pairs():
    X, Y = WINE.iloc[:, :6], WINE.iloc[:, 6:]
    model = ca.CCA().fit(X, Y)
    assert np.corrcoef(dots(plot.canonical_pairs(model, X, Y, pair=1)).T)[0, 1] == pytest.approx(
        model.correlations_[1]
    )


@pytest.mark.parametrize(
    ("model", "X"),
    [(ca.MDS(metric_mds=False), None), (ca.ClassicalMDS(), WINE[:40]), (ca.PCA(2), WINE[:40])],
)
def test_shepard(model, X):
    assert_close(dots(plot.shepard(model.fit(WINE[:40]), X))[:, 0], np.sort(pdist(WINE[:40])))


@pytest.mark.parametrize("d", [2, 13])
def test_margin_rings_the_support_vectors(d):
    X, y = WINE.iloc[:, :d], KIND == 0
    model = make_pipeline(StandardScaler(), ca.LinearSVM()).fit(X, y)
    (rings,) = (
        line for line in plot.margin(model, X, y).lines if line.get_markerfacecolor() == "none"
    )
    assert len(rings.get_xydata()) == len(model[-1].support_)


def test_convergence():
    model = ca.NMF(3).fit(WINE)
    assert_close(plot.convergence(model).lines[0].get_ydata(), model.loss_curve_)


def test_refusals_say_what_is_lacking():
    with pytest.raises(NotFittedError):
        plot.scree(ca.PCA())
    with pytest.raises(TypeError, match="KMeans has no spectrum"):
        plot.scree(ca.KMeans(2).fit(WINE))
    with pytest.raises(ValueError, match="two indices under 1"):
        plot.biplot(ca.PCA(1).fit(WINE), WINE)
