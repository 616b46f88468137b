! Communicators and layouts. The calls convert Fortran's axes and indices (fastest first, from 1) to C's.
module gridloom_layouts
  use gridloom_c
  implicit none
  private
  public :: gridloom_box, gridloom_comm_world, gridloom_comm_solo, gridloom_comm_from_mpi, gridloom_comm_rank, &
    gridloom_comm_size, gridloom_layout_create, gridloom_layout_split, gridloom_layout_set_order, &
    gridloom_layout_set_ghosts, gridloom_layout_set_row_padding, gridloom_layout_box, gridloom_layout_boxes, &
    gridloom_layout_coordinates, gridloom_layout_find_owners, gridloom_layout_owner, gridloom_file_header, &
    gridloom_destroy, reversed, box_of, c_box_of

  !> This type describes a layout in numbers. Allocate the rank's array with the bounds `lower` and `upper`.
  type :: gridloom_box
    !> The global array has these lengths, by axis.
    integer, allocatable :: shape(:)
    !> The rank's first owned point has this global index, by axis.
    integer, allocatable :: first(:)
    !> The rank's last owned point has this global index, by axis.
    integer, allocatable :: last(:)
    !> Dimension d of the rank's array runs along the axis order(d).
    integer, allocatable :: order(:)
    !> The rank's array has these lower bounds, by dimension, including ghosts.
    integer, allocatable :: lower(:)
    !> The rank's array has these upper bounds, by dimension, including ghosts and padding.
    integer, allocatable :: upper(:)
    !> The rank's array has this many elements, including ghosts and padding.
    integer(c_size_t) :: len = 0
  end type

  ! By the rules for bind(c), this is the type of that name in any MPI's mpi_f08.
  type, bind(c) :: MPI_Comm
    integer(c_int) :: MPI_VAL
  end type

  !> Makes a communicator from one of MPI's, which may be an integer of the module mpi or a type(MPI_Comm) of
  !> mpi_f08. The call is collective.
  interface gridloom_comm_from_mpi
    module procedure from_mpi, from_mpi_f08
  end interface

  interface
    integer(c_int) function c_destroy(object) bind(c, name="gridloom_destroy")
      import
      type(c_ptr), value :: object
    end function
    integer(c_int) function c_world(made) bind(c, name="gridloom_comm_world")
      import
      type(c_ptr), intent(out) :: made
    end function
    integer(c_int) function c_from_fortran(comm, made) bind(c, name="gridloom_comm_from_fortran")
      import
      integer(c_int), value :: comm
      type(c_ptr), intent(out) :: made
    end function
    integer(c_int) function c_rank(comm, rank) bind(c, name="gridloom_comm_rank")
      import
      type(c_ptr), value :: comm
      integer(c_size_t), intent(inout) :: rank
    end function
    integer(c_int) function c_layout_create(axes, shape, start, count, made) bind(c, name="gridloom_layout_create")
      import
      integer(c_size_t), value :: axes
      integer(c_size_t), intent(in) :: shape(*), start(*), count(*)
      type(c_ptr), intent(out) :: made
    end function
    integer(c_int) function c_split(comm, axes, shape, grid, made) bind(c, name="gridloom_layout_split")
      import
      type(c_ptr), value :: comm
      integer(c_size_t), value :: axes
      integer(c_size_t), intent(in) :: shape(*), grid(*)
      type(c_ptr), intent(out) :: made
    end function
    integer(c_int) function c_set_order(layout, axes, order) bind(c, name="gridloom_layout_set_order")
      import
      type(c_ptr), value :: layout
      integer(c_size_t), value :: axes
      integer(c_size_t), intent(in) :: order(*)
    end function
    integer(c_int) function c_set_ghosts(layout, axes, low, high) bind(c, name="gridloom_layout_set_ghosts")
      import
      type(c_ptr), value :: layout
      integer(c_size_t), value :: axes
      integer(c_size_t), intent(in) :: low(*), high(*)
    end function
    integer(c_int) function c_set_padding(layout, elements) bind(c, name="gridloom_layout_set_row_padding")
      import
      type(c_ptr), value :: layout
      integer(c_size_t), value :: elements
    end function
    integer(c_int) function c_layout_box(layout, box) bind(c, name="gridloom_layout_box")
      import
      type(c_ptr), value :: layout
      type(c_box), intent(out) :: box
    end function
    integer(c_int) function c_boxes(layout, len, starts, counts) bind(c, name="gridloom_layout_boxes")
      import
      type(c_ptr), value :: layout
      integer(c_size_t), value :: len
      integer(c_size_t), intent(inout) :: starts(*), counts(*)
    end function
    integer(c_int) function c_header(comm, path, axes, shape, dtype) bind(c, name="gridloom_file_header")
      import
      type(c_ptr), value :: comm
      character(kind=c_char), intent(in) :: path(*)
      integer(c_size_t), intent(inout) :: axes, shape(*)
      integer(c_int), intent(inout) :: dtype
    end function
    integer(c_int) function c_find_owners(comm, layout) bind(c, name="gridloom_layout_find_owners")
      import
      type(c_ptr), value :: comm, layout
    end function
    integer(c_int) function c_owner(layout, axes, index, periodic, rank) bind(c, name="gridloom_layout_periodic_owner")
      import
      type(c_ptr), value :: layout, periodic
      integer(c_size_t), value :: axes
      integer(c_ptrdiff_t), intent(in) :: index(*)
      integer(c_size_t), intent(inout) :: rank
    end function
    integer(c_int) function c_coordinates(layout, axis, length, offset, len, positions) &
      bind(c, name="gridloom_layout_coordinates")
      import
      type(c_ptr), value :: layout
      integer(c_size_t), value :: axis, len
      real(c_double), value :: length, offset
      real(c_double), intent(inout) :: positions(*)
    end function
  end interface
  procedure(c_world), bind(c, name="gridloom_comm_solo") :: c_solo
  procedure(c_rank), bind(c, name="gridloom_comm_size") :: c_size

contains

  ! Returns a list in C's order. A list of the wrong length becomes impossible values, which the library refuses on
  ! all ranks.
  pure function reversed(list, axes)
    integer, intent(in) :: list(:), axes
    integer(c_size_t) :: reversed(axes)
    reversed = -1
    if (size(list) == axes) reversed = list(axes:1:-1)
  end function

  !> Frees a handle of any kind, and leaves it null. The call does not communicate, and may follow MPI_Finalize.
  !> Destroying a plan between gridloom_start and gridloom_finish poisons its communicator.
  subroutine gridloom_destroy(object, stat)
    class(handle), intent(inout) :: object
    integer, intent(out), optional :: stat
    call report(c_destroy(object%pointer), stat)
    object%pointer = c_null_ptr
  end subroutine

  !> Makes a communicator of MPI's world under a launcher, and otherwise of this process alone. It starts MPI if the
  !> program has not. The call is collective.
  subroutine gridloom_comm_world(made, stat)
    type(gridloom_comm), intent(out) :: made
    integer, intent(out), optional :: stat
    call report(c_world(made%pointer), stat)
  end subroutine

  !> Makes a communicator of this process alone, even if the process is one of several ranks.
  subroutine gridloom_comm_solo(made, stat)
    type(gridloom_comm), intent(out) :: made
    integer, intent(out), optional :: stat
    call report(c_solo(made%pointer), stat)
  end subroutine

  !> Makes a communicator from an integer handle of the module mpi. The call is collective.
  subroutine from_mpi(comm, made, stat)
    integer, intent(in) :: comm
    type(gridloom_comm), intent(out) :: made
    integer, intent(out), optional :: stat
    call report(c_from_fortran(comm, made%pointer), stat)
  end subroutine

  !> Makes a communicator from a handle of the module mpi_f08. The call is collective.
  subroutine from_mpi_f08(comm, made, stat)
    type(MPI_Comm), intent(in) :: comm
    type(gridloom_comm), intent(out) :: made
    integer, intent(out), optional :: stat
    call from_mpi(comm%MPI_VAL, made, stat)
  end subroutine

  !> Returns this rank's number, counted from 0.
  integer function gridloom_comm_rank(comm)
    type(gridloom_comm), intent(in) :: comm
    integer(c_size_t) :: rank
    call report(c_rank(comm%pointer, rank))
    gridloom_comm_rank = int(rank)
  end function

  !> Returns the number of ranks in the communicator.
  integer function gridloom_comm_size(comm)
    type(gridloom_comm), intent(in) :: comm
    integer(c_size_t) :: ranks
    call report(c_size(comm%pointer, ranks))
    gridloom_comm_size = int(ranks)
  end function

  !> Makes the layout in which this rank owns the indices from `first` to `last` of a global array of `shape`. An
  !> empty box has last = first - 1 along an axis.
  subroutine gridloom_layout_create(shape, first, last, made, stat)
    integer, intent(in) :: shape(:), first(:), last(:)
    type(gridloom_layout), intent(out) :: made
    integer, intent(out), optional :: stat
    integer(c_size_t) :: start(size(shape))
    start = reversed(first, size(shape)) - 1
    call next_call_is_from_fortran()
    call report(c_layout_create(size(shape, kind=c_size_t), reversed(shape, size(shape)), start, &
                      reversed(last, size(shape)) - start, made%pointer), stat)
  end subroutine

  !> Makes this rank's layout when grid(a) ranks divide axis a of `shape` evenly. The call is collective.
  subroutine gridloom_layout_split(comm, shape, grid, made, stat)
    type(gridloom_comm), intent(in) :: comm
    integer, intent(in) :: shape(:), grid(:)
    type(gridloom_layout), intent(out) :: made
    integer, intent(out), optional :: stat
    call next_call_is_from_fortran()
    call report(c_split(comm%pointer, size(shape, kind=c_size_t), reversed(shape, size(shape)), &
                        reversed(grid, size(shape)), made%pointer), stat)
  end subroutine

  !> Sets the order in which a layout's axes lie in memory, from fastest to slowest.
  subroutine gridloom_layout_set_order(layout, order, stat)
    type(gridloom_layout), intent(in) :: layout
    integer, intent(in) :: order(:)
    integer, intent(out), optional :: stat
    call next_call_is_from_fortran()
    call report(c_set_order(layout%pointer, size(order, kind=c_size_t), size(order) - reversed(order, size(order))), stat)
  end subroutine

  !> Sets how many layers of ghosts lie below and above a layout's owned points along each axis.
  subroutine gridloom_layout_set_ghosts(layout, low, high, stat)
    type(gridloom_layout), intent(in) :: layout
    integer, intent(in) :: low(:), high(:)
    integer, intent(out), optional :: stat
    call next_call_is_from_fortran()
    call report(c_set_ghosts(layout%pointer, size(low, kind=c_size_t), reversed(low, size(low)), &
                             reversed(high, size(low))), stat)
  end subroutine

  !> Sets how many unused elements follow each line along a layout's fastest axis.
  subroutine gridloom_layout_set_row_padding(layout, elements, stat)
    type(gridloom_layout), intent(in) :: layout
    integer, intent(in) :: elements
    integer, intent(out), optional :: stat
    call next_call_is_from_fortran()
    call report(c_set_padding(layout%pointer, int(elements, c_size_t)), stat)
  end subroutine

  !> Returns a layout's shape, its owned indices and the bounds of its array.
  type(gridloom_box) function gridloom_layout_box(layout) result(box)
    type(gridloom_layout), intent(in) :: layout
    type(c_box) :: c
    call report(c_layout_box(layout%pointer, c))
    box = box_of(c)
  end function

  ! Converts C's description of a layout to Fortran's.
  type(gridloom_box) function box_of(c) result(box)
    type(c_box), intent(in) :: c
    integer(c_size_t) :: n, in_memory(c%axes), upper(c%axes)
    n = c%axes
    in_memory = c%order(n:1:-1) + 1
    upper = c%start(in_memory) + c%count(in_memory) + c%high_ghosts(in_memory)
    ! A box without rows has no padding.
    if (c%count(in_memory(1)) + c%low_ghosts(in_memory(1)) + c%high_ghosts(in_memory(1)) > 0) then
      upper(1) = upper(1) + c%row_padding
    end if
    box = gridloom_box(shape=narrowed(c%shape(n:1:-1)), first=narrowed(c%start(n:1:-1) + 1), &
                       last=narrowed(c%start(n:1:-1) + c%count(n:1:-1)), order=narrowed(n + 1 - in_memory), &
                       lower=narrowed(c%start(in_memory) + 1 - c%low_ghosts(in_memory)), upper=narrowed(upper), len=c%len)
  end function

  !> Gives the first and last owned indices of all `ranks`, in a column for each rank, numbered from 0. The layout
  !> must know them.
  subroutine gridloom_layout_boxes(layout, ranks, first, last, stat)
    type(gridloom_layout), intent(in) :: layout
    integer, intent(in) :: ranks
    integer, allocatable, intent(out) :: first(:, :), last(:, :)
    integer, intent(out), optional :: stat
    integer(c_size_t), allocatable :: starts(:, :), counts(:, :)
    type(c_box) :: c
    c = c_box_of(layout)
    allocate (starts(c%axes, ranks), counts(c%axes, ranks), source=0_c_size_t)
    call report(c_boxes(layout%pointer, size(starts, kind=c_size_t), starts, counts), stat)
    allocate (first(c%axes, 0:ranks - 1), last(c%axes, 0:ranks - 1))
    first(c%axes:1:-1, :) = int(starts + 1)
    last(c%axes:1:-1, :) = int(starts + counts)
  end subroutine

  !> Makes a layout know the boxes of all ranks, which may leave gaps but must not overlap. A layout from
  !> gridloom_layout_split, or one that a plan chose, knows them already. The call is collective.
  subroutine gridloom_layout_find_owners(comm, layout, stat)
    type(gridloom_comm), intent(in) :: comm
    type(gridloom_layout), intent(in) :: layout
    integer, intent(out), optional :: stat
    call next_call_is_from_fortran()
    call report(c_find_owners(comm%pointer, layout%pointer), stat)
  end subroutine

  !> Gives the rank that owns a global index, which wraps round along the `periodic` axes. The layout must know the
  !> boxes of all ranks.
  subroutine gridloom_layout_owner(layout, index, rank, stat, periodic)
    type(gridloom_layout), intent(in) :: layout
    integer, intent(in) :: index(:)
    integer, intent(out) :: rank
    integer, intent(out), optional :: stat
    logical, intent(in), optional :: periodic(:)
    logical(c_bool), target :: switches(size(index) + 1)
    type(c_ptr) :: address
    integer(c_size_t) :: found
    found = -1
    switches = .false.
    address = c_loc(switches)
    if (present(periodic)) then
      if (size(periodic) == size(index)) switches(:size(index)) = periodic(size(index):1:-1)
      if (size(periodic) /= size(index)) address = c_null_ptr
    end if
    call next_call_is_from_fortran()
    call report(c_owner(layout%pointer, size(index, kind=c_size_t), int(reversed(index, size(index)) - 1, c_ptrdiff_t), &
                        address, found), stat)
    rank = int(found)
  end subroutine

  !> Gives the position along `axis` of each point that this rank stores, ghosts included. In a domain of that
  !> `length`, point i of n lies at (i - 1 + offset) * length / n, and `offset` is 0 by default. The list is allocated
  !> with the points' global indices as its bounds.
  subroutine gridloom_layout_coordinates(layout, axis, length, positions, offset, stat)
    type(gridloom_layout), intent(in) :: layout
    integer, intent(in) :: axis
    real(c_double), intent(in) :: length
    real(c_double), allocatable, intent(out) :: positions(:)
    real(c_double), intent(in), optional :: offset
    integer, intent(out), optional :: stat
    type(c_box) :: c
    real(c_double) :: shift
    integer(c_size_t) :: a
    c = c_box_of(layout)
    a = c%axes + 1 - axis
    if (a < 1 .or. a > c%axes) then
      allocate (positions(0))
    else
      allocate (positions(c%start(a) + 1 - c%low_ghosts(a):c%start(a) + c%count(a) + c%high_ghosts(a)))
    end if
    shift = 0
    if (present(offset)) shift = offset
    call next_call_is_from_fortran()
    call report(c_coordinates(layout%pointer, a - 1, length, shift, size(positions, kind=c_size_t), positions), stat)
  end subroutine

  ! Returns C's description of a layout. A null layout gets no axes, and is left for the next call to refuse.
  type(c_box) function c_box_of(layout) result(c)
    type(gridloom_layout), intent(in) :: layout
    if (c_layout_box(layout%pointer, c) /= GRIDLOOM_OK) c%axes = 0
  end function

  !> Gives the shape of a .npy file, fastest axis first, and its dtype. The call is collective.
  subroutine gridloom_file_header(comm, path, shape, dtype, stat)
    type(gridloom_comm), intent(in) :: comm
    character(*), intent(in) :: path
    integer, allocatable, intent(out) :: shape(:)
    integer, intent(out) :: dtype
    integer, intent(out), optional :: stat
    integer(c_size_t) :: axes, lengths(8)
    axes = 0
    dtype = 0
    call next_call_is_from_fortran()
    call report(c_header(comm%pointer, trim(path)//c_null_char, axes, lengths, dtype), stat)
    shape = narrowed(lengths(axes:1:-1))
  end subroutine

  ! Converts sizes to default integers, and stops the program if one does not fit.
  function narrowed(lengths)
    integer(c_size_t), intent(in) :: lengths(:)
    integer :: narrowed(size(lengths))
    if (any(abs(lengths) > huge(0))) error stop "gridloom: an axis is too long for an integer"
    narrowed = int(lengths)
  end function
end module
