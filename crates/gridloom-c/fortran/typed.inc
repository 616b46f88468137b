! The calls that need the type ELEMENT, whose code is DTYPE. Each use makes a module NAME.
module NAME
  use gridloom_c
  implicit none
  private
  public :: gridloom_array, gridloom_route

  !> Describes an array for gridloom_run or gridloom_start. The array must have the target attribute, and holds
  !> reals, complex numbers or integers with 4 or 8 bytes a part.
  interface gridloom_array
    module procedure describe_target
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
