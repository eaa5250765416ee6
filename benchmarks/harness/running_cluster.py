"""Time a config on a one-worker cluster that has already run another, and print the seconds.

python -m benchmarks.harness.running_cluster FIRST CONFIG
"""

import sys
import time

from distributed import Client

from rkhs_dask import Experiment
from rkhs_dask.cluster.local import local_cluster
from rkhs_dask.cluster.settings import Cluster

if __name__ == "__main__":
    with local_cluster(Cluster(workers=1)) as cluster, Client(cluster) as client:
        for config in sys.argv[1:]:
            start = time.perf_counter()
            Experiment.from_toml(config).run(client, quiet=True)
        print(time.perf_counter() - start)
