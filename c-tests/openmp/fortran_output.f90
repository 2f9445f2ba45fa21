! fortran_output host|device ENDING: writes the same things from either side, then ends as told.
module output
  implicit none
contains
  subroutine write_samples(ending)
    !$omp declare target
    integer, intent(in) :: ending
    integer :: numbers(5000), i
    do i = 1, size(numbers)
      numbers(i) = i
    end do
    print *, 'list', 1, 2_8, 1.5, 2.25d0, (1.0, -2.0), .true.
    print '(a, i5, f8.3, es12.3)', 'formatted', 42, 3.14159, 1d-9
    write (*, '(a)', advance='no') 'one '
    write (*, '(a)') 'line'
    write (0, *) 'to the error unit', numbers(1:9:4)
    print '(20i5)', numbers
    if (ending == 1) stop
    if (ending == 2) stop 3
    if (ending == 3) error stop 'with a text'
  end subroutine
end module

program fortran_output
  use omp_lib
  use output
  implicit none
  character(8) :: side, argument
  integer :: ending, i

  call get_command_argument(1, side)
  call get_command_argument(2, argument)
  read (argument, *) ending
  print *, 'before'
  if (side == 'host') then
    call write_samples(ending)
    do i = 1, 200
      print *, 'each', 'statement', 'stays', 'whole'
    end do
  else
    !$omp target
    if (omp_is_initial_device()) error stop 'ran on the host'
    call write_samples(ending)
    !$omp end target
    !$omp target teams distribute parallel do
    do i = 1, 200
      print *, 'each', 'statement', 'stays', 'whole'
    end do
  end if
  print *, 'after'
end program
