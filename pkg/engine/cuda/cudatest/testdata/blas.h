struct cublasLtContext {};
struct Matmul { cublasComputeType_t compute; int32_t transposeA; uint32_t epilogue; const void* bias; };
struct Matrix { cudaDataType type; uint64_t rows, cols; int64_t leading; size_t size() const { return rows * cols; } };
struct Preference { uint64_t workspace; uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK, alignment[4] = {256, 256, 256, 256}; };

static const cublasStatus_t invalidValue = CUBLAS_STATUS_INVALID_VALUE;
static const size_t matmulWorkspace = 1024;
#define OK return CUBLAS_STATUS_SUCCESS

template <class T> cublasStatus_t assign(T* field, const void* value, size_t bytes) {
  REQUIRE(bytes == sizeof(T), invalidValue);
  memcpy(field, value, bytes);
  OK;
}

// Only packed matrices and D = Aᵀ·B are imitated.
static bool fits(const Matmul& op, const Matrix& a, const Matrix& b, const Matrix& c, const Matrix& d) {
  for (auto m : {a, b, c, d}) if (m.type != a.type || m.leading != (int64_t)m.rows) return false;
  return op.transposeA == CUBLAS_OP_T && a.rows == b.rows && d.rows == a.cols && d.cols == b.cols && c.rows == d.rows && c.cols == d.cols &&
         (op.compute == CUBLAS_COMPUTE_32F || (op.compute == CUBLAS_COMPUTE_32F_FAST_TF32 && a.type == CUDA_R_32F));
}

const char* cublasLtGetStatusName(cublasStatus_t s) { return s == invalidValue ? "CUBLAS_STATUS_INVALID_VALUE" : "CUBLAS_STATUS_NOT_SUPPORTED"; }
cublasStatus_t cublasLtCreate(cublasLtHandle_t* h) { REQUIRE(inContext(), invalidValue); *h = make<cublasLtContext>(); OK; }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t h) { REQUIRE(idle(), invalidValue); unmake(h); OK; }

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* d, cublasComputeType_t compute, cudaDataType_t scale) {
  REQUIRE(scale == CUDA_R_32F, invalidValue);
  *d = (cublasLtMatmulDesc_t)&(*make<Matmul>() = {compute, CUBLAS_OP_N, CUBLASLT_EPILOGUE_DEFAULT, nullptr});
  OK;
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t d) { unmake((Matmul*)d); OK; }
cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* d, cudaDataType type, uint64_t rows, uint64_t cols, int64_t leading) {
  *d = (cublasLtMatrixLayout_t)&(*make<Matrix>() = {type, rows, cols, leading});
  OK;
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t d) { unmake((Matrix*)d); OK; }
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* d) { *d = (cublasLtMatmulPreference_t)make<Preference>(); OK; }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t d) { unmake((Preference*)d); OK; }

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t d, cublasLtMatmulDescAttributes_t attribute, const void* value, size_t bytes) {
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA: return assign(&((Matmul*)d)->transposeA, value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return assign(&((Matmul*)d)->epilogue, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return assign(&((Matmul*)d)->bias, value, bytes);
    default: return invalidValue;
  }
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t d, cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t bytes) {
  if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) return assign(&((Preference*)d)->workspace, value, bytes);
  if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) return assign(&((Preference*)d)->reductions, value, bytes);
  unsigned operand = attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
  REQUIRE(operand < 4, invalidValue);
  return assign(&((Preference*)d)->alignment[operand], value, bytes);
}

// The algorithm remembers the alignments that it was promised.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t op, cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
    cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d, cublasLtMatmulPreference_t preference, int wanted,
    cublasLtMatmulHeuristicResult_t* results, int* found) {
  REQUIRE(inContext() && wanted == 1 && fits(*(Matmul*)op, *(Matrix*)a, *(Matrix*)b, *(Matrix*)c, *(Matrix*)d), invalidValue);
  REQUIRE(((Preference*)preference)->workspace >= matmulWorkspace, invalidValue);
  REQUIRE(((Preference*)preference)->reductions == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, invalidValue);  // the others sum in half
  *results = {{}, matmulWorkspace, CUBLAS_STATUS_SUCCESS};
  for (int i = 0; i < 4; i++) results->algo.data[i] = ((Preference*)preference)->alignment[i];
  *found = !settings.refuseMatmul;
  OK;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t opDesc, const void* alphaAt, const void* a, cublasLtMatrixLayout_t aDesc,
    const void* b, cublasLtMatrixLayout_t bDesc, const void* betaAt, const void* c, cublasLtMatrixLayout_t cDesc, void* d,
    cublasLtMatrixLayout_t dDesc, const cublasLtMatmulAlgo_t* algo, void* workspace, size_t bytes, cudaStream_t stream) {
  Matmul op = *(Matmul*)opDesc;
  Matrix m[] = {*(Matrix*)aDesc, *(Matrix*)bDesc, *(Matrix*)cDesc, *(Matrix*)dDesc};
  const void* at[] = {a, b, c, d};
  Numbers numbers = {m[0].type == CUDA_R_16F, op.compute == CUBLAS_COMPUTE_32F_FAST_TF32};
  REQUIRE(isStream(stream) && fits(op, m[0], m[1], m[2], m[3]), invalidValue);
  REQUIRE(bytes >= matmulWorkspace && onDevice(workspace, bytes) && uintptr_t(workspace) % 256 == 0, invalidValue);
  for (int i = 0; i < 4; i++) {
    REQUIRE(onDevice(at[i], numbers.bytes(m[i].size())) && uintptr_t(at[i]) % algo->data[i] == 0, invalidValue);
    REQUIRE((i >= 2 && at[i] == d) || apart(at[i], numbers.bytes(m[i].size()), d, numbers.bytes(m[3].size())), invalidValue);
  }
  REQUIRE(op.epilogue & CUBLASLT_EPILOGUE_BIAS ? onDevice(op.bias, numbers.bytes(m[3].rows)) : !op.bias, invalidValue);
  float alpha = scalar(alphaAt), beta = scalar(betaAt);
  enqueue(stream, [=] {
    memset(workspace, 0xff, bytes);
    auto left = numbers.read(a, m[0].size(), true), right = numbers.read(b, m[1].size(), true);
    std::vector<float> sums(m[3].size());
    size_t depth = m[0].rows, rows = m[3].rows;
    for (size_t i = 0; i < sums.size(); i++) sums[i] = dot(&left[i % rows * depth], &right[i / rows * depth], depth);
    numbers.finish(d, sums, alpha, beta, c, op.bias, rows, op.epilogue & CUBLASLT_EPILOGUE_RELU);
  });
  OK;
}

#undef OK
