// A class template that maps its members, and virtual calls on the device.
#include "check.h"

struct Shape {
  virtual int area() const = 0;
};
struct Square : Shape {
  int side;
  explicit Square(int side) : side(side) {}
  int area() const override { return side * side; }
};
struct Strip : Shape {
  int length;
  explicit Strip(int length) : length(length) {}
  int area() const override { return length; }
};

template <typename T, int N> class Areas {
  T *values = new T[N];
  T scale;

public:
  explicit Areas(T scale) : scale(scale) {
#pragma omp target enter data map(to : this[ : 1])
#pragma omp target enter data map(alloc : values[ : N])
  }
  ~Areas() {
#pragma omp target exit data map(delete : values[ : N])
#pragma omp target exit data map(delete : this[ : 1])
    delete[] values;
  }
  void compute() {
#pragma omp target teams distribute parallel for map(ran_on_device)
    for (int i = 0; i < N; i++) {
      Square square(i);
      Strip strip(i);
      const Shape *volatile shape = i % 2 ? static_cast<Shape *>(&square) : &strip;
      values[i] = scale * shape->area();
      MARK_DEVICE();
    }
#pragma omp target update from(values[ : N])
  }
  T operator[](int i) const { return values[i]; }
};

int main() {
  Areas<double, 90> areas(0.5);
  areas.compute();
  for (int i = 0; i < 90; i++)
    CHECK(areas[i] == 0.5 * (i % 2 ? i * i : i));
  return finish();
}
