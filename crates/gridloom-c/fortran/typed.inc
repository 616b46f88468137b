! The calls that need the type ELEMENT, whose code is DTYPE. Each use makes a module NAME.
module NAME
  use gridloom_c
  implicit none
  private
  public :: gridloom_array, gridloom_allocate, gridloom_route

  !> Describes an array for gridloom_run or gridloom_start. The array must have the target attribute, and holds
  !> reals, complex numbers or integers with 4 or 8 bytes a part.
  interface gridloom_array
    module procedure describe_target
  end interface
  !> Allocates an array for a side of a plan, for a gather-scatter's entries, or for a layout. Its bounds are the
  !> box's `lower` and `upper`, so it has global indices. With `local`, the owned points count from 1 instead. `fields`
  !> is the extent of a further dimension. An array with one dimension for the points is flat, and counts from 1. The
  !> call frees an array that was allocated, sets no values, and does not communicate.
  interface gridloom_allocate
    module procedure allocate_for_plan, allocate_for_layout
  end interface
  !> Sends each column of `records` to the rank that `ranks` names for it, counted from 0. `arrived` is allocated
  !> with the columns that came to this rank, ordered by sender. The call is collective.
  interface gridloom_route
    module procedure route
  end interface

  ! c_loc cannot point at an allocatable itself.
  type :: arrivals
    ELEMENT, allocatable :: records(:, :)
  end type

contains

  ! Only a target fits the pointer argument. So the array is no temporary, and the compiler knows that later calls
  ! may change it.
  type(gridloom_array) function describe_target(array)
    ELEMENT, pointer, intent(in) :: array(..)
    describe_target = described_as(array, DTYPE, storage_size(array)/8)
  end function

  subroutine allocate_for_plan(plan, side, array, fields, local, stat)
    type(gridloom_plan), intent(in) :: plan
    integer, intent(in) :: side
    ELEMENT, allocatable, intent(inout) :: array(..)
    integer, intent(in), optional :: fields
    logical, intent(in), optional :: local
    integer, intent(out), optional :: stat
    call report(allocate_with_bounds(plan%pointer, side, c_null_ptr, array, fields, local), stat)
  end subroutine

  subroutine allocate_for_layout(layout, array, fields, local, stat)
    type(gridloom_layout), intent(in) :: layout
    ELEMENT, allocatable, intent(inout) :: array(..)
    integer, intent(in), optional :: fields
    logical, intent(in), optional :: local
    integer, intent(out), optional :: stat
    call report(allocate_with_bounds(c_null_ptr, layout=layout%pointer, array=array, fields=fields, local=local), stat)
  end subroutine

  integer(c_int) function allocate_with_bounds(plan, side, layout, array, fields, local) result(status)
    type(c_ptr), intent(in) :: plan, layout
    integer, intent(in), optional :: side, fields
    ELEMENT, allocatable, intent(inout) :: array(..)
    logical, intent(in), optional :: local
    integer(c_int64_t) :: l(15), u(15)
    integer :: failure
    integer(c_int) :: is_local
    integer(c_int), target :: room(2)
    is_local = 0
    if (present(local)) is_local = merge(1, 0, local)
    status = c_bounds(plan, address_of(side, room(1)), layout, address_of(fields, room(2)), &
                      is_local, int(rank(array), c_size_t), l, u)
    if (status /= GRIDLOOM_OK) return
    failure = 0
    select rank (array)
    rank (1)
      if (allocated(array)) deallocate (array)
      allocate (array(l(1):u(1)), stat=failure)
    rank (2)
      if (allocated(array)) deallocate (array)
      allocate (array(l(1):u(1), l(2):u(2)), stat=failure)
    rank (3)
      if (allocated(array)) deallocate (array)
      allocate (array(l(1):u(1), l(2):u(2), l(3):u(3)), stat=failure)
    rank (4)
      if (allocated(array)) deallocate (array)
      allocate (array(l(1):u(1), l(2):u(2), l(3):u(3), l(4):u(4)), stat=failure)
    rank (5)
      if (allocated(array)) deallocate (array)
      allocate (array(l(1):u(1), l(2):u(2), l(3):u(3), l(4):u(4), l(5):u(5)), stat=failure)
    rank (6)
      if (allocated(array)) deallocate (array)
      allocate (array(l(1):u(1), l(2):u(2), l(3):u(3), l(4):u(4), l(5):u(5), l(6):u(6)), stat=failure)
    rank (7)
      if (allocated(array)) deallocate (array)
      allocate (array(l(1):u(1), l(2):u(2), l(3):u(3), l(4):u(4), l(5):u(5), l(6):u(6), l(7):u(7)), stat=failure)
    rank (8)
      if (allocated(array)) deallocate (array)
      allocate (array(l(1):u(1), l(2):u(2), l(3):u(3), l(4):u(4), l(5):u(5), l(6):u(6), l(7):u(7), l(8):u(8)), &
                stat=failure)
    rank (9)
      if (allocated(array)) deallocate (array)
      allocate (array(l(1):u(1), l(2):u(2), l(3):u(3), l(4):u(4), l(5):u(5), l(6):u(6), l(7):u(7), l(8):u(8), &
                      l(9):u(9)), stat=failure)
    end select
    if (failure /= 0) status = c_out_of_memory(product(real(u(:rank(array)) - l(:rank(array)) + 1, c_double)))
  end function

  subroutine route(comm, records, ranks, arrived, stat)
    type(gridloom_comm), intent(in) :: comm
    ELEMENT, target, intent(in) :: records(:, :)
    integer, target, intent(in) :: ranks(:)
    ELEMENT, allocatable, intent(out) :: arrived(:, :)
    integer, intent(out), optional :: stat
    type(arrivals), target :: room
    integer(c_int) :: status
    ! The last bounds keep an array from 5 to 3 from looking like one of assumed size.
    status = c_route(comm%pointer, described(records(:, :size(records, 2))), size(records, 1, c_size_t), &
                     described(ranks(:size(ranks))), c_funloc(allocate_records), c_loc(room))
    if (status == GRIDLOOM_OK) call move_alloc(room%records, arrived)
    call report(status, stat)
  end subroutine

  ! The library calls this to allocate `arrived`, so that it can tell all ranks of a failure, for which this returns
  ! null.
  type(c_ptr) function allocate_records(context, rows, columns) bind(c, name="") result(first)
    type(c_ptr), value :: context
    integer(c_size_t), value :: rows, columns
    type(arrivals), pointer :: room
    integer :: failure
    call c_f_pointer(context, room)
    allocate (room%records(rows, columns), stat=failure)
    first = merge(context, c_null_ptr, failure == 0)
    if (failure == 0 .and. columns > 0) first = c_loc(room%records)
  end function
end module
#undef NAME
#undef ELEMENT
#undef DTYPE
