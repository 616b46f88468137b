! Runs all checks or, given an argument, one mistake of rank 1 that must end the job.
#include "check.inc"
program suite
  use check
  use errors
  use moves
  use transforms
  implicit none
  type(dtfft_plan_r2r_t) :: plan
  real(real64) :: a(210) = 0, b(210)
  character(20) :: mistake

  call plan%create(SHAPE_3D, error_code=code); GOT(DTFFT_ERROR_MPI_FINALIZED)
  call begin()
  call get_command_argument(1, mistake)
  select case (mistake)
  case ("small")
    call plan%create(SHAPE_3D)
    call plan%execute(a, b(:merge(1, 210, rank == 1)), DTFFT_EXECUTE_FORWARD)
  case ("destroyed")
    call plan%create(SHAPE_3D)
    if (rank == 1) call plan%destroy()
    call plan%execute(a, b, DTFFT_EXECUTE_FORWARD, error_code=code)
    DTFFT_CHECK(code)
  case default
    call check_transforms()
    call check_moves()
    call check_errors()
  end select
  call MPI_Finalize(ierror)
  call plan%create(SHAPE_3D, comm=MPI_COMM_WORLD, error_code=code); GOT(DTFFT_ERROR_MPI_FINALIZED)
  if (rank == 0) print "(a)", "checked"
end program
