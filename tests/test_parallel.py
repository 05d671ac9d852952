"""Work on a Dask cluster gives the numbers of one process, also when a worker is lost."""

import os
import signal
import threading

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_client, get_worker
from distributed import Event as ClusterEvent

import convexreg as cr
from tests.samples import base


class Signalling(cr.Rule):
    """The knot 1. On a worker it reports that work is under way, and waits for the loss."""

    def resolve(self, context):
        try:
            get_worker()
        except ValueError:
            return 1.0
        ClusterEvent("working", get_client()).set()
        ClusterEvent("lost", get_client()).wait(60)
        return 1.0


MODEL = cr.Model(cr.Huber(Signalling()), cr.L1())
X, Y, _ = base(0)
WORK = {
    "cv": lambda n_jobs: cr.tune(MODEL, X, Y, cv=8, n_jobs=n_jobs).fold_scores,
    "bootstrap": lambda n_jobs: cr.bootstrap(MODEL, X, Y, n_resamples=8, n_jobs=n_jobs).coefs,
    "study": lambda n_jobs: (
        cr.studies.run(cr.studies.linear, {"Huber": MODEL}, replications=8, n_jobs=n_jobs).values
    ),
}


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize("name", WORK)
def test_a_cluster_that_loses_a_worker_gives_the_same_numbers(client, name):
    alone = WORK[name](None)
    client.wait_for_workers(2)
    working, lost, killed = ClusterEvent("working"), ClusterEvent("lost"), []
    working.clear()
    lost.clear()

    def kill_a_busy_worker():
        working.wait(60)
        busy = next(address for address, tasks in client.processing().items() if tasks)
        nannies = client.cluster.workers.values()
        os.kill(next(n.pid for n in nannies if n.worker_address == busy), signal.SIGTERM)
        killed.append(busy)
        lost.set()

    killer = threading.Thread(target=kill_a_busy_worker)
    killer.start()
    with joblib.parallel_config(backend="dask"):
        spread = WORK[name](-1)
    killer.join()
    assert killed and killed[0] not in client.nthreads()
    np.testing.assert_array_equal(pd.DataFrame(spread), pd.DataFrame(alone))
