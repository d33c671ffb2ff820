"""Limits on memory, and leaving the caller's process as it was found."""

import _thread
import os
import pickle
import shutil
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from joblib import parallel_config
from scipy import sparse
from sklearn.base import clone
from sklearn.callback import FitCallback
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info, threadpool_limits

import ca_learn as ca
from ca_learn._core.threads import n_threads, parallel_map
from tests.helpers import (
    ESTIMATORS,
    assert_close,
    blobs,
    name_of,
    output,
    peak_bytes,
    small,
    small_problem,
)

ROOT = Path(__file__).parents[1]


def in_a_fresh_process(code, folder=ROOT, **environment):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize(
    ("estimator", "way_out"),
    [
        (ca.KernelPCA(2, kernel="rbf"), "n_landmarks"),
        (ca.ClassicalMDS(metric="cityblock"), "n_landmarks"),
        (ca.SpectralClustering(affinity="rbf"), "sparse graph"),
    ],
    ids=name_of,
)
def test_a_million_rows_are_refused_with_the_size_and_the_way_out(estimator, way_out):
    with pytest.raises(ValueError, match=rf"needs [\d,.]+ GB.*1000000 x 1000000.*{way_out}"):
        estimator.fit(np.random.default_rng(0).random((10**6, 2)))


def test_sparse_moments_past_the_limit_say_to_use_pca():
    X = sparse.eye_array(4, 10**6, format="csr")
    with pytest.raises(ValueError, match=r"GB.*PCA"):
        ca.LinearDiscriminantAnalysis().fit(X, [0, 0, 1, 1])


@pytest.mark.skipif(sys.platform != "linux", reason="the address-space limit is read on Linux")
def test_a_cap_on_memory_is_respected():
    printed = in_a_fresh_process("""
        import resource, numpy as np, psutil, ca_learn
        cap = psutil.Process().memory_info().vms + 10**9
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        try:
            ca_learn.KernelPCA(2, kernel="rbf").fit(np.random.default_rng(0).random((25000, 2)))
        except ValueError as error:
            print(error)
    """)
    assert "25000 x 25000" in printed


@pytest.mark.parametrize("cls", ESTIMATORS, ids=name_of)
def test_wide_data_never_form_a_feature_by_feature_matrix(cls):
    estimator = small(cls)
    X, y = small_problem(estimator, 20, 200)
    X = np.tile(X, 100) + np.random.default_rng(0).random((20, 20000))  # d x d is 1000 X's

    def use():
        output(estimator.fit(X, y), X)
        if hasattr(estimator, "score"):
            estimator.score(X, y)

    if cls.__name__ == "KalmanFilter":  # whose noise covariance is a d x d parameter
        with pytest.raises(ValueError, match="PCA"):
            use()
    else:
        assert peak_bytes(use) < 50 * X.nbytes


@pytest.mark.parametrize(
    "cls",
    [ca.PCA, ca.PPCA, ca.FactorAnalysis, ca.OCA, ca.CCA, ca.LinearDiscriminantAnalysis],
    ids=name_of,
)
def test_moment_methods_need_under_half_their_input(cls):
    estimator = small(cls)
    X, y = small_problem(estimator, 100_000, 40)
    with threadpool_limits(2):
        assert peak_bytes(lambda: estimator.fit(X, y)) < X.nbytes / 2


class Interrupter(FitCallback):
    """Presses Ctrl-C during the second iteration."""

    def setup(self, estimator, context):
        self.seen = 0

    def teardown(self, estimator, context):
        pass

    on_fit_task_end = teardown

    def on_fit_task_begin(self, estimator, context):
        self.seen += 1
        if self.seen == 3:
            _thread.interrupt_main()


@pytest.fixture
def ctrl_c():
    """A process started in the background ignores it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("ctrl_c")
@pytest.mark.parametrize("cls", [ca.NMF, ca.LinearSVM, ca.FastICA], ids=name_of)
def test_an_interrupted_fit_changes_nothing(cls):
    estimator, pools = small(cls), threadpool_info()
    estimator.fit(*small_problem(estimator))
    before, interrupter = pickle.dumps(estimator), Interrupter()
    X, y = small_problem(estimator, 9000, 32)
    with pytest.raises(KeyboardInterrupt):
        estimator.set_callbacks(interrupter).fit(
            X + np.random.default_rng(0).exponential(9, X.shape), y
        )
    assert interrupter.seen == 3
    assert pickle.dumps(estimator.set_callbacks()) == before
    assert threadpool_info()[: len(pools)] == pools


def test_a_failing_block_stops_the_others():
    done = []

    def work(i):
        if i == 3:
            raise KeyboardInterrupt
        done.append(np.linalg.svd(np.eye(50)))

    with pytest.raises(KeyboardInterrupt):
        parallel_map(work, range(10000))
    assert len(done) < 1000


def test_eight_threads_give_the_serial_results():
    estimators = [
        small(cls)
        for cls in (
            ca.PCA,
            ca.KMeans,
            ca.NMF,
            ca.LinearSVM,
            ca.FastICA,
            ca.CCA,
            ca.LinearDiscriminantAnalysis,
            ca.FactorAnalysis,
        )
    ]

    def fit(estimator):
        X, y = small_problem(estimator, 9000, 32)
        return output(clone(estimator).fit(X, y), X)

    serial, pools = [fit(estimator) for estimator in estimators], threadpool_info()
    with ThreadPoolExecutor(8) as threads:
        for found, expected in zip(threads.map(fit, estimators), serial, strict=True):
            assert_close(found, expected)
    assert threadpool_info() == pools


def test_the_users_thread_limit_is_ours():
    with threadpool_limits(1):
        assert n_threads() == 1


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_parallel_grid_search(backend):
    X, _ = blobs(20000, 30, 3)
    search = GridSearchCV(ca.KMeans(random_state=0), {"n_clusters": [2, 3]}, cv=2)
    serial = search.fit(X).cv_results_["mean_test_score"]
    with parallel_config(backend):
        assert_close(search.set_params(n_jobs=2).fit(X).cv_results_["mean_test_score"], serial)


def test_compiled_loops_run_where_nothing_can_be_cached(tmp_path):
    shutil.copytree(
        ROOT / "ca_learn", tmp_path / "ca_learn", ignore=shutil.ignore_patterns("__pycache__")
    )
    # A file in the folder's place stops even root from writing a cache.
    for package in tmp_path.glob("ca_learn/**/"):
        (package / "__pycache__").touch()
    blocked = str(tmp_path / "ca_learn" / "__pycache__" / "x")
    code = """
        import ca_learn
        model = ca_learn.KMeans(2, algorithm="elkan").fit([[0], [2], [10], [12]])
        print(ca_learn.__file__, model.inertia_)
    """
    printed = in_a_fresh_process(
        code, tmp_path, HOME=blocked, XDG_CACHE_HOME=blocked, NUMBA_CACHE_DIR=""
    )
    assert printed.split() == [str(tmp_path / "ca_learn" / "__init__.py"), "4.0"]


def test_fits_leave_the_process_alone_and_small_ones_compile_nothing():
    printed = in_a_fresh_process("""
        import pickle, random, sys, warnings
        import numpy as np
        from sklearn.datasets import load_digits, load_iris, load_wine
        import ca_learn as ca

        def state():
            drawn = pickle.dumps((np.random.get_state(), random.getstate()))
            return drawn, list(warnings.filters), np.geterr()

        core = "PCA NMF FastICA KMeans SpectralClustering ClassicalMDS LinearDiscriminantAnalysis "
        core += "LinearSVM OCA CCA KernelPCA FactorAnalysis PPCA Tucker"
        tables = [load(return_X_y=True) for load in (load_iris, load_wine, load_digits)]
        before = state()
        for X, y in tables:
            for name in core.split():
                model = getattr(ca, name)(*[5] * (name == "NMF"))
                model.fit(X, y)
                getattr(model, "transform", getattr(model, "predict", None))(X)
        heavy = {"numba", "dask", "matplotlib", "torch"}
        print(sorted(heavy & set(sys.modules)), state() == before)
        ca.KMeans(2, algorithm="elkan").fit(X)
        print("numba" in sys.modules, state() == before)
    """)
    assert printed.splitlines() == ["[] True", "True True"]


@pytest.mark.skipif(sys.platform != "linux", reason="each thread's switches are read on Linux")
@pytest.mark.skipif(
    n_threads() < 2
    or {info["internal_api"] for info in threadpool_info() if info["user_api"] == "blas"}
    != {"openblas"},
    reason="only OpenBLAS, with several threads, has idle ones that spin",
)
def test_passes_on_our_threads_leave_those_of_blas_asleep():
    printed = in_a_fresh_process(
        """
        import time, numpy as np, psutil, ca_learn as ca
        from ca_learn._base.validation import sum_of_squares
        from ca_learn._core.backend import positive_solver
        from ca_learn._core.sampling import draw_rows
        process = psutil.Process()
        blas = {thread.id for thread in process.threads()} - {process.pid}

        def wakings():
            time.sleep(0.3)
            return sum(sum(psutil.Process(thread).num_ctx_switches()) for thread in blas)

        rng = np.random.default_rng(0)
        X = rng.normal(size=(600, 1500))
        far = (X + 1000).astype(np.float32)
        pca, square = ca.PCA(100).fit(far), X @ X.T
        before = wakings()
        pca.transform(far), sum_of_squares(X[:20]), draw_rows(X, None, 100, rng)
        positive_solver(square)(X)
        after = wakings()
        X @ X.T
        print(after == before, wakings() > after)
    """,
        OPENBLAS_NUM_THREADS="2",
    )  # a Dask cluster in an earlier test leaves it at 1
    assert printed == "True True\n"
