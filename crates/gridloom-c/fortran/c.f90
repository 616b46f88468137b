! The functions of gridloom.h, and what the other modules share. Programs use the module gridloom.
module gridloom_c
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: error_unit
  implicit none

  integer, parameter :: GRIDLOOM_OK = 0, GRIDLOOM_ERROR_ARGUMENT = 1, GRIDLOOM_ERROR_FILE = 2, &
    GRIDLOOM_ERROR_RESOURCES = 3, GRIDLOOM_ERROR_MPI = 4, GRIDLOOM_ERROR_POISONED = 5, &
    GRIDLOOM_ERROR_CUDA = 6, GRIDLOOM_ERROR_INTERNAL = 7
  integer, parameter :: GRIDLOOM_FLOAT32 = 1, GRIDLOOM_FLOAT64 = 2, GRIDLOOM_COMPLEX64 = 3, &
    GRIDLOOM_COMPLEX128 = 4, GRIDLOOM_INT32 = 5, GRIDLOOM_INT64 = 6
  ! The first four are prefixed, since the subroutines have their names.
  integer, parameter :: GRIDLOOM_DO_FORWARD = 1, GRIDLOOM_DO_BACKWARD = 2, GRIDLOOM_DO_UPDATE = 3, &
    GRIDLOOM_DO_ACCUMULATE = 4, GRIDLOOM_ADD = 5, GRIDLOOM_MUL = 6, GRIDLOOM_MIN = 7, GRIDLOOM_MAX = 8, &
    GRIDLOOM_TRANSPOSED = 256
  integer, parameter :: GRIDLOOM_INPUT = 0, GRIDLOOM_OUTPUT = 1

  ! The form of a run, which decides the arrays' names in messages.
  integer(c_int), parameter :: RUN_ON_ONE_ARRAY = 0, RUN_ON_LISTS = 1, START_ON_LISTS = 2
  ! The rank of a gridloom_array whose address is unknown.
  integer(c_int), parameter :: UNLOCATED = -2

  type :: handle
    type(c_ptr) :: pointer = c_null_ptr
  end type
  type, extends(handle) :: gridloom_comm
  end type
  type, extends(handle) :: gridloom_layout
  end type
  type, extends(handle) :: gridloom_options
  end type
  type, extends(handle) :: gridloom_workspace
  end type
  type, extends(handle) :: gridloom_plan
  end type

  ! The function of this name also fills the private part, with strides in bytes. Without that part, the
  ! elements follow each other.
  type, bind(c) :: gridloom_array
    type(c_ptr) :: data = c_null_ptr
    integer(c_size_t) :: len = 0
    integer(c_int) :: dtype = 0
    integer(c_int), private :: rank = 0
    integer(c_size_t), private :: extents(15) = 0
    integer(c_ptrdiff_t), private :: strides(15) = 0
  end type

  type, bind(c) :: c_box
    integer(c_size_t) :: axes, len, row_padding
    integer(c_size_t), dimension(8) :: shape, start, count, order, strides, low, high
    integer(c_size_t) :: reserved(16)
  end type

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
    integer(c_int) function c_run(plan, form, action, components, from_count, from, to_count, to) &
      bind(c, name="gridloom_run_for_fortran")
      import
      type(c_ptr), value :: plan
      integer(c_int), value :: form, action, components
      integer(c_size_t), value :: from_count, to_count
      type(gridloom_array), intent(in), optional :: from(*), to(*)
    end function
    integer(c_int) function c_route(comm, records, rows, ranks, allocate_records, context) &
      bind(c, name="gridloom_route_for_fortran")
      import
      type(c_ptr), value :: comm, context
      type(gridloom_array), intent(in) :: records, ranks
      integer(c_size_t), value :: rows
      type(c_funptr), value :: allocate_records
    end function
    subroutine read_descriptor(array, section) bind(c, name="gridloom_read_descriptor")
      import
      type(*), target, intent(in) :: array(..)
      type(gridloom_array), intent(inout) :: section
    end subroutine
  end interface
  procedure(c_error_message), bind(c, name="gridloom_version") :: c_version

contains

  function text_at(first) result(text)
    type(c_ptr), intent(in) :: first
    character(:), allocatable :: text
    character(kind=c_char), pointer :: letters(:)
    call c_f_pointer(first, letters, [strlen(first)])
    allocate (character(size(letters)) :: text)
    text = transfer(letters, text)
  end function

  ! The cause of this thread's last failure.
  function gridloom_error_message() result(message)
    character(:), allocatable :: message
    message = text_at(c_error_message())
  end function

  function gridloom_version() result(version)
    character(:), allocatable :: version
    version = text_at(c_version())
  end function

  ! The dtype of any other element.
  pure integer function GRIDLOOM_RECORD(bytes)
    integer, intent(in) :: bytes
    GRIDLOOM_RECORD = 256 + bytes
  end function

  ! Without stat, a failure ends the program.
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

  type(gridloom_array) function described(array)
    type(*), target, intent(in) :: array(..)
    call read_descriptor(array, described)
  end function

  ! For the target of a pointer argument, whose elements should have this dtype and size. If that is cells%b
  ! or z%im, gfortran 12 gives the address and the type of cells or z instead.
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

  ! Any action on separate arrays, which gridloom_array describes.
  subroutine gridloom_run(plan, action, from, to, components, stat)
    type(gridloom_plan), intent(in) :: plan
    integer, intent(in) :: action
    type(gridloom_array), intent(in), optional :: from(:)
    type(gridloom_array), intent(in) :: to(:)
    integer, intent(in), optional :: components
    integer, intent(out), optional :: stat
    call report(run_as(RUN_ON_LISTS, plan, action, from, to, components), stat)
  end subroutine

  ! The same without waiting. The arrays should be asynchronous, and left alone until the finish.
  subroutine gridloom_start(plan, action, from, to, components, stat)
    type(gridloom_plan), intent(in) :: plan
    integer, intent(in) :: action
    type(gridloom_array), intent(in), optional :: from(:)
    type(gridloom_array), intent(in) :: to(:)
    integer, intent(in), optional :: components
    integer, intent(out), optional :: stat
    call report(run_as(START_ON_LISTS, plan, action, from, to, components), stat)
  end subroutine

  integer(c_int) function run_as(form, plan, action, from, to, components)
    integer(c_int), intent(in) :: form
    type(gridloom_plan), intent(in) :: plan
    integer, intent(in) :: action
    type(gridloom_array), intent(in), optional :: from(:)
    type(gridloom_array), intent(in) :: to(:)
    integer, intent(in), optional :: components
    integer(c_int) :: each
    each = 1
    if (present(components)) each = components
    if (present(from)) then
      run_as = c_run(plan%pointer, form, action, each, size(from, kind=c_size_t), from, size(to, kind=c_size_t), to)
    else
      run_as = c_run(plan%pointer, form, action, each, 0_c_size_t, to_count=size(to, kind=c_size_t), to=to)
    end if
  end function
end module
