! The subroutines that make plans.
module gridloom_plans
  use gridloom_c
  use gridloom_layouts, only: reversed
  use gridloom_settings, only: pointer_of
  implicit none
  private
  public :: gridloom_list, gridloom_plan_fft, gridloom_plan_redistribute, gridloom_plan_transpose, &
    gridloom_plan_pencils, gridloom_plan_halo, gridloom_plan_gather_scatter, gridloom_plan_from_lists

  !> This type lists the entries that a gather-scatter sends to one rank, or receives from one.
  type :: gridloom_list
    !> The entries travel to or from this rank, counted from 0.
    integer :: peer
    !> The entries have these indices in this rank's array, counted from 1.
    integer, allocatable :: indices(:)
  end type

  !> Makes a gridloom_list from a peer and its indices, which may be a strided section.
  interface gridloom_list
    module procedure list_of
  end interface

  interface
    integer(c_int) function c_fft(comm, axes, shape, dtype, options, made) bind(c, name="gridloom_plan_fft")
      import
      type(c_ptr), value :: comm, options
      integer(c_size_t), value :: axes
      integer(c_size_t), intent(in) :: shape(*)
      integer(c_int), value :: dtype
      type(c_ptr), intent(out) :: made
    end function
    integer(c_int) function c_redistribute(comm, source, target, dtype, options, made) &
      bind(c, name="gridloom_plan_redistribute")
      import
      type(c_ptr), value :: comm, source, target, options
      integer(c_int), value :: dtype
      type(c_ptr), intent(out) :: made
    end function
    integer(c_int) function c_transpose(comm, axes, shape, from, to, dtype, options, made) &
      bind(c, name="gridloom_plan_transpose")
      import
      type(c_ptr), value :: comm, options
      integer(c_size_t), value :: axes, from, to
      integer(c_size_t), intent(in) :: shape(*)
      integer(c_int), value :: dtype
      type(c_ptr), intent(out) :: made
    end function
    integer(c_int) function c_pencils(comm, shape, grid, dtype, options, made) &
      bind(c, name="gridloom_plan_pencils_for_fortran")
      import
      type(c_ptr), value :: comm, options
      integer(c_size_t), intent(in) :: shape(*), grid(*)
      integer(c_int), value :: dtype
      type(c_ptr), intent(out) :: made
    end function
    integer(c_int) function c_halo(comm, layout, dtype, options, made) bind(c, name="gridloom_plan_halo")
      import
      type(c_ptr), value :: comm, layout, options
      integer(c_int), value :: dtype
      type(c_ptr), intent(out) :: made
    end function
    integer(c_int) function c_ids(comm, ids, options, made) bind(c, name="gridloom_plan_gather_scatter_for_fortran")
      import
      type(c_ptr), value :: comm, options
      type(gridloom_array), intent(in) :: ids
      type(c_ptr), intent(out) :: made
    end function
    integer(c_int) function c_lists(comm, entries, send_count, sends, receive_count, receives, options, made) &
      bind(c, name="gridloom_plan_from_lists_for_fortran")
      import
      type(c_ptr), value :: comm, options
      integer(c_int), value :: entries
      integer(c_size_t), value :: send_count, receive_count
      type(c_list), intent(in) :: sends(*), receives(*)
      type(c_ptr), intent(out) :: made
    end function
  end interface

contains

  !> Makes the FFT of a global array of `shape`. A real dtype halves the first axis whose kind is "fft". `options`
  !> may add "norm", "kinds", "padded", "batch", "pad_rows", "overwrite_padding", "grid", "order", "output_order",
  !> "whole_axes", "compression", "input" and "output" to the options of every plan. The call is collective, and fails
  !> on all ranks or on none.
  subroutine gridloom_plan_fft(comm, shape, dtype, plan, options, stat)
    type(gridloom_comm), intent(in) :: comm
    integer, intent(in) :: shape(:), dtype
    type(gridloom_plan), intent(out) :: plan
    type(gridloom_options), intent(in), optional :: options
    integer, intent(out), optional :: stat
    call next_call_is_from_fortran()
    call report(c_fft(comm%pointer, size(shape, kind=c_size_t), reversed(shape, size(shape)), dtype, &
                      pointer_of(options), plan%pointer), stat)
  end subroutine

  !> Makes a plan that moves an array from the layout `source` to the layout `target`. `options` may add "fields",
  !> "in_place" and "compression" to the options of every plan. The call is collective, and fails on all ranks or on
  !> none.
  subroutine gridloom_plan_redistribute(comm, source, target, dtype, plan, options, stat)
    type(gridloom_comm), intent(in) :: comm
    type(gridloom_layout), intent(in) :: source, target
    integer, intent(in) :: dtype
    type(gridloom_plan), intent(out) :: plan
    type(gridloom_options), intent(in), optional :: options
    integer, intent(out), optional :: stat
    call next_call_is_from_fortran()
    call report(c_redistribute(comm%pointer, source%pointer, target%pointer, dtype, pointer_of(options), &
                               plan%pointer), stat)
  end subroutine

  !> Makes a redistribution from pencils along the axis `from` to pencils along the axis `to`, and chooses both
  !> layouts. `options` may add "grid", "order", "output_order", "fields", "in_place" and "compression" to the options
  !> of every plan. The call is collective, and fails on all ranks or on none.
  subroutine gridloom_plan_transpose(comm, shape, from, to, dtype, plan, options, stat)
    type(gridloom_comm), intent(in) :: comm
    integer, intent(in) :: shape(:), from, to, dtype
    type(gridloom_plan), intent(out) :: plan
    type(gridloom_options), intent(in), optional :: options
    integer, intent(out), optional :: stat
    integer(c_size_t) :: axes
    axes = size(shape)
    call next_call_is_from_fortran()
    call report(c_transpose(comm%pointer, axes, reversed(shape, size(shape)), axes - from, axes - to, dtype, &
                            pointer_of(options), plan%pointer), stat)
  end subroutine

  !> Makes a plan for the x, y and z pencils of an array of `shape`, and for the transposes between them. The ranks
  !> fill the `grid` of rows and columns in row-major order, and the plan chooses each of those numbers that is 0. It
  !> is prepared for `dtype`, and takes any other number too. `options` may add "order", "remainder" and "fields" to
  !> the options of every plan. The call is collective, and fails on all ranks or on none.
  subroutine gridloom_plan_pencils(comm, shape, grid, dtype, plan, options, stat)
    type(gridloom_comm), intent(in) :: comm
    integer, intent(in) :: shape(:), grid(:), dtype
    type(gridloom_plan), intent(out) :: plan
    type(gridloom_options), intent(in), optional :: options
    integer, intent(out), optional :: stat
    call report(c_pencils(comm%pointer, reversed(shape, 3), reversed(grid, 2), dtype, pointer_of(options), &
                          plan%pointer), stat)
  end subroutine

  !> Makes a plan that exchanges the ghosts of a layout. `options` may add "periodic", "corners", "widths" and
  !> "fields" to the options of every plan. The call is collective, and fails on all ranks or on none.
  subroutine gridloom_plan_halo(comm, layout, dtype, plan, options, stat)
    type(gridloom_comm), intent(in) :: comm
    type(gridloom_layout), intent(in) :: layout
    integer, intent(in) :: dtype
    type(gridloom_plan), intent(out) :: plan
    type(gridloom_options), intent(in), optional :: options
    integer, intent(out), optional :: stat
    call next_call_is_from_fortran()
    call report(c_halo(comm%pointer, layout%pointer, dtype, pointer_of(options), plan%pointer), stat)
  end subroutine

  !> Makes a gather-scatter, which combines the entries whose ids have the same magnitude, on all ranks. Id 0 takes
  !> no part. A negative id is flagged: its entry gets the result without contributing. `options` may add "unique"
  !> to the options of every plan. The call is collective, and fails on all ranks or on none.
  subroutine gridloom_plan_gather_scatter(comm, ids, plan, options, stat)
    type(gridloom_comm), intent(in) :: comm
    integer(c_int64_t), target, intent(in) :: ids(..)
    type(gridloom_plan), intent(out) :: plan
    type(gridloom_options), intent(in), optional :: options
    integer, intent(out), optional :: stat
    call report(c_ids(comm%pointer, described(ids), pointer_of(options), plan%pointer), stat)
  end subroutine

  !> Makes a gather-scatter of `entries` entries from the indices to send to each peer, and the indices into which
  !> each peer's values are combined. The call is collective, and fails on all ranks or on none.
  subroutine gridloom_plan_from_lists(comm, entries, sends, receives, plan, options, stat)
    type(gridloom_comm), intent(in) :: comm
    integer, intent(in) :: entries
    type(gridloom_list), target, intent(in) :: sends(:), receives(:)
    type(gridloom_plan), intent(out) :: plan
    type(gridloom_options), intent(in), optional :: options
    integer, intent(out), optional :: stat
    type(c_list) :: sent(size(sends)), received(size(receives))
    call point_at(sends, sent)
    call point_at(receives, received)
    call report(c_lists(comm%pointer, entries, size(sent, kind=c_size_t), sent, &
                        size(received, kind=c_size_t), received, pointer_of(options), plan%pointer), stat)
  end subroutine

  ! Makes C's view of a list, without copying its indices.
  impure elemental subroutine point_at(list, view)
    type(gridloom_list), target, intent(in) :: list
    type(c_list), intent(out) :: view
    view = c_list(list%peer, 0, c_null_ptr)
    if (allocated(list%indices)) view%len = size(list%indices, kind=c_size_t)
    if (view%len > 0) view%indices = c_loc(list%indices)
  end subroutine

  ! This replaces gfortran's own constructor, which takes a strided section for a contiguous one.
  pure type(gridloom_list) function list_of(peer, indices) result(list)
    integer, intent(in) :: peer, indices(:)
    list%peer = peer
    allocate (list%indices(size(indices)))
    list%indices(:) = indices
  end function
end module
