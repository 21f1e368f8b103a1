// y = a * x + y
__kernel void saxpy(float a, __global const float *x, __global float *y, unsigned n) {
    size_t i = get_global_id(0);
    if (i < n)
        y[i] = fma(a, x[i], y[i]);
}
