! What a plan tells about itself. None of these calls communicates.
module gridloom_dtfft_queries
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: output_unit
  use gridloom_dtfft_constants
  use gridloom_dtfft_config
  use gridloom_dtfft_errors
  implicit none
  private
  public :: queried_plan, dtfft_pencil_t

  !> A rank's box, in its own memory order. Starts count from 0.
  type :: dtfft_pencil_t
    !> The fastest axis, from 1.
    integer(c_int8_t) :: dim = 0
    integer(c_int8_t) :: ndims = 0
    integer(c_int32_t), allocatable :: starts(:), counts(:)
    integer(c_int64_t) :: size = 0
  end type
  interface dtfft_pencil_t
    module procedure pencil_of
  end interface

  ! The first ancestor of dtfft_plan_t. Each later file extends the type with its own calls.
  type, abstract :: queried_plan
    ! The C interface's handle. The library refuses a stale one, so a copy of a destroyed plan is safe.
    type(c_ptr) :: gridloom_handle = c_null_ptr
  contains
    procedure :: get_local_sizes, get_pencil, get_dims, get_grid_dims, get_z_slab_enabled, get_y_slab_enabled
    procedure :: get_element_size, get_alloc_size, get_alloc_bytes, get_aux_size, get_aux_bytes
    procedure :: get_aux_size_transpose, get_aux_bytes_transpose, get_aux_size_reshape, get_aux_bytes_reshape
    procedure :: get_executor, get_precision, get_backend, get_reshape_backend, get_platform
    procedure :: report, report_compression
    procedure, private :: get_own_stream, get_integer_stream
    generic :: get_stream => get_own_stream, get_integer_stream
  end type

  ! The header's dtfft_pencil_t.
  type, bind(c) :: c_pencil
    integer(c_int8_t) :: dim = 0, ndims = 0
    integer(c_int32_t) :: starts(3) = 0, counts(3) = 0
    integer(c_size_t) :: size = 0
  end type

  ! A failed call leaves its results as they were.
  abstract interface
    integer(c_int) function size_getter(plan, answer) bind(c)
      import
      type(c_ptr), value :: plan
      integer(c_size_t), intent(inout) :: answer
    end function
    integer(c_int) function flag_getter(plan, answer) bind(c)
      import
      type(c_ptr), value :: plan
      logical(c_bool), intent(inout) :: answer
    end function
    integer(c_int) function constant_getter(plan, answer) bind(c)
      import
      type(c_ptr), value :: plan
      integer(c_int), intent(inout) :: answer
    end function
    integer(c_int) function list_getter(plan, length, first) bind(c)
      import
      type(c_ptr), value :: plan
      integer(c_int8_t), intent(inout) :: length
      type(c_ptr), intent(inout) :: first
    end function
    integer(c_int) function printer(plan) bind(c)
      import
      type(c_ptr), value :: plan
    end function
  end interface
  procedure(size_getter), bind(c, name="dtfft_get_element_size") :: c_element_size
  procedure(size_getter), bind(c, name="dtfft_get_alloc_size") :: c_alloc_size
  procedure(size_getter), bind(c, name="dtfft_get_alloc_bytes") :: c_alloc_bytes
  procedure(size_getter), bind(c, name="dtfft_get_aux_size") :: c_aux_size
  procedure(size_getter), bind(c, name="dtfft_get_aux_bytes") :: c_aux_bytes
  procedure(size_getter), bind(c, name="dtfft_get_aux_size_transpose") :: c_aux_size_transpose
  procedure(size_getter), bind(c, name="dtfft_get_aux_bytes_transpose") :: c_aux_bytes_transpose
  procedure(size_getter), bind(c, name="dtfft_get_aux_size_reshape") :: c_aux_size_reshape
  procedure(size_getter), bind(c, name="dtfft_get_aux_bytes_reshape") :: c_aux_bytes_reshape
  procedure(flag_getter), bind(c, name="dtfft_get_z_slab_enabled") :: c_z_slab_enabled
  procedure(flag_getter), bind(c, name="dtfft_get_y_slab_enabled") :: c_y_slab_enabled
  procedure(constant_getter), bind(c, name="dtfft_get_executor") :: c_executor
  procedure(constant_getter), bind(c, name="dtfft_get_precision") :: c_precision
  procedure(constant_getter), bind(c, name="dtfft_get_backend") :: c_backend
  procedure(constant_getter), bind(c, name="dtfft_get_reshape_backend") :: c_reshape_backend
  procedure(constant_getter), bind(c, name="dtfft_get_platform") :: c_platform
  procedure(list_getter), bind(c, name="dtfft_get_dims") :: c_dims
  procedure(list_getter), bind(c, name="dtfft_get_grid_dims") :: c_grid_dims
  procedure(printer), bind(c, name="dtfft_report") :: c_report
  procedure(printer), bind(c, name="dtfft_report_compression") :: c_report_compression

  interface
    integer(c_int) function c_local_sizes(plan, in_starts, in_counts, out_starts, out_counts, alloc_size) &
      bind(c, name="dtfft_get_local_sizes")
      import
      type(c_ptr), value :: plan
      integer(c_int32_t), intent(inout) :: in_starts(3), in_counts(3), out_starts(3), out_counts(3)
      integer(c_size_t), intent(inout) :: alloc_size
    end function
    integer(c_int) function c_get_pencil(plan, layout, pencil) bind(c, name="dtfft_get_pencil")
      import
      type(c_ptr), value :: plan
      integer(c_int), value :: layout
      type(c_pencil), intent(inout) :: pencil
    end function
    integer(c_int) function c_stream(plan, stream) bind(c, name="dtfft_get_stream")
      import
      type(c_ptr), value :: plan
      type(c_ptr), intent(inout) :: stream
    end function
  end interface

contains

  ! A plan's `create` checks the lists, since only that can tell all ranks of a fault.
  pure type(dtfft_pencil_t) function pencil_of(starts, counts) result(pencil)
    integer(c_int32_t), intent(in) :: starts(:), counts(:)
    allocate (pencil%starts(size(starts)), source=starts)
    allocate (pencil%counts(size(counts)), source=counts)
    pencil%dim = 1
    pencil%ndims = int(size(counts), c_int8_t)
    pencil%size = product(int(counts, c_int64_t))
  end function

  !> Gives the boxes of execute's input and output, and the elements that suffice for any layout. Each list needs
  !> room for the plan's axes.
  subroutine get_local_sizes(self, in_starts, in_counts, out_starts, out_counts, alloc_size, error_code)
    class(queried_plan), intent(in) :: self
    integer(c_int32_t), intent(out), optional :: in_starts(:), in_counts(:), out_starts(:), out_counts(:)
    integer(c_int64_t), intent(out), optional :: alloc_size
    integer(c_int32_t), intent(out), optional :: error_code
    integer(c_int32_t) :: lists(3, 4), status
    integer(c_int32_t), pointer :: dims(:)
    integer(c_size_t) :: elements
    lists = 0
    elements = 0
    call self%get_dims(dims, status)
    if (status == DTFFT_SUCCESS) then
      status = c_local_sizes(self%gridloom_handle, lists(:, 1), lists(:, 2), lists(:, 3), lists(:, 4), elements)
      if (.not. any([present(in_starts), present(in_counts), present(out_starts), present(out_counts), &
                     present(alloc_size)])) status = DTFFT_ERROR_INVALID_USAGE
      if (present(in_starts)) call give(lists(:size(dims), 1), in_starts)
      if (present(in_counts)) call give(lists(:size(dims), 2), in_counts)
      if (present(out_starts)) call give(lists(:size(dims), 3), out_starts)
      if (present(out_counts)) call give(lists(:size(dims), 4), out_counts)
    end if
    if (present(alloc_size)) alloc_size = elements
    call report_status(status, "get_local_sizes", error_code)
  contains
    subroutine give(values, list)
      integer(c_int32_t), intent(in) :: values(:)
      integer(c_int32_t), intent(inout) :: list(:)
      if (size(list) < size(values)) then
        status = DTFFT_ERROR_INVALID_USAGE
      else
        list(:size(values)) = values
      end if
    end subroutine
  end subroutine

  type(dtfft_pencil_t) function get_pencil(self, layout, error_code) result(pencil)
    class(queried_plan), intent(in) :: self
    type(dtfft_layout_t), intent(in) :: layout
    integer(c_int32_t), intent(out), optional :: error_code
    type(c_pencil) :: box
    call report_status(c_get_pencil(self%gridloom_handle, layout%val, box), "get_pencil", error_code)
    pencil = pencil_of(box%starts(:box%ndims), box%counts(:box%ndims))
    pencil%dim = box%dim
    pencil%size = box%size
  end function

  !> Points `dims` at the whole array's shape, which lives as long as the plan.
  subroutine get_dims(self, dims, error_code)
    class(queried_plan), intent(in) :: self
    integer(c_int32_t), pointer, intent(out) :: dims(:)
    integer(c_int32_t), intent(out), optional :: error_code
    call ask_list(self, c_dims, "get_dims", dims, error_code)
  end subroutine

  !> Points `dims` at the process grid, which lives as long as the plan.
  subroutine get_grid_dims(self, dims, error_code)
    class(queried_plan), intent(in) :: self
    integer(c_int32_t), pointer, intent(out) :: dims(:)
    integer(c_int32_t), intent(out), optional :: error_code
    call ask_list(self, c_grid_dims, "get_grid_dims", dims, error_code)
  end subroutine

  logical function get_z_slab_enabled(self, error_code)
    class(queried_plan), intent(in) :: self
    integer(c_int32_t), intent(out), optional :: error_code
    get_z_slab_enabled = asked_flag(self, c_z_slab_enabled, "get_z_slab_enabled", error_code)
  end function

  logical function get_y_slab_enabled(self, error_code)
    class(queried_plan), intent(in) :: self
    integer(c_int32_t), intent(out), optional :: error_code
    get_y_slab_enabled = asked_flag(self, c_y_slab_enabled, "get_y_slab_enabled", error_code)
  end function

  integer(c_int64_t) function get_element_size(self, error_code)
    class(queried_plan), intent(in) :: self
    integer(c_int32_t), intent(out), optional :: error_code
    get_element_size = asked_size(self, c_element_size, "get_element_size", error_code)
  end function

  integer(c_int64_t) function get_alloc_size(self, error_code)
    class(queried_plan), intent(in) :: self
    integer(c_int32_t), intent(out), optional :: error_code
    get_alloc_size = asked_size(self, c_alloc_size, "get_alloc_size", error_code)
  end function

  integer(c_int64_t) function get_alloc_bytes(self, error_code)
    class(queried_plan), intent(in) :: self
    integer(c_int32_t), intent(out), optional :: error_code
    get_alloc_bytes = asked_size(self, c_alloc_bytes, "get_alloc_bytes", error_code)
  end function

  integer(c_int64_t) function get_aux_size(self, error_code)
    class(queried_plan), intent(in) :: self
    integer(c_int32_t), intent(out), optional :: error_code
    get_aux_size = asked_size(self, c_aux_size, "get_aux_size", error_code)
  end function

  integer(c_int64_t) function get_aux_bytes(self, error_code)
    class(queried_plan), intent(in) :: self
    integer(c_int32_t), intent(out), optional :: error_code
    get_aux_bytes = asked_size(self, c_aux_bytes, "get_aux_bytes", error_code)
  end function

  integer(c_int64_t) function get_aux_size_transpose(self, error_code)
    class(queried_plan), intent(in) :: self
    integer(c_int32_t), intent(out), optional :: error_code
    get_aux_size_transpose = asked_size(self, c_aux_size_transpose, "get_aux_size_transpose", error_code)
  end function

  integer(c_int64_t) function get_aux_bytes_transpose(self, error_code)
    class(queried_plan), intent(in) :: self
    integer(c_int32_t), intent(out), optional :: error_code
    get_aux_bytes_transpose = asked_size(self, c_aux_bytes_transpose, "get_aux_bytes_transpose", error_code)
  end function

  integer(c_int64_t) function get_aux_size_reshape(self, error_code)
    class(queried_plan), intent(in) :: self
    integer(c_int32_t), intent(out), optional :: error_code
    get_aux_size_reshape = asked_size(self, c_aux_size_reshape, "get_aux_size_reshape", error_code)
  end function

  integer(c_int64_t) function get_aux_bytes_reshape(self, error_code)
    class(queried_plan), intent(in) :: self
    integer(c_int32_t), intent(out), optional :: error_code
    get_aux_bytes_reshape = asked_size(self, c_aux_bytes_reshape, "get_aux_bytes_reshape", error_code)
  end function

  type(dtfft_executor_t) function get_executor(self, error_code) result(answer)
    class(queried_plan), intent(in) :: self
    integer(c_int32_t), intent(out), optional :: error_code
    answer = DTFFT_EXECUTOR_NONE
    call report_answer(c_executor(self%gridloom_handle, answer%val), "get_executor", error_code)
  end function

  type(dtfft_precision_t) function get_precision(self, error_code) result(answer)
    class(queried_plan), intent(in) :: self
    integer(c_int32_t), intent(out), optional :: error_code
    answer = DTFFT_DOUBLE
    call report_answer(c_precision(self%gridloom_handle, answer%val), "get_precision", error_code)
  end function

  type(dtfft_backend_t) function get_backend(self, error_code) result(answer)
    class(queried_plan), intent(in) :: self
    integer(c_int32_t), intent(out), optional :: error_code
    answer = DTFFT_BACKEND_NONE
    call report_answer(c_backend(self%gridloom_handle, answer%val), "get_backend", error_code)
  end function

  type(dtfft_backend_t) function get_reshape_backend(self, error_code) result(answer)
    class(queried_plan), intent(in) :: self
    integer(c_int32_t), intent(out), optional :: error_code
    answer = DTFFT_BACKEND_NONE
    call report_answer(c_reshape_backend(self%gridloom_handle, answer%val), "get_reshape_backend", error_code)
  end function

  type(dtfft_platform_t) function get_platform(self, error_code) result(answer)
    class(queried_plan), intent(in) :: self
    integer(c_int32_t), intent(out), optional :: error_code
    answer = DTFFT_PLATFORM_HOST
    call report_answer(c_platform(self%gridloom_handle, answer%val), "get_platform", error_code)
  end function

  subroutine get_own_stream(self, stream, error_code)
    class(queried_plan), intent(in) :: self
    type(dtfft_stream_t), intent(out) :: stream
    integer(c_int32_t), intent(out), optional :: error_code
    integer(c_int) :: status
    status = c_stream(self%gridloom_handle, stream%stream)
    ! A plan on the host has no stream, for which the null one is a true answer.
    call report_status(status, "get_stream", error_code, is_harmless=status == DTFFT_ERROR_INVALID_USAGE)
  end subroutine

  subroutine get_integer_stream(self, stream, error_code)
    class(queried_plan), intent(in) :: self
    integer(c_intptr_t), intent(out) :: stream
    integer(c_int32_t), intent(out), optional :: error_code
    type(dtfft_stream_t) :: own
    call get_own_stream(self, own, error_code)
    stream = dtfft_get_cuda_stream(own)
  end subroutine

  !> Prints the plan on rank 0.
  subroutine report(self, error_code)
    class(queried_plan), intent(in) :: self
    integer(c_int32_t), intent(out), optional :: error_code
    call print_report(self, c_report, "report", error_code)
  end subroutine

  !> Prints the ratios of compression on rank 0.
  subroutine report_compression(self, error_code)
    class(queried_plan), intent(in) :: self
    integer(c_int32_t), intent(out), optional :: error_code
    call print_report(self, c_report_compression, "report_compression", error_code)
  end subroutine

  subroutine print_report(self, c_print, what, error_code)
    class(queried_plan), intent(in) :: self
    procedure(printer) :: c_print
    character(*), intent(in) :: what
    integer(c_int32_t), intent(out), optional :: error_code
    integer :: ignored
    ! The library does not write through Fortran's buffer, so the program's earlier lines must go first.
    flush (output_unit, iostat=ignored)
    call report_status(c_print(self%gridloom_handle), what, error_code, is_harmless=.true.)
  end subroutine

  integer(c_size_t) function asked_size(self, getter, what, error_code) result(answer)
    class(queried_plan), intent(in) :: self
    procedure(size_getter) :: getter
    character(*), intent(in) :: what
    integer(c_int32_t), intent(out), optional :: error_code
    answer = 0
    call report_answer(getter(self%gridloom_handle, answer), what, error_code)
  end function

  logical(c_bool) function asked_flag(self, getter, what, error_code) result(answer)
    class(queried_plan), intent(in) :: self
    procedure(flag_getter) :: getter
    character(*), intent(in) :: what
    integer(c_int32_t), intent(out), optional :: error_code
    answer = .false.
    call report_answer(getter(self%gridloom_handle, answer), what, error_code)
  end function

  subroutine ask_list(self, getter, what, list, error_code)
    class(queried_plan), intent(in) :: self
    procedure(list_getter) :: getter
    character(*), intent(in) :: what
    integer(c_int32_t), pointer, intent(out) :: list(:)
    integer(c_int32_t), intent(out), optional :: error_code
    integer(c_int8_t) :: length
    type(c_ptr) :: first
    length = 0
    first = c_null_ptr
    call report_answer(getter(self%gridloom_handle, length, first), what, error_code)
    nullify (list)
    if (length > 0) call c_f_pointer(first, list, [int(length)])
  end subroutine

  ! For a plan without bricks, a size of 0 and the backend NONE are true answers about its reshapes.
  subroutine report_answer(status, what, error_code)
    integer(c_int), intent(in) :: status
    character(*), intent(in) :: what
    integer(c_int32_t), intent(out), optional :: error_code
    call report_status(status, what, error_code, is_harmless=status == DTFFT_ERROR_RESHAPE_NOT_SUPPORTED)
  end subroutine
end module
