!> This module is gridloom for Fortran 2018: the calls of gridloom.h, on Fortran's arrays. See docs/fortran.md.
!>
!> Axes are listed fastest first. Axes and indices count from 1, and ranks from 0. A collective call must be made
!> by all ranks of its communicator, in the same order. A call with the optional argument `stat` stores its status
!> there. Without `stat`, a failure prints its cause and stops the program.
module gridloom
  use gridloom_c, only: gridloom_comm, gridloom_layout, gridloom_options, gridloom_workspace, gridloom_plan, &
    gridloom_error_message, gridloom_version, gridloom_run, gridloom_start, gridloom_block, &
    GRIDLOOM_OK, GRIDLOOM_ERROR_ARGUMENT, GRIDLOOM_ERROR_FILE, GRIDLOOM_ERROR_RESOURCES, GRIDLOOM_ERROR_MPI, &
    GRIDLOOM_ERROR_POISONED, GRIDLOOM_ERROR_CUDA, GRIDLOOM_ERROR_INTERNAL, &
    GRIDLOOM_FLOAT32, GRIDLOOM_FLOAT64, GRIDLOOM_COMPLEX64, GRIDLOOM_COMPLEX128, GRIDLOOM_INT32, GRIDLOOM_INT64, &
    GRIDLOOM_RECORD, GRIDLOOM_SPECTRAL, GRIDLOOM_PHYSICAL, &
    GRIDLOOM_DO_FORWARD, GRIDLOOM_DO_BACKWARD, GRIDLOOM_DO_UPDATE, GRIDLOOM_DO_ACCUMULATE, &
    GRIDLOOM_ADD, GRIDLOOM_MUL, GRIDLOOM_MIN, GRIDLOOM_MAX, GRIDLOOM_TRANSPOSED, GRIDLOOM_INPUT, GRIDLOOM_OUTPUT, &
    GRIDLOOM_X_PENCIL, GRIDLOOM_Y_PENCIL, GRIDLOOM_Z_PENCIL, &
    GRIDLOOM_X_TO_Y, GRIDLOOM_Y_TO_X, GRIDLOOM_Y_TO_Z, GRIDLOOM_Z_TO_Y, GRIDLOOM_X_TO_Z, GRIDLOOM_Z_TO_X
  use gridloom_arrays
  use gridloom_collectives
  use gridloom_layouts
  use gridloom_plans
  use gridloom_queries
  use gridloom_settings
  use gridloom_solvers
  use gridloom_typed
  implicit none
  private :: reversed, box_of, c_box_of, pointer_of
end module
