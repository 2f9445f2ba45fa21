// Names and source that would be markup, if a report let them.
#include <omp.h>

template <class T> struct script {};

template <class T> bool runs_on_the_device() {
  bool result = false;
#pragma omp target map(from : result)
  {
    result = !omp_is_initial_device(); // </code><script>alert("&amp;")</script>
#line 1 "<img src=x>\033[2J.h"
    *(volatile bool *)&result = result;
  }
  return result;
}

int main() { return !runs_on_the_device<script<int>>(); }
