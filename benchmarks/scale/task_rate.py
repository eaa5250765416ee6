"""Print how many empty tasks a second a local cluster of two workers gets through."""

import operator
import time

from distributed import Client

from rkhs_dask.cluster.local import local_cluster
from rkhs_dask.cluster.settings import Cluster

if __name__ == "__main__":
    with local_cluster(Cluster(workers=2)) as cluster, Client(cluster) as client:
        for count in (50, 2000):
            start = time.perf_counter()
            client.gather(client.map(operator.neg, range(count), pure=False))
        print(count / (time.perf_counter() - start))
