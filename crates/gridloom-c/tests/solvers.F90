! Plans that work between two transforms, in Fortran's order of axes and numbering.
#include "check.inc"
module maps
  use, intrinsic :: iso_c_binding
  use gridloom
  implicit none
contains
  ! Multiplies each point by its first index, plus the context's value times its second.
  recursive subroutine weigh(block, from, to, context) bind(c)
    type(gridloom_block), intent(in) :: block
    real(c_double), intent(in) :: from(block%field_stride, *)
    real(c_double), intent(out) :: to(block%field_stride, *)
    type(c_ptr), value :: context
    real(c_double), pointer :: weight
    integer(c_size_t) :: at
    integer :: i, j
    call c_f_pointer(context, weight)
    if (block%axes /= 2 .or. block%strides(block%order(1)) /= 1) error stop
    do j = block%first(2), block%last(2)
      do i = block%first(1), block%last(1)
        at = 1 + sum(([i, j] - block%first(:2))*block%strides(:2))
        to(at, 1) = from(at, 1)*(i + weight*j)
      end do
    end do
  end subroutine
end module

program solvers
  use check
  use maps
  implicit none
  integer, parameter :: n(2) = [12, 7]
  real(c_double), parameter :: tau = 2*acos(-1d0)
  type(gridloom_comm) :: comm
  type(gridloom_plan) :: fft, plan
  type(gridloom_options) :: options
  type(gridloom_box) :: in, out
  real(c_double), allocatable, target :: u(:, :, :), v(:, :, :), weights(:, :), matrix(:, :, :, :)
  complex(c_double), allocatable :: modes(:, :, :), results(:, :)
  real(c_double), target :: hundred = 100
  real(c_double) :: faces(0:2) = [0, 1, 3], line(2)
  integer :: i, j, stat

  call gridloom_comm_world(comm)
  call gridloom_options_set(options, "batch", 2)
  call gridloom_plan_fft(comm, n, GRIDLOOM_FLOAT64, fft, options)
  in = gridloom_plan_box(fft, GRIDLOOM_INPUT)
  out = gridloom_plan_box(fft, GRIDLOOM_OUTPUT)
  allocate (u(n(1), in%first(2):in%last(2), 2), v(n(1), in%first(2):in%last(2), 3), weights(n(1), in%first(2):in%last(2)))
  allocate (results(out%lower(1):out%upper(1), out%lower(2):out%upper(2)))
  allocate (modes(size(results, 1), size(results, 2), 2), matrix(size(results, 1), size(results, 2), 2, 3))
  do concurrent(i=1:n(1), j=in%first(2):in%last(2))
    u(i, j, :) = [sin(tau*i/n(1)), cos(tau*j/n(2))]
    weights(i, j) = i + 100*j
  end do
  call gridloom_forward(fft, u, modes)

  do concurrent(i=1:2, j=1:3)
    matrix(:, :, i, j) = 10*j + i
  end do
  call gridloom_plan_convolution(fft, matrix, plan, inputs=2, outputs=3)
  call gridloom_run(plan, GRIDLOOM_DO_FORWARD, [gridloom_array(u(:, :, 1)), gridloom_array(u(:, :, 2))], [gridloom_array(v)])
  EXPECT(all(abs(v(:, :, 3) - 31*u(:, :, 1) - 32*u(:, :, 2)) < 1d-12))
  call gridloom_plan_convolution(fft, matrix(2:, :, 1, 1), plan, stat=stat)
  REFUSED("factors has the extents")

  call gridloom_plan_products(fft, 2, 1, [gridloom_term(1, 3, 1, 2)], plan)
  call gridloom_forward(plan, modes, results)
  call gridloom_backward(fft, results, v(:, :, 1))
  EXPECT(all(abs(v(:, :, 1) - 3*u(:, :, 1)*u(:, :, 2)) < 1d-14))
  call gridloom_plan_products(fft, 2, 1, [gridloom_term(1, 3, 0, 2)], plan, stat)
  REFUSED("the term (3, 0, 2) names no field, since the inputs are 1 to 2")

  call gridloom_plan_map(fft, GRIDLOOM_PHYSICAL, 1, 1, c_funloc(weigh), plan, c_loc(hundred))
  call gridloom_forward(plan, modes(:, :, 1), results)
  call gridloom_backward(fft, results, v(:, :, 1))
  EXPECT(all(abs(v(:, :, 1) - weights*u(:, :, 1)) < 1d-11))

  ! Two cells of widths 1 and 2, with p = 0 at the low wall: p = (1, 4) has the Laplacian (0, -1).
  call gridloom_comm_solo(comm)
  call gridloom_destroy(options)
  call gridloom_options_set(options, "boundaries", "dirichlet-neumann,periodic")
  call gridloom_options_set(options, "stencil", "differences")
  call gridloom_options_set(options, "stretched_axis", 1)
  call gridloom_options_set(options, "faces", faces)
  call gridloom_options_set(options, "shift", 0.5)
  call gridloom_plan_poisson(comm, [2, 1], GRIDLOOM_FLOAT64, plan, options)
  call gridloom_forward(plan, [-0.5d0, -3d0], line)
  EXPECT(all(abs(line - [1, 4]) < 1d-14))
  call gridloom_poisson_set_shift(plan, 0d0)
  call gridloom_forward(plan, [0d0, -1d0], line)
  EXPECT(all(abs(line - [1, 4]) < 1d-14))
  call gridloom_options_set(options, "faces", faces([0, 2, 1]))
  call gridloom_plan_poisson(comm, [2, 1], GRIDLOOM_FLOAT64, plan, options, stat)
  REFUSED("face 2 is at 3 and face 3 at 1")
  print "(a)", "done"
end program
