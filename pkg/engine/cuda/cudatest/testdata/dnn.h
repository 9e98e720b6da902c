struct cudnnContext { CUstream stream; };
struct cudnnTensorStruct { cudnnDataType_t type; int n, c, h, w; size_t size() const { return size_t(n) * c * h * w; } };
struct cudnnFilterStruct : cudnnTensorStruct {};  // n counts the outputs
struct cudnnConvolutionStruct { int padH, padW, strideH, strideW; cudnnMathType_t math; };
struct cudnnActivationStruct { cudnnActivationMode_t mode; cudnnNanPropagation_t nan; };

static const cudnnStatus_t badParam = CUDNN_STATUS_BAD_PARAM;
#define OK return CUDNN_STATUS_SUCCESS

// Problem is a copy of the descriptors of y = x ∗ w, all NHWC.
struct Problem {
  cudnnTensorStruct x, w, y;
  cudnnConvolutionStruct conv;

  Numbers numbers() const { return {x.type == CUDNN_DATA_HALF, x.type == CUDNN_DATA_FLOAT && conv.math != CUDNN_FMA_MATH}; }
  size_t bytes(const cudnnTensorStruct& t) const { return numbers().bytes(t.size()); }
  size_t workspace() const { return w.h == 1 ? 0 : bytes(y); }
  int height() const { return 1 + (x.h + 2 * conv.padH - w.h) / conv.strideH; }
  int width() const { return 1 + (x.w + 2 * conv.padW - w.w) / conv.strideW; }
  bool consistent() const {
    return x.size() && x.type == w.type && x.type == y.type && x.c == w.c && y.c == w.n && y.n == x.n && y.h == height() && y.w == width();
  }

  // each visits every output value with each input pixel under it and the weights between them.
  template <class Visit> void each(Visit visit) const {
    for (size_t pixel = 0; pixel < y.size() / y.c; pixel++) {
      int n = pixel / y.w / y.h, top = pixel / y.w % y.h * conv.strideH - conv.padH, left = pixel % y.w * conv.strideW - conv.padW;
      for (int r = 0; r < w.h; r++) for (int s = 0; s < w.w; s++) {
        if (top + r < 0 || top + r >= x.h || left + s < 0 || left + s >= x.w) continue;
        for (int k = 0; k < y.c; k++) {
          visit((size_t(n * x.h + top + r) * x.w + left + s) * x.c, size_t((k * w.h + r) * w.w + s) * w.c, pixel * y.c + k);
        }
      }
    }
  }
};

enum Result { Y, X, W };

struct Call {
  Problem p;
  Result result;
  const void *x, *w, *y;
  void* workspace;
  size_t workspaceBytes;
  float alpha, beta;
  const void *addend, *bias;
  bool relu;
};

static cudnnStatus_t measure(cudnnHandle_t h, Problem p, int algo, size_t* bytes) {
  REQUIRE(isStream(h->stream) && p.consistent() && (algo == 0 || algo == 1), badParam);
  *bytes = p.workspace();
  OK;
}

static cudnnStatus_t convolve(cudnnHandle_t h, Call c) {
  const Problem& p = c.p;
  const void* at[] = {c.y, c.x, c.w};
  size_t counts[] = {p.y.size(), p.x.size(), p.w.size()};
  Numbers numbers = p.numbers();
  REQUIRE(isStream(h->stream) && p.consistent(), badParam);
  REQUIRE(c.workspaceBytes >= p.workspace() && (!c.workspaceBytes || onDevice(c.workspace, c.workspaceBytes)), badParam);
  for (int i : {Y, X, W}) {
    REQUIRE(onDevice(at[i], numbers.bytes(counts[i])), badParam);
    REQUIRE(i == c.result || apart(at[i], numbers.bytes(counts[i]), at[c.result], numbers.bytes(counts[c.result])), badParam);
  }
  enqueue(h->stream, [=] {
    if (c.workspaceBytes) memset(c.workspace, 0xff, c.workspaceBytes);
    std::vector<float> t[3];
    for (int i : {Y, X, W}) t[i] = i == c.result ? std::vector<float>(counts[i]) : numbers.read(at[i], counts[i], true);
    float *x = t[X].data(), *w = t[W].data(), *y = t[Y].data();
    int depth = c.p.x.c;
    auto add = [=](float* __restrict to, const float* from, float factor) { for (int i = 0; i < depth; i++) to[i] += from[i] * factor; };
    c.p.each([&](size_t xAt, size_t wAt, size_t yAt) {
      if (c.result == Y) y[yAt] += dot(x + xAt, w + wAt, depth);
      else if (c.result == X) add(x + xAt, w + wAt, y[yAt]);
      else add(w + wAt, x + xAt, y[yAt]);
    });
    numbers.finish((void*)at[c.result], t[c.result], c.alpha, c.beta, c.addend, c.bias, c.p.y.c, c.relu);
  });
  OK;
}

static float scalar(const void* p) { return *(const float*)p; }

size_t cudnnGetVersion() { return CUDNN_VERSION; }
const char* cudnnGetErrorString(cudnnStatus_t s) { return s == badParam ? "CUDNN_STATUS_BAD_PARAM" : "CUDNN_STATUS_NOT_SUPPORTED"; }
void cudnnGetLastErrorString(char* message, size_t) { *message = 0; }
cudnnStatus_t cudnnCreate(cudnnHandle_t* h) { REQUIRE(inContext(), badParam); *h = make<cudnnContext>(); OK; }
cudnnStatus_t cudnnDestroy(cudnnHandle_t h) { REQUIRE(inContext() && idle(), badParam); unmake(h); OK; }
cudnnStatus_t cudnnSetStream(cudnnHandle_t h, cudaStream_t s) { REQUIRE(isStream(s), badParam); h->stream = s; OK; }

#define DESCRIPTOR(Kind) \
  cudnnStatus_t cudnnCreate##Kind##Descriptor(cudnn##Kind##Descriptor_t* d) { *d = make<cudnn##Kind##Struct>(); OK; } \
  cudnnStatus_t cudnnDestroy##Kind##Descriptor(cudnn##Kind##Descriptor_t d) { unmake(d); OK; }
DESCRIPTOR(Tensor) DESCRIPTOR(Filter) DESCRIPTOR(Convolution) DESCRIPTOR(Activation)

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t d, cudnnTensorFormat_t format, cudnnDataType_t type, int n, int c, int h, int w) {
  REQUIRE(format == CUDNN_TENSOR_NHWC && (type == CUDNN_DATA_HALF || type == CUDNN_DATA_FLOAT), badParam);
  REQUIRE(n > 0 && c > 0 && h > 0 && w > 0 && c % 8 == 0, badParam);
  *d = {type, n, c, h, w};
  OK;
}
cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t d, cudnnDataType_t type, cudnnTensorFormat_t format, int k, int c, int h, int w) {
  return cudnnSetTensor4dDescriptor(d, format, type, k, c, h, w);
}
cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t d, int padH, int padW, int u, int v, int dilationH,
                                              int dilationW, cudnnConvolutionMode_t mode, cudnnDataType_t accumulator) {
  REQUIRE(padH >= 0 && padW >= 0 && u > 0 && v > 0 && dilationH == 1 && dilationW == 1, badParam);
  REQUIRE(mode == CUDNN_CROSS_CORRELATION && accumulator == CUDNN_DATA_FLOAT, badParam);
  *d = {padH, padW, u, v, CUDNN_DEFAULT_MATH};
  OK;
}
cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t d, cudnnMathType_t math) { d->math = math; OK; }
cudnnStatus_t cudnnSetActivationDescriptor(cudnnActivationDescriptor_t d, cudnnActivationMode_t mode, cudnnNanPropagation_t nan, double) {
  *d = {mode, nan};
  OK;
}
cudnnStatus_t cudnnGetConvolution2dForwardOutputDim(cudnnConvolutionDescriptor_t conv, cudnnTensorDescriptor_t x,
                                                    cudnnFilterDescriptor_t filter, int* n, int* c, int* h, int* w) {
  REQUIRE(x->c == filter->c && conv->strideH > 0, badParam);
  Problem p = {*x, *filter, {}, *conv};
  *n = x->n, *c = filter->n, *h = p.height(), *w = p.width();
  OK;
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t h, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t conv, cudnnTensorDescriptor_t y, cudnnConvolutionFwdAlgo_t algo, size_t* bytes) {
  return measure(h, {*x, *w, *y, *conv}, algo, bytes);
}
cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t h, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t conv, cudnnTensorDescriptor_t x, cudnnConvolutionBwdDataAlgo_t algo, size_t* bytes) {
  return measure(h, {*x, *w, *y, *conv}, algo, bytes);
}
cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(cudnnHandle_t h, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t conv, cudnnFilterDescriptor_t w, cudnnConvolutionBwdFilterAlgo_t algo, size_t* bytes) {
  return measure(h, {*x, *w, *y, *conv}, algo, bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t h, const void* alpha, cudnnTensorDescriptor_t xDesc, const void* x,
    cudnnFilterDescriptor_t wDesc, const void* w, cudnnConvolutionDescriptor_t conv, cudnnConvolutionFwdAlgo_t, void* workspace,
    size_t bytes, const void* beta, cudnnTensorDescriptor_t yDesc, void* y) {
  return convolve(h, {{*xDesc, *wDesc, *yDesc, *conv}, Y, x, w, y, workspace, bytes, scalar(alpha), scalar(beta), y});
}
cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t h, const void* alpha, cudnnFilterDescriptor_t wDesc, const void* w,
    cudnnTensorDescriptor_t yDesc, const void* y, cudnnConvolutionDescriptor_t conv, cudnnConvolutionBwdDataAlgo_t, void* workspace,
    size_t bytes, const void* beta, cudnnTensorDescriptor_t xDesc, void* x) {
  return convolve(h, {{*xDesc, *wDesc, *yDesc, *conv}, X, x, w, y, workspace, bytes, scalar(alpha), scalar(beta), x});
}
cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t h, const void* alpha, cudnnTensorDescriptor_t xDesc, const void* x,
    cudnnTensorDescriptor_t yDesc, const void* y, cudnnConvolutionDescriptor_t conv, cudnnConvolutionBwdFilterAlgo_t, void* workspace,
    size_t bytes, const void* beta, cudnnFilterDescriptor_t wDesc, void* w) {
  return convolve(h, {{*xDesc, *wDesc, *yDesc, *conv}, W, x, w, y, workspace, bytes, scalar(alpha), scalar(beta), w});
}
cudnnStatus_t cudnnConvolutionBiasActivationForward(cudnnHandle_t h, const void* alpha, cudnnTensorDescriptor_t xDesc, const void* x,
    cudnnFilterDescriptor_t wDesc, const void* w, cudnnConvolutionDescriptor_t conv, cudnnConvolutionFwdAlgo_t algo, void* workspace,
    size_t bytes, const void* zScale, cudnnTensorDescriptor_t zDesc, const void* z, cudnnTensorDescriptor_t biasDesc, const void* bias,
    cudnnActivationDescriptor_t activation, cudnnTensorDescriptor_t yDesc, void* y) {
  Problem p = {*xDesc, *wDesc, *yDesc, *conv};
  bool relu = activation->mode == CUDNN_ACTIVATION_RELU;
  REQUIRE(relu || (activation->mode == CUDNN_ACTIVATION_IDENTITY && algo == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM), badParam);
  REQUIRE(activation->nan == CUDNN_NOT_PROPAGATE_NAN, badParam);
  REQUIRE(biasDesc->type == yDesc->type && biasDesc->c == yDesc->c && biasDesc->size() == size_t(yDesc->c), badParam);
  REQUIRE(!memcmp(zDesc, yDesc, sizeof *yDesc) && onDevice(z, p.bytes(p.y)) && onDevice(bias, p.bytes(*biasDesc)), badParam);
  REQUIRE(z == y || apart(z, p.bytes(p.y), y, p.bytes(p.y)), badParam);
  if (settings.refuseFused) return CUDNN_STATUS_NOT_SUPPORTED;
  enqueue(h->stream, [] { if (settings.faultInFused) fault(); });
  return convolve(h, {p, Y, x, w, y, workspace, bytes, scalar(alpha), scalar(zScale), z, settings.wrongFused ? nullptr : bias, relu});
}

#undef OK
