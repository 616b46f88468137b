! The subroutines that make plans which work between two transforms. gridloom_forward runs those.
module gridloom_solvers
  use gridloom_c
  use gridloom_layouts, only: reversed
  use gridloom_settings, only: pointer_of
  implicit none
  private
  public :: gridloom_term, gridloom_plan_convolution, gridloom_plan_products, gridloom_plan_poisson, &
    gridloom_poisson_set_shift, gridloom_plan_map

  !> A term adds the product of two fields to an output.
  type :: gridloom_term
    !> The term belongs to this output, counted from 1.
    integer :: output
    !> The product is multiplied by this.
    real(c_double) :: coefficient
    !> One of the two fields is this input, counted from 1.
    integer :: first
    !> The other is this input.
    integer :: second
  end type

  interface
    integer(c_int) function c_convolution(fft, inputs, outputs, factors, made) &
      bind(c, name="gridloom_plan_convolution_for_fortran")
      import
      type(c_ptr), value :: fft
      integer(c_size_t), value :: inputs, outputs
      type(gridloom_array), intent(in) :: factors
      type(c_ptr), intent(out) :: made
    end function
    integer(c_int) function c_products(fft, inputs, outputs, count, terms, made) bind(c, name="gridloom_plan_products")
      import
      type(c_ptr), value :: fft
      integer(c_size_t), value :: inputs, outputs, count
      type(c_term), intent(in) :: terms(*)
      type(c_ptr), intent(out) :: made
    end function
    integer(c_int) function c_poisson(comm, axes, shape, dtype, options, made) bind(c, name="gridloom_plan_poisson")
      import
      type(c_ptr), value :: comm, options
      integer(c_size_t), value :: axes
      integer(c_size_t), intent(in) :: shape(*)
      integer(c_int), value :: dtype
      type(c_ptr), intent(out) :: made
    end function
    integer(c_int) function c_set_shift(plan, shift) bind(c, name="gridloom_poisson_set_shift")
      import
      type(c_ptr), value :: plan
      real(c_double), value :: shift
    end function
    integer(c_int) function c_map(fft, space, inputs, outputs, body, context, made) &
      bind(c, name="gridloom_plan_map_for_fortran")
      import
      type(c_ptr), value :: fft, context
      integer(c_int), value :: space
      integer(c_size_t), value :: inputs, outputs
      type(c_funptr), value :: body
      type(c_ptr), intent(out) :: made
    end function
  end interface

contains

  ! Returns a number of fields, which by default is 1.
  pure integer(c_size_t) function fields_of(count)
    integer, intent(in), optional :: count
    fields_of = 1
    if (present(count)) fields_of = max(count, 0)
  end function

  !> Makes a plan that transforms `inputs` fields, multiplies them by a matrix for each mode, and transforms its
  !> `outputs` results back. Both numbers are 1 by default, and the plan takes all else from `fft`. `factors` is
  !> real or complex, and is copied. It has the dimensions of the FFT's spectrum, followed by one for the inputs and
  !> one for the outputs. The call is collective, and fails on all ranks or on none.
  subroutine gridloom_plan_convolution(fft, factors, plan, inputs, outputs, stat)
    type(gridloom_plan), intent(in) :: fft
    type(*), target, intent(in) :: factors(..)
    type(gridloom_plan), intent(out) :: plan
    integer, intent(in), optional :: inputs, outputs
    integer, intent(out), optional :: stat
    call report(c_convolution(fft%pointer, fields_of(inputs), fields_of(outputs), described(factors), plan%pointer), &
                stat)
  end subroutine

  !> Makes a plan that transforms `inputs` spectra back, sums the terms into `outputs` fields, and transforms those
  !> forward. It takes all else from `fft`, and dealiases if that is padded. The call is collective, and fails on
  !> all ranks or on none.
  subroutine gridloom_plan_products(fft, inputs, outputs, terms, plan, stat)
    type(gridloom_plan), intent(in) :: fft
    integer, intent(in) :: inputs, outputs
    type(gridloom_term), intent(in) :: terms(:)
    type(gridloom_plan), intent(out) :: plan
    integer, intent(out), optional :: stat
    type(c_term) :: from_zero(size(terms))
    integer :: i
    do i = 1, size(terms)
      from_zero(i) = c_term(terms(i)%output - 1, terms(i)%coefficient, terms(i)%first - 1, terms(i)%second - 1)
    end do
    call next_call_is_from_fortran()
    call report(c_products(fft%pointer, fields_of(inputs), fields_of(outputs), size(terms, kind=c_size_t), from_zero, &
                           plan%pointer), stat)
  end subroutine

  !> Makes a plan that solves (laplacian - shift) p = f on the centres of `shape` cells. `options` may add "lengths",
  !> "boundaries", "stencil", "stretched_axis", "faces", "shift", "layout", "grid" and "order" to the options of
  !> every plan. The call is collective, and fails on all ranks or on none.
  subroutine gridloom_plan_poisson(comm, shape, dtype, plan, options, stat)
    type(gridloom_comm), intent(in) :: comm
    integer, intent(in) :: shape(:), dtype
    type(gridloom_plan), intent(out) :: plan
    type(gridloom_options), intent(in), optional :: options
    integer, intent(out), optional :: stat
    call next_call_is_from_fortran()
    call report(c_poisson(comm%pointer, size(shape, kind=c_size_t), reversed(shape, size(shape)), dtype, &
                          pointer_of(options), plan%pointer), stat)
  end subroutine

  !> Changes the shift of a Poisson solver for its later runs. The call is collective, and fails on all ranks or on
  !> none.
  subroutine gridloom_poisson_set_shift(plan, shift, stat)
    type(gridloom_plan), intent(in) :: plan
    real(c_double), intent(in) :: shift
    integer, intent(out), optional :: stat
    call report(c_set_shift(plan%pointer, shift), stat)
  end subroutine

  !> Makes a plan that transforms `inputs` arrays, calls a subroutine with blocks of all of them, and transforms the
  !> `outputs` fields that it writes back. It takes all else from `fft`. `body` is c_funloc of a recursive bind(c)
  !> subroutine with the arguments (block, from, to, context): a gridloom_block, two arrays with the first extent
  !> block%field_stride, and a c_ptr by value. Several threads may call it at once, and it must not call gridloom.
  !> The call is collective, and fails on all ranks or on none.
  subroutine gridloom_plan_map(fft, space, inputs, outputs, body, plan, context, stat)
    type(gridloom_plan), intent(in) :: fft
    integer, intent(in) :: space, inputs, outputs
    type(c_funptr), value :: body
    type(gridloom_plan), intent(out) :: plan
    type(c_ptr), intent(in), optional :: context
    integer, intent(out), optional :: stat
    type(c_ptr) :: given
    given = c_null_ptr
    if (present(context)) given = context
    call report(c_map(fft%pointer, space, fields_of(inputs), fields_of(outputs), body, given, plan%pointer), stat)
  end subroutine
end module
