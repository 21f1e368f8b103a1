#include <hip/hip_runtime.h>

__global__ void trial(float *x) { x[threadIdx.x] = sinf(x[threadIdx.x]); }
