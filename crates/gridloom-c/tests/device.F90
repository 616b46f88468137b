! The host must not copy a section for a plan on a GPU. The arrays here only stand for device memory.
#include "check.inc"
program device
  use, intrinsic :: iso_c_binding
  use check
  implicit none
  type(gridloom_comm) :: alone
  type(gridloom_options) :: options
  type(gridloom_plan) :: move
  real(c_double), pointer :: unreadable(:, :)
  integer :: stat
  call gridloom_comm_solo(alone)
  call gridloom_options_set(options, "device", "cuda")
  call gridloom_plan_transpose(alone, [2, 2], 1, 2, GRIDLOOM_FLOAT64, move, options)
  call c_f_pointer(transfer(64_c_intptr_t, c_null_ptr), unreadable, [4, 4])
  call gridloom_forward(move, unreadable(1:2, 1:2), unreadable(1:2, 3:4), stat)
  REFUSED("input is not contiguous as the plan's layout is, and a plan on a GPU cannot copy it")
end program
