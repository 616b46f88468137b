! Arrays whose elements do not follow each other: components, complex parts, rows and ghosted interiors.
#include "check.inc"
program sections
  use, intrinsic :: iso_c_binding
  use check
  use mpi_f08
  implicit none
  integer, parameter :: dp = c_double, n(3) = [8, 6, 4]
  ! This type's size is no multiple of a complex value's.
  type :: cell
    real(dp) :: a = 0, b = 100
    complex(dp) :: z = 0
    integer(c_int64_t) :: id = 0
  end type
  type(gridloom_comm) :: comm, alone
  integer :: rank, ranks, stat

  call MPI_Init()
  call gridloom_comm_from_mpi(MPI_COMM_WORLD, comm)
  call gridloom_comm_solo(alone)
  rank = gridloom_comm_rank(comm)
  ranks = gridloom_comm_size(comm)
  call components()
  call lists()
  call parts()
  call interiors()
  call ghosted_fft()
  call halos_and_files()
  call in_place()
  call copy_too_large()
  call MPI_Finalize()
  print "(a)", "done"

contains

  logical function same(values, wanted)
    real(dp), intent(in) :: values(:)
    integer, intent(in) :: wanted(:)
    same = all(abs(values - wanted) < 1e-12_dp)
  end function

  subroutine served_or_refused(values, before, after)
    real(dp), intent(in) :: values(:)
    integer, intent(in) :: before(:), after(:)
    EXPECT(same(values, merge(after, before, stat == GRIDLOOM_OK)))
    if (stat == GRIDLOOM_OK) return
    EXPECT(says("to(1) is a component or a complex part"))
  end subroutine

  subroutine components()
    type(gridloom_plan) :: sums
    type(cell), allocatable, target :: cells(:)
    type(cell) :: table(3, 2)
    real(dp), pointer :: view(:)
    real(dp), target :: matrix(3, 4)
    complex(dp), target :: z(4)
    type(gridloom_array) :: by_hand
    allocate (cells(4))
    cells%id = [1, 1, 2, 2]
    call gridloom_plan_gather_scatter(comm, cells%id, sums)
    cells%a = [1, 2, 3, 4]
    call gridloom_apply(sums, cells%a, GRIDLOOM_ADD)
    EXPECT(same(cells%a, ranks*[3, 3, 7, 7]) .and. same(cells%b, [100, 100, 100, 100]))
    cells%b = [1, 2, 3, 4]
    call gridloom_apply(sums, cells%b, GRIDLOOM_MAX)
    EXPECT(same(cells%a, ranks*[3, 3, 7, 7]) .and. same(cells%b, [2, 2, 4, 4]))
    view => cells%b
    call gridloom_apply(sums, view, GRIDLOOM_ADD)
    EXPECT(same(cells%a, ranks*[3, 3, 7, 7]) .and. same(cells%b, ranks*[4, 4, 8, 8]))
    cells%b = [1, 2, 3, 4]
    matrix = 1
    call gridloom_run(sums, GRIDLOOM_ADD, to=[gridloom_array(view(:)), gridloom_array(matrix(2, :))])
    EXPECT(same(cells%a, ranks*[3, 3, 7, 7]) .and. same(cells%b, ranks*[3, 3, 7, 7]))
    EXPECT(same([matrix], [spread([1, 2*ranks, 1], 2, 4)]))

    z = cmplx([1, 2, 3, 4], [10, 20, 30, 40], dp)
    view => z%im
    call gridloom_apply(sums, view, GRIDLOOM_MIN)
    call gridloom_apply(sums, z%re, GRIDLOOM_MAX)
    EXPECT(same(real(z), [2, 2, 4, 4]) .and. same(aimag(z), [10, 10, 30, 30]))
    table%z = reshape([1, 9, 2, 3, 9, 4], [3, 2])
    call gridloom_apply(sums, table(::2, :)%z, GRIDLOOM_ADD)
    EXPECT(same([real(table%z)], [3*ranks, 9, 3*ranks, 7*ranks, 9, 7*ranks]) .and. all(nint(table%b) == 100))
    matrix = 9
    matrix(2, :) = [1, 2, 3, 4]
    call gridloom_apply(sums, matrix(2, 4:1:-1), GRIDLOOM_MIN)
    EXPECT(same(matrix(2, :), [1, 1, 3, 3]) .and. all(nint(matrix(::2, :)) == 9))

    call gridloom_plan_gather_scatter(alone, cells(4:1:-1)%id, sums)
    ! Whether these are served depends on what the compiler passes. No other part may change.
    cells%a = [1, 2, 3, 4]
    cells%b = 100
    call gridloom_run(sums, GRIDLOOM_ADD, to=[gridloom_array(cells%a)], stat=stat)
    call served_or_refused(cells%a, [1, 2, 3, 4], [3, 3, 7, 7])
    EXPECT(same(cells%b, [100, 100, 100, 100]))
    cells%a = [1, 2, 3, 4]
    view => cells%a
    call gridloom_run(sums, GRIDLOOM_ADD, to=[gridloom_array(view)], stat=stat)
    call served_or_refused(cells%a, [1, 2, 3, 4], [3, 3, 7, 7])
    cells%a = [1, 2, 3, 4]
    call gridloom_run(sums, GRIDLOOM_ADD, to=[gridloom_array(cells(4:1:-1)%b)], stat=stat)
    call served_or_refused(cells%b, [100, 100, 100, 100], [200, 200, 200, 200])
    call gridloom_run(sums, GRIDLOOM_ADD, to=[gridloom_array(z%im)], stat=stat)
    call served_or_refused(aimag(z), [10, 10, 30, 30], [20, 20, 60, 60])
    EXPECT(same(cells%a, [1, 2, 3, 4]) .and. same(real(z), [2, 2, 4, 4]))

    call gridloom_start(sums, GRIDLOOM_ADD, to=[gridloom_array(view(:))], stat=stat)
    REFUSED("to(1) is not contiguous as the plan's layout is, and a start cannot copy it")
    call gridloom_run(sums, GRIDLOOM_ADD, to=[gridloom_array(view(:)), gridloom_array(view(:))], stat=stat)
    REFUSED("overlaps")
    by_hand = gridloom_array(matrix(1:2, :))
    by_hand%len = 4
    call gridloom_run(sums, GRIDLOOM_ADD, to=[by_hand], stat=stat)
    REFUSED("its len cannot be changed")
    EXPECT(same(cells%a, [1, 2, 3, 4]))
    matrix = reshape([1, 2, 3, 4], [3, 4], pad=[9])
    call gridloom_run(sums, GRIDLOOM_ADD, to=[gridloom_array(c_loc(matrix), 4_c_size_t, GRIDLOOM_FLOAT64)])
    EXPECT(same([matrix(:, :2)], [3, 3, 7, 7, 9, 9]))
  end subroutine

  subroutine lists()
    type(gridloom_plan) :: shift
    type(cell) :: cells(2, 2)
    integer :: table(2, 2), values(3), after, before
    real(dp), allocatable :: arrived(:, :)
    after = modulo(rank + 1, ranks)
    before = modulo(rank - 1, ranks)
    table = reshape([1, 2, 3, 1], [2, 2])
    call gridloom_plan_from_lists(comm, 3, [gridloom_list(after, table(1, :))], [gridloom_list(before, table(2, :))], shift)
    values = [1, 10, 100]
    call gridloom_apply(shift, values, GRIDLOOM_ADD)
    EXPECT(all(values == [101, 11, 100]))
    cells%b = reshape([rank, 1, rank, 2], [2, 2])
    table = reshape([after, rank, after, rank], [2, 2])
    call gridloom_route(comm, cells%b, table(1, :), arrived)
    EXPECT(all(shape(arrived) == 2) .and. same([arrived], [before, 1, before, 2]))
    call gridloom_route(comm, cells(:, 3:1)%b, table(1, 3:1), arrived)
    EXPECT(all(shape(arrived) == [2, 0]))
    call gridloom_comm_sum(comm, cells(2, :)%b)
    EXPECT(same(cells(2, :)%b, [ranks, 2*ranks]) .and. same(cells(1, :)%b, [rank, rank]) .and. all(nint(cells%a) == 0))
  end subroutine

  subroutine parts()
    type(gridloom_plan) :: move, records
    integer, allocatable :: source(:, :, :), wanted(:, :, :)
    complex(dp), allocatable :: from(:, :, :), to(:, :, :)
    type(cell) :: rows(2, 3), columns(3, 4)
    call gridloom_plan_transpose(comm, n, 1, 3, GRIDLOOM_FLOAT64, move)
    call number(gridloom_plan_box(move, GRIDLOOM_INPUT), source)
    call number(gridloom_plan_box(move, GRIDLOOM_OUTPUT), wanted)
    allocate (from, source=cmplx(source, -1, dp))
    allocate (to, source=cmplx(0*wanted, -2, dp))
    call gridloom_forward(move, from%re, to%re)
    EXPECT(all(nint(real(to)) == wanted) .and. all(nint(aimag(to)) == -2))
    call gridloom_backward(move, 2*to%re, from%re)
    EXPECT(all(nint(real(from)) == 2*source) .and. all(nint(aimag(from)) == -1))

    call gridloom_plan_transpose(alone, [2, 3], 1, 2, GRIDLOOM_RECORD(storage_size(rows)/8), records)
    rows%id = reshape([1, 2, 3, 4, 5, 6], [2, 3])
    call gridloom_forward(records, rows, columns(:, ::2))
    EXPECT(all([columns%id] == [1, 3, 5, 0, 0, 0, 2, 4, 6, 0, 0, 0]))
  end subroutine

  ! Two fields with one ghost on each side. A start cannot copy, so it shows that they are used in place.
  subroutine interiors()
    type(gridloom_layout) :: slabs, ghosted, others
    type(gridloom_options) :: options
    type(gridloom_plan) :: move
    integer, allocatable :: source(:, :, :), wanted(:, :, :)
    integer, allocatable, target, asynchronous :: p(:, :, :, :), wide(:, :, :, :), to(:, :, :, :)
    integer :: m
    call gridloom_layout_split(comm, n, [1, ranks, 1], slabs)
    call gridloom_layout_split(comm, n, [1, ranks, 1], ghosted)
    call gridloom_layout_set_ghosts(ghosted, [1, 1, 1], [1, 1, 1])
    call gridloom_layout_split(comm, n, [ranks, 1, 1], others)
    call number(gridloom_layout_box(slabs), source)
    call number(gridloom_layout_box(others), wanted)
    m = size(source, 2)
    allocate (p(0:9, 0:m + 1, 0:5, 2), wide(-1:10, -1:m + 2, -1:6, 2), source=-7)
    allocate (to(size(wanted, 1), 6, 4, 2), source=0)
    p(1:8, 1:m, 1:4, 1) = source
    p(1:8, 1:m, 1:4, 2) = 2*source
    call gridloom_options_set(options, "fields", 2)
    call gridloom_plan_redistribute(comm, ghosted, others, GRIDLOOM_INT32, move, options)
    call gridloom_start(move, GRIDLOOM_DO_FORWARD, [gridloom_array(p(1:8, 1:m, 1:4, :))], [gridloom_array(to)])
    call gridloom_finish(move)
    EXPECT(all(to(:, :, :, 1) == wanted) .and. all(to(:, :, :, 2) == 2*wanted))
    p = -7
    call gridloom_start(move, GRIDLOOM_DO_BACKWARD, [gridloom_array(to)], [gridloom_array(p(1:8, 1:m, 1:4, :))])
    call gridloom_finish(move)
    EXPECT(all(p(1:8, 1:m, 1:4, 2) == 2*source) .and. count(p /= -7) == 2*size(source))
    ! The array has other ghosts than the layout, and then the layout has none.
    call gridloom_backward(move, to, wide(1:8, 1:m, 1:4, :))
    EXPECT(all(wide(1:8, 1:m, 1:4, 2) == 2*source) .and. count(wide /= -7) == 2*size(source))
    call gridloom_backward(move, 3*to, wide(0:9, 0:m + 1, 0:5, :))
    EXPECT(all(wide(1:8, 1:m, 1:4, 1) == 3*source) .and. count(wide /= -7) == 2*size(source))
    call gridloom_plan_redistribute(comm, slabs, ghosted, GRIDLOOM_INT32, move)
    call gridloom_forward(move, wide(1:8, 1:m, 1:4, 1), p(1:8, 1:m, 1:4, 1))
    EXPECT(all(p(1:8, 1:m, 1:4, 1) == 3*source) .and. count(p /= -7) == 2*size(source))
    ! One interior on both sides, which a run in place would write the ghosts of.
    call gridloom_plan_redistribute(comm, ghosted, ghosted, GRIDLOOM_INT32, move)
    call gridloom_run(move, GRIDLOOM_DO_FORWARD, [gridloom_array(p(1:8, 1:m, 1:4, 1))], [gridloom_array(p(8:1:-1, 1:m, 1:4, 1))])
    EXPECT(all(p(8:1:-1, 1:m, 1:4, 1) == 3*source) .and. count(p /= -7) == 2*size(source))
  end subroutine

  ! An impulse at the origin has a spectrum of ones. Some ranks own no points.
  subroutine ghosted_fft()
    type(gridloom_layout) :: layout
    type(gridloom_options) :: options
    type(gridloom_plan) :: fft
    type(gridloom_box) :: out
    real(dp), allocatable :: p(:, :, :)
    complex(dp), allocatable :: spectrum(:, :, :)
    integer :: m, ghosts
    m = merge(4, 0, rank == 0)
    do ghosts = 0, 1
      call gridloom_layout_create(n, [1, 1, 1], [8, 6, m], layout)
      call gridloom_layout_set_ghosts(layout, [1, 1, 1]*ghosts, [1, 1, 1]*ghosts)
      call gridloom_options_set(options, "input", layout)
      call gridloom_plan_fft(comm, n, GRIDLOOM_FLOAT64, fft, options)
      out = gridloom_plan_box(fft, GRIDLOOM_OUTPUT)
      allocate (spectrum(out%lower(1):out%upper(1), out%lower(2):out%upper(2), out%lower(3):out%upper(3)))
      allocate (p(0:9, 0:7, 0:m + 1), source=-7.0_dp)
      p(1:8, 1:6, 1:m) = 0
      if (m > 0) p(1, 1, 1) = 1
      call gridloom_forward(fft, p(1:8, 1:6, 1:m), spectrum)
      EXPECT(all(abs(spectrum - 1) < 1e-13_dp))
      call gridloom_backward(fft, 2*spectrum, p(1:8, 1:6, 1:m))
      if (m > 0) p(1, 1, 1) = p(1, 1, 1) - 2
      EXPECT(all(abs(p(1:8, 1:6, 1:m)) < 1e-13_dp) .and. count(nint(p) == -7) == size(p) - 48*m)
      deallocate (p, spectrum)
    end do
  end subroutine

  subroutine halos_and_files()
    type(gridloom_layout) :: ring
    type(gridloom_options) :: options
    type(gridloom_plan) :: halo
    integer :: cells(2, 0:3), line(0:3), total
    total = 2*ranks
    call gridloom_layout_split(comm, [total], [ranks], ring)
    call gridloom_layout_set_ghosts(ring, [1], [1])
    call gridloom_options_set(options, "periodic", .true.)
    call gridloom_plan_halo(comm, ring, GRIDLOOM_INT32, halo, options)
    cells = -7
    cells(2, 1:2) = 2*rank + [0, 1]
    call gridloom_update(halo, cells(2, :))
    EXPECT(all(cells(2, :) == modulo(2*rank + [-1, 0, 1, 2], total)) .and. all(cells(1, :) == -7))
    call gridloom_accumulate(halo, cells(2, :))
    EXPECT(all(cells(2, :) == [0, 4*rank, 4*rank + 2, 0]) .and. all(cells(1, :) == -7))

    call gridloom_save(comm, "row.npy  ", ring, cells(2, 1:2))
    line = -7
    call gridloom_load(comm, "row.npy", ring, line(1:2))
    EXPECT(all(line == [-7, 4*rank, 4*rank + 2, -7]))
    call gridloom_save(comm, "row.npy", ring, cells(2, 3:0:-1))
    call gridloom_load(comm, "row.npy", ring, cells(1, :))
    EXPECT(all([cells] == [0, 0, 4*rank + 2, 4*rank, 4*rank, 4*rank + 2, 0, 0]))
  end subroutine

  ! Arrays at one address, which must not be copied apart or refused.
  subroutine in_place()
    type(gridloom_options) :: options
    type(gridloom_plan) :: plan
    real(dp), target :: u(6, 3, 2)
    complex(dp), pointer :: spectrum(:, :, :)
    integer, target :: matrix(2, 3)
    call gridloom_options_set(options, "pad_rows", .true.)
    call gridloom_options_set(options, "output", "input")
    call gridloom_plan_fft(alone, [4, 3, 2], GRIDLOOM_FLOAT64, plan, options)
    call c_f_pointer(c_loc(u), spectrum, [3, 3, 2])
    u = 0
    u(1, 1, 1) = 1
    call gridloom_forward(plan, u, spectrum)
    EXPECT(all(abs(spectrum - 1) < 1e-13_dp))
    call gridloom_backward(plan, spectrum, u(1:4, :, :))
    EXPECT(abs(u(1, 1, 1) - 1) < 1e-13_dp .and. abs(sum(abs(u(1:4, :, :))) - 1) < 1e-13_dp)
    ! Without pad_rows, these rows are not the plan's.
    call gridloom_plan_fft(alone, [4, 3, 2], GRIDLOOM_FLOAT64, plan)
    call gridloom_forward(plan, u, spectrum, stat)
    REFUSED("input has the extents [6, 3, 2], but must have [4, 3, 2]")
    call gridloom_plan_transpose(alone, [2, 3], 1, 2, GRIDLOOM_INT32, plan)
    matrix = reshape([1, 2, 3, 4, 5, 6], [2, 3])
    call gridloom_run(plan, GRIDLOOM_DO_FORWARD, [gridloom_array(matrix)], [gridloom_array(matrix)])
    EXPECT(all([matrix] == [1, 3, 5, 2, 4, 6]))
  end subroutine

  ! The first rank's layout has ghosts that no memory holds. This poisons the communicator.
  subroutine copy_too_large()
    type(gridloom_layout) :: source, whole
    type(gridloom_plan) :: move
    real(dp) :: rows(4, 2), gathered(2, 2*ranks)
    call gridloom_layout_split(comm, [2, 2*ranks], [1, ranks], source)
    if (rank == 0) call gridloom_layout_set_ghosts(source, [0, 0], [2**24, 2**24])
    call gridloom_layout_create([2, 2*ranks], [1, 1], [2, 2*ranks], whole)
    call gridloom_plan_redistribute(comm, source, whole, GRIDLOOM_FLOAT64, move)
    rows = 1
    call gridloom_forward(move, rows(::2, :), gathered, stat)
    EXPECT(stat == merge(GRIDLOOM_ERROR_RESOURCES, GRIDLOOM_ERROR_POISONED, rank == 0))
    EXPECT(says("bytes for a contiguous copy of input"))
  end subroutine
end program
