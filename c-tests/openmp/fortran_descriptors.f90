! Allocatables, pointers and derived-type components travel with their descriptors.
program fortran_descriptors
  use omp_lib
  implicit none
  type field
    integer :: scale
    integer, allocatable :: values(:)
  end type
  type(field) :: f
  integer, allocatable, target :: grid(:, :)
  integer, pointer :: column(:)
  logical :: on_host
  integer :: i

  allocate(grid(-2:5, 3), f%values(8))
  grid = 1
  f%values = [(i, i = 1, 8)]
  on_host = .true.

  !$omp target enter data map(to: grid)
  grid = 0
  !$omp target map(to: f%values) map(tofrom: on_host)
  do i = lbound(grid, 1), ubound(grid, 1)
    grid(i, 2) = grid(i, 2) + f%values(i + 3)
  end do
  on_host = omp_is_initial_device()
  !$omp end target
  if (any(grid /= 0)) error stop 'copied back early'
  !$omp target exit data map(from: grid)

  column => grid(:, 3)
  !$omp target map(tofrom: column)
  column(8) = 42
  !$omp end target

  if (on_host) error stop 'ran on the host'
  if (any(grid(:, 1) /= 1) .or. any(grid(:, 2) /= f%values + 1)) error stop 'wrong elements'
  if (grid(5, 3) /= 42) error stop 'wrong pointer target'
  print '(a)', 'PASS'
end program
