! Arrays with wrong extents are refused, and messages have Fortran's names, order of axes and numbering.
#include "check.inc"
program messages
  use, intrinsic :: iso_c_binding
  use check
  use mpi_f08
  implicit none
  integer, parameter :: dp = c_double, n(3) = [8, 6, 4]
  type(gridloom_comm) :: comm, alone
  type(gridloom_layout) :: layout, other
  type(gridloom_plan) :: plan
  integer :: rank, ranks, stat

  call MPI_Init()
  call gridloom_comm_from_mpi(MPI_COMM_WORLD, comm)
  call gridloom_comm_solo(alone)
  rank = gridloom_comm_rank(comm)
  ranks = gridloom_comm_size(comm)
  call extents()
  call layouts()
  call plans()
  call entries()
  call between_ranks()
  call scrambled_spectrum()
  call MPI_Finalize()
  print "(a)", "done"

contains

  subroutine extents()
    type(gridloom_options) :: options
    type(gridloom_box) :: box
    integer, allocatable, target :: from(:, :, :), wanted(:, :, :)
    integer, target :: by_axis(8, 6, 4), flat(192), columns(32, 6), both(4, 8, 6, 2), interleaved(2, 4, 8, 6)
    call gridloom_plan_transpose(alone, n, 1, 3, GRIDLOOM_INT32, plan)
    box = gridloom_plan_box(plan, GRIDLOOM_OUTPUT)
    EXPECT(all(box%order == [3, 1, 2]))
    call number(gridloom_plan_box(plan, GRIDLOOM_INPUT), from)
    call number(box, wanted)
    by_axis = -7
    call gridloom_forward(plan, from, by_axis, stat)
    REFUSED("output has the extents [8, 6, 4], but must have [4, 8, 6]: allocate it with the bounds (1:4, 1:8, 1:6), along the axes [3, 1, 2]")
    EXPECT(all(by_axis == -7))
    call gridloom_backward(plan, from, by_axis, stat)
    REFUSED("output has the extents [8, 6, 4]")
    call gridloom_start(plan, GRIDLOOM_DO_FORWARD, [gridloom_array(wanted)], [gridloom_array(flat)], stat=stat)
    REFUSED("from(1) has the extents [4, 8, 6], but must have [8, 6, 4]")
    call gridloom_forward(plan, from, flat(2:), stat)
    REFUSED("has 191 elements, but its layout (with the bounds (1:4, 1:8, 1:6)) has 192")
    call gridloom_run(plan, GRIDLOOM_DO_FORWARD, [gridloom_array(from), gridloom_array(from)], [gridloom_array(flat), gridloom_array(columns(:, 1))], stat=stat)
    REFUSED("field 2 of")
    call assumed_size(from, flat)
    call gridloom_forward(plan, [from], flat)
    call gridloom_forward(plan, from, columns)
    EXPECT(all(flat == [wanted]) .and. all([columns] == [wanted]))

    call gridloom_options_set(options, "fields", 2)
    call gridloom_plan_transpose(alone, n, 1, 3, GRIDLOOM_INT32, plan, options)
    call gridloom_forward(plan, reshape([from, 2*from], [192, 2]), both)
    EXPECT(all(both(:, :, :, 2) == 2*wanted))
    call gridloom_forward(plan, [from, from], interleaved, stat)
    REFUSED("must have [4, 8, 6] before those that count fields")

    call gridloom_layout_create(n, [1, 1, 1], n, layout)
    call gridloom_save(alone, "wrong.npy", layout, wanted, stat)
    REFUSED("array has the extents [4, 8, 6], but must have [8, 6, 4]")
    call gridloom_layout_set_ghosts(layout, [1, 0, 2], [1, 0, 0])
    call gridloom_layout_set_row_padding(layout, 3)
    call gridloom_plan_halo(alone, layout, GRIDLOOM_INT32, plan)
    call gridloom_update(plan, by_axis, stat)
    REFUSED("array has the extents [8, 6, 4], but must have [13, 6, 6]: allocate it with the bounds (0:12, 1:6, -1:4)")
    call gridloom_load(alone, "wrong.npy", layout, by_axis, stat)
    REFUSED("(0:12, 1:6, -1:4)")
    ! A box without rows has no padding either.
    call gridloom_layout_create(n, [1, 1, 1], [0, 6, 4], layout)
    call gridloom_layout_set_row_padding(layout, 3)
    call number(gridloom_layout_box(layout), from)
    EXPECT(size(from) == 0)
  end subroutine

  subroutine assumed_size(from, to)
    integer, intent(in) :: from(8, 6, *)
    integer, intent(inout) :: to(:)
    call gridloom_forward(plan, from, to, stat)
    REFUSED("input is of assumed size")
    call gridloom_forward(plan, from(:, :, 1:4), to)
  end subroutine

  subroutine layouts()
    integer :: owner
    call gridloom_layout_create(n, [2, 1, 3], [9, 6, 4], layout, stat)
    REFUSED("the box from first [2, 1, 3] to last [9, 6, 4] does not lie in shape [8, 6, 4]")
    call gridloom_layout_create(n, [0, 0, 0], n, layout, stat)
    REFUSED("first needs 3 entries, none of them below 1")
    call gridloom_layout_create(n, [5, 1, 1], [3, 6, 4], layout, stat)
    REFUSED("last needs 3 entries, none of them below first - 1")
    call gridloom_layout_split(alone, n, [2, 3, 1], layout, stat)
    REFUSED("grid [2, 3, 1] needs 6 ranks")
    call gridloom_layout_split(alone, n, [1, 1, 1], layout)
    call gridloom_layout_set_order(layout, [0, 2, 4], stat)
    REFUSED("order [0, 2, 4] must list")
    call gridloom_layout_set_ghosts(layout, [1, 2], [3, 4], stat)
    REFUSED("ghosts [(1, 3), (2, 4)] must")
    call gridloom_layout_owner(layout, [9, 0, 1], owner, stat)
    REFUSED("no owner of [9, 0, 1]")
  end subroutine

  subroutine plans()
    type(gridloom_options) :: options
    call gridloom_plan_fft(alone, [8, 6, 0], GRIDLOOM_FLOAT64, plan, stat=stat)
    REFUSED("the shape is [8, 6, 0]")
    call gridloom_options_set(options, "kinds", "dct1,fft,fft")
    call gridloom_plan_fft(alone, [1, 6, 4], GRIDLOOM_FLOAT64, plan, options, stat)
    REFUSED("axis 1 has one point")
    call gridloom_options_set(options, "padded", [8, 5, 6])
    call gridloom_plan_fft(alone, n, GRIDLOOM_FLOAT64, plan, options, stat)
    REFUSED("the padded shape [8, 5, 6] must be at least [8, 6, 4]")
    call gridloom_destroy(options)
    call gridloom_plan_transpose(alone, n, 1, 4, GRIDLOOM_INT32, plan, stat=stat)
    REFUSED("from axis 1 to axis 4 names an axis that shape [8, 6, 4]")
    call gridloom_layout_create(n, [1, 1, 1], [8, 6, 3], layout)
    call gridloom_plan_halo(alone, layout, GRIDLOOM_INT32, plan, stat=stat)
    REFUSED("no rank holds (1:8, 1:6, 4:4) of the array")
    call gridloom_options_set(options, "widths", [1, 2, 0, 0, 0, 0])
    call gridloom_plan_halo(alone, layout, GRIDLOOM_INT32, plan, options, stat)
    REFUSED("widths [(1, 2), (0, 0), (0, 0)] do not fit")
    call gridloom_layout_create([2, 3], [1, 1], [2, 3], other)
    call gridloom_plan_redistribute(alone, layout, other, GRIDLOOM_INT32, plan, stat=stat)
    REFUSED("the source has shape [8, 6, 4], but the target [2, 3]")
  end subroutine

  subroutine entries()
    integer :: values(4, 3)
    integer, allocatable :: arrived(:, :)
    values = 1
    call gridloom_plan_from_lists(alone, 4, [gridloom_list(0, [5])], [gridloom_list(0, [1])], plan, stat=stat)
    REFUSED("has index 5, but there are only 4")
    call gridloom_plan_from_lists(alone, 4, [gridloom_list(0, [0])], [gridloom_list(0, [1])], plan, stat=stat)
    REFUSED("has index 0,")
    call gridloom_route(alone, values, [0, 0, 1], arrived, stat)
    REFUSED("record 3 is for rank 1")
    call gridloom_route(alone, values, [0, -1, 0], arrived, stat)
    REFUSED("ranks(2) is -1")
    call gridloom_route(alone, values, [0, 0], arrived, stat)
    REFUSED("3 records need as many ranks, not 2")
    call gridloom_plan_gather_scatter(alone, int([1, 1, 2, 2], c_int64_t), plan)
    call gridloom_apply(plan, values, GRIDLOOM_ADD, 3, stat)
    REFUSED("values has the extents [4, 3], but its 3 components must be the first dimension")
    block
      real(c_double) :: middle(2, 3, 2)
      middle = 0
      call gridloom_apply(plan, middle, GRIDLOOM_ADD, 3, stat)
      REFUSED("values has the extents [2, 3, 2], but its 3 components must be the first dimension")
    end block
  end subroutine

  subroutine between_ranks()
    interface
      integer(c_int) function plan_in_c(comm, axes, shape, dtype, options, made) bind(c, name="gridloom_plan_fft")
        import
        type(c_ptr), value :: comm, options
        integer(c_size_t), value :: axes
        integer(c_size_t), intent(in) :: shape(*)
        integer(c_int), value :: dtype
        type(c_ptr), intent(out) :: made
      end function
    end interface
    type(gridloom_options) :: options
    integer :: values(2, 3)
    call gridloom_plan_fft(comm, [merge(8, 9, rank == 0), 6, 4], GRIDLOOM_FLOAT64, plan, stat=stat)
    REFUSED("shape is [9, 6, 4], but [8, 6, 4] on rank 0")
    call gridloom_options_set(options, "whole_axes", merge(1, 3, rank == 0))
    call gridloom_plan_fft(comm, n, GRIDLOOM_FLOAT64, plan, options, stat)
    REFUSED("whole_axes is [3], but [1] on rank 0")
    call gridloom_layout_create([2, 3], [1, 1], [2, 3], layout)
    call gridloom_plan_halo(comm, layout, GRIDLOOM_INT32, plan, stat=stat)
    REFUSED("ranks 0 and 1 both hold (1:2, 1:3)")
    values = 0
    call gridloom_layout_create([2, 3], [1, 1], [2, merge(3, 0, rank == 0)], layout)
    call gridloom_save(comm, "small.npy", layout, values(:, :merge(3, 0, rank == 0)))
    call gridloom_layout_create([6, 1], [1, 1], [6, 1], layout)
    call gridloom_load(comm, "small.npy", layout, values(:, :), stat)
    REFUSED("must have [6, 1]")
    call gridloom_layout_create([3, 3], [1, 1], [2, 3], layout)
    call gridloom_load(comm, "small.npy", layout, values, stat)
    REFUSED("has shape [2, 3], but the layout has [3, 3]")

    ! A call from C keeps C's terms, and ranks that call from different languages make one plan.
    stat = plan_in_c(alone%pointer, 3_c_size_t, int([0, 6, 8], c_size_t), GRIDLOOM_FLOAT64, c_null_ptr, plan%pointer)
    REFUSED("the shape is [0, 6, 8]")
    if (rank == 0) stat = plan_in_c(comm%pointer, 3_c_size_t, int([4, 6, 8], c_size_t), GRIDLOOM_FLOAT64, c_null_ptr, plan%pointer)
    if (rank > 0) call gridloom_plan_fft(comm, n, GRIDLOOM_FLOAT64, plan, stat=stat)
    EXPECT(stat == GRIDLOOM_OK)
  end subroutine

  ! One rank allocates its spectrum by axis, and all hear of it. This poisons the communicator.
  subroutine scrambled_spectrum()
    type(gridloom_box) :: in, out
    complex(dp), allocatable :: u(:, :, :), spectrum(:, :, :)
    call gridloom_plan_fft(comm, [8, 12, 10], GRIDLOOM_COMPLEX128, plan)
    in = gridloom_plan_box(plan, GRIDLOOM_INPUT)
    out = gridloom_plan_box(plan, GRIDLOOM_OUTPUT)
    EXPECT(any(out%order /= [1, 2, 3]))
    if (rank == 0) out%lower = out%first
    if (rank == 0) out%upper = out%last
    allocate (u(in%lower(1):in%upper(1), in%lower(2):in%upper(2), in%lower(3):in%upper(3)), source=(0.0_dp, 0.0_dp))
    allocate (spectrum(out%lower(1):out%upper(1), out%lower(2):out%upper(2), out%lower(3):out%upper(3)))
    call gridloom_forward(plan, u, spectrum, stat)
    EXPECT(stat == merge(GRIDLOOM_ERROR_ARGUMENT, GRIDLOOM_ERROR_POISONED, rank == 0))
    EXPECT(says("output has the extents") .and. says("allocate it with the bounds"))
  end subroutine
end program
