! The calls that query a plan about itself, and that order, test and finish its runs.
module gridloom_queries
  use gridloom_c
  use gridloom_layouts
  implicit none
  private
  public :: gridloom_plan_layout, gridloom_plan_box, gridloom_plan_dtype, gridloom_plan_describe, &
    gridloom_plan_report, gridloom_transpose_grid, gridloom_gather_scatter_len, gridloom_gather_scatter_reserve, &
    gridloom_plan_workspace_bytes, gridloom_fft_in_place_len, gridloom_fft_modes, gridloom_fft_wavenumbers, &
    gridloom_fft_weights, gridloom_gather_scatter_flags, gridloom_gather_scatter_multiplicity, gridloom_test, &
    gridloom_finish, gridloom_on_stream, gridloom_after_event

  interface
    integer(c_int) function c_layout(plan, side, made) bind(c, name="gridloom_plan_layout")
      import
      type(c_ptr), value :: plan
      integer(c_int), value :: side
      type(c_ptr), intent(out) :: made
    end function
    integer(c_int) function c_side_box(plan, side, address) bind(c, name="gridloom_plan_box")
      import
      type(c_ptr), value :: plan, address
      integer(c_int), value :: side
    end function
    integer(c_int) function c_reserve(plan, dtype, components) bind(c, name="gridloom_gather_scatter_reserve")
      import
      type(c_ptr), value :: plan
      integer(c_int), value :: dtype
      integer(c_size_t), value :: components
    end function
    integer(c_int) function c_describe(plan, address) bind(c, name="gridloom_plan_describe")
      import
      type(c_ptr), value :: plan, address
    end function
    integer(c_int) function c_modes(plan, axis, len, values) bind(c, name="gridloom_fft_modes")
      import
      type(c_ptr), value :: plan, values
      integer(c_size_t), value :: axis, len
    end function
    integer(c_int) function c_wavenumbers(plan, axis, length, len, values) bind(c, name="gridloom_fft_wavenumbers")
      import
      type(c_ptr), value :: plan, values
      integer(c_size_t), value :: axis, len
      real(c_double), value :: length
    end function
    integer(c_int) function c_flags(plan, len, values) bind(c, name="gridloom_gather_scatter_flags")
      import
      type(c_ptr), value :: plan, values
      integer(c_size_t), value :: len
    end function
    integer(c_int) function c_finish(plan) bind(c, name="gridloom_finish")
      import
      type(c_ptr), value :: plan
    end function
  end interface
  ! These functions borrow the interface of another with the same kinds of argument.
  procedure(c_describe), bind(c, name="gridloom_plan_report") :: c_report
  procedure(c_describe), bind(c, name="gridloom_plan_workspace_bytes") :: c_workspace_bytes
  procedure(c_describe), bind(c, name="gridloom_fft_in_place_len") :: c_in_place_len
  procedure(c_describe), bind(c, name="gridloom_gather_scatter_len") :: c_entries
  procedure(c_describe), bind(c, name="gridloom_test") :: c_test
  procedure(c_describe), bind(c, name="gridloom_on_stream") :: c_on_stream
  procedure(c_describe), bind(c, name="gridloom_after_event") :: c_after_event
  procedure(c_modes), bind(c, name="gridloom_fft_weights") :: c_weights
  procedure(c_flags), bind(c, name="gridloom_gather_scatter_multiplicity") :: c_multiplicity
  procedure(c_flags), bind(c, name="gridloom_transpose_grid") :: c_grid
  procedure(c_side_box), bind(c, name="gridloom_plan_dtype") :: c_dtype

contains

  !> Makes a copy of the layout on one side of a plan, such as GRIDLOOM_INPUT.
  subroutine gridloom_plan_layout(plan, side, made, stat)
    type(gridloom_plan), intent(in) :: plan
    integer, intent(in) :: side
    type(gridloom_layout), intent(out) :: made
    integer, intent(out), optional :: stat
    call report(c_layout(plan%pointer, side, made%pointer), stat)
  end subroutine

  !> Returns the shape, the owned indices and the array bounds on one side of a plan, such as GRIDLOOM_INPUT.
  type(gridloom_box) function gridloom_plan_box(plan, side) result(box)
    type(gridloom_plan), intent(in) :: plan
    integer, intent(in) :: side
    type(c_box), target :: c
    call report(c_side_box(plan%pointer, side, c_loc(c)))
    box = box_of(c)
  end function

  !> Returns the dtype of the arrays on one side of a plan, such as GRIDLOOM_INPUT.
  integer function gridloom_plan_dtype(plan, side)
    type(gridloom_plan), intent(in) :: plan
    integer, intent(in) :: side
    integer(c_int), target :: dtype
    dtype = 0
    call report(c_dtype(plan%pointer, side, c_loc(dtype)))
    gridloom_plan_dtype = dtype
  end function

  !> Returns the number of ranks along each axis that a transpose's pencils split. Pass the list as the option
  !> "grid" of the next transpose, so that their pencils match. A plan of pencils gives its rows and columns.
  function gridloom_transpose_grid(plan) result(grid)
    type(gridloom_plan), intent(in) :: plan
    integer, allocatable :: grid(:)
    type(c_box), target :: c
    integer(c_size_t), target :: wide(8)
    call report(c_side_box(plan%pointer, GRIDLOOM_INPUT, c_loc(c)))
    wide = 0
    call report(c_grid(plan%pointer, c%axes - 1, c_loc(wide)))
    grid = int(wide(c%axes - 1:1:-1))
  end function

  !> Describes in words what a plan does. The text lists the axes backwards, as NumPy does.
  function gridloom_plan_describe(plan) result(text)
    type(gridloom_plan), intent(in) :: plan
    character(:), allocatable :: text
    type(c_ptr), target :: first
    first = c_null_ptr
    call report(c_describe(plan%pointer, c_loc(first)))
    text = text_at(first)
  end function

  !> Returns a plan's exchanges, threads, tuning trials and stage times as JSON.
  function gridloom_plan_report(plan) result(json)
    type(gridloom_plan), intent(in) :: plan
    character(:), allocatable :: json
    type(c_ptr), target :: first
    first = c_null_ptr
    call report(c_report(plan%pointer, c_loc(first)))
    json = text_at(first)
  end function

  integer(c_size_t) function queried_size(query, plan)
    procedure(c_describe) :: query
    type(gridloom_plan), intent(in) :: plan
    integer(c_size_t), target :: answer
    answer = 0
    call report(query(plan%pointer, c_loc(answer)))
    queried_size = answer
  end function

  !> Returns the number of bytes of staging memory that a plan needs on this rank.
  integer(c_size_t) function gridloom_plan_workspace_bytes(plan)
    type(gridloom_plan), intent(in) :: plan
    gridloom_plan_workspace_bytes = queried_size(c_workspace_bytes, plan)
  end function

  !> Returns the length, in elements of the spectrum, of a buffer that holds either one field of an FFT or its
  !> spectrum. In a run in place, the fields of one array lie this far apart.
  integer(c_size_t) function gridloom_fft_in_place_len(plan)
    type(gridloom_plan), intent(in) :: plan
    gridloom_fft_in_place_len = queried_size(c_in_place_len, plan)
  end function

  ! Gives an axis's number in C, and this rank's first and last index of the spectrum along it.
  subroutine spectrum_axis(plan, axis, number, first, last)
    type(gridloom_plan), intent(in) :: plan
    integer, intent(in) :: axis
    integer(c_size_t), intent(out) :: number, first, last
    type(gridloom_box) :: box
    box = gridloom_plan_box(plan, GRIDLOOM_OUTPUT)
    if (axis < 1 .or. axis > size(box%shape)) error stop "gridloom: the plan has no such axis"
    number = size(box%shape) - axis
    first = box%first(axis)
    last = box%last(axis)
  end subroutine

  !> Gives the whole-numbered modes along one axis of an FFT's spectrum. The list is allocated with this rank's
  !> global indices along that axis as its bounds.
  subroutine gridloom_fft_modes(plan, axis, modes)
    type(gridloom_plan), intent(in) :: plan
    integer, intent(in) :: axis
    integer, allocatable, intent(out) :: modes(:)
    integer(c_ptrdiff_t), allocatable, target :: wide(:)
    integer(c_size_t) :: number, first, last
    call spectrum_axis(plan, axis, number, first, last)
    allocate (wide(first:last + 1), source=0_c_ptrdiff_t)
    allocate (modes(first:last))
    call report(c_modes(plan%pointer, number, last - first + 1, c_loc(wide)))
    modes(:) = int(wide(first:last))
  end subroutine

  !> Gives the angular wavenumbers along one axis of an FFT's spectrum, for a domain of that physical `length`. The
  !> list is allocated with this rank's global indices along that axis as its bounds.
  subroutine gridloom_fft_wavenumbers(plan, axis, length, wavenumbers)
    type(gridloom_plan), intent(in) :: plan
    integer, intent(in) :: axis
    real(c_double), intent(in) :: length
    real(c_double), allocatable, target, intent(out) :: wavenumbers(:)
    integer(c_size_t) :: number, first, last
    call spectrum_axis(plan, axis, number, first, last)
    allocate (wavenumbers(first:last))
    if (last >= first) call report(c_wavenumbers(plan%pointer, number, length, last - first + 1, c_loc(wavenumbers)))
  end subroutine

  !> Gives the weights along one axis of an FFT's spectrum. With the product of the axes' weights, sums over half a
  !> spectrum obey Parseval's theorem. The list is allocated with this rank's global indices along that axis as its
  !> bounds.
  subroutine gridloom_fft_weights(plan, axis, weights)
    type(gridloom_plan), intent(in) :: plan
    integer, intent(in) :: axis
    real(c_double), allocatable, target, intent(out) :: weights(:)
    integer(c_size_t) :: number, first, last
    call spectrum_axis(plan, axis, number, first, last)
    allocate (weights(first:last))
    if (last >= first) call report(c_weights(plan%pointer, number, last - first + 1, c_loc(weights)))
  end subroutine

  !> Returns the number of entries that a gather-scatter has on this rank.
  integer(c_size_t) function gridloom_gather_scatter_len(plan)
    type(gridloom_plan), intent(in) :: plan
    gridloom_gather_scatter_len = queried_size(c_entries, plan)
  end function

  !> Returns whether each of this rank's entries of a gather-scatter is flagged.
  function gridloom_gather_scatter_flags(plan) result(flags)
    type(gridloom_plan), intent(in) :: plan
    logical, allocatable :: flags(:)
    logical(c_bool), allocatable, target :: narrow(:)
    integer(c_size_t) :: entries
    entries = gridloom_gather_scatter_len(plan)
    allocate (narrow(entries + 1), source=.false._c_bool)
    call report(c_flags(plan%pointer, entries, c_loc(narrow)))
    flags = narrow(:entries)
  end function

  !> Returns, for each of this rank's entries, how many entries on all ranks share its id.
  function gridloom_gather_scatter_multiplicity(plan) result(members)
    type(gridloom_plan), intent(in) :: plan
    integer, allocatable :: members(:)
    integer(c_size_t), allocatable, target :: wide(:)
    integer(c_size_t) :: entries
    entries = gridloom_gather_scatter_len(plan)
    allocate (wide(entries + 1), source=0_c_size_t)
    call report(c_multiplicity(plan%pointer, entries, c_loc(wide)))
    members = int(wide(:entries))
  end function

  !> Makes room in a gather-scatter for `components` values of `dtype` at each entry, so that the first such run
  !> need not. The call is collective.
  subroutine gridloom_gather_scatter_reserve(plan, dtype, components, stat)
    type(gridloom_plan), intent(in) :: plan
    integer, intent(in) :: dtype, components
    integer, intent(out), optional :: stat
    call report(c_reserve(plan%pointer, dtype, int(components, c_size_t)), stat)
  end subroutine

  !> Advances the run that gridloom_start began without waiting, and tells whether only gridloom_finish is left to
  !> call.
  subroutine gridloom_test(plan, is_done, stat)
    type(gridloom_plan), intent(in) :: plan
    logical, intent(out) :: is_done
    integer, intent(out), optional :: stat
    logical(c_bool), target :: narrow
    narrow = .false.
    call report(c_test(plan%pointer, c_loc(narrow)), stat)
    is_done = narrow
  end subroutine

  !> Completes the run that gridloom_start began. The call is collective.
  subroutine gridloom_finish(plan, stat)
    type(gridloom_plan), intent(in) :: plan
    integer, intent(out), optional :: stat
    call report(c_finish(plan%pointer), stat)
  end subroutine

  !> Orders the next run or start of a GPU plan on a CUDA stream, in place of the plan's own stream.
  subroutine gridloom_on_stream(plan, stream, stat)
    type(gridloom_plan), intent(in) :: plan
    type(c_ptr), intent(in) :: stream
    integer, intent(out), optional :: stat
    call report(c_on_stream(plan%pointer, stream), stat)
  end subroutine

  !> Makes the next run or start of a GPU plan wait for a CUDA event that has been recorded.
  subroutine gridloom_after_event(plan, event, stat)
    type(gridloom_plan), intent(in) :: plan
    type(c_ptr), intent(in) :: event
    integer, intent(out), optional :: stat
    call report(c_after_event(plan%pointer, event), stat)
  end subroutine
end module
