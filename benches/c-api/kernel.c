__attribute__((amdgpu_kernel, visibility("protected"))) void scale(float *data, float factor, unsigned count) {
    unsigned i = __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() +
                 __builtin_amdgcn_workitem_id_x();
    if (i < count) data[i] *= factor;
}
