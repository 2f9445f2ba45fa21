! Each kind of loop construct runs every iteration once, and none past the end.
program fortran_loops
  use omp_lib
  implicit none
  integer :: visits(600), teams(500), i
  integer(8) :: j
  logical :: on_host

  visits = 0
  on_host = .true.
  !$omp target parallel do map(tofrom: visits, on_host)
  do i = 1, 500
    visits(i) = visits(i) + 1
    on_host = omp_is_initial_device()
  end do
  !$omp target teams distribute num_teams(7) dist_schedule(static) map(tofrom: visits, teams)
  do j = 1, 500
    visits(j) = visits(j) + 10
    teams(j) = omp_get_team_num()
  end do
  if (any(teams(2:) < teams(:499)) .or. teams(500) /= 6) error stop 'not one block for each team'
  !$omp target teams distribute parallel do num_teams(3) thread_limit(64) map(tofrom: visits)
  do i = 500, 1, -1
    visits(i) = visits(i) + 100
  end do
  if (on_host) error stop 'ran on the host'
  if (any(visits(:500) /= 111) .or. any(visits(501:) /= 0)) error stop 'wrong visits'
  print '(a)', 'PASS'
end program
