! Reductions, broadcasts, gathers, owners and sums over shells, in Fortran's order of axes and numbering.
#include "check.inc"
program collectives_test
  use, intrinsic :: iso_c_binding
  use check
  use gridloom
  implicit none
  type(gridloom_comm) :: comm
  integer :: rank, ranks, stat

  call gridloom_comm_world(comm)
  rank = gridloom_comm_rank(comm)
  ranks = gridloom_comm_size(comm)
  call numbers()
  call columns()
  call shells()
  print "(a)", "done"

contains

  subroutine numbers()
    real(c_float) :: speed
    integer(c_int64_t) :: counts(3)
    complex(c_double_complex) :: z
    character(5) :: name
    logical :: is_last
    speed = real(rank, c_float)
    call gridloom_comm_max(comm, speed)
    counts = 2_c_int64_t**55 + 1
    call gridloom_comm_sum(comm, counts(1:3:2))
    EXPECT(nint(speed) == ranks - 1 .and. all(counts == [ranks, 1, ranks]*(2_c_int64_t**55 + 1)))
    name = merge("first", "other", rank == 0)
    is_last = rank == ranks - 1
    call gridloom_comm_broadcast(comm, name, 0)
    call gridloom_comm_broadcast(comm, is_last, ranks - 1)
    EXPECT(name == "first" .and. is_last)
    z = 1
    call gridloom_comm_min(comm, z, stat)
    REFUSED("complex128 cannot be combined by min")
    call gridloom_comm_broadcast(comm, z, -1, stat)
    REFUSED("root is -1")
  end subroutine

  ! Rank r has the plane k = ranks - r, with ghosts along i.
  subroutine columns()
    type(gridloom_layout) :: layout
    real(c_double), allocatable :: x(:)
    integer, allocatable :: u(:, :, :), plane(:, :)
    integer :: whole(3, 2, ranks), turned(2, 3, ranks), i, owner
    call gridloom_layout_create([3, 2, ranks], [1, 1, ranks - rank], [3, 2, ranks - rank], layout)
    call gridloom_layout_set_ghosts(layout, [1, 0, 0], [2, 0, 0])
    call gridloom_layout_coordinates(layout, 1, 6d0, x, offset=0.5d0)
    EXPECT(lbound(x, 1) == 0 .and. all(nint(x) == [-1, 1, 3, 5, 7, 9]))
    call gridloom_layout_coordinates(layout, 4, 6d0, x, stat=stat)
    REFUSED("no axis 4")
    call gridloom_layout_find_owners(comm, layout)
    call gridloom_layout_owner(layout, [1, 2, 0], owner, periodic=[.false., .false., .true.])
    EXPECT(owner == 0)

    whole = reshape([(i, i=1, size(whole))], shape(whole))
    call gridloom_allocate(layout, u)
    u = -1
    call gridloom_layout_scatter(comm, layout, whole, u, ranks - 1)
    EXPECT(all(u(1:3, :, ranks - rank) == whole(:, :, ranks - rank)) .and. count(u == -1) == 6)
    allocate (plane(3, merge(ranks, 0, rank == 0)))
    call gridloom_layout_gather(comm, layout, u(1:3, :, :), plane, 0, first=[1, 2, 1])
    if (rank == 0) then
      EXPECT(all(plane == whole(:, 2, :)))
    end if
    call gridloom_layout_gather(comm, layout, u, turned, 0, stat=stat)
    REFUSED("whole has the extents [2, 3, ")
    call gridloom_layout_gather(comm, layout, u, whole, 0, last=[4, 2, ranks], stat=stat)
    REFUSED("a box within the shape")
  end subroutine

  ! In a box that is 2 pi by pi, cos(x) has the wavenumber 1 and 3 cos(4 y) the wavenumber 4.
  subroutine shells()
    real(c_double), parameter :: lengths(2) = [2, 1]*acos(-1d0)
    type(gridloom_plan) :: fft
    type(gridloom_options) :: options
    type(gridloom_layout) :: layout
    real(c_double), allocatable :: u(:, :), x(:), y(:), sums(:)
    complex(c_double_complex), allocatable :: spectrum(:, :)
    integer :: j
    call gridloom_options_set(options, "norm", "forward")
    call gridloom_plan_fft(comm, [8, 6], GRIDLOOM_FLOAT64, fft, options)
    call gridloom_plan_layout(fft, GRIDLOOM_INPUT, layout)
    call gridloom_layout_coordinates(layout, 1, lengths(1), x)
    call gridloom_layout_coordinates(layout, 2, lengths(2), y)
    call gridloom_allocate(fft, GRIDLOOM_INPUT, u)
    call gridloom_allocate(fft, GRIDLOOM_OUTPUT, spectrum)
    do j = lbound(u, 2), ubound(u, 2)
      u(:, j) = cos(x) + 3*cos(4*y(j))
    end do
    call gridloom_forward(fft, u, spectrum)
    call gridloom_fft_shell_sums(fft, spectrum, sums, lengths=lengths, width=1d0)
    EXPECT(ubound(sums, 1) == 7 .and. all(abs(sums - [0, 1, 0, 0, 9, 0, 0, 0]/2d0) < 1d-13))
    call gridloom_fft_shell_sums(fft, spectrum, sums, other=-2*spectrum)
    EXPECT(abs(sums(2) + 9) < 1d-13)
    call gridloom_fft_shell_sums(fft, spectrum, sums, width=merge(-1d0, 1d0, rank == 0), stat=stat)
    REFUSED("width must be a positive number")
  end subroutine
end program
