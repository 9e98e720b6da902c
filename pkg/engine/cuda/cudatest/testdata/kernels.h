// The product's own kernels, compiled for the CPU in both number types.
#include <map>
#include <utility>

#undef __device__
#define __device__
#define KERNEL(name) static void name
static struct { unsigned x; } blockIdx, threadIdx, blockDim, gridDim;

static float fromHalf(unsigned short bits) { _Float16 h; memcpy(&h, &bits, 2); return h; }
static unsigned short toHalf(float value) { _Float16 h = value; unsigned short bits; memcpy(&bits, &h, 2); return bits; }
static unsigned atomicAdd(unsigned* at, unsigned value) { return std::exchange(*at, *at + value); }
static unsigned atomicMax(unsigned* at, unsigned value) { return std::exchange(*at, std::max(*at, value)); }

struct CUfunc_st {
  size_t arity;
  std::function<void(const uint64_t*)> run;
};

template <class... Args, size_t... I> void call(void (*kernel)(Args...), const uint64_t* words, std::index_sequence<I...>) {
  kernel((Args)words[I]...);
}

template <class... Args> CUfunc_st wrap(void (*kernel)(Args...)) {
  static_assert(((sizeof(Args) == 8 && !std::is_floating_point_v<Args>) && ...), "arguments are 64-bit integers or pointers");
  return {sizeof...(Args), [=](const uint64_t* words) { call(kernel, words, std::index_sequence_for<Args...>()); }};
}

#define K(name) {#name, wrap(name)}
#define EITHER_TYPE K(upload), K(download), K(watch), K(scatter), K(sift), K(blend), K(gate), K(transpose), \
  K(upsample), K(depthToSpace), K(spaceToDepth), K(sumPool), K(roiAlign), K(roiAlignGrad), \
  K(moveChannels), K(attention), K(attentionSums), K(attentionGrad), \
  K(layerNorm), K(gatherPixels), K(pickSpans), K(gatherGrad), K(softPool), K(deform), K(deformAimsGrad), K(deformMapGrad), \
  K(smooth), K(multiply), K(maxPool), K(haar), K(scaleSquares), K(squareProducts), K(patches), K(patchesGrad), \
  K(depthwise), K(hard), K(perImage), K(imageParts), K(depthwiseFilterParts), K(addParts)

namespace halves {
#define HALF 1
#include "values.cuh"
#include "transfer.cu"
#include "pointwise.cu"
#include "mobile.cu"
#include "smooth.cu"
#include "backbone.cu"
#include "roialign.cu"
#include "attention.cu"
#include "queries.cu"
static std::map<std::string, CUfunc_st> table = {EITHER_TYPE};
#undef HALF
}

namespace floats {
#define HALF 0
#include "values.cuh"
#include "transfer.cu"
#include "pointwise.cu"
#include "mobile.cu"
#include "smooth.cu"
#include "backbone.cu"
#include "roialign.cu"
#include "attention.cu"
#include "queries.cu"
#include "normalise.cu"
static std::map<std::string, CUfunc_st> table = {EITHER_TYPE, K(partialSums), K(fold), K(momentsGrad), K(normaliser), K(normaliserGrad)};
}
