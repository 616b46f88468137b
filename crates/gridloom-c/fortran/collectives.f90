! Reductions, broadcasts, gathers, scatters and sums over shells. Like those in arrays.f90, the subroutines take any
! rank and type, and must not be bind(c).
module gridloom_collectives
  use gridloom_c
  use gridloom_layouts
  use gridloom_queries
  implicit none
  private
  public :: gridloom_comm_sum, gridloom_comm_min, gridloom_comm_max, gridloom_comm_broadcast, gridloom_layout_gather, &
    gridloom_layout_scatter, gridloom_fft_shell_sums

  interface
    integer(c_int) function c_share(comm, action, root, values) bind(c, name="gridloom_share_for_fortran")
      import
      type(c_ptr), value :: comm
      integer(c_int), value :: action, root
      type(gridloom_array), intent(in) :: values
    end function
    integer(c_int) function c_gather(comm, layout, is_scatter, array, whole, root, start, count) &
      bind(c, name="gridloom_gather_for_fortran")
      import
      type(c_ptr), value :: comm, layout, start, count
      logical(c_bool), value :: is_scatter
      type(gridloom_array), intent(in) :: array, whole
      integer(c_int), value :: root
    end function
    integer(c_int) function c_shell_count(plan, lengths, width, count) bind(c, name="gridloom_fft_shell_count")
      import
      type(c_ptr), value :: plan, lengths
      real(c_double), value :: width
      integer(c_size_t), intent(inout) :: count
    end function
    integer(c_int) function c_shell_sums(plan, a, b, lengths, width, len, sums) &
      bind(c, name="gridloom_shell_sums_for_fortran")
      import
      type(c_ptr), value :: plan, lengths
      type(gridloom_array), intent(in) :: a, b
      real(c_double), value :: width
      integer(c_size_t), value :: len
      real(c_double), intent(inout) :: sums(*)
    end function
  end interface

contains

  !> Replaces a number, or each number in an array, with its sum over the ranks. The call is collective.
  subroutine gridloom_comm_sum(comm, values, stat)
    type(gridloom_comm), intent(in) :: comm
    type(*), target, intent(inout) :: values(..)
    integer, intent(out), optional :: stat
    call report(c_share(comm%pointer, GRIDLOOM_ADD, 0, described(values)), stat)
  end subroutine

  !> Replaces a number, or each number in an array, with its minimum over the ranks. The call is collective.
  subroutine gridloom_comm_min(comm, values, stat)
    type(gridloom_comm), intent(in) :: comm
    type(*), target, intent(inout) :: values(..)
    integer, intent(out), optional :: stat
    call report(c_share(comm%pointer, GRIDLOOM_MIN, 0, described(values)), stat)
  end subroutine

  !> Replaces a number, or each number in an array, with its maximum over the ranks. The call is collective.
  subroutine gridloom_comm_max(comm, values, stat)
    type(gridloom_comm), intent(in) :: comm
    type(*), target, intent(inout) :: values(..)
    integer, intent(out), optional :: stat
    call report(c_share(comm%pointer, GRIDLOOM_MAX, 0, described(values)), stat)
  end subroutine

  !> Replaces a value or an array with that of the rank `root`, which counts from 0. The call is collective.
  subroutine gridloom_comm_broadcast(comm, values, root, stat)
    type(gridloom_comm), intent(in) :: comm
    type(*), target, intent(inout) :: values(..)
    integer, intent(in) :: root
    integer, intent(out), optional :: stat
    call report(c_share(comm%pointer, 0, root, described(values)), stat)
  end subroutine

  !> Copies the global array into `whole` on the rank `root`, or only its indices from `first` to `last`. The other
  !> ranks do not use `whole`, which may be empty there. The call is collective.
  subroutine gridloom_layout_gather(comm, layout, array, whole, root, first, last, stat)
    type(gridloom_comm), intent(in) :: comm
    type(gridloom_layout), intent(in) :: layout
    type(*), target, intent(in) :: array(..)
    type(*), target, intent(inout) :: whole(..)
    integer, intent(in) :: root
    integer, intent(in), optional :: first(:), last(:)
    integer, intent(out), optional :: stat
    call report(move(comm, layout, .false., described(array), described(whole), root, first, last), stat)
  end subroutine

  !> Does the inverse of gridloom_layout_gather. The ghosts, and the points outside `first` to `last`, stay as they
  !> are. The call is collective.
  subroutine gridloom_layout_scatter(comm, layout, whole, array, root, first, last, stat)
    type(gridloom_comm), intent(in) :: comm
    type(gridloom_layout), intent(in) :: layout
    type(*), target, intent(in) :: whole(..)
    type(*), target, intent(inout) :: array(..)
    integer, intent(in) :: root
    integer, intent(in), optional :: first(:), last(:)
    integer, intent(out), optional :: stat
    call report(move(comm, layout, .true., described(array), described(whole), root, first, last), stat)
  end subroutine

  integer(c_int) function move(comm, layout, is_scatter, array, whole, root, first, last)
    type(gridloom_comm), intent(in) :: comm
    type(gridloom_layout), intent(in) :: layout
    logical, intent(in) :: is_scatter
    type(gridloom_array), intent(in) :: array, whole
    integer, intent(in) :: root
    integer, intent(in), optional :: first(:), last(:)
    integer(c_size_t), target :: start(8), count(8)
    type(c_box) :: box
    integer :: axes
    box = c_box_of(layout)
    axes = int(box%axes)
    start = 0
    count = box%shape
    if (present(first)) start(:axes) = reversed(first, axes) - 1
    if (present(last)) count(:axes) = reversed(last, axes)
    count(:axes) = count(:axes) - start(:axes)
    move = c_gather(comm%pointer, layout%pointer, logical(is_scatter, c_bool), array, whole, root, c_loc(start), c_loc(count))
  end function

  !> Gives, for each shell s from 0 on, the sum of weight times |spectrum|**2 over the modes on all ranks whose
  !> |k| / `width` is nearest to s. With `other`, it sums real(conjg(spectrum) * other) instead. Several fields are
  !> summed too. `lengths` has the domain's length along each axis, by default 2 pi. The default `width` is the widest
  !> step between an axis's wavenumbers. The call is collective.
  subroutine gridloom_fft_shell_sums(plan, spectrum, sums, other, lengths, width, stat)
    type(gridloom_plan), intent(in) :: plan
    type(*), target, intent(in) :: spectrum(..)
    real(c_double), allocatable, intent(out) :: sums(:)
    type(*), target, intent(in), optional :: other(..)
    real(c_double), intent(in), optional :: lengths(:), width
    integer, intent(out), optional :: stat
    type(gridloom_array) :: second
    type(gridloom_box) :: box
    type(c_ptr) :: address
    real(c_double), target :: backwards(8)
    real(c_double) :: given_width
    integer(c_size_t) :: count
    second = described(spectrum)
    if (present(other)) second = described(other)
    given_width = 0
    if (present(width)) given_width = width
    address = c_null_ptr
    if (present(lengths)) then
      ! A list of the wrong length becomes zeros, which the library refuses on all ranks.
      backwards = 0
      box = gridloom_plan_box(plan, GRIDLOOM_OUTPUT)
      if (size(lengths) == size(box%shape)) backwards(:size(lengths)) = lengths(size(lengths):1:-1)
      address = c_loc(backwards)
    end if
    ! The second call reports a failure of the first, and on all ranks.
    count = 0
    if (c_shell_count(plan%pointer, address, given_width, count) /= GRIDLOOM_OK) count = 0
    allocate (sums(0:count - 1), source=0.0_c_double)
    call report(c_shell_sums(plan%pointer, described(spectrum), second, address, given_width, count, sums), stat)
  end subroutine
end module
