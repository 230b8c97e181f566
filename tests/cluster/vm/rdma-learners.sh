# shellcheck shell=bash
# Two ranks bag a shard over verbs, by moments, flat views and copies, as one process does.
# timeout: 600
# shellcheck source=tests/cluster/rdma-job.sh
. "$SOURCE/tests/cluster/rdma-job.sh"

if [ ! -d "$BUILD/pythonpath" ] || [ ! -d /usr/lib/python3/dist-packages/sklearn ]; then
  echo "needs the Python package, and Debian's scikit-learn"
  exit 77
fi
export PYTHONPATH=$BUILD/pythonpath OMP_NUM_THREADS=1 SHMDS_TRANSPORT=rdma SHMDS_TIMEOUT=120
/usr/bin/python3 -B - <<'PYTHON'
import numpy as np, shmds
from shmds.sklearn import BaggingRegressor, explain
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.tree import DecisionTreeRegressor

group = shmds.Group()
X = np.random.default_rng(1).random((2200, 64))
data = {"X": X, "y": X[:, 0] + X[:, 1] * (np.arange(2200) > 1100)}
mine = {name: np.split(values, 2)[group.rank] for name, values in data.items()}
ds, whole = shmds.create(None, mine, group=group, layout="shard"), shmds.create(None, data)
for route, member in {
    "moments": Ridge(),
    "flat": SGDRegressor(shuffle=False, max_iter=1, tol=None),
    "copy": DecisionTreeRegressor(max_depth=2, max_features=8),
}.items():
    ours, alone = (
        BaggingRegressor(member, 2, oob_score=True, random_state=0, group=ranks).fit(given, "y")
        for given, ranks in ((ds, group), (whole, None))
    )
    assert explain(ours, ds).route == route
    assert np.allclose(ours.predict(X[::50]), alone.predict(X[::50]), 1e-10)
    assert np.isclose(ours.oob_score_, alone.oob_score_, 1e-10)
print(ds.stats())
assert ds.stats()["remote_rows"] > 2000
group.barrier()
PYTHON
expect_nothing_left
