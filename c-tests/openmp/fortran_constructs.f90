! Constructs for which flang's own code is wrong on a GPU, unless the runtime or a flag steps in.
program fortran_constructs
  use omp_lib
  implicit none
  integer :: tickets, threads, order(100), next, visits(64, 8), i, j, k, width
  real :: total
  logical :: on_host

  tickets = 0
  !$omp target teams distribute parallel do num_teams(3) map(tofrom: tickets)
  do i = 1, 300
    !$omp critical
    tickets = tickets + 2
    !$omp end critical
  end do
  if (tickets /= 600) error stop 'critical admitted several threads'

  next = 0
  !$omp target parallel do ordered map(tofrom: order, next)
  do i = 1, 100
    !$omp ordered
    next = next + 1
    order(next) = i
    !$omp end ordered
  end do
  if (any(order /= [(i, i = 1, 100)])) error stop 'ordered is out of order'

  ! Only the kernels with those two constructs lose their threads.
  !$omp target parallel num_threads(128) map(from: threads, on_host)
  !$omp masked
  threads = omp_get_num_threads()
  on_host = omp_is_initial_device()
  !$omp end masked
  !$omp end target parallel
  if (on_host .or. threads /= 128) error stop 'another kernel lost its threads'

  visits = 0
  !$omp target teams distribute map(tofrom: visits)
  do j = 1, 8
    !$omp parallel do
    do i = 1, 64
      visits(i, j) = visits(i, j) + 1
    end do
    !$omp parallel do
    do i = 1, 64
      visits(i, j) = visits(i, j) * 5
    end do
  end do
  if (any(visits /= 5)) error stop 'a second inner loop was skipped'

  visits = 1
  order = 0
  !$omp target teams distribute private(k) map(to: visits) map(tofrom: order)
  do j = 1, 8
    k = 0
    !$omp parallel do reduction(+: k)
    do i = 1, 64
      k = k + visits(i, j)
    end do
    order(j) = order(j) + k
  end do
  if (any(order(:8) /= 64)) error stop 'the serial part of a team is wrong'

  width = 16 + command_argument_count()
  total = 0
  !$omp target teams distribute reduction(+: total) map(tofrom: total)
  do j = 1, 3
    !$omp parallel do reduction(+: total)
    do i = 1, 5
      !$omp simd reduction(+: total)
      do k = 1, width
        total = total + 1
      end do
    end do
  end do
  if (total /= 240) error stop 'simd lost part of its sum'
  print '(a)', 'PASS'
end program
