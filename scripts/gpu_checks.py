#!/usr/bin/env python3
"""The bundle's `run`: conformance, compute-sanitizer and the benchmark, on this host's first GPU.

Each step has a time limit, and a failure stops no other. The exit status is 1 if any failed.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE
from zipfile import ZipFile

HERE = Path(__file__).resolve().parent
GRIDLOOM = str(HERE / "gridloom")
METHODS = ["shared", "ipc", "p2p", "alltoall", "neighbor", "rma", "datatype", "crystal"]
# These may decline a shared GPU, and come last.
OPTIONAL = ["nccl", "nvshmem"]
STOP_SECONDS = 3
SETTINGS = {
    "GRIDLOOM_DEVICE": "cuda",
    "UCX_TLS": "self,sm",
    "FI_PROVIDER": "shm",
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_MULTI_RANK_GPU_ENABLE": "1",
    "NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME": "lo",
    "NVSHMEM_REMOTE_TRANSPORT": "none",
}

Step = tuple[str, list[str], int]


def unpack_mpi(folder: Path) -> list[str]:
    """The launcher."""
    with ZipFile(next(HERE.glob("mpich-*.whl"))) as wheel:
        wheel.extractall(folder)
    programs = next(folder.glob("*.data/data/bin"))
    for program in programs.iterdir():
        program.chmod(0o755)
    return [str(programs / "mpiexec"), "-launcher", "fork", "-hosts", "127.0.0.1"]


def check(launcher: list[str], ranks: int, method: str) -> Step:
    # NCCL before 2.30 lets two ranks share a GPU only if it takes them for two hosts.
    program = [GRIDLOOM, "check", "--method", method, "--cases", "4"]
    command = list(launcher)
    for rank in range(ranks):
        command += ["-n", "1", "-env", "NCCL_HOSTID", str(rank), *program, ":"]
    return f"{method} on {ranks} ranks", command[:-1], 30


def phases(launcher: list[str], edge: int) -> list[tuple[list[Step], int]]:
    """The steps of each, and the second of the whole run by which it ends."""
    conformance: list[Step] = [
        ("machine", [GRIDLOOM, "info"], 10),
        ("1 rank", [GRIDLOOM, "check", "--ranks", "1"], 40),
        *(check(launcher, ranks, method) for method in METHODS + OPTIONAL for ranks in (2, 4)),
    ]
    program = [GRIDLOOM, "check", "--ranks", "2", "--method", "ipc", "--cases", "4"]
    sanitizer: list[Step] = [
        (tool, ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", *program], 40)
        for tool in ("memcheck", "synccheck", "racecheck")
    ]
    script = [sys.executable, str(HERE / "gpu.py"), "--edge", str(edge), "--gridloom", GRIDLOOM]
    benchmark: list[Step] = [("benchmark", [*script, "--", *launcher], 300)]
    return [(conformance, 190), (sanitizer, 260), (benchmark, 460)]


def attempt(command: list[str], seconds: float, may_decline: bool) -> str:
    if seconds < 1:
        return "no time left"
    if not shutil.which(command[0]):
        return f"{command[0]} is missing"
    # `timeout` stops the whole process group, and lets a launcher stop its ranks.
    limit = ["timeout", "--kill-after", str(STOP_SECONDS), f"{seconds:.0f}"]
    ended = subprocess.run(limit + command, stdin=DEVNULL, stderr=PIPE, check=False)
    sys.stderr.buffer.write(ended.stderr)
    sys.stderr.flush()
    if may_decline and b"nothing could be checked" in ended.stderr:
        return "declined"
    status = ended.returncode
    return {0: "passed", 124: "ran out of time"}.get(status, f"FAILED with status {status}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edge", type=int, default=512, help="of the benchmark's cube")
    parser.add_argument("--only", default="", help="run the steps whose names contain this")
    arguments = parser.parse_args()
    start = time.monotonic()
    wheels = [str(lib) for folder in sys.path for lib in Path(folder).glob("nvidia/*/lib")]
    gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    os.environ.update(SETTINGS, CUDA_VISIBLE_DEVICES=gpu)
    os.environ.setdefault("GRIDLOOM_CUDA_PATH", os.pathsep.join(wheels))
    outcomes = {}
    with tempfile.TemporaryDirectory() as folder:
        for steps, deadline in phases(unpack_mpi(Path(folder)), arguments.edge):
            for name, command, seconds in (step for step in steps if arguments.only in step[0]):
                print(f"== {name}, at {time.monotonic() - start:.0f} s", flush=True)
                left = deadline - (time.monotonic() - start)
                outcomes[name] = attempt(command, min(seconds, left), name.split()[0] in OPTIONAL)
    print(f"== after {time.monotonic() - start:.0f} s")
    for name, outcome in outcomes.items():
        print(f"{name:<24}{outcome}")
    return int(not outcomes or not set(outcomes.values()) <= {"passed", "declined"})


if __name__ == "__main__":
    sys.exit(main())
