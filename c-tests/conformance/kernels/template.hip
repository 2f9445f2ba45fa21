extern __attribute__((shared)) float tile[];

template <class T> __attribute__((global)) void scale(T *data, T factor) {
    volatile float *mine = &tile[__builtin_amdgcn_workitem_id_x()];
    *mine = data[__builtin_amdgcn_workitem_id_x()];
    data[__builtin_amdgcn_workitem_id_x()] = *mine * factor;
}

template __attribute__((global)) void scale<float>(float *, float);
