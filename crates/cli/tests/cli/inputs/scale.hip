// A HIP file that needs no HIP headers.
struct dim3 {
    unsigned x, y, z;
};
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);

namespace blas {
template <class T> __attribute__((global)) void scale(T *x, T a) { x[__builtin_amdgcn_workitem_id_x()] *= a; }
template __attribute__((global)) void scale<float>(float *, float);
} // namespace blas
