! Runs, saves and loads on one array of any rank and type. The library checks the rank and the type.
!
! The subroutines must not be bind(c). For such a procedure gfortran 12 passes cells%b of an allocatable by
! moving the address in cells itself. Otherwise it passes a contiguous copy of a component, and other sections as
! they lie.
module gridloom_arrays
  use gridloom_c
  implicit none
  private
  public :: gridloom_forward, gridloom_backward, gridloom_update, gridloom_accumulate, gridloom_apply, &
    gridloom_save, gridloom_load

  interface
    integer(c_int) function c_save(comm, path, layout, array) bind(c, name="gridloom_save_for_fortran")
      import
      type(c_ptr), value :: comm, layout
      character(kind=c_char), intent(in) :: path(*)
      type(gridloom_array), intent(in) :: array
    end function
  end interface
  procedure(c_save), bind(c, name="gridloom_load_for_fortran") :: c_load

contains

  !> Transforms an FFT's field `input` into the spectrum `output`, or moves a redistribution's source `input` to its
  !> target `output`. It also runs a plan that works between two transforms. Dimensions beyond the plan's axes count
  !> fields. The call is collective.
  subroutine gridloom_forward(plan, input, output, stat)
    type(gridloom_plan), intent(in) :: plan
    type(*), target, intent(in) :: input(..)
    type(*), target, intent(inout) :: output(..)
    integer, intent(out), optional :: stat
    call report(run_as(RUN_ON_ONE_ARRAY, plan, GRIDLOOM_DO_FORWARD, [described(input)], [described(output)]), stat)
  end subroutine

  !> Transforms an FFT's spectrum `output` back into the field `input`, or moves a redistribution's target `output`
  !> back to its source `input`. Dimensions beyond the plan's axes count fields. The call is collective.
  subroutine gridloom_backward(plan, output, input, stat)
    type(gridloom_plan), intent(in) :: plan
    type(*), target, intent(in) :: output(..)
    type(*), target, intent(inout) :: input(..)
    integer, intent(out), optional :: stat
    call report(run_as(RUN_ON_ONE_ARRAY, plan, GRIDLOOM_DO_BACKWARD, [described(output)], [described(input)]), stat)
  end subroutine

  !> Fills each ghost of a halo's array with its owner's value. The call is collective.
  subroutine gridloom_update(plan, array, stat)
    type(gridloom_plan), intent(in) :: plan
    type(*), target, intent(inout) :: array(..)
    integer, intent(out), optional :: stat
    call report(run_as(RUN_ON_ONE_ARRAY, plan, GRIDLOOM_DO_UPDATE, to=[described(array)]), stat)
  end subroutine

  !> Adds each ghost of a halo's array to its owner's value, and zeroes the ghost. The call is collective.
  subroutine gridloom_accumulate(plan, array, stat)
    type(gridloom_plan), intent(in) :: plan
    type(*), target, intent(inout) :: array(..)
    integer, intent(out), optional :: stat
    call report(run_as(RUN_ON_ONE_ARRAY, plan, GRIDLOOM_DO_ACCUMULATE, to=[described(array)]), stat)
  end subroutine

  !> Runs a gather-scatter in place, with an action such as GRIDLOOM_ADD. If each entry has several `components`,
  !> they are the first dimension of `values`. The call is collective.
  subroutine gridloom_apply(plan, values, action, components, stat)
    type(gridloom_plan), intent(in) :: plan
    type(*), target, intent(inout) :: values(..)
    integer, intent(in) :: action
    integer, intent(in), optional :: components
    integer, intent(out), optional :: stat
    call report(run_as(RUN_ON_ONE_ARRAY, plan, action, to=[described(values)], components=components), stat)
  end subroutine

  !> Writes the boxes of all ranks as one .npy file, whose header lists the axes backwards. The call is collective.
  subroutine gridloom_save(comm, path, layout, array, stat)
    type(gridloom_comm), intent(in) :: comm
    character(*), intent(in) :: path
    type(gridloom_layout), intent(in) :: layout
    type(*), target, intent(in) :: array(..)
    integer, intent(out), optional :: stat
    call report(c_save(comm%pointer, trim(path)//c_null_char, layout%pointer, described(array)), stat)
  end subroutine

  !> Reads this rank's box of a .npy file into an array, and zeroes the ghosts. The call is collective.
  subroutine gridloom_load(comm, path, layout, array, stat)
    type(gridloom_comm), intent(in) :: comm
    character(*), intent(in) :: path
    type(gridloom_layout), intent(in) :: layout
    type(*), target, intent(inout) :: array(..)
    integer, intent(out), optional :: stat
    call report(c_load(comm%pointer, trim(path)//c_null_char, layout%pointer, described(array)), stat)
  end subroutine
end module
