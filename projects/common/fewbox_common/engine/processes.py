"""One job in several processes: on GPUs through detectron2's `launch`, and on CPUs through gloo."""

import os
import socket
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Protocol

import torch
from detectron2.utils import comm
from torch.multiprocessing.spawn import ProcessException

from fewbox_common.errors import UserError
from fewbox_common.files import write_text
from fewbox_common.memory import keep_freed_memory
from fewbox_common.progress import PROGRESS

ROUND_SIZE = 8  # items that each process handles between exchanges


class Cluster(Protocol):
    """detectron2's usual flags. On CPUs, `num_gpus` counts processes, which share the cores."""

    num_gpus: int
    num_machines: int
    machine_rank: int
    dist_url: str


def run_in_processes(work: Callable[[], object], cluster: Cluster, device: str) -> None:
    """Call `work`, which must pickle, in each process. A UserError is raised here, once."""
    count, machines, rank = cluster.num_gpus, cluster.num_machines, cluster.machine_rank
    if count * machines == 1:
        work()
        return
    if device != "cpu" and (device != "cuda" or count > torch.cuda.device_count()):
        raise UserError(
            f"--num-gpus {count} takes the device cuda and that many GPUs, and there are "
            f"{torch.cuda.device_count()}. Choose among them with CUDA_VISIBLE_DEVICES."
        )
    url = (
        _find_free_local_url() if (machines, cluster.dist_url) == (1, "auto") else cluster.dist_url
    )
    if not url.startswith(("tcp://", "file://", "env://")):
        raise UserError("Give --dist-url tcp://HOST:PORT, of the machine whose rank is 0.")
    with tempfile.TemporaryDirectory() as directory:
        error_file = Path(directory, "error.txt")
        try:
            if device == "cpu":  # detectron2's launch insists on CUDA
                job = (count, machines, rank, url, work, error_file)
                torch.multiprocessing.spawn(_join_on_cpu, job, count)
            else:
                from detectron2.engine import launch  # slow to import

                launch(_run_work, count, machines, rank, url, (work, error_file))
        except ProcessException:  # perhaps of a process that lost its peer
            if error_file.exists():
                raise UserError(error_file.read_text(encoding="utf-8")) from None
            raise


def run_on_main[Result](function: Callable[[], Result]) -> Result:
    """Only the main process calls `function`. All processes get its result or its UserError."""
    try:
        result = function() if comm.is_main_process() else None
    except UserError as error:
        comm.all_gather(error)
        raise
    if isinstance(result := comm.all_gather(result)[0], UserError):
        raise result
    return result


def map_in_processes[Item, Result](
    work: Callable[[Sequence[Item]], Iterable[Result]], items: Sequence[Item]
) -> Iterator[Result]:
    """Each process works on its part of the items, and all get every result, in order."""
    processes = comm.get_world_size()
    results = iter(work(items[comm.get_rank() :: processes]))
    if processes == 1:
        yield from results
        return
    for start in range(0, len(items), ROUND_SIZE * processes):
        parts = comm.all_gather(list(islice(results, ROUND_SIZE)))
        yield from islice(chain.from_iterable(zip_longest(*parts)), len(items) - start)


def _run_work(work: Callable[[], object], error_file: Path) -> None:
    PROGRESS.set(comm.is_main_process())
    try:
        work()
        comm.synchronize()
    except (UserError, OSError) as error:
        write_text(error_file, str(error))
        sys.exit(1)


def _join_on_cpu(
    local_rank: int,
    count: int,
    machines: int,
    machine_rank: int,
    url: str,
    work: Callable[[], object],
    error_file: Path,
) -> None:
    keep_freed_memory()
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(max(1, torch.get_num_threads() // count))
    rank = machine_rank * count + local_rank
    torch.distributed.init_process_group("gloo", url, world_size=count * machines, rank=rank)
    try:
        _run_work(work, error_file)
    finally:
        torch.distributed.destroy_process_group()


def _find_free_local_url() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"
