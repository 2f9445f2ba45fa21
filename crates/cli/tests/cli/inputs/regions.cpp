// Two target regions, in a C++ function and in main.
namespace solver {
double sum(int n) {
    double total = 0;
#pragma omp target teams distribute parallel for reduction(+ : total)
    for (int i = 0; i < n; i++) total += i;
    return total;
}
} // namespace solver

int main() {
    int ran = 0;
#pragma omp target map(from : ran)
    ran = 1;
    return solver::sum(10) == 45 && ran ? 0 : 1;
}
