! The constants, handles and helpers that the other modules share, and the general run. Programs use the module
! gridloom.
module gridloom_c
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: error_unit
  implicit none

  !> The call has succeeded.
  integer, parameter :: GRIDLOOM_OK = 0
  !> An argument or a GRIDLOOM_* variable is wrong, or differs between ranks.
  integer, parameter :: GRIDLOOM_ERROR_ARGUMENT = 1
  !> A file cannot be read or written.
  integer, parameter :: GRIDLOOM_ERROR_FILE = 2
  !> The system lacks memory, threads or another resource.
  integer, parameter :: GRIDLOOM_ERROR_RESOURCES = 3
  !> MPI cannot be loaded, or an MPI call has failed.
  integer, parameter :: GRIDLOOM_ERROR_MPI = 4
  !> A rank has failed in the middle of shared work, and the communicator is unusable.
  integer, parameter :: GRIDLOOM_ERROR_POISONED = 5
  !> CUDA cannot be loaded, or a CUDA call has failed.
  integer, parameter :: GRIDLOOM_ERROR_CUDA = 6
  !> gridloom has met a fault of its own, which is worth reporting.
  integer, parameter :: GRIDLOOM_ERROR_INTERNAL = 7

  !> This dtype says that the elements are real(real32).
  integer, parameter :: GRIDLOOM_FLOAT32 = 1
  !> This dtype says that the elements are real(real64).
  integer, parameter :: GRIDLOOM_FLOAT64 = 2
  !> This dtype says that the elements are complex(real32).
  integer, parameter :: GRIDLOOM_COMPLEX64 = 3
  !> This dtype says that the elements are complex(real64).
  integer, parameter :: GRIDLOOM_COMPLEX128 = 4
  !> This dtype says that the elements are integer(int32).
  integer, parameter :: GRIDLOOM_INT32 = 5
  !> This dtype says that the elements are integer(int64).
  integer, parameter :: GRIDLOOM_INT64 = 6

  !> This action makes an FFT transform fields into spectra, or a redistribution move its source to its target.
  integer, parameter :: GRIDLOOM_DO_FORWARD = 1
  !> This action makes an FFT transform spectra into fields, or a redistribution move its target to its source.
  integer, parameter :: GRIDLOOM_DO_BACKWARD = 2
  !> This action makes a halo fill each ghost with its owner's value.
  integer, parameter :: GRIDLOOM_DO_UPDATE = 3
  !> This action makes a halo add each ghost to its owner's value, and zero the ghost.
  integer, parameter :: GRIDLOOM_DO_ACCUMULATE = 4
  !> This action makes a gather-scatter give each entry the sum over its id.
  integer, parameter :: GRIDLOOM_ADD = 5
  !> This action makes a gather-scatter give each entry the product over its id.
  integer, parameter :: GRIDLOOM_MUL = 6
  !> This action makes a gather-scatter give each entry the minimum over its id.
  integer, parameter :: GRIDLOOM_MIN = 7
  !> This action makes a gather-scatter give each entry the maximum over its id.
  integer, parameter :: GRIDLOOM_MAX = 8
  !> This action makes a plan of pencils move an array from the x pencil to the y pencil.
  integer, parameter :: GRIDLOOM_X_TO_Y = 9
  !> This action makes a plan of pencils move an array from the y pencil to the x pencil.
  integer, parameter :: GRIDLOOM_Y_TO_X = 10
  !> This action makes a plan of pencils move an array from the y pencil to the z pencil.
  integer, parameter :: GRIDLOOM_Y_TO_Z = 11
  !> This action makes a plan of pencils move an array from the z pencil to the y pencil.
  integer, parameter :: GRIDLOOM_Z_TO_Y = 12
  !> This action makes a plan of pencils move an array from the x pencil to the z pencil.
  integer, parameter :: GRIDLOOM_X_TO_Z = 13
  !> This action makes a plan of pencils move an array from the z pencil to the x pencil.
  integer, parameter :: GRIDLOOM_Z_TO_X = 14
  !> Adding this to a gather-scatter's action makes flagged entries contribute without getting the result.
  integer, parameter :: GRIDLOOM_TRANSPOSED = 256

  !> This side of a plan is an FFT's field, a redistribution's source, the x pencil or a halo's array.
  integer, parameter :: GRIDLOOM_INPUT = 0
  !> This side of a plan is an FFT's spectrum, a redistribution's target, the z pencil or a halo's array.
  integer, parameter :: GRIDLOOM_OUTPUT = 1
  !> This side of a plan of pencils holds the first axis whole. The grid's rows divide y, and its columns z.
  integer, parameter :: GRIDLOOM_X_PENCIL = 2
  !> This side of a plan of pencils holds the second axis whole. The grid's rows divide x, and its columns z.
  integer, parameter :: GRIDLOOM_Y_PENCIL = 3
  !> This side of a plan of pencils holds the third axis whole. The grid's rows divide x, and its columns y.
  integer, parameter :: GRIDLOOM_Z_PENCIL = 4

  !> A map in this space takes fields, and its subroutine gets blocks of the FFT's spectrum.
  integer, parameter :: GRIDLOOM_SPECTRAL = 0
  !> A map in this space takes spectra, and its subroutine gets blocks of the FFT's field.
  integer, parameter :: GRIDLOOM_PHYSICAL = 1

  ! The form of a run, which decides the arrays' names in messages.
  integer(c_int), parameter :: RUN_ON_ONE_ARRAY = 0, RUN_ON_LISTS = 1, START_ON_LISTS = 2
  ! The rank of a gridloom_array whose address is unknown.
  integer(c_int), parameter :: UNLOCATED = -2

  type :: handle
    type(c_ptr) :: pointer = c_null_ptr
  end type
  !> A communicator is a group of ranks that work together.
  type, extends(handle) :: gridloom_comm
  end type
  !> A layout says which box of a global array this rank owns, and how that box lies in memory.
  type, extends(handle) :: gridloom_layout
  end type
  !> A set of options holds named values for making plans. The first gridloom_options_set creates it.
  type, extends(handle) :: gridloom_options
  end type
  !> A workspace is staging memory that several plans share.
  type, extends(handle) :: gridloom_workspace
  end type
  !> A plan is an operation that is prepared once and run many times, by one thread at a time.
  type, extends(handle) :: gridloom_plan
  end type

  !> This type describes an array for gridloom_run and gridloom_start. The function gridloom_array(a) makes one from
  !> a Fortran array. For a contiguous array on a GPU, or one of records, set the three components yourself.
  type, bind(c) :: gridloom_array
    !> The first element is at this address.
    type(c_ptr) :: data = c_null_ptr
    !> The array has this many elements.
    integer(c_size_t) :: len = 0
    !> The elements have this dtype, such as GRIDLOOM_FLOAT64. With 0, they are whatever the plan takes.
    integer(c_int) :: dtype = 0
    ! The strides are in bytes. A rank of 0 means that the elements are contiguous.
    integer(c_int), private :: rank = 0
    integer(c_size_t), private :: extents(15) = 0
    integer(c_ptrdiff_t), private :: strides(15) = 0
  end type

  !> This type describes the box that a map's subroutine gets. The point with the global indices i is element
  !> 1 + sum((i - first)*strides) of each field. Entries beyond the axes are 1.
  type, bind(c) :: gridloom_block
    !> The global array has this many axes.
    integer(c_int) :: axes
    !> The block's first point has these global indices.
    integer(c_int) :: first(8)
    !> The block's last point has these global indices.
    integer(c_int) :: last(8)
    !> The axes lie in memory in this order, from fastest to slowest.
    integer(c_int) :: order(8)
    !> Neighbours along each axis lie this many elements apart.
    integer(c_size_t) :: strides(8)
    !> The block has this many points, which lie without gaps.
    integer(c_size_t) :: len
    !> Each field begins this many elements after the one before.
    integer(c_size_t) :: field_stride
    !> On a GPU, the fields lie in device memory, and the subroutine queues its kernels in this CUDA stream.
    type(c_ptr) :: stream
  end type

  ! C's gridloom_term.
  type, bind(c) :: c_term
    integer(c_size_t) :: output
    real(c_double) :: coefficient
    integer(c_size_t) :: first, second
  end type

  ! C's gridloom_box.
  type, bind(c) :: c_box
    integer(c_size_t) :: axes = 0, len, row_padding
    integer(c_size_t), dimension(8) :: shape, start, count, order, strides, low_ghosts, high_ghosts
    integer(c_size_t) :: reserved(16)
  end type

  ! C's gridloom_list.
  type, bind(c) :: c_list
    integer(c_size_t) :: peer, len
    type(c_ptr) :: indices
  end type

  interface
    type(c_ptr) function c_error_message() bind(c, name="gridloom_error_message")
      import
    end function
    integer(c_size_t) function strlen(text) bind(c)
      import
      type(c_ptr), value :: text
    end function
    ! Gives the messages of the library's next call Fortran's order of axes, numbering and names.
    subroutine next_call_is_from_fortran() bind(c, name="gridloom_next_call_for_fortran")
    end subroutine
    integer(c_int) function c_run(plan, form, action, components, axes, sides, from_count, from, to_count, to) &
      bind(c, name="gridloom_run_for_fortran")
      import
      type(c_ptr), value :: plan, sides
      integer(c_int), value :: form, action, components
      integer(c_size_t), value :: axes, from_count, to_count
      type(gridloom_array), intent(in) :: from(*), to(*)
    end function
    integer(c_int) function c_route(comm, records, rows, ranks, allocate_records, context) &
      bind(c, name="gridloom_route_for_fortran")
      import
      type(c_ptr), value :: comm, context
      type(gridloom_array), intent(in) :: records, ranks
      integer(c_size_t), value :: rows
      type(c_funptr), value :: allocate_records
    end function
    integer(c_int) function c_bounds(plan, side, layout, fields, is_local, dimensions, lower, upper) &
      bind(c, name="gridloom_bounds_for_fortran")
      import
      type(c_ptr), value :: plan, side, layout, fields
      integer(c_int), value :: is_local
      integer(c_size_t), value :: dimensions
      integer(c_int64_t), intent(inout) :: lower(*), upper(*)
    end function
    integer(c_int) function c_out_of_memory(elements) bind(c, name="gridloom_out_of_memory_for_fortran")
      import
      real(c_double), value :: elements
    end function
    subroutine read_descriptor(array, section) bind(c, name="gridloom_read_descriptor")
      import
      type(*), target, intent(in) :: array(..)
      type(gridloom_array), intent(inout) :: section
    end subroutine
  end interface
  procedure(c_error_message), bind(c, name="gridloom_version") :: c_version

contains

  ! Copies a C string.
  function text_at(first) result(text)
    type(c_ptr), intent(in) :: first
    character(:), allocatable :: text
    character(kind=c_char), pointer :: letters(:)
    call c_f_pointer(first, letters, [strlen(first)])
    allocate (character(size(letters)) :: text)
    text = transfer(letters, text)
  end function

  !> Returns the cause of this thread's last failure.
  function gridloom_error_message() result(message)
    character(:), allocatable :: message
    message = text_at(c_error_message())
  end function

  !> Returns the library's version, such as "0.1.0".
  function gridloom_version() result(version)
    character(:), allocatable :: version
    version = text_at(c_version())
  end function

  !> Returns the dtype of any other element of this size, which redistributions and halo updates move as bytes.
  pure integer function GRIDLOOM_RECORD(bytes)
    integer, intent(in) :: bytes
    GRIDLOOM_RECORD = 256 + bytes
  end function

  ! Stores a status in stat. Without stat, a failure ends the program.
  subroutine report(status, stat)
    integer(c_int), intent(in) :: status
    integer, intent(out), optional :: stat
    if (present(stat)) then
      stat = status
    else if (status /= GRIDLOOM_OK) then
      write (error_unit, "(2a)") "gridloom: ", gridloom_error_message()
      error stop 1
    end if
  end subroutine

  ! Reads an array's address, dtype, extents and strides from its descriptor.
  type(gridloom_array) function described(array)
    type(*), target, intent(in) :: array(..)
    call read_descriptor(array, described)
  end function

  ! Describes the target of a pointer argument, whose elements should have this dtype and size. For cells%b or z%im,
  ! gfortran 12 gives the address and the type of cells or z instead, so such an array is marked UNLOCATED.
  type(gridloom_array) function described_as(array, dtype, bytes) result(section)
    type(*), target, intent(in) :: array(..)
    integer, intent(in) :: dtype, bytes
    section = described(array)
    if (section%len > 0 .and. all(section%dtype /= [dtype, GRIDLOOM_RECORD(bytes)])) then
      section%data = c_null_ptr
      section%rank = UNLOCATED
    end if
    section%dtype = dtype
  end function

  !> Runs an action such as GRIDLOOM_DO_FORWARD, reading the arrays `from` and writing the arrays `to`, as in
  !> `to=[gridloom_array(u), gridloom_array(v)]`. Halos and gather-scatters work in `to` alone. `components` is the
  !> number of values at each entry of a gather-scatter, by default 1. `low` and `high` choose a halo's sides, as in
  !> gridloom_update. The call is collective.
  subroutine gridloom_run(plan, action, from, to, components, stat, low, high)
    type(gridloom_plan), intent(in) :: plan
    integer, intent(in) :: action
    type(gridloom_array), intent(in), optional :: from(:)
    type(gridloom_array), intent(in) :: to(:)
    integer, intent(in), optional :: components
    integer, intent(out), optional :: stat
    logical, intent(in), optional :: low(:), high(:)
    call report(run_as(RUN_ON_LISTS, plan, action, from, to, components, low, high), stat)
  end subroutine

  !> Begins a run of any plan without waiting for it, with the arguments of gridloom_run. Declare the arrays
  !> `asynchronous`. Until gridloom_finish, the program must neither write them nor read what the run writes. A
  !> section that would need a contiguous copy is refused. The call is collective.
  subroutine gridloom_start(plan, action, from, to, components, stat, low, high)
    type(gridloom_plan), intent(in) :: plan
    integer, intent(in) :: action
    type(gridloom_array), intent(in), optional :: from(:)
    type(gridloom_array), intent(in) :: to(:)
    integer, intent(in), optional :: components
    integer, intent(out), optional :: stat
    logical, intent(in), optional :: low(:), high(:)
    call report(run_as(START_ON_LISTS, plan, action, from, to, components, low, high), stat)
  end subroutine

  integer(c_int) function run_as(form, plan, action, from, to, components, low, high)
    integer(c_int), intent(in) :: form
    type(gridloom_plan), intent(in) :: plan
    integer, intent(in) :: action
    type(gridloom_array), intent(in), optional :: from(:)
    type(gridloom_array), intent(in) :: to(:)
    integer, intent(in), optional :: components
    logical, intent(in), optional :: low(:), high(:)
    integer(c_int), target :: sides(2, 8)
    type(c_ptr) :: chosen
    integer(c_size_t) :: axes
    axes = 0
    chosen = c_null_ptr
    if (present(low) .or. present(high)) then
      call list_sides(low, high, axes, sides)
      chosen = c_loc(sides)
    end if
    if (present(from)) then
      run_as = c_run(plan%pointer, form, action, or_one(components), axes, chosen, size(from, kind=c_size_t), from, &
                     size(to, kind=c_size_t), to)
    else
      run_as = c_run(plan%pointer, form, action, or_one(components), axes, chosen, 0_c_size_t, to, &
                     size(to, kind=c_size_t), to)
    end if
  end function

  ! Lists a halo's sides in C's order of axes. Lists that fit no array give no axes, which the library refuses.
  subroutine list_sides(low, high, axes, sides)
    logical, intent(in), optional :: low(:), high(:)
    integer(c_size_t), intent(inout) :: axes
    integer(c_int), intent(out) :: sides(:, :)
    if (present(high)) axes = size(high)
    if (present(low)) axes = merge(size(low), 0, size(low) == axes .or. .not. present(high))
    if (axes > size(sides, 2)) axes = 0
    sides = 0
    if (present(low)) sides(1, axes:1:-1) = merge(1, 0, low(:axes))
    if (present(high)) sides(2, axes:1:-1) = merge(1, 0, high(:axes))
  end subroutine

  ! Returns the address of a copy of a number, or null if the number is absent.
  type(c_ptr) function address_of(number, copy)
    integer, intent(in), optional :: number
    integer(c_int), target, intent(out) :: copy
    copy = or_one(number)
    address_of = c_null_ptr
    if (present(number)) address_of = c_loc(copy)
  end function

  integer(c_int) function or_one(number)
    integer, intent(in), optional :: number
    or_one = 1
    if (present(number)) or_one = number
  end function
end module
