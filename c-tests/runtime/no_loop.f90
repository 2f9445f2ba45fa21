! Told that teams and threads outnumber iterations, flang gives each thread one iteration and no loop.
program no_loop
  use omp_lib
  implicit none
  integer, parameter :: n = 150001
  integer :: marks(n), i
  marks = 0
  !$omp target teams distribute parallel do map(marks)
  do i = 1, n
    marks(i) = marks(i) + i
  end do
  if (any(marks /= [(i, i = 1, n)])) error stop 'iterations were skipped or repeated'
end program
