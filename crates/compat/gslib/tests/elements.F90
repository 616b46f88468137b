! Uses the Fortran interface as a spectral-element code does: without declarations, and with one handle for many runs. Each
! rank has three elements of a ring, of four points each, and neighbouring elements share an end.
#ifdef OTHER_BUILD
#define ID 4
#define GS(name) name
#else
#define ID 8
#define GS(name) fgslib_/**/name
#endif
program elements
#ifndef WITHOUT_MPI
  use mpi, only: MPI_COMM_WORLD
#endif
  implicit none
  integer, parameter :: points = 4, count = 3, n = points*count, gap = 5
  integer, parameter :: reals = 1, integers = 2, ids_type = 3, add = 1, times = 2, least = 3, greatest = 4
  integer(4) :: comm, rank, ranks, ierr, request, second_request
  integer :: np, handle, owners, e, i
  integer(ID) :: ids(points, count), flagged(points, count), numbers(n + gap, 2)
  integer :: labels(points, count), lowest(points, count)
  real(8) :: copies(n), u(n), v(n), w(n), velocity(3, n), fields(n + gap, 3), x(n)

#ifdef WITHOUT_MPI
  comm = 0; rank = 0; ranks = 1
#else
  comm = MPI_COMM_WORLD
  call mpi_init(ierr)
  call mpi_comm_rank(comm, rank, ierr)
  call mpi_comm_size(comm, ranks, ierr)
#endif
  np = ranks
  do e = 1, count
    ids(:, e) = int(1 + mod((points - 1)*(count*rank + e - 1) + [(i, i=0, points - 1)], (points - 1)*count*np), ID)
    labels(:, e) = count*rank + e
  end do
  copies = [([2, 1, 1, 2], e=1, count)]
  x = real(reshape(ids, [n]), 8)
  call GS(gs_setup)(handle, ids, n, comm, np)
  if (handle /= 0) error stop "the first handle"

  u = 1
  call GS(gs_op)(handle, u, reals, add, 0)
  if (any(u /= copies)) error stop "multiplicity"
  ! A mask that one element sets reaches its neighbour.
  u = 1
  u(1) = 0
  call GS(gs_op)(handle, u, reals, times, 0)
  if (any(u /= [0, (1, i=2, n - 1), 0])) error stop "mask"
  lowest = labels
  lowest(1, :) = max(labels(1, :) - 1, 1)
  if (rank == np - 1) lowest(points, count) = 1
  call GS(gs_op)(handle, labels, integers, least, 0)
  if (any(labels /= lowest)) error stop "labels"

  ! In two dimensions the third array is given, but not counted.
  u = x; v = -x; w = x
  call GS(gs_op_many)(handle, u, v, w, u, u, u, 2, reals, add, 0)
  if (any(u /= copies*x) .or. any(v /= -copies*x) .or. any(w /= x)) error stop "many"
  velocity = spread(x, 1, 3)
  call GS(gs_op_vec)(handle, velocity, 3, reals, add, 0)
  if (any(velocity /= spread(copies*x, 1, 3))) error stop "vec"
  fields = 7
  call GS(gs_op_fields)(handle, fields, n + gap, 3, reals, add, 0)
  if (any(fields(:n, :) /= spread(7*copies, 2, 3)) .or. any(fields(n + 1:, :) /= 7)) error stop "fields"
  numbers = 7
  call GS(gs_op_fields)(handle, numbers, n + gap, 2, ids_type, add, 0)
  if (any(numbers(:n, :) /= spread(7*copies, 2, 2)) .or. any(numbers(n + 1:, :) /= 7)) error stop "fields of ids"

  ! With one owner for each point, a transposed run assembles at the owners and an ordinary one copies from them.
  flagged = ids
  call GS(gs_unique)(flagged, n, comm, np)
  call GS(gs_setup_pick)(owners, flagged, n, comm, np, 1)
  u = x; v = x; w = x
  velocity = spread(x, 1, 3)
  call GS(igs_op)(owners, u, reals, add, 1, request)
  call GS(igs_op_many)(handle, v, w, v, v, v, v, 2, reals, add, 0, second_request)
  call GS(gs_op_wait)(second_request)
  call GS(gs_op_wait)(request)
  if (any(u /= merge(copies*x, x, reshape(flagged, [n]) > 0))) error stop "transposed"
  if (any(v /= copies*x) .or. any(w /= copies*x)) error stop "started many"
  call GS(gs_op)(owners, u, reals, greatest, 0)
  call GS(igs_op_vec)(owners, velocity, 3, reals, add, 0, request)
  call GS(gs_op_wait)(request)
  if (any(u /= copies*x) .or. any(velocity /= spread(x, 1, 3))) error stop "from the owners"
  call GS(gs_free)(owners)
  call GS(gs_free)(handle)

#ifndef WITHOUT_MPI
  call mpi_finalize(ierr)
#endif
  print "(a)", "checked"
end program
