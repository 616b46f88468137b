! What the Fortran tests share.
#define EXPECT(condition) if (.not. (condition)) call fail(__LINE__)
#define REFUSED(words) EXPECT(stat == GRIDLOOM_ERROR_ARGUMENT); EXPECT(says(words))
module check
  use gridloom
  implicit none
contains
  subroutine fail(line)
    integer, intent(in) :: line
    print *, "line", line, gridloom_error_message()
    error stop 1
  end subroutine

  logical function says(words)
    character(*), intent(in) :: words
    says = index(gridloom_error_message(), words) > 0
  end function

  ! Each owned point holds its number in the whole array, from 0, and all else holds 0.
  subroutine number(box, array)
    type(gridloom_box), intent(in) :: box
    integer, allocatable, intent(out) :: array(:, :, :)
    integer :: i, j, k, at(3)
    allocate (array(box%lower(1):box%upper(1), box%lower(2):box%upper(2), box%lower(3):box%upper(3)), source=0)
    EXPECT(size(array) == box%len)
    do k = box%lower(3), box%upper(3)
      do j = box%lower(2), box%upper(2)
        do i = box%lower(1), box%upper(1)
          at(box%order) = [i, j, k]
          if (all(at >= box%first .and. at <= box%last)) &
            array(i, j, k) = sum((at - 1)*[1, box%shape(1), product(box%shape(:2))])
        end do
      end do
    end do
  end subroutine
end module
