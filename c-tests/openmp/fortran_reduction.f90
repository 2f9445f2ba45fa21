! A combined loop with a reduction, over explicit-shape arrays.
program fortran_reduction
  use omp_lib
  implicit none
  integer, parameter :: n = 1000
  real(8) :: x(n), y(n), total
  logical :: on_host
  integer :: i

  x = [(i, i = 1, n)]
  y = 1
  total = 0
  on_host = .true.
  !$omp target teams distribute parallel do map(to: x) map(tofrom: y, on_host) reduction(+: total)
  do i = 1, n
    y(i) = y(i) + 2 * x(i)
    total = total + x(i)
    on_host = omp_is_initial_device()
  end do
  if (on_host) error stop 'ran on the host'
  if (any(y /= 1 + 2 * x)) error stop 'wrong elements'
  if (total /= n * (n + 1) / 2) error stop 'wrong total'
  print '(a)', 'PASS'
end program
