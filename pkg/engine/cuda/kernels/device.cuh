// What the kernels need of the GPU itself. NVRTC has no headers at run time, so half precision is spelt in PTX.

#define KERNEL(name) extern "C" __global__ void __launch_bounds__(256) name

__device__ inline float fromHalf(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

__device__ inline unsigned short toHalf(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
