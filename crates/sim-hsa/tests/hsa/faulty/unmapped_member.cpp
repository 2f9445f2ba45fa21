// The object is mapped, but not the array that it points at.
struct Vector {
  int length;
  int *data;
  int last() const { return data[length - 1]; }
};

int main() {
  int *storage = new int[10]();
  Vector v{10, storage};
  int result;
#pragma omp target map(to : v) map(from : result)
  result = v.last();
  return result;
}
