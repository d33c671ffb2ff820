"""Fit PCA, LDA and k-means on 8 GB with two workers of 1.5 GB: python -m race.cluster"""

import time

import ca_learn as ca
from race.rows.scale import eight_gigabytes, small_workers

if __name__ == "__main__":
    X, y = eight_gigabytes()
    for model in ca.PCA(10), ca.LinearDiscriminantAnalysis(), ca.KMeans(5, random_state=0):
        start = time.perf_counter()
        model.fit(X, y)
        print(f"{type(model).__name__:28}{time.perf_counter() - start:6.1f} s", flush=True)
    print("cluster sizes, 2000000 each if right:", model.cluster_sizes_)
    small_workers().shutdown()
