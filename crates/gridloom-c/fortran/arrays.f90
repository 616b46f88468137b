! Runs, saves and loads on one array of any rank and type. The library checks the rank and the type.
!
! The subroutines must not be bind(c). For such a procedure gfortran 12 passes cells%b of an allocatable by
! moving the address in cells itself. Otherwise it passes a contiguous copy of a component, and other sections as
! they lie.
module gridloom_arrays
  use gridloom_c
  implicit none
  private
  public :: gridloom_forward, gridloom_backward, gridloom_transpose, gridloom_update, gridloom_accumulate, &
    gridloom_apply, gridloom_dot, gridloom_apply_dot, gridloom_save, gridloom_load

  !> Gives the sum of conj(a) b over a gather-scatter's entries on all ranks, in which each shared point counts once.
  !> A real `product` gets the real part. If each entry has several `components`, they are the arrays' first
  !> dimension. The call is collective.
  interface gridloom_dot
    module procedure real_dot, complex_dot
  end interface
  !> Does what gridloom_apply on `values` and then gridloom_dot with `other` do, in one sweep on the host. The call
  !> is collective.
  interface gridloom_apply_dot
    module procedure real_apply_dot, complex_apply_dot
  end interface

  interface
    integer(c_int) function c_save(comm, path, layout, array) bind(c, name="gridloom_save_for_fortran")
      import
      type(c_ptr), value :: comm, layout
      character(kind=c_char), intent(in) :: path(*)
      type(gridloom_array), intent(in) :: array
    end function
    integer(c_int) function c_dot(plan, is_applied, action, components, first, second, product) &
      bind(c, name="gridloom_dot_for_fortran")
      import
      type(c_ptr), value :: plan
      logical(c_bool), value :: is_applied
      integer(c_int), value :: action, components
      type(gridloom_array), intent(in) :: first, second
      real(c_double), intent(inout) :: product(2)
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

  !> Moves the array `from` into `to` with a plan of pencils, by an action such as GRIDLOOM_X_TO_Y. The arrays may be
  !> of any real, complex or integer type. The call is collective.
  subroutine gridloom_transpose(plan, action, from, to, stat)
    type(gridloom_plan), intent(in) :: plan
    integer, intent(in) :: action
    type(*), target, intent(in) :: from(..)
    type(*), target, intent(inout) :: to(..)
    integer, intent(out), optional :: stat
    call report(run_as(RUN_ON_ONE_ARRAY, plan, action, [described(from)], [described(to)]), stat)
  end subroutine

  !> Fills each ghost of a halo's array with its owner's value. If `low` or `high` is given, with a switch for each
  !> axis, only the sides that they make true take part. The call is collective.
  subroutine gridloom_update(plan, array, stat, low, high)
    type(gridloom_plan), intent(in) :: plan
    type(*), target, intent(inout) :: array(..)
    integer, intent(out), optional :: stat
    logical, intent(in), optional :: low(:), high(:)
    call report(run_as(RUN_ON_ONE_ARRAY, plan, GRIDLOOM_DO_UPDATE, to=[described(array)], low=low, high=high), stat)
  end subroutine

  !> Adds each ghost of a halo's array to its owner's value, and zeroes the ghost. `low` and `high` choose sides, as
  !> in gridloom_update. The call is collective.
  subroutine gridloom_accumulate(plan, array, stat, low, high)
    type(gridloom_plan), intent(in) :: plan
    type(*), target, intent(inout) :: array(..)
    integer, intent(out), optional :: stat
    logical, intent(in), optional :: low(:), high(:)
    call report(run_as(RUN_ON_ONE_ARRAY, plan, GRIDLOOM_DO_ACCUMULATE, to=[described(array)], low=low, high=high), stat)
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

  subroutine real_dot(plan, a, b, product, components, stat)
    type(gridloom_plan), intent(in) :: plan
    type(*), target, intent(in) :: a(..), b(..)
    real(c_double), intent(out) :: product
    integer, intent(in), optional :: components
    integer, intent(out), optional :: stat
    product = real(dot(plan, described(a), described(b), components, stat))
  end subroutine

  subroutine real_apply_dot(plan, values, action, other, product, components, stat)
    type(gridloom_plan), intent(in) :: plan
    type(*), target, intent(inout) :: values(..)
    integer, intent(in) :: action
    type(*), target, intent(in) :: other(..)
    real(c_double), intent(out) :: product
    integer, intent(in), optional :: components
    integer, intent(out), optional :: stat
    product = real(dot(plan, described(values), described(other), components, stat, action))
  end subroutine

  subroutine complex_dot(plan, a, b, product, components, stat)
    type(gridloom_plan), intent(in) :: plan
    type(*), target, intent(in) :: a(..), b(..)
    complex(c_double_complex), intent(out) :: product
    integer, intent(in), optional :: components
    integer, intent(out), optional :: stat
    product = dot(plan, described(a), described(b), components, stat)
  end subroutine

  subroutine complex_apply_dot(plan, values, action, other, product, components, stat)
    type(gridloom_plan), intent(in) :: plan
    type(*), target, intent(inout) :: values(..)
    integer, intent(in) :: action
    type(*), target, intent(in) :: other(..)
    complex(c_double_complex), intent(out) :: product
    integer, intent(in), optional :: components
    integer, intent(out), optional :: stat
    product = dot(plan, described(values), described(other), components, stat, action)
  end subroutine

  ! Returns a dot product, which follows the action on `first` if one is given.
  complex(c_double_complex) function dot(plan, first, second, components, stat, action)
    type(gridloom_plan), intent(in) :: plan
    type(gridloom_array), intent(in) :: first, second
    integer, intent(in), optional :: components, action
    integer, intent(out), optional :: stat
    real(c_double) :: parts(2)
    parts = 0
    call report(c_dot(plan%pointer, logical(present(action), c_bool), or_one(action), or_one(components), first, &
                      second, parts), stat)
    dot = cmplx(parts(1), parts(2), c_double_complex)
  end function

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
