! Intrinsics and assignments that call the Fortran runtime give on the device what they give on the host.
module samples
  implicit none
contains
  subroutine double_each(values)
    !$omp declare target
    real(8) :: values(3)
    values = 2 * values
  end subroutine

  subroutine evaluate(m, whole, text, results)
    !$omp declare target
    real(8), intent(in) :: m(:, :)
    integer, intent(in) :: whole(:)
    character(8), intent(in) :: text
    real(8), intent(out) :: results(80)
    real(8), allocatable :: grown(:)
    real(8) :: x, work(3, 3)
    complex(8) :: z

    results = 0
    x = m(2, 1)
    results(1) = mod(x, 0.7d0)
    results(2) = modulo(-x, 0.7d0)
    results(3) = mod(1d200 * x, 3d0)
    results(4) = modulo(real(x), -2.0)
    results(5) = fraction(x) + exponent(x) + scale(x, 3) + set_exponent(x, 5)
    results(6) = spacing(x)
    results(7) = rrspacing(real(x))
    results(8) = hypot(x, 3d0)
    z = cmplx(x, 1, 8) / cmplx(2, x, 8)
    results(9) = real(z) + 10 * aimag(z)
    results(10) = sum(m) + product(m(1, :))
    results(11) = maxval(m, mask=m < 5) + 100 * minval(m)
    results(12) = dot_product(m(:, 1), m(2, :))
    results(13) = norm2(m)
    results(14) = count(m > 2) + sum(whole) + 1000 * maxloc(whole, 1)
    results(15) = merge(1, 0, any(m > 8)) + merge(10, 0, all(m > 0))
    results(16) = index(text, 'b') + 10 * len(trim(adjustl(text))) + merge(100, 0, text > ' ab')
    results(17:18) = minloc(m)
    results(19:21) = sum(m, dim=2)
    results(22:24) = matmul(m, m(:, 3))
    work = matmul(transpose(m), m) + spread(m(1, :), 1, 3)
    call double_each(work(2, :))
    results(25:33) = reshape(work, [9])
    grown = results(1:3)
    grown = results(4:9)
    grown(2:6) = grown(1:5)
    results(34:39) = grown
    results(40) = findloc(whole, 9, 1) + 10 * findloc(whole, 4, 1, back=.true.)
    results(41:43) = cshift(m(:, 2), 1)
  end subroutine
end module

program fortran_intrinsics
  use omp_lib
  use samples
  implicit none
  real(8) :: m(3, 3), expected(80), results(80)
  real(8), allocatable :: source(:), copy(:)
  integer :: whole(5), i
  character(8) :: text
  logical :: on_host

  m = reshape([1.5d0, 7.25d0, -2d0, 4d0, 9d0, 0.5d0, 3d0, -6d0, 8d0], [3, 3])
  whole = [4, 9, -1, 4, 2]
  text = '  abc'
  call evaluate(m, whole, text, expected)
  source = [(1d0 * i, i = 1, 50)]
  allocate(copy(50))
  !$omp target map(to: m, whole, text, source) map(from: results, on_host) map(tofrom: copy)
  call evaluate(m, whole, text, results)
  copy = source
  on_host = omp_is_initial_device()
  !$omp end target

  do i = 1, size(results)
    if (.not. abs(results(i) - expected(i)) <= 1d-14 * abs(expected(i))) then
      print *, 'result', i, 'is', results(i), 'and not', expected(i)
      error stop
    end if
  end do
  if (on_host .or. any(copy /= source)) error stop 'the allocatable was not assigned on the device'
  print '(a)', 'PASS'
end program
