! The calls on one array of ELEMENT, whose code is DTYPE. Each use makes a module NAME.
module NAME
  use gridloom_c
  implicit none
  private
  public :: gridloom_array, gridloom_update, gridloom_accumulate, gridloom_apply, gridloom_save, gridloom_load, &
    gridloom_route

  interface gridloom_array
    module procedure described
  end interface
  interface gridloom_update
    module procedure update
  end interface
  interface gridloom_accumulate
    module procedure accumulate
  end interface
  interface gridloom_apply
    module procedure apply
  end interface
  interface gridloom_save
    module procedure save_file
  end interface
  interface gridloom_load
    module procedure load_file
  end interface
  interface gridloom_route
    module procedure route
  end interface

contains

  ! Only a target fits the pointer, so the compiler knows that later calls may change the array. One that
  ! is not contiguous gets no address, which a run refuses.
  type(gridloom_array) function described(array)
    ELEMENT, pointer, intent(in) :: array(..)
    described%len = size(array, kind=c_size_t)
    described%dtype = DTYPE
    if (described%len > 0 .and. is_contiguous(array)) described%data = c_loc(array)
  end function

  subroutine update(plan, array, stat)
    type(gridloom_plan), intent(in) :: plan
    ELEMENT, target, intent(inout) :: array(..)
    integer, intent(out), optional :: stat
    call gridloom_run(plan, GRIDLOOM_DO_UPDATE, to=[described(array)], stat=stat)
  end subroutine

  subroutine accumulate(plan, array, stat)
    type(gridloom_plan), intent(in) :: plan
    ELEMENT, target, intent(inout) :: array(..)
    integer, intent(out), optional :: stat
    call gridloom_run(plan, GRIDLOOM_DO_ACCUMULATE, to=[described(array)], stat=stat)
  end subroutine

  ! Components are the first dimension of the values.
  subroutine apply(plan, values, action, components, stat)
    type(gridloom_plan), intent(in) :: plan
    ELEMENT, target, intent(inout) :: values(..)
    integer, intent(in) :: action
    integer, intent(in), optional :: components
    integer, intent(out), optional :: stat
    call gridloom_run(plan, action, to=[described(values)], components=components, stat=stat)
  end subroutine

  subroutine save_file(comm, path, layout, array, stat)
    type(gridloom_comm), intent(in) :: comm
    character(*), intent(in) :: path
    type(gridloom_layout), intent(in) :: layout
    ELEMENT, target, intent(in) :: array(..)
    integer, intent(out), optional :: stat
    call report(c_save(comm%pointer, trim(path)//c_null_char, layout%pointer, described(array)), stat)
  end subroutine

  subroutine load_file(comm, path, layout, array, stat)
    type(gridloom_comm), intent(in) :: comm
    character(*), intent(in) :: path
    type(gridloom_layout), intent(in) :: layout
    ELEMENT, target, intent(inout) :: array(..)
    integer, intent(out), optional :: stat
    call report(c_load(comm%pointer, trim(path)//c_null_char, layout%pointer, described(array)), stat)
  end subroutine

  ! Each column is a record. Ranks count from 0, as MPI's do.
  subroutine route(comm, records, ranks, arrived, stat)
    type(gridloom_comm), intent(in) :: comm
    ELEMENT, target, contiguous, intent(in) :: records(:, :)
    integer, intent(in) :: ranks(:)
    ELEMENT, allocatable, intent(out) :: arrived(:, :)
    integer, intent(out), optional :: stat
    ELEMENT, pointer :: all(:, :)
    type(gridloom_array) :: given
    type(c_ptr) :: memory
    integer(c_size_t) :: sent, count, width
    integer(c_size_t), allocatable :: targets(:)
    integer(c_int) :: status
    width = size(records, 1, c_size_t)
    given = described(records)
    sent = max(size(ranks, kind=c_size_t), size(records, 2, c_size_t))
    ! Unless there is a rank for each record, the list is absent, which the library refuses.
    if (size(ranks) == size(records, 2)) allocate (targets, source=int(ranks, c_size_t))
    status = c_route(comm%pointer, given%data, sent, width*storage_size(records)/8, targets, memory, count)
    if (status == GRIDLOOM_OK) then
      call c_f_pointer(memory, all, [width, count])
      arrived = all
      call c_free(memory)
    end if
    call report(status, stat)
  end subroutine
end module
#undef NAME
#undef ELEMENT
#undef DTYPE
