! Options by name, and workspaces. Lists by axis are passed in Fortran's order, and the library reverses them.
module gridloom_settings
  use gridloom_c
  implicit none
  private
  public :: gridloom_options_set, gridloom_workspace_create, gridloom_workspace_bytes, gridloom_workspace_lend, &
    pointer_of

  !> Sets the option `name` to text, a number, a logical, a list of either, a layout, a workspace or a c_ptr. The
  !> first call creates the options. Names and values are checked only when a plan is made, and each subroutine that
  !> makes a plan lists its own options. Every plan takes "device", "stream", "cuda_aware_mpi", "method",
  !> "allowed_methods", "schedule", "permutation", "persistent_requests", "effort", "engine", "allowed_engines",
  !> "tuning_seconds", "tuning_file", "time_stages", "threads", "max_message_bytes", "ranks_per_node" and
  !> "workspace".
  interface gridloom_options_set
    module procedure set_text, set_number, set_numbers, set_switch, set_switches, set_real, set_reals, set_single, &
      set_singles, set_layout, set_workspace, set_pointer
  end interface

  interface
    integer(c_int) function c_create(made) bind(c, name="gridloom_options_create_for_fortran")
      import
      type(c_ptr), intent(out) :: made
    end function
    integer(c_int) function c_set(options, name, text) bind(c, name="gridloom_options_set")
      import
      type(c_ptr), value :: options
      character(kind=c_char), intent(in) :: name(*), text(*)
    end function
    integer(c_int) function c_set_reals(options, name, len, values) bind(c, name="gridloom_options_set_reals")
      import
      type(c_ptr), value :: options
      character(kind=c_char), intent(in) :: name(*)
      integer(c_size_t), value :: len
      real(c_double), intent(in) :: values(*)
    end function
    integer(c_int) function c_set_layout(options, name, object) bind(c, name="gridloom_options_set_layout")
      import
      type(c_ptr), value :: options, object
      character(kind=c_char), intent(in) :: name(*)
    end function
    integer(c_int) function c_workspace(is_borrowing, made) bind(c, name="gridloom_workspace_create")
      import
      integer(c_int), value :: is_borrowing
      type(c_ptr), intent(out) :: made
    end function
    integer(c_int) function c_bytes(workspace, bytes) bind(c, name="gridloom_workspace_bytes")
      import
      type(c_ptr), value :: workspace
      integer(c_size_t), intent(inout) :: bytes
    end function
    integer(c_int) function c_lend(workspace, memory, bytes) bind(c, name="gridloom_workspace_lend")
      import
      type(c_ptr), value :: workspace, memory
      integer(c_size_t), value :: bytes
    end function
  end interface
  procedure(c_set_layout), bind(c, name="gridloom_options_set_workspace") :: c_set_workspace
  procedure(c_set_layout), bind(c, name="gridloom_options_set_pointer") :: c_set_pointer

contains

  ! Returns the handle of the options, or null if they are absent.
  type(c_ptr) function pointer_of(options)
    type(gridloom_options), intent(in), optional :: options
    pointer_of = c_null_ptr
    if (present(options)) pointer_of = options%pointer
  end function

  ! Returns the handle of the options, and creates them on first use.
  type(c_ptr) function created(options)
    type(gridloom_options), intent(inout) :: options
    if (.not. c_associated(options%pointer)) call report(c_create(options%pointer))
    created = options%pointer
  end function

  !> Sets an option to text, such as "p2p" or the list "dct2,fft,fft".
  subroutine set_text(options, name, value)
    type(gridloom_options), intent(inout) :: options
    character(*), intent(in) :: name, value
    call report(c_set(created(options), trim(name)//c_null_char, trim(value)//c_null_char))
  end subroutine

  !> Sets an option, such as "grid", to a list of integers.
  subroutine set_numbers(options, name, value)
    type(gridloom_options), intent(inout) :: options
    character(*), intent(in) :: name
    integer, intent(in) :: value(:)
    character(12*size(value) + 1) :: text
    write (text, "(*(i0, :, ','))") value
    call set_text(options, name, text)
  end subroutine

  !> Sets an option, such as "threads", to an integer.
  subroutine set_number(options, name, value)
    type(gridloom_options), intent(inout) :: options
    character(*), intent(in) :: name
    integer, intent(in) :: value
    call set_numbers(options, name, [value])
  end subroutine

  !> Sets an option, such as "lengths", to a list of reals.
  subroutine set_reals(options, name, value)
    type(gridloom_options), intent(inout) :: options
    character(*), intent(in) :: name
    real(c_double), intent(in) :: value(:)
    call report(c_set_reals(created(options), trim(name)//c_null_char, size(value, kind=c_size_t), value))
  end subroutine

  !> Sets an option, such as "shift", to a real.
  subroutine set_real(options, name, value)
    type(gridloom_options), intent(inout) :: options
    character(*), intent(in) :: name
    real(c_double), intent(in) :: value
    call set_reals(options, name, [value])
  end subroutine

  !> Sets an option to a list of reals in single precision.
  subroutine set_singles(options, name, value)
    type(gridloom_options), intent(inout) :: options
    character(*), intent(in) :: name
    real(c_float), intent(in) :: value(:)
    call set_reals(options, name, real(value, c_double))
  end subroutine

  !> Sets an option to a real in single precision.
  subroutine set_single(options, name, value)
    type(gridloom_options), intent(inout) :: options
    character(*), intent(in) :: name
    real(c_float), intent(in) :: value
    call set_singles(options, name, [value])
  end subroutine

  !> Sets an option, such as "periodic", to a logical for each axis.
  subroutine set_switches(options, name, value)
    type(gridloom_options), intent(inout) :: options
    character(*), intent(in) :: name
    logical, intent(in) :: value(:)
    call set_numbers(options, name, merge(1, 0, value))
  end subroutine

  !> Sets an option, such as "corners", to a logical.
  subroutine set_switch(options, name, value)
    type(gridloom_options), intent(inout) :: options
    character(*), intent(in) :: name
    logical, intent(in) :: value
    call set_switches(options, name, [value])
  end subroutine

  !> Sets an option to a pointer. The option "stream" takes a CUDA stream, which must outlive the plan.
  subroutine set_pointer(options, name, value)
    type(gridloom_options), intent(inout) :: options
    character(*), intent(in) :: name
    type(c_ptr), intent(in) :: value
    call report(c_set_pointer(created(options), trim(name)//c_null_char, value))
  end subroutine

  !> Sets an option, such as an FFT's "input" or "output", to a copy of a layout.
  subroutine set_layout(options, name, value)
    type(gridloom_options), intent(inout) :: options
    character(*), intent(in) :: name
    type(gridloom_layout), intent(in) :: value
    call report(c_set_layout(created(options), trim(name)//c_null_char, value%pointer))
  end subroutine

  !> Sets the option "workspace", so that plans share that staging memory.
  subroutine set_workspace(options, name, value)
    type(gridloom_options), intent(inout) :: options
    character(*), intent(in) :: name
    type(gridloom_workspace), intent(in) :: value
    call report(c_set_workspace(created(options), trim(name)//c_null_char, value%pointer))
  end subroutine

  !> Makes a workspace. Plans that share it must not be in flight together. A borrowing workspace allocates nothing,
  !> and its plans use the memory of gridloom_workspace_lend.
  subroutine gridloom_workspace_create(is_borrowing, workspace)
    logical, intent(in) :: is_borrowing
    type(gridloom_workspace), intent(out) :: workspace
    call report(c_workspace(merge(1, 0, is_borrowing), workspace%pointer))
  end subroutine

  !> Returns the number of bytes that a workspace's plans need on this rank.
  integer(c_size_t) function gridloom_workspace_bytes(workspace) result(bytes)
    type(gridloom_workspace), intent(in) :: workspace
    call report(c_bytes(workspace%pointer, bytes))
  end function

  !> Lends memory to a borrowing workspace. Its plans overwrite that memory when they run, until another call lends
  !> other memory or 0 bytes.
  subroutine gridloom_workspace_lend(workspace, memory, bytes, stat)
    type(gridloom_workspace), intent(in) :: workspace
    type(c_ptr), intent(in) :: memory
    integer(c_size_t), intent(in) :: bytes
    integer, intent(out), optional :: stat
    call report(c_lend(workspace%pointer, memory, bytes), stat)
  end subroutine
end module
