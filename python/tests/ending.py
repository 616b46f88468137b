"""Programs that end in awkward ways, run under a launcher. The argument names one."""

import sys
import time

import gridloom as gl

way = sys.argv[1]
if way != "without_mpi4py":
    from mpi4py import MPI
comm = gl.world() if way in ("without_mpi4py", "raising_in_world") else MPI.COMM_WORLD
methods = ["shared", "p2p", "alltoall", "datatype", "neighbor", "rma"]
plans = [gl.Redistribute.transpose((6, 6), 1, 0, int, comm, method=name) for name in methods]
for plan in plans:
    assert (plan(plan.source.zeros() + 1) == 1).all()
del plans[: comm.rank]

if way == "finalized":
    MPI.Finalize()
    try:
        plan(plan.source.zeros())
    except gl.Error as error:
        assert "finalized" in str(error)
    else:
        sys.exit("a run followed MPI's end")
elif way == "in_flight":
    plan.start(plan.source.zeros())
elif way.startswith("raising"):
    assert comm.rank != 1, "rank 1 has a fault"
    comm.Barrier() if way == "raising_before_a_barrier" else plan(plan.source.zeros())
elif way == "leaving":
    sys.exit() if comm.rank == 1 else plan(plan.source.zeros())
elif way == "handling":
    # As pytest does after an expected failure.
    def fail():
        try:
            raise ValueError
        except ValueError:
            sys.last_type, sys.last_value, sys.last_traceback = sys.exc_info()

    fail()
    time.sleep(6 * comm.rank // 2)
print("ended")
