!> This module is dtFFT's Fortran interface, served by gridloom. See docs/dtfft.md.
!>
!> Axes are listed fastest first, and starts count from 0. Nothing is normalized. A call with the optional argument
!> `error_code` stores its status there.
module dtfft
  use gridloom_dtfft_constants
  use gridloom_dtfft_names
  use gridloom_dtfft_errors, only: gridloom_dtfft_check
  use gridloom_dtfft_config
  use gridloom_dtfft_queries, only: dtfft_pencil_t
  use gridloom_dtfft_runs
  use gridloom_dtfft_c2c
  use gridloom_dtfft_r2c
  use gridloom_dtfft_r2r
  implicit none
end module
