// A stand-in for libcuda, cuDNN and cuBLASLt on a CPU. It is built against the real headers, and is stricter than the
// libraries: work happens only at a synchronisation, memory starts as NaNs and ends at a guard page, and a call that
// breaks a documented rule fails and is counted.
#pragma once
#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>

#include <cmath>
#include <cstring>
#include <functional>
#include <string>
#include <vector>

// The tests reach these through mockSetting.
struct Settings {
  long long memoryLimit, refuseFused, refuseMatmul, wrongFused, faultInFused;
  long long violations, live, graphLaunches, deviceBytes;
};
extern Settings settings;

bool violated(const char* function, const char* rule);
#define REQUIRE(condition, status) if (!(condition) && violated(__func__, #condition)) return status

bool inContext();
// Calls that synchronise the whole device need it: they would spoil a capture on any stream.
bool idle();
bool onDevice(const void* start, size_t bytes);
bool isStream(CUstream stream);
void enqueue(CUstream stream, std::function<void()> work);
void fault();

inline bool apart(const void* a, size_t aBytes, const void* b, size_t bBytes) {
  return (const char*)a + aBytes <= b || (const char*)b + bBytes <= a;
}

template <class T> T* make() { settings.live++; return new T(); }
template <class T> void unmake(T* p) { settings.live--; delete p; }

// Numbers says how a library stores values, and whether its products cut them to TF32.
struct Numbers {
  bool half, tf32;
  size_t bytes(size_t count) const { return count * (half ? 2 : 4); }

  std::vector<float> read(const void* from, size_t count, bool multiplied) const {
    std::vector<float> values(count);
    for (size_t i = 0; i < count; i++) {
      values[i] = half ? float(((const _Float16*)from)[i]) : ((const float*)from)[i];
      if (tf32 && multiplied && std::isfinite(values[i])) {
        uint32_t bits;
        memcpy(&bits, &values[i], 4);
        bits &= ~0x1fffu;  // as tensor cores do, unless the library rounds first
        memcpy(&values[i], &bits, 4);
      }
    }
    return values;
  }

  // finish writes ReLU(alpha·sums + beta·addend + bias). As in the libraries, its ReLU turns a NaN into zero.
  void finish(void* to, const std::vector<float>& sums, float alpha, float beta, const void* addend, const void* bias,
              size_t channels, bool relu) const {
    auto added = read(addend, beta != 0 ? sums.size() : 0, false), shifts = read(bias, bias ? channels : 0, false);
    for (size_t i = 0; i < sums.size(); i++) {
      float v = alpha * sums[i] + (beta != 0 ? beta * added[i] : 0) + (bias ? shifts[i % channels] : 0);
      if (relu && !(v > 0)) v = 0;
      if (half) ((_Float16*)to)[i] = v; else ((float*)to)[i] = v;
    }
  }
};

inline float dot(const float* a, const float* b, size_t count) {
  float lanes[8] = {};
  for (size_t i = 0; i < count; i += 8) for (int k = 0; k < 8; k++) lanes[k] += a[i + k] * b[i + k];
  return lanes[0] + lanes[1] + lanes[2] + lanes[3] + lanes[4] + lanes[5] + lanes[6] + lanes[7];
}
