    ! The arguments that all forms of `create` share.
    class(PLAN), intent(inout) :: self
#ifdef KINDS
    type(dtfft_r2r_kind_t), intent(in), optional :: kinds(:)
#endif
    type(dtfft_precision_t), intent(in), optional :: precision
    type(dtfft_effort_t), intent(in), optional :: effort
    type(dtfft_executor_t), intent(in), optional :: executor
    integer(int32), intent(out), optional :: error_code
