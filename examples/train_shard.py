"""DistributedDataParallel on a dataset that is spread over the hosts of the job.

    MASTER_ADDR=HOST MASTER_PORT=PORT mpirun python3 train_shard.py FEATURES LABELS

torchrun and srun work too. Every epoch shuffles all rows, whichever host holds them.
"""

import sys

import shmds
import shmds.torch
import torch
from torch import distributed, nn
from torch.utils.data import DataLoader

EPOCHS, BATCH, WORKERS = 2, 64, 2


def main(features: str, labels: str) -> None:
    group = shmds.Group()
    distributed.init_process_group("gloo", rank=group.rank, world_size=group.size)
    ds = shmds.load("train", {"X": features, "y": labels}, group=group, layout="shard")

    data = shmds.torch.Dataset(ds, dtype={"X": torch.float32})
    sampler = shmds.torch.BatchSampler(ds.rows, BATCH, seed=7)
    loader = DataLoader(data, sampler=sampler, batch_size=None, num_workers=WORKERS)

    torch.manual_seed(7)
    width, classes = data[0]["X"].numel(), int(ds.gather("y", ds.rows).max()) + 1
    layers = nn.Sequential(nn.Flatten(), nn.LayerNorm(width), nn.Linear(width, classes))
    model = nn.parallel.DistributedDataParallel(layers)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    steps = 0
    for epoch in range(EPOCHS):
        sampler.set_epoch(epoch)
        for batch in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(batch["X"]), batch["y"].long()).backward()
            optimizer.step()
            steps += 1

    # Statistics are kept by each process, so this pass reads without workers.
    before, right = ds.stats()["remote_rows"], 0
    scoring = shmds.torch.BatchSampler(ds.rows, BATCH, uneven="exact")
    with torch.no_grad():
        for batch in DataLoader(data, sampler=scoring, batch_size=None):
            right += int((layers(batch["X"]).argmax(1) == batch["y"]).sum())
    remote = (ds.stats()["remote_rows"] - before) // len(ds.columns)
    total = torch.tensor(right)
    distributed.all_reduce(total)
    print(
        f"rank {group.rank}: {steps} steps, {remote} remote rows in a pass, "
        f"training accuracy {total.item() / len(ds):.4f}\n",
        end="",  # one write, so that the ranks' lines do not mix
    )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
