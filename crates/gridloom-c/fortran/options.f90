! Options by name, and workspaces. The library turns lists of axes round.
module gridloom_settings
  use gridloom_c
  implicit none
  private
  public :: gridloom_options_set, gridloom_workspace_create, gridloom_workspace_bytes, gridloom_workspace_lend, &
    pointer_of

  ! The first call makes the options.
  interface gridloom_options_set
    module procedure set_text, set_number, set_numbers, set_switch, set_switches, set_layout, set_workspace, &
      set_pointer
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

  type(c_ptr) function pointer_of(options)
    type(gridloom_options), intent(in), optional :: options
    pointer_of = c_null_ptr
    if (present(options)) pointer_of = options%pointer
  end function

  type(c_ptr) function made(options)
    type(gridloom_options), intent(inout) :: options
    if (.not. c_associated(options%pointer)) call report(c_create(options%pointer))
    made = options%pointer
  end function

  subroutine set_text(options, name, value)
    type(gridloom_options), intent(inout) :: options
    character(*), intent(in) :: name, value
    call report(c_set(made(options), trim(name)//c_null_char, trim(value)//c_null_char))
  end subroutine

  subroutine set_numbers(options, name, value)
    type(gridloom_options), intent(inout) :: options
    character(*), intent(in) :: name
    integer, intent(in) :: value(:)
    character(12*size(value) + 1) :: text
    write (text, "(*(i0, :, ','))") value
    call set_text(options, name, text)
  end subroutine

  subroutine set_number(options, name, value)
    type(gridloom_options), intent(inout) :: options
    character(*), intent(in) :: name
    integer, intent(in) :: value
    call set_numbers(options, name, [value])
  end subroutine

  subroutine set_switches(options, name, value)
    type(gridloom_options), intent(inout) :: options
    character(*), intent(in) :: name
    logical, intent(in) :: value(:)
    call set_numbers(options, name, merge(1, 0, value))
  end subroutine

  subroutine set_switch(options, name, value)
    type(gridloom_options), intent(inout) :: options
    character(*), intent(in) :: name
    logical, intent(in) :: value
    call set_switches(options, name, [value])
  end subroutine

  subroutine set_pointer(options, name, value)
    type(gridloom_options), intent(inout) :: options
    character(*), intent(in) :: name
    type(c_ptr), intent(in) :: value
    call report(c_set_pointer(made(options), trim(name)//c_null_char, value))
  end subroutine

  subroutine set_layout(options, name, value)
    type(gridloom_options), intent(inout) :: options
    character(*), intent(in) :: name
    type(gridloom_layout), intent(in) :: value
    call report(c_set_layout(made(options), trim(name)//c_null_char, value%pointer))
  end subroutine

  subroutine set_workspace(options, name, value)
    type(gridloom_options), intent(inout) :: options
    character(*), intent(in) :: name
    type(gridloom_workspace), intent(in) :: value
    call report(c_set_workspace(made(options), trim(name)//c_null_char, value%pointer))
  end subroutine

  subroutine gridloom_workspace_create(is_borrowing, workspace)
    logical, intent(in) :: is_borrowing
    type(gridloom_workspace), intent(out) :: workspace
    call report(c_workspace(merge(1, 0, is_borrowing), workspace%pointer))
  end subroutine

  integer(c_size_t) function gridloom_workspace_bytes(workspace) result(bytes)
    type(gridloom_workspace), intent(in) :: workspace
    call report(c_bytes(workspace%pointer, bytes))
  end function

  subroutine gridloom_workspace_lend(workspace, memory, bytes, stat)
    type(gridloom_workspace), intent(in) :: workspace
    type(c_ptr), intent(in) :: memory
    integer(c_size_t), intent(in) :: bytes
    integer, intent(out), optional :: stat
    call report(c_lend(workspace%pointer, memory, bytes), stat)
  end subroutine
end module
