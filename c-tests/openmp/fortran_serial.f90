! Statements beside a region's only loop run once. Flang would give them to every thread.
program serial
  use omp_lib
  implicit none
  integer :: i, runs, total, scale, values(300), threads(300)
  logical :: on_host

  runs = 0
  !$omp target map(runs, values, total, on_host)
  runs = runs + 1
  total = 0
  !$omp parallel do reduction(+: total)
  do i = 1, 300
    values(i) = i
    total = total + i
  end do
  runs = runs + 10 * values(300)
  on_host = omp_is_initial_device()
  !$omp end target
  if (on_host .or. runs /= 3001 .or. total /= 45150) error stop 1

  ! No thread may read this after another has changed it.
  values = 2
  !$omp target map(values)
  scale = values(1)
  !$omp parallel do
  do i = 1, 300
    values(i) = values(i) + scale
  end do
  !$omp end target
  if (any(values /= 4)) error stop 2

  ! Every thread may set its own copy of a private scalar, so this region keeps its threads.
  !$omp target map(threads)
  scale = 2
  !$omp parallel do
  do i = 1, 300
    threads(i) = scale * omp_get_num_threads()
  end do
  !$omp end target
  if (any(threads <= 2)) error stop 3
  print '(a)', 'PASS'
end program
