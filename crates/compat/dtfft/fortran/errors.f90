! What becomes of a call's error code.
module gridloom_dtfft_errors
  use, intrinsic :: iso_fortran_env, only: error_unit, int32
  use gridloom_dtfft_constants
  use gridloom_dtfft_names
  implicit none
  private
  public :: report_status, gridloom_dtfft_check

  interface
    subroutine gridloom_dtfft_check(error_code, line)
      import
      integer(int32), intent(in) :: error_code
      integer, intent(in) :: line
    end subroutine
  end interface

contains

  ! Stores a status in error_code. Without that, a failure is printed, and ends the program unless it leaves the
  ! program no wrong value to go on with.
  subroutine report_status(status, what, error_code, is_harmless)
    integer(int32), intent(in) :: status
    character(*), intent(in) :: what
    integer(int32), intent(out), optional :: error_code
    logical, intent(in), optional :: is_harmless
    if (present(error_code)) error_code = status
    if (present(error_code) .or. status == DTFFT_SUCCESS) return
    write (error_unit, "(3a, i0, 2a)") "gridloom: ", what, " got dtFFT's error ", status, ": ", &
      dtfft_get_error_string(status)
    flush (error_unit)
    if (present(is_harmless)) then
      if (is_harmless) return
    end if
    error stop 1
  end subroutine
end module

! Serves the macro DTFFT_CHECK. It is external, so that the macro also works after `use dtfft, only:`.
subroutine gridloom_dtfft_check(error_code, line)
  use, intrinsic :: iso_fortran_env, only: int32
  use gridloom_dtfft_errors, only: report_status
  implicit none
  integer(int32), intent(in) :: error_code
  integer, intent(in) :: line
  character(40) :: place
  if (error_code == 0) return
  write (place, "(a, i0)") "DTFFT_CHECK in line ", line
  call report_status(error_code, trim(place))
end subroutine
