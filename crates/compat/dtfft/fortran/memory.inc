! mem_alloc and mem_free for pointers to ELEMENT. alloc_size counts such elements, and may exceed the pointer's shape.
  subroutine ALLOC_1(self, alloc_size, ptr, lbound, error_code)
    class(allocating_plan), intent(in) :: self
    integer(c_int64_t), intent(in) :: alloc_size
    ELEMENT, pointer, intent(out) :: ptr(:)
    integer(c_int32_t), intent(in), optional :: lbound
    integer(c_int32_t), intent(out), optional :: error_code
    ELEMENT, pointer :: view(:)
    type(c_ptr) :: first
    integer(c_int32_t) :: lower
    lower = 1
    if (present(lbound)) lower = lbound
    nullify (ptr)
    first = new_memory(self, alloc_size, storage_size(view)/8, DTFFT_SUCCESS, error_code)
    if (.not. c_associated(first)) return
    call c_f_pointer(first, view, [alloc_size])
    ptr(lower:) => view
  end subroutine

  subroutine ALLOC_2(self, alloc_size, ptr, sizes, lbounds, error_code)
    class(allocating_plan), intent(in) :: self
    integer(c_int64_t), intent(in) :: alloc_size
    ELEMENT, pointer, intent(out) :: ptr(:, :)
    integer(c_int32_t), intent(in) :: sizes(:)
    integer(c_int32_t), intent(in), optional :: lbounds(:)
    integer(c_int32_t), intent(out), optional :: error_code
    ELEMENT, pointer :: view(:, :)
    type(c_ptr) :: first
    integer(c_int32_t) :: lower(2), refusal
    nullify (ptr)
    call check_shape(2, alloc_size, sizes, lbounds, lower, refusal)
    first = new_memory(self, alloc_size, storage_size(view)/8, refusal, error_code)
    if (.not. c_associated(first)) return
    call c_f_pointer(first, view, [sizes(1), sizes(2)])
    ptr(lower(1):, lower(2):) => view
  end subroutine

  subroutine ALLOC_3(self, alloc_size, ptr, sizes, lbounds, error_code)
    class(allocating_plan), intent(in) :: self
    integer(c_int64_t), intent(in) :: alloc_size
    ELEMENT, pointer, intent(out) :: ptr(:, :, :)
    integer(c_int32_t), intent(in) :: sizes(:)
    integer(c_int32_t), intent(in), optional :: lbounds(:)
    integer(c_int32_t), intent(out), optional :: error_code
    ELEMENT, pointer :: view(:, :, :)
    type(c_ptr) :: first
    integer(c_int32_t) :: lower(3), refusal
    nullify (ptr)
    call check_shape(3, alloc_size, sizes, lbounds, lower, refusal)
    first = new_memory(self, alloc_size, storage_size(view)/8, refusal, error_code)
    if (.not. c_associated(first)) return
    call c_f_pointer(first, view, [sizes(1), sizes(2), sizes(3)])
    ptr(lower(1):, lower(2):, lower(3):) => view
  end subroutine

  subroutine FREE(self, ptr, error_code)
    class(allocating_plan), intent(in) :: self
    ELEMENT, pointer, intent(inout) :: ptr(..)
    integer(c_int32_t), intent(out), optional :: error_code
    type(c_ptr) :: first
    integer(c_int32_t) :: status
    first = c_null_ptr
    if (associated(ptr)) first = address_of(ptr)
    call self%mem_free_ptr(first, status)
    call report_status(status, "mem_free", error_code, is_harmless=.true.)
    if (status /= DTFFT_SUCCESS) return
    select rank (ptr)
    rank (1)
      nullify (ptr)
    rank (2)
      nullify (ptr)
    rank (3)
      nullify (ptr)
    end select
  end subroutine
#undef ELEMENT
#undef ALLOC_1
#undef ALLOC_2
#undef ALLOC_3
#undef FREE
