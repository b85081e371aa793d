/* Prints what cudaGetDeviceProperties says, under the sensor's names. */
#include <cuda_runtime_api.h>
#include <stdio.h>

#define SHOW(name, value) printf("cuda.%d.%s %llu\n", n, name, (unsigned long long)(value))
#define FIELD(name) SHOW(#name, properties.name)

/* CUDA 13 took some fields out of cudaDeviceProp; every release has them as attributes. */
static int attribute(enum cudaDeviceAttr which, int n) {
  int value = -1;
  cudaDeviceGetAttribute(&value, which, n);
  return value;
}

int main(void) {
  int count = 0, version = 0;
  cudaError_t error = cudaGetDeviceCount(&count);
  for (int n = 0; error == cudaSuccess && n < count; n++) {
    struct cudaDeviceProp properties;
    if ((error = cudaGetDeviceProperties(&properties, n)) != cudaSuccess) break;
    printf("cuda.%d.name %s\n", n, properties.name);
    FIELD(major); FIELD(minor); FIELD(totalGlobalMem); FIELD(sharedMemPerBlock); FIELD(regsPerBlock);
    FIELD(warpSize); FIELD(memPitch); FIELD(maxThreadsPerBlock); FIELD(totalConstMem); FIELD(textureAlignment);
    FIELD(multiProcessorCount); FIELD(integrated); FIELD(canMapHostMemory);
    SHOW("maxThreadsDim", properties.maxThreadsDim[0]);
    SHOW("maxGridSize", properties.maxGridSize[0]);
    SHOW("clockRate", attribute(cudaDevAttrClockRate, n));
    SHOW("deviceOverlap", attribute(cudaDevAttrGpuOverlap, n));
    SHOW("kernelExecTimeoutEnabled", attribute(cudaDevAttrKernelExecTimeout, n));
    SHOW("computeMode", attribute(cudaDevAttrComputeMode, n));
  }
  if (error != cudaSuccess) {
    fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(error));
    return 1;
  }
  cudaDriverGetVersion(&version);
  printf("cuda.count %d\ncuda.version %d\n", count, version);
  return 0;
}
