! The calls between an input of ELEMENT and an output of RESULT. Each use makes a module NAME.
module NAME
  use gridloom_c
  use gridloom_arrays
  implicit none
  private
  public :: gridloom_forward, gridloom_backward

  interface gridloom_forward
    module procedure forward
  end interface
  interface gridloom_backward
    module procedure backward
  end interface

contains

  subroutine forward(plan, input, output, stat)
    type(gridloom_plan), intent(in) :: plan
    ELEMENT, target, intent(in) :: input(..)
    RESULT, target, intent(inout) :: output(..)
    integer, intent(out), optional :: stat
    call gridloom_run(plan, GRIDLOOM_DO_FORWARD, [gridloom_array(input)], [gridloom_array(output)], stat=stat)
  end subroutine

  subroutine backward(plan, output, input, stat)
    type(gridloom_plan), intent(in) :: plan
    RESULT, target, intent(in) :: output(..)
    ELEMENT, target, intent(inout) :: input(..)
    integer, intent(out), optional :: stat
    call gridloom_run(plan, GRIDLOOM_DO_BACKWARD, [gridloom_array(output)], [gridloom_array(input)], stat=stat)
  end subroutine
end module
#undef NAME
#undef ELEMENT
#undef RESULT
