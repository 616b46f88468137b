! The calls that need no plan: the version, and the names and properties of constants.
module gridloom_dtfft_names
  use, intrinsic :: iso_c_binding
  use gridloom_dtfft_constants
  implicit none
  private
  public :: dtfft_get_version, dtfft_get_error_string, dtfft_get_precision_string, dtfft_get_executor_string, &
    dtfft_get_backend_string, dtfft_get_backend_pipelined

  !> Returns the library's version code or, given a release's three numbers, the code of that release.
  interface dtfft_get_version
    module procedure own_version, version_of
  end interface

  abstract interface
    type(c_ptr) function name_of(constant) bind(c)
      import
      integer(c_int), value :: constant
    end function
  end interface
  procedure(name_of), bind(c, name="dtfft_get_error_string") :: c_error_string
  procedure(name_of), bind(c, name="dtfft_get_precision_string") :: c_precision_string
  procedure(name_of), bind(c, name="dtfft_get_executor_string") :: c_executor_string
  procedure(name_of), bind(c, name="dtfft_get_backend_string") :: c_backend_string

  interface
    integer(c_int) function c_is_pipelined(backend, is_pipelined) bind(c, name="dtfft_get_backend_pipelined")
      import
      integer(c_int), value :: backend
      logical(c_bool), intent(out) :: is_pipelined
    end function
    integer(c_size_t) function strlen(first) bind(c)
      import
      type(c_ptr), value :: first
    end function
  end interface

contains

  pure integer(c_int32_t) function own_version()
    own_version = DTFFT_VERSION_CODE
  end function

  pure integer(c_int32_t) function version_of(major, minor, patch)
    integer(c_int32_t), intent(in) :: major, minor, patch
    version_of = major*100000 + minor*1000 + patch
  end function

  function dtfft_get_error_string(error_code) result(text)
    integer(c_int32_t), intent(in) :: error_code
    character(:), allocatable :: text
    call copy_text(c_error_string(error_code), text)
  end function

  function dtfft_get_precision_string(precision) result(text)
    type(dtfft_precision_t), intent(in) :: precision
    character(:), allocatable :: text
    call copy_text(c_precision_string(precision%val), text)
  end function

  function dtfft_get_executor_string(executor) result(text)
    type(dtfft_executor_t), intent(in) :: executor
    character(:), allocatable :: text
    call copy_text(c_executor_string(executor%val), text)
  end function

  function dtfft_get_backend_string(backend) result(text)
    type(dtfft_backend_t), intent(in) :: backend
    character(:), allocatable :: text
    call copy_text(c_backend_string(backend%val), text)
  end function

  logical function dtfft_get_backend_pipelined(backend) result(is_pipelined)
    type(dtfft_backend_t), intent(in) :: backend
    logical(c_bool) :: answer
    is_pipelined = c_is_pipelined(backend%val, answer) == DTFFT_SUCCESS
    if (is_pipelined) is_pipelined = answer
  end function

  subroutine copy_text(first, text)
    type(c_ptr), intent(in) :: first
    character(:), allocatable, intent(out) :: text
    character(kind=c_char), pointer :: letters(:)
    call c_f_pointer(first, letters, [strlen(first)])
    text = transfer(letters, repeat(" ", size(letters)))
  end subroutine
end module
