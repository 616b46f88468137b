! Every part of the Fortran module, above all its order of axes. MPI_MODULE is mpi or mpi_f08.
#include "check.inc"
program module_test
  use, intrinsic :: iso_c_binding
  use check
  use gridloom
  use MPI_MODULE
  implicit none
  integer, parameter :: n(3) = [8, 5, 6]
  real(c_double), parameter :: tau = 2*acos(-1.0_c_double)
  type(gridloom_comm) :: comm
  integer :: rank, ranks, before, after, stat

  call MPI_Init(stat)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, stat)
  call gridloom_comm_from_mpi(MPI_COMM_WORLD, comm)
  ranks = gridloom_comm_size(comm)
  before = modulo(rank - 1, ranks)
  after = modulo(rank + 1, ranks)
  EXPECT(gridloom_comm_rank(comm) == rank)
  EXPECT(len(gridloom_version()) >= 5)
  call ffts()
  call moves()
  call halos()
  call groups()
  call refusals()
  call MPI_Finalize(stat)
  call gridloom_destroy(comm)
  print "(a)", "done"

contains

  ! An impulse at the offsets (1, 2, 3) has the spectrum exp(-i (k1 + 2 k2 + 3 k3)).
  subroutine ffts()
    type(gridloom_plan) :: fft
    type(gridloom_options) :: options
    type(gridloom_box) :: out
    integer, allocatable :: numbers(:, :, :), modes(:)
    real(c_float), allocatable, target, asynchronous :: u(:, :, :)
    complex(c_float_complex), allocatable, target, asynchronous :: spectrum(:, :, :), started(:, :, :)
    complex(c_double_complex) :: wanted
    logical :: is_done
    real(c_double), allocatable :: k1(:), k2(:), k3(:), weights(:)
    integer :: i, j, k, at(3)
    call gridloom_options_set(options, "grid", [1, ranks, 1])
    call gridloom_options_set(options, "whole_axes", 2)
    call gridloom_options_set(options, "method", "alltoall   ")
    call gridloom_plan_fft(comm, n, GRIDLOOM_FLOAT32, fft, options)
    call gridloom_destroy(options)
    out = gridloom_plan_box(fft, GRIDLOOM_OUTPUT)
    EXPECT(all(out%shape == [5, 5, 6]) .and. out%last(2) - out%first(2) == 4)
    EXPECT(gridloom_plan_dtype(fft, GRIDLOOM_OUTPUT) == GRIDLOOM_COMPLEX64)
    EXPECT(gridloom_fft_in_place_len(fft) >= out%len)
    EXPECT(gridloom_plan_workspace_bytes(fft) > 0)
    EXPECT(index(gridloom_plan_describe(fft), "alltoall") > 0)
    EXPECT(index(gridloom_plan_report(fft), "{") == 1)
    call number(gridloom_plan_box(fft, GRIDLOOM_INPUT), numbers)
    EXPECT(size(numbers, 1) == 8 .and. size(numbers, 3) == 6)
    allocate (u, source=merge(1.0, 0.0, numbers == 1 + 2*8 + 3*40))
    allocate (spectrum(out%lower(1):out%upper(1), out%lower(2):out%upper(2), out%lower(3):out%upper(3)))
    call gridloom_forward(fft, u, spectrum)
    allocate (started, mold=spectrum)
    started = 0
    call gridloom_start(fft, GRIDLOOM_DO_FORWARD, [gridloom_array(u)], [gridloom_array(started)])
    is_done = .false.
    do while (.not. is_done)
      call gridloom_test(fft, is_done)
    end do
    call gridloom_finish(fft)
    call gridloom_fft_wavenumbers(fft, 1, 8.0_c_double, k1)
    call gridloom_fft_wavenumbers(fft, 2, 5.0_c_double, k2)
    call gridloom_fft_wavenumbers(fft, 3, 6.0_c_double, k3)
    call gridloom_fft_modes(fft, 2, modes)
    call gridloom_fft_weights(fft, 1, weights)
    EXPECT(all(modes == [0, 1, 2, -2, -1]) .and. all(abs(k2 - tau*modes/5) < 1e-14))
    EXPECT(all(nint(weights) == [(merge(1, 2, mod(i, 4) == 1), i=out%first(1), out%last(1))]))
    do k = out%lower(3), out%upper(3)
      do j = out%lower(2), out%upper(2)
        do i = out%lower(1), out%upper(1)
          at(out%order) = [i, j, k]
          wanted = exp((0, -1)*(k1(at(1)) + 2*k2(at(2)) + 3*k3(at(3))))
          EXPECT(abs(spectrum(i, j, k) - wanted) < 1e-5 .and. abs(started(i, j, k) - wanted) < 1e-5)
        end do
      end do
    end do
    call gridloom_backward(fft, 2*spectrum, u)
    EXPECT(all(abs(u - merge(2, 0, numbers == 137)) < 1e-5))
    call gridloom_start(fft, GRIDLOOM_DO_BACKWARD, [gridloom_array(started)], [gridloom_array(u)])
    call gridloom_finish(fft)
    EXPECT(all(abs(u - merge(1, 0, numbers == 137)) < 1e-5))
    call gridloom_destroy(fft)
  end subroutine

  subroutine moves()
    type(gridloom_plan) :: move
    type(gridloom_layout) :: split, first
    type(gridloom_options) :: options
    type(gridloom_workspace) :: shared
    type(gridloom_box) :: box
    integer, allocatable, target, asynchronous :: from(:, :, :), to(:, :, :)
    integer, allocatable :: wanted(:, :, :), firsts(:, :), lasts(:, :), lengths(:)
    character(kind=c_char), allocatable, target :: room(:)
    integer :: owner, dtype
    logical :: is_done
    call gridloom_workspace_create(.true., shared)
    call gridloom_options_set(options, "workspace", shared)
    call gridloom_options_set(options, "grid", [1, ranks])
    call gridloom_plan_transpose(comm, n, 1, 3, GRIDLOOM_INT32, move, options)
    allocate (room(gridloom_workspace_bytes(shared) + 1))
    call gridloom_workspace_lend(shared, c_loc(room), size(room, kind=c_size_t))
    box = gridloom_plan_box(move, GRIDLOOM_OUTPUT)
    EXPECT(box%order(1) == 3)
    EXPECT(all(gridloom_transpose_grid(move) == [1, ranks]))
    call number(gridloom_plan_box(move, GRIDLOOM_INPUT), from)
    call number(box, wanted)
    to = 0*wanted
    call gridloom_forward(move, from, to)
    EXPECT(all(to == wanted))

    call gridloom_layout_split(comm, n, [ranks, 1, 1], split)
    call gridloom_layout_set_order(split, [2, 3, 1])
    call gridloom_layout_set_ghosts(split, [1, 0, 2], [0, 3, 0])
    call gridloom_layout_set_row_padding(split, 1)
    box = gridloom_layout_box(split)
    EXPECT(all(box%lower == [1, -1, box%first(1) - 1]) .and. all(box%upper == [9, 6, box%last(1)]))
    call gridloom_layout_boxes(split, ranks, firsts, lasts)
    call gridloom_layout_owner(split, [8, 1, 1], owner)
    EXPECT(all(firsts(:, rank) == box%first .and. lasts(:, rank) == box%last) .and. owner == ranks - 1)
    call gridloom_layout_create(n, [1, 1, 1], [8, 5, merge(6, 0, rank == 0)], first)
    call gridloom_plan_redistribute(comm, split, first, GRIDLOOM_INT32, move)
    call number(box, from)
    call number(gridloom_layout_box(first), wanted)
    to = 0*wanted
    call gridloom_start(move, GRIDLOOM_DO_FORWARD, [gridloom_array(from)], [gridloom_array(to)])
    call gridloom_test(move, is_done)
    call gridloom_finish(move)
    EXPECT(all(to == wanted))

    call gridloom_save(comm, "numbers.npy", split, from)
    call gridloom_file_header(comm, "numbers.npy", lengths, dtype)
    call gridloom_plan_layout(move, GRIDLOOM_OUTPUT, first)
    to = 0
    call gridloom_load(comm, "numbers.npy", first, to)
    EXPECT(all(lengths == n) .and. dtype == GRIDLOOM_INT32 .and. all(to == wanted))
  end subroutine

  subroutine halos()
    type(gridloom_plan) :: halo
    type(gridloom_layout) :: ring
    type(gridloom_options) :: options
    integer(c_int64_t) :: cells(0:2, 0:2)
    call gridloom_layout_split(comm, [ranks, 1], [ranks, 1], ring)
    call gridloom_layout_set_ghosts(ring, [1, 1], [1, 1])
    call gridloom_options_set(options, "periodic", [.true., .false.])
    call gridloom_options_set(options, "widths", [1, 0, 1, 1])
    call gridloom_plan_halo(comm, ring, GRIDLOOM_INT64, halo, options)
    cells = -1
    cells(1, 1) = rank
    call gridloom_update(halo, cells)
    EXPECT(all(cells(:, 1) == [before, rank, -1]) .and. all(cells(:, 0:2:2) == -1))
    call gridloom_accumulate(halo, cells)
    EXPECT(cells(1, 1) == 2*rank)
  end subroutine

  subroutine groups()
    type(gridloom_plan) :: points
    integer :: values(2, 3)
    integer, allocatable :: arrived(:, :)
    real(c_double) :: sums(2)
    call gridloom_plan_gather_scatter(comm, int([5, -5, 0], c_int64_t), points)
    call gridloom_gather_scatter_reserve(points, GRIDLOOM_INT32, 2)
    values = reshape([1, 2, 10, 20, 7, 8], [2, 3])
    call gridloom_apply(points, values, GRIDLOOM_ADD + GRIDLOOM_TRANSPOSED, components=2)
    EXPECT(all([values] == [11*ranks, 22*ranks, 10, 20, 7, 8]))
    EXPECT(gridloom_gather_scatter_len(points) == 3)
    EXPECT(all(gridloom_gather_scatter_flags(points) .eqv. [.false., .true., .false.]))
    EXPECT(maxval(gridloom_gather_scatter_multiplicity(points)) == 2*ranks)
    call gridloom_plan_from_lists(comm, 2, [gridloom_list(after, [2])], [gridloom_list(before, [1])], points)
    values(:, 1) = [100, rank]
    call gridloom_apply(points, values(:, 1), GRIDLOOM_ADD)
    EXPECT(all(values(:, 1) == [100 + before, rank]))
    call gridloom_route(comm, reshape([rank, 1, rank, 2], [2, 2]), [after, after], arrived)
    EXPECT(all([arrived] == [before, 1, before, 2]))
    sums = [1, 2]
    call gridloom_comm_sum(comm, sums)
    EXPECT(all(nint(sums) == [1, 2]*ranks))
  end subroutine

  subroutine refusals()
    type(gridloom_comm) :: alone
    type(gridloom_plan) :: plan
    type(gridloom_layout) :: layout
    call gridloom_plan_fft(comm, [4, merge(-4, 4, rank == 0)], GRIDLOOM_FLOAT64, plan, stat=stat)
    EXPECT(stat == GRIDLOOM_ERROR_ARGUMENT)
    call gridloom_layout_split(comm, n, [ranks], layout, stat)
    EXPECT(stat == GRIDLOOM_ERROR_ARGUMENT)
    call gridloom_comm_solo(alone)
    call gridloom_plan_gather_scatter(alone, int([1, 1], c_int64_t), plan)
    call gridloom_on_stream(plan, c_null_ptr, stat)
    EXPECT(stat == GRIDLOOM_ERROR_ARGUMENT)
    EXPECT(index(gridloom_error_message(), "CPU") > 0)
    call gridloom_destroy(plan)
    call gridloom_finish(plan, stat)
    EXPECT(stat == GRIDLOOM_ERROR_ARGUMENT)
    EXPECT(index(gridloom_error_message(), "null") > 0)
  end subroutine
end program
