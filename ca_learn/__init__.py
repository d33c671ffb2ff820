"""Component analysis as scikit-learn estimators: right by default, and fast."""

from importlib import import_module
from types import ModuleType

from ca_learn._base.summary import Summary, Table
from ca_learn.cluster.kernel_kmeans import KernelKMeans
from ca_learn.cluster.kmeans import KMeans
from ca_learn.cluster.spectral import SpectralClustering
from ca_learn.discriminative.cca import CCA
from ca_learn.discriminative.lda import LinearDiscriminantAnalysis
from ca_learn.discriminative.oca import OCA
from ca_learn.discriminative.pls import PLS
from ca_learn.discriminative.reduced_rank_regression import ReducedRankRegression
from ca_learn.discriminative.svm import LinearSVM
from ca_learn.generative.ica import FastICA
from ca_learn.generative.nmf import NMF
from ca_learn.generative.pca import PCA
from ca_learn.generative.robust_pca import RobustPCA
from ca_learn.generative.sparse_coding import SparseCoding
from ca_learn.generative.sparse_pca import SparsePCA
from ca_learn.kernel.kernel_cca import KernelCCA
from ca_learn.kernel.kernel_lda import KernelLDA
from ca_learn.kernel.kernel_pca import KernelPCA
from ca_learn.latent.exponential_family_pca import ExponentialFamilyPCA
from ca_learn.latent.factor_analysis import FactorAnalysis
from ca_learn.latent.kalman_filter import KalmanFilter
from ca_learn.latent.mixture_ppca import MixturePPCA
from ca_learn.latent.ppca import PPCA
from ca_learn.latent.probabilistic_cca import ProbabilisticCCA
from ca_learn.manifold.classical_mds import ClassicalMDS
from ca_learn.manifold.laplacian_eigenmaps import LaplacianEigenmaps
from ca_learn.manifold.lpp import LPP
from ca_learn.manifold.mds import MDS
from ca_learn.tensor.tensor_faces import TensorFaces
from ca_learn.tensor.tucker import Tucker

__version__ = "0.1.0"

__all__ = [
    "CCA",
    "LPP",
    "MDS",
    "NMF",
    "OCA",
    "PCA",
    "PLS",
    "PPCA",
    "ClassicalMDS",
    "ExponentialFamilyPCA",
    "FactorAnalysis",
    "FastICA",
    "KMeans",
    "KalmanFilter",
    "KernelCCA",
    "KernelKMeans",
    "KernelLDA",
    "KernelPCA",
    "LaplacianEigenmaps",
    "LinearDiscriminantAnalysis",
    "LinearSVM",
    "MixturePPCA",
    "ProbabilisticCCA",
    "ReducedRankRegression",
    "RobustPCA",
    "SparseCoding",
    "SparsePCA",
    "SpectralClustering",
    "Summary",
    "Table",
    "TensorFaces",
    "Tucker",
]


def __getattr__(name: str) -> ModuleType:
    """`ca_learn.plot` and `ca_learn.model_selection` load on first use."""
    if name in ("plot", "model_selection"):
        return import_module(f"ca_learn.{name}")
    raise AttributeError(f"module 'ca_learn' has no attribute {name!r}")
