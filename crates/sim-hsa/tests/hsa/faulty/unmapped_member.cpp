// The object is mapped, but not the array that it points at.
struct Vector {
  int length;
  int *data;
  int last() const { return data[length - 1]; }
};

int main() {
  static int storage[10];
  Vector v{10, storage};
  int result;
#pragma omp target map(to : v) IF_FIXED(map(to : v.data[0 : 10])) map(from : result)
  result = v.last();
  return result;
}
