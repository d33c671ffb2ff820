"""PyTorch on a GPU against our own time on the CPU. The rows exist only where CUDA does."""

import shutil
from importlib.util import find_spec

import numpy as np
from sklearn.base import clone

import ca_learn as ca
from ca_learn._core.backend import to_numpy
from race.rows.eigen import eigenvalue_race
from race.track import Race, row


def _entrants(estimator, attribute, *arrays):
    """Both read a fitted attribute, which makes the host wait for the GPU."""
    import torch

    def entrant(arrays):
        def fit(seed):
            model = clone(estimator)
            if "random_state" in model.get_params():
                model.set_params(random_state=seed)
            return to_numpy(getattr(model.fit(*arrays), attribute))

        return fit

    on_gpu = [torch.asarray(a, device="cuda") for a in arrays]
    return entrant(on_gpu), {"ca_learn on the CPU": entrant(arrays)}


def _exact(estimator, attribute, *arrays):
    ours, peers = _entrants(estimator, attribute, *arrays)
    return eigenvalue_race(ours, peers, getattr(clone(estimator).fit(*arrays), attribute))


def _iterative(estimator, *arrays, **options):
    return Race(*_entrants(estimator, "loss_curve_", *arrays), lambda curve: curve[-1], **options)


def _against_svd(data):
    import torch

    X = data.mnist()[0]
    race, on_gpu = _exact(ca.PCA(50), "explained_variance_", X), torch.asarray(X, device="cuda")

    def svd(seed):
        singular = torch.linalg.svd(on_gpu - on_gpu.mean(0), full_matrices=False)[1]
        return to_numpy(singular[:50] ** 2 / (len(X) - 1))

    race.peers = {"torch.linalg.svd": svd}
    return race


def _odd_against_even(data):
    X, y = data.mnist()
    return X[:30000], y[:30000] % 2


_AGAINST_CPU = {
    ("pca", "PCA, MNIST, k=50"): lambda data: _exact(
        ca.PCA(50), "explained_variance_", data.mnist()[0]
    ),
    ("lda", "LDA, MNIST"): lambda data: _exact(
        ca.LinearDiscriminantAnalysis(), "eigenvalues_", *data.mnist()
    ),
    ("cca", "CCA, halves of MNIST, k=10"): lambda data: _exact(
        ca.CCA(10), "correlations_", *(half.copy() for half in np.hsplit(data.mnist()[0], 2))
    ),
    ("kpca", "KernelPCA, 8000 MNIST rows, RBF, k=20"): lambda data: _exact(
        ca.KernelPCA(20, kernel="rbf", gamma=0.02), "eigenvalues_", data.mnist()[0][:8000]
    ),
    ("nmf", "NMF, MNIST, k=20"): lambda data: _iterative(ca.NMF(20), data.mnist()[0]),
    ("kmeans", "KMeans, MNIST float32, k=100"): lambda data: _iterative(
        ca.KMeans(100), data.mnist()[0].astype(np.float32), slack=2.5e-3, seeds=(0, 1, 2)
    ),
    ("svm", "LinearSVM, 30000 MNIST rows, odd against even"): lambda data: _iterative(
        ca.LinearSVM(), *_odd_against_even(data)
    ),
}


def _has_cuda():
    if not shutil.which("nvidia-smi") or find_spec("torch") is None:
        return False
    import torch

    return torch.cuda.is_available()


if _has_cuda():
    row("cuda-svd", "PCA, MNIST, k=50, on the GPU", 1)(_against_svd)
    for (name, workload), build in _AGAINST_CPU.items():
        row(f"cuda-{name}", f"{workload}, GPU against CPU", 10)(build)
