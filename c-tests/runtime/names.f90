! The data of an allocatable reaches the runtime without a name.
program names
  implicit none
  integer, allocatable :: field(:)
  allocate(field(100), source=1)
  !$omp target map(field)
  field(2) = 2
  !$omp end target
  if (sum(field) /= 101) error stop
end program
