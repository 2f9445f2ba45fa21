! gfortran's OpenMP, with an allocatable array and printing from the device.
program gcc_fortran
  use omp_lib
  implicit none
  integer, allocatable :: numbers(:)
  integer :: i, total
  logical :: on_host

  numbers = [(i, i = 1, 1000)]
  total = 0
  !$omp target teams distribute parallel do map(to: numbers) reduction(+: total) num_teams(4)
  do i = 1, size(numbers)
    total = total + numbers(i)
  end do
  !$omp target map(from: on_host)
  on_host = omp_is_initial_device()
  print *, 'the device says', total
  !$omp end target
  if (on_host .or. total /= 500500) error stop
end program
