"""Component analysis as scikit-learn estimators: right by default, and fast."""

from ca_learn.cluster.kmeans import KMeans
from ca_learn.cluster.spectral import SpectralClustering
from ca_learn.discriminative.cca import CCA
from ca_learn.discriminative.lda import LinearDiscriminantAnalysis
from ca_learn.discriminative.oca import OCA
from ca_learn.discriminative.svm import LinearSVM
from ca_learn.generative.ica import FastICA
from ca_learn.generative.nmf import NMF
from ca_learn.generative.pca import PCA
from ca_learn.kernel.kernel_pca import KernelPCA
from ca_learn.latent.factor_analysis import FactorAnalysis
from ca_learn.latent.ppca import PPCA
from ca_learn.manifold.classical_mds import ClassicalMDS
from ca_learn.tensor.tucker import Tucker

__version__ = "0.1.0"

__all__ = [
    "CCA",
    "NMF",
    "OCA",
    "PCA",
    "PPCA",
    "ClassicalMDS",
    "FactorAnalysis",
    "FastICA",
    "KMeans",
    "KernelPCA",
    "LinearDiscriminantAnalysis",
    "LinearSVM",
    "SpectralClustering",
    "Tucker",
]
