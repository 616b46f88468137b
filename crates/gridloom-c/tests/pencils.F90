! Pencils, allocation, a halo's sides and dot products, in Fortran's order of axes and numbering.
#include "check.inc"
program pencils_test
  use, intrinsic :: iso_c_binding
  use check
  use gridloom
  implicit none
  integer, parameter :: n(3) = [7, 5, 9]
  type(gridloom_comm) :: comm, alone
  integer :: rank, ranks, stat

  call gridloom_comm_world(comm)
  call gridloom_comm_solo(alone)
  rank = gridloom_comm_rank(comm)
  ranks = gridloom_comm_size(comm)
  call boxes()
  call transposes()
  call orders()
  call allocation()
  call sides()
  call dots()
  print "(a)", "done"

contains

  ! The first and the last index of one of two parts, of which the first or the last is the longer.
  function half(points, part, is_first_longer)
    integer, intent(in) :: points, part
    logical, intent(in) :: is_first_longer
    integer :: half(2), border
    border = (points + merge(1, 0, is_first_longer))/2
    half = merge([1, border], [border + 1, points], part == 0)
  end function

  ! On a grid of 2 by 2, rank 1 is in the first row and the second column.
  subroutine boxes()
    character(5), parameter :: remainders(2) = ["last ", "first"]
    integer, parameter :: split(2, 3) = reshape([2, 3, 1, 3, 1, 2], [2, 3])
    type(gridloom_plan) :: plan
    type(gridloom_options) :: options
    type(gridloom_box) :: box
    integer :: which, pencil, expected(2, 3)
    EXPECT(ranks == 4)
    do which = 1, 2
      call gridloom_options_set(options, "remainder", remainders(which))
      call gridloom_plan_pencils(comm, n, [2, 2], GRIDLOOM_FLOAT64, plan, options)
      do pencil = 1, 3
        expected(:, pencil) = [1, n(pencil)]
        expected(:, split(1, pencil)) = half(n(split(1, pencil)), rank/2, which == 2)
        expected(:, split(2, pencil)) = half(n(split(2, pencil)), mod(rank, 2), which == 2)
        box = gridloom_plan_box(plan, GRIDLOOM_X_PENCIL + pencil - 1)
        EXPECT(all(box%first == expected(1, :)) .and. all(box%last == expected(2, :)) .and. all(box%order == [1, 2, 3]))
      end do
      call gridloom_destroy(plan)
    end do
    call gridloom_plan_pencils(comm, n, [1, 0], GRIDLOOM_FLOAT64, plan)
    EXPECT(all(gridloom_transpose_grid(plan) == [1, ranks]))
    call gridloom_plan_pencils(comm, n, [3, 1], GRIDLOOM_FLOAT64, plan, stat=stat)
    REFUSED("grid [3, 1] does not fit the job's 4 ranks")
    call gridloom_plan_pencils(comm, n(:merge(2, 3, rank == 1)), [0, 0], GRIDLOOM_FLOAT64, plan, stat=stat)
    REFUSED("shape needs 3 entries")
  end subroutine

  subroutine transposes()
    type(gridloom_plan) :: plan
    integer, allocatable :: x(:, :, :), y(:, :, :), z(:, :, :)
    real(c_double), allocatable :: ux(:, :, :), uy(:, :, :), wide(:, :, :)
    complex(c_float_complex), allocatable, target, asynchronous :: cy(:, :, :), cz(:, :, :)
    call gridloom_plan_pencils(comm, n, [2, 2], GRIDLOOM_FLOAT64, plan)
    call number(gridloom_plan_box(plan, GRIDLOOM_X_PENCIL), x)
    call number(gridloom_plan_box(plan, GRIDLOOM_Y_PENCIL), y)
    call number(gridloom_plan_box(plan, GRIDLOOM_Z_PENCIL), z)
    call gridloom_allocate(plan, GRIDLOOM_X_PENCIL, ux, local=.true.)
    call gridloom_allocate(plan, GRIDLOOM_Y_PENCIL, uy)
    ux(:, :, :) = x
    call gridloom_transpose(plan, GRIDLOOM_X_TO_Y, ux, uy)
    EXPECT(all(nint(uy) == y))

    call gridloom_allocate(plan, GRIDLOOM_Y_PENCIL, cy)
    call gridloom_allocate(plan, GRIDLOOM_Z_PENCIL, cz)
    cy(:, :, :) = cmplx(-y, y, c_float_complex)
    call gridloom_start(plan, GRIDLOOM_Y_TO_Z, [gridloom_array(cy)], [gridloom_array(cz)])
    call gridloom_finish(plan)
    EXPECT(all(nint(aimag(cz)) == z) .and. all(nint(real(cz)) == -z))
    cy = 0
    call gridloom_transpose(plan, GRIDLOOM_Z_TO_Y, cz, cy)
    EXPECT(all(nint(aimag(cy)) == y))

    allocate (wide(0:size(x, 1) + 1, 0:size(x, 2) + 1, size(x, 3)), source=-1.0_c_double)
    call gridloom_transpose(plan, GRIDLOOM_Z_TO_X, real(z, c_double), wide(1:size(x, 1), 1:size(x, 2), :))
    EXPECT(all(nint(wide(1:size(x, 1), 1:size(x, 2), :)) == x) .and. count(wide < 0) == size(wide) - size(x))

    call gridloom_plan_pencils(alone, n, [0, 0], GRIDLOOM_FLOAT64, plan)
    call gridloom_allocate(plan, GRIDLOOM_X_PENCIL, ux)
    call gridloom_allocate(plan, GRIDLOOM_Y_PENCIL, cy)
    call gridloom_transpose(plan, GRIDLOOM_X_TO_Y, ux, uy, stat)
    REFUSED("to has the extents")
    call gridloom_transpose(plan, GRIDLOOM_X_TO_Y, ux, cy, stat)
    REFUSED("an array holds float64, but must hold complex64")
    call gridloom_transpose(plan, GRIDLOOM_ADD, ux, ux, stat)
    REFUSED("a plan of pencils cannot take that action")
  end subroutine

  subroutine orders()
    type(gridloom_plan) :: plan
    type(gridloom_options) :: options
    type(gridloom_box) :: box
    integer, allocatable :: x(:, :, :), z(:, :, :), moved(:, :, :)
    call gridloom_options_set(options, "output_order", [2, 1, 3])
    call gridloom_plan_fft(comm, n, GRIDLOOM_FLOAT64, plan, options)
    box = gridloom_plan_box(plan, GRIDLOOM_OUTPUT)
    EXPECT(all(box%order == [2, 1, 3]))
    call gridloom_plan_transpose(comm, n, 1, 3, GRIDLOOM_INT32, plan, options)
    box = gridloom_plan_box(plan, GRIDLOOM_OUTPUT)
    call number(gridloom_plan_box(plan, GRIDLOOM_INPUT), x)
    call number(box, z)
    call gridloom_allocate(plan, GRIDLOOM_OUTPUT, moved)
    call gridloom_forward(plan, x, moved)
    EXPECT(all(box%order == [2, 1, 3]) .and. all(lbound(moved) == box%lower) .and. all(moved == z))
  end subroutine

  subroutine allocation()
    type(gridloom_layout) :: layout
    type(gridloom_plan) :: plan
    real(c_float), allocatable :: u(:, :), fields(:, :, :), flat(:), too_many(:, :, :, :)
    integer(c_int64_t), allocatable :: ids(:)
    call gridloom_layout_create([9, 20], [3, 11], [6, 15], layout)
    call gridloom_layout_set_order(layout, [2, 1])
    call gridloom_layout_set_ghosts(layout, [1, 2], [0, 1])
    call gridloom_layout_set_row_padding(layout, 3)
    call gridloom_allocate(layout, u)
    EXPECT(all(lbound(u) == [9, 2]) .and. all(ubound(u) == [19, 6]))
    call gridloom_allocate(layout, u, local=.true.)
    EXPECT(all(lbound(u) == [-1, 0]) .and. all(ubound(u) == [9, 4]))
    call gridloom_allocate(layout, fields, fields=3)
    EXPECT(all(lbound(fields) == [9, 2, 1]) .and. all(ubound(fields) == [19, 6, 3]))
    call gridloom_allocate(layout, flat)
    EXPECT(lbound(flat, 1) == 1 .and. size(flat) == 55)
    call gridloom_allocate(layout, too_many, stat=stat)
    REFUSED("array has 4 dimensions, but needs 2 for the axes")
    call gridloom_allocate(layout, fields, fields=-1, stat=stat)
    REFUSED("fields cannot be negative")
    EXPECT(.not. allocated(too_many) .and. size(fields, 3) == 3)
    call gridloom_layout_create([2**30, 2**20], [1, 1], [2**30, 2**20], layout)
    call gridloom_allocate(layout, u, stat=stat)
    EXPECT(stat == GRIDLOOM_ERROR_RESOURCES .and. says("cannot allocate") .and. .not. allocated(u))
    call gridloom_allocate(plan, GRIDLOOM_INPUT, u, stat=stat)
    REFUSED("the plan is null")
    call gridloom_plan_gather_scatter(alone, [1_c_int64_t, 2_c_int64_t], plan)
    call gridloom_allocate(plan, GRIDLOOM_INPUT, ids)
    EXPECT(size(ids) == 2)
  end subroutine

  ! Each rank has one column of a periodic array with two rows.
  subroutine sides()
    type(gridloom_layout) :: layout
    type(gridloom_options) :: options
    type(gridloom_plan) :: halo
    integer, allocatable, target, asynchronous :: u(:, :)
    integer :: own, next
    own = 10*rank
    next = 10*mod(rank + 1, ranks)
    call gridloom_layout_split(comm, [2, ranks], [1, ranks], layout)
    call gridloom_layout_set_ghosts(layout, [1, 1], [1, 1])
    call gridloom_options_set(options, "periodic", .true.)
    call gridloom_plan_halo(comm, layout, GRIDLOOM_INT32, halo, options)
    call gridloom_allocate(layout, u, local=.true.)
    u(:, :) = -1
    u(1:2, 1) = own + [1, 2]
    call gridloom_update(halo, u, low=[.false., .false.])
    EXPECT(count(u == -1) == 10)
    call gridloom_update(halo, u, low=[.true., .false.], high=[.false., .true.])
    EXPECT(all([u] == [-1, -1, -1, -1, own + 2, own + 1, own + 2, -1, next + 2, next + 1, next + 2, -1]))
    call gridloom_start(halo, GRIDLOOM_DO_ACCUMULATE, to=[gridloom_array(u)], low=[.true., .false.])
    call gridloom_finish(halo)
    EXPECT(all(u(:, 1) == [0, own + 1, 2*(own + 2), -1]) .and. u(0, 2) == next + 2)

    call gridloom_layout_create([2, 1], [1, 1], [2, 1], layout)
    call gridloom_plan_halo(alone, layout, GRIDLOOM_INT32, halo)
    call gridloom_allocate(layout, u)
    call gridloom_update(halo, u, stat, low=[.true., .true.], high=[.true.])
    REFUSED("for each of the 2 axes")
    call gridloom_accumulate(halo, u, stat, high=[.true., .true., .true.])
    REFUSED("for each of the 2 axes")
  end subroutine

  ! All ranks have id 1 twice, and one entry of their own.
  subroutine dots()
    type(gridloom_plan) :: plan
    real(c_double) :: table(2, 3), product
    complex(c_double_complex) :: complex_product
    call gridloom_plan_gather_scatter(comm, int([1, 1, 0], c_int64_t), plan)
    table = reshape([1, 10, 2, 10, 3, 100], [2, 3])
    call gridloom_apply_dot(plan, table(1, :), GRIDLOOM_ADD, table(2, :), product)
    EXPECT(all(nint([table]) == [3*ranks, 10, 3*ranks, 10, 3, 100]) .and. nint(product) == 330*ranks)
    call gridloom_dot(plan, table, table, product, components=2)
    EXPECT(nint(product) == 9*ranks**2 + 100 + 10009*ranks)
    call gridloom_apply_dot(plan, table(2, :), GRIDLOOM_ADD, table(2, :), product)
    EXPECT(nint(product) == (20*ranks)**2 + 10000*ranks)
    call gridloom_dot(plan, [(0., 1.), (0., 1.), (2., 0.)], [(3., 0.), (3., 0.), (1., 0.)], complex_product)
    EXPECT(nint(real(complex_product)) == 2*ranks .and. nint(aimag(complex_product)) == -3)

    call gridloom_plan_gather_scatter(alone, int([1, 1, 0], c_int64_t), plan)
    call gridloom_dot(plan, table(1, :), real(table(2, :)), product, stat=stat)
    REFUSED("an array holds float32, but must hold float64")
    call gridloom_dot(plan, transpose(table), table, product, components=2, stat=stat)
    REFUSED("a has the extents [3, 2], but its 2 components must be the first")
  end subroutine
end program
