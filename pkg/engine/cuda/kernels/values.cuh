// Tensors hold Value, which is half or float by HALF. Arithmetic is always float.
//
// Every kernel argument is 64 bits wide, and 0 stands for an absent tensor. A count is of quads, four neighbouring
// channels, unless it says otherwise. Threads share no memory and never wait for each other, so the tests can run the
// same source on a CPU, one thread after another.

typedef long long Int;

#if HALF
typedef unsigned short Value;
__device__ inline float widen(Value v) { return fromHalf(v); }
__device__ inline Value narrow(float v) { return toHalf(v); }
#else
typedef float Value;
__device__ inline float widen(Value v) { return v; }
__device__ inline Value narrow(float v) { return v; }
#endif

struct alignas(4 * sizeof(Value)) Quad { Value v[4]; };
struct alignas(16) Floats { float v[4]; };

#define EACH(i, count) for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < (count); i += gridDim.x * blockDim.x)
#define LANES(k) _Pragma("unroll") for (int k = 0; k < 4; k++)

__device__ inline Floats load(const Quad* from) {
  Quad q = *from;
  Floats f;
  LANES(k) f.v[k] = widen(q.v[k]);
  return f;
}

__device__ inline Floats loadOr(const Quad* tensor, unsigned i, float absent) {
  return tensor ? load(tensor + i) : Floats{{absent, absent, absent, absent}};
}

__device__ inline void store(Quad* to, Floats f) {
  Quad q;
  LANES(k) q.v[k] = narrow(f.v[k]);
  *to = q;
}

__device__ inline bool allFinite(Floats f) { return f.v[0] * 0 + f.v[1] * 0 + f.v[2] * 0 + f.v[3] * 0 == 0; }
