// Package nvidia binds the CUDA driver, NVRTC, cuDNN and cuBLASLt at run time, without cgo.
//
// This file is the whole binding. A field's tag, and the comment after a type or a constant, give its name in C:
// a test holds each of them to NVIDIA's headers. A function that returns a status in C returns an error here.
package nvidia

import "unsafe"

// Handles and enumerations.
type (
	Address       uint64  // CUdeviceptr
	Context       uintptr // CUcontext
	Stream        uintptr // CUstream
	Module        uintptr // CUmodule
	Function      uintptr // CUfunction
	Graph         uintptr // CUgraph
	GraphExec     uintptr // CUgraphExec
	Result        int32   // CUresult
	Attribute     int32   // CUdevice_attribute
	CaptureMode   int32   // CUstreamCaptureMode
	Program       uintptr // nvrtcProgram
	CompileResult int32   // nvrtcResult

	DNNHandle      uintptr // cudnnHandle_t
	Tensor         uintptr // cudnnTensorDescriptor_t
	Filter         uintptr // cudnnFilterDescriptor_t
	Convolution    uintptr // cudnnConvolutionDescriptor_t
	Activation     uintptr // cudnnActivationDescriptor_t
	DNNStatus      int32   // cudnnStatus_t
	DNNType        int32   // cudnnDataType_t
	Format         int32   // cudnnTensorFormat_t
	ConvMode       int32   // cudnnConvolutionMode_t
	Math           int32   // cudnnMathType_t
	ActivationMode int32   // cudnnActivationMode_t
	NaNPolicy      int32   // cudnnNanPropagation_t
	ForwardAlgo    int32   // cudnnConvolutionFwdAlgo_t
	DataAlgo       int32   // cudnnConvolutionBwdDataAlgo_t
	FilterAlgo     int32   // cudnnConvolutionBwdFilterAlgo_t

	BLASHandle          uintptr   // cublasLtHandle_t
	Matmul              uintptr   // cublasLtMatmulDesc_t
	Matrix              uintptr   // cublasLtMatrixLayout_t
	Preference          uintptr   // cublasLtMatmulPreference_t
	MatmulAlgo          [8]uint64 // cublasLtMatmulAlgo_t
	BLASStatus          int32     // cublasStatus_t
	BLASType            int32     // cudaDataType
	Compute             int32     // cublasComputeType_t
	Operation           int32     // cublasOperation_t
	Epilogue            uint32    // cublasLtEpilogue_t
	Reduction           uint32    // cublasLtReductionScheme_t
	MatmulAttribute     int32     // cublasLtMatmulDescAttributes_t
	PreferenceAttribute int32     // cublasLtMatmulPreferenceAttributes_t
)

// Heuristic is an algorithm that cuBLASLt proposes.
type Heuristic struct { // cublasLtMatmulHeuristicResult_t
	Algo      MatmulAlgo `c:"algo"`
	Workspace uintptr    `c:"workspaceSize"`
	State     BLASStatus `c:"state"`
	_         [5]int32
}

// Constants.
const (
	driverOutOfMemory Result      = 2  // CUDA_ERROR_OUT_OF_MEMORY
	Multiprocessors   Attribute   = 16 // CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
	CapabilityMajor   Attribute   = 75 // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
	CapabilityMinor   Attribute   = 76 // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
	CaptureRelaxed    CaptureMode = 2  // CU_STREAM_CAPTURE_MODE_RELAXED
	StreamNonBlocking uint32      = 1  // CU_STREAM_NON_BLOCKING
	HostDeviceMap     uint32      = 2  // CU_MEMHOSTALLOC_DEVICEMAP

	dnnOutOfMemory     DNNStatus      = 4004 // CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED
	DNNFloat           DNNType        = 0    // CUDNN_DATA_FLOAT
	DNNHalf            DNNType        = 2    // CUDNN_DATA_HALF
	NHWC               Format         = 1    // CUDNN_TENSOR_NHWC
	CrossCorrelation   ConvMode       = 1    // CUDNN_CROSS_CORRELATION
	DefaultMath        Math           = 0    // CUDNN_DEFAULT_MATH
	TensorOpMath       Math           = 1    // CUDNN_TENSOR_OP_MATH
	FMAMath            Math           = 3    // CUDNN_FMA_MATH
	ActivationReLU     ActivationMode = 1    // CUDNN_ACTIVATION_RELU
	ActivationIdentity ActivationMode = 5    // CUDNN_ACTIVATION_IDENTITY
	DropNaN            NaNPolicy      = 0    // CUDNN_NOT_PROPAGATE_NAN
	ImplicitGEMM       ForwardAlgo    = 0    // CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM
	PrecomputedGEMM    ForwardAlgo    = 1    // CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM
	DataAtomic         DataAlgo       = 0    // CUDNN_CONVOLUTION_BWD_DATA_ALGO_0
	DataOrdered        DataAlgo       = 1    // CUDNN_CONVOLUTION_BWD_DATA_ALGO_1
	FilterAtomic       FilterAlgo     = 0    // CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0
	FilterOrdered      FilterAlgo     = 1    // CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1

	blasOutOfMemory  BLASStatus          = 3  // CUBLAS_STATUS_ALLOC_FAILED
	BLASFloat        BLASType            = 0  // CUDA_R_32F
	BLASHalf         BLASType            = 2  // CUDA_R_16F
	ComputeFloat     Compute             = 68 // CUBLAS_COMPUTE_32F
	ComputeTF32      Compute             = 77 // CUBLAS_COMPUTE_32F_FAST_TF32
	Transposed       Operation           = 1  // CUBLAS_OP_T
	EpilogueBias     Epilogue            = 4  // CUBLASLT_EPILOGUE_BIAS
	EpilogueBiasReLU Epilogue            = 6  // CUBLASLT_EPILOGUE_RELU_BIAS
	ReduceInFloat    Reduction           = 2  // CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE
	MatmulTransposeA MatmulAttribute     = 3  // CUBLASLT_MATMUL_DESC_TRANSA
	MatmulEpilogue   MatmulAttribute     = 7  // CUBLASLT_MATMUL_DESC_EPILOGUE
	MatmulBias       MatmulAttribute     = 8  // CUBLASLT_MATMUL_DESC_BIAS_POINTER
	PreferWorkspace  PreferenceAttribute = 1  // CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES
	PreferReductions PreferenceAttribute = 3  // CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK
	PreferAlignmentA PreferenceAttribute = 5  // CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES
	PreferAlignmentB PreferenceAttribute = 6  // CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES
	PreferAlignmentC PreferenceAttribute = 7  // CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES
	PreferAlignmentD PreferenceAttribute = 8  // CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES
)

// Driver is libcuda. Most of its functions, and those of the other libraries, need a context current on the thread.
type Driver struct {
	ErrorName       func(code Result, name **byte) Result                          `c:"cuGetErrorName"`
	Init            func(flags uint32) error                                       `c:"cuInit"`
	Version         func(version *int32) error                                     `c:"cuDriverGetVersion"`
	DeviceCount     func(count *int32) error                                       `c:"cuDeviceGetCount"`
	Device          func(device *int32, ordinal int32) error                       `c:"cuDeviceGet"`
	DeviceName      func(name *byte, size, device int32) error                     `c:"cuDeviceGetName"`
	DeviceAttribute func(value *int32, attribute Attribute, device int32) error    `c:"cuDeviceGetAttribute"`
	RetainContext   func(context *Context, device int32) error                     `c:"cuDevicePrimaryCtxRetain"`
	ReleaseContext  func(device int32) error                                       `c:"cuDevicePrimaryCtxRelease_v2"`
	SetContext      func(context Context) error                                    `c:"cuCtxSetCurrent"`
	CreateStream    func(stream *Stream, flags uint32) error                       `c:"cuStreamCreate"`
	DestroyStream   func(stream Stream) error                                      `c:"cuStreamDestroy_v2"`
	Synchronize     func(stream Stream) error                                      `c:"cuStreamSynchronize"`
	Allocate        func(address *Address, bytes uintptr) error                    `c:"cuMemAlloc_v2"`
	Free            func(address Address) error                                    `c:"cuMemFree_v2"`
	AllocateHost    func(start *unsafe.Pointer, bytes uintptr, flags uint32) error `c:"cuMemHostAlloc"`
	FreeHost        func(start unsafe.Pointer) error                               `c:"cuMemFreeHost"`

	Fill     func(to Address, value uint8, bytes uintptr, stream Stream) error         `c:"cuMemsetD8Async"`
	Upload   func(to Address, from unsafe.Pointer, bytes uintptr, stream Stream) error `c:"cuMemcpyHtoDAsync_v2"`
	Download func(to unsafe.Pointer, from Address, bytes uintptr, stream Stream) error `c:"cuMemcpyDtoHAsync_v2"`

	LoadModule   func(module *Module, image unsafe.Pointer) error           `c:"cuModuleLoadData"`
	UnloadModule func(module Module) error                                  `c:"cuModuleUnload"`
	Function     func(function *Function, module Module, name string) error `c:"cuModuleGetFunction"`
	Launch       func(function Function, gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes uint32,
		stream Stream, arguments, extra *unsafe.Pointer) error `c:"cuLaunchKernel"`

	BeginCapture func(stream Stream, mode CaptureMode) error            `c:"cuStreamBeginCapture_v2"`
	EndCapture   func(stream Stream, graph *Graph) error                `c:"cuStreamEndCapture"`
	DestroyGraph func(graph Graph) error                                `c:"cuGraphDestroy"`
	Instantiate  func(exec *GraphExec, graph Graph, flags uint64) error `c:"cuGraphInstantiateWithFlags"`
	LaunchGraph  func(exec GraphExec, stream Stream) error              `c:"cuGraphLaunch"`
	DestroyExec  func(exec GraphExec) error                             `c:"cuGraphExecDestroy"`
}

// NVRTC is the compiler. It needs no GPU.
type NVRTC struct {
	ErrorString func(code CompileResult) string                                                 `c:"nvrtcGetErrorString"`
	Create      func(p *Program, source, name string, headers int32, texts, names **byte) error `c:"nvrtcCreateProgram"`
	Destroy     func(p *Program) error                                                          `c:"nvrtcDestroyProgram"`
	Compile     func(p Program, count int32, options **byte) error                              `c:"nvrtcCompileProgram"`
	LogSize     func(p Program, size *uintptr) error                                            `c:"nvrtcGetProgramLogSize"`
	Log         func(p Program, log *byte) error                                                `c:"nvrtcGetProgramLog"`
	BinarySize  func(p Program, size *uintptr) error                                            `c:"nvrtcGetCUBINSize"`
	Binary      func(p Program, binary *byte) error                                             `c:"nvrtcGetCUBIN"`
}

// DNN is cuDNN's convolutions.
type DNN struct {
	Version     func() uintptr                         `c:"cudnnGetVersion"`
	ErrorString func(status DNNStatus) string          `c:"cudnnGetErrorString"`
	LastError   func(message *byte, size uintptr)      `c:"cudnnGetLastErrorString"`
	Create      func(h *DNNHandle) error               `c:"cudnnCreate"`
	Destroy     func(h DNNHandle) error                `c:"cudnnDestroy"`
	SetStream   func(h DNNHandle, stream Stream) error `c:"cudnnSetStream"`

	CreateTensor       func(d *Tensor) error      `c:"cudnnCreateTensorDescriptor"`
	DestroyTensor      func(d Tensor) error       `c:"cudnnDestroyTensorDescriptor"`
	CreateFilter       func(d *Filter) error      `c:"cudnnCreateFilterDescriptor"`
	DestroyFilter      func(d Filter) error       `c:"cudnnDestroyFilterDescriptor"`
	CreateConvolution  func(d *Convolution) error `c:"cudnnCreateConvolutionDescriptor"`
	DestroyConvolution func(d Convolution) error  `c:"cudnnDestroyConvolutionDescriptor"`
	CreateActivation   func(d *Activation) error  `c:"cudnnCreateActivationDescriptor"`
	DestroyActivation  func(d Activation) error   `c:"cudnnDestroyActivationDescriptor"`

	SetTensor      func(d Tensor, format Format, t DNNType, n, c, h, w int32) error `c:"cudnnSetTensor4dDescriptor"`
	SetFilter      func(d Filter, t DNNType, format Format, k, c, h, w int32) error `c:"cudnnSetFilter4dDescriptor"`
	SetConvolution func(d Convolution, padH, padW, strideH, strideW, dilationH, dilationW int32,
		mode ConvMode, accumulator DNNType) error `c:"cudnnSetConvolution2dDescriptor"`
	SetMath       func(d Convolution, math Math) error                                       `c:"cudnnSetConvolutionMathType"`
	SetActivation func(d Activation, mode ActivationMode, nan NaNPolicy, coef float64) error `c:"cudnnSetActivationDescriptor"`
	OutputShape   func(d Convolution, x Tensor, filter Filter, n, c, h, w *int32) error      `c:"cudnnGetConvolution2dForwardOutputDim"`

	ForwardWorkspace func(h DNNHandle, x Tensor, w Filter, conv Convolution, y Tensor,
		algo ForwardAlgo, bytes *uintptr) error `c:"cudnnGetConvolutionForwardWorkspaceSize"`
	DataWorkspace func(h DNNHandle, w Filter, dy Tensor, conv Convolution, dx Tensor,
		algo DataAlgo, bytes *uintptr) error `c:"cudnnGetConvolutionBackwardDataWorkspaceSize"`
	FilterWorkspace func(h DNNHandle, x, dy Tensor, conv Convolution, dw Filter,
		algo FilterAlgo, bytes *uintptr) error `c:"cudnnGetConvolutionBackwardFilterWorkspaceSize"`

	Forward func(h DNNHandle, alpha *float32, xDesc Tensor, x Address, wDesc Filter, w Address, conv Convolution,
		algo ForwardAlgo, workspace Address, bytes uintptr, beta *float32, yDesc Tensor, y Address) error `c:"cudnnConvolutionForward"`
	FusedForward func(h DNNHandle, alpha *float32, xDesc Tensor, x Address, wDesc Filter, w Address, conv Convolution,
		algo ForwardAlgo, workspace Address, bytes uintptr, zScale *float32, zDesc Tensor, z Address, biasDesc Tensor, bias Address,
		activation Activation, yDesc Tensor, y Address) error `c:"cudnnConvolutionBiasActivationForward"`
	BackwardData func(h DNNHandle, alpha *float32, wDesc Filter, w Address, dyDesc Tensor, dy Address, conv Convolution,
		algo DataAlgo, workspace Address, bytes uintptr, beta *float32, dxDesc Tensor, dx Address) error `c:"cudnnConvolutionBackwardData"`
	BackwardFilter func(h DNNHandle, alpha *float32, xDesc Tensor, x Address, dyDesc Tensor, dy Address, conv Convolution,
		algo FilterAlgo, workspace Address, bytes uintptr, beta *float32, dwDesc Filter, dw Address) error `c:"cudnnConvolutionBackwardFilter"`
}

// BLAS is cuBLASLt's matrix product. Its matrices are column-major.
type BLAS struct {
	StatusName func(status BLASStatus) string `c:"cublasLtGetStatusName"`
	Create     func(h *BLASHandle) error      `c:"cublasLtCreate"`
	Destroy    func(h BLASHandle) error       `c:"cublasLtDestroy"`

	CreateMatmul      func(d *Matmul, compute Compute, scale BLASType) error             `c:"cublasLtMatmulDescCreate"`
	DestroyMatmul     func(d Matmul) error                                               `c:"cublasLtMatmulDescDestroy"`
	CreateMatrix      func(d *Matrix, t BLASType, rows, cols uintptr, leading int) error `c:"cublasLtMatrixLayoutCreate"`
	DestroyMatrix     func(d Matrix) error                                               `c:"cublasLtMatrixLayoutDestroy"`
	CreatePreference  func(d *Preference) error                                          `c:"cublasLtMatmulPreferenceCreate"`
	DestroyPreference func(d Preference) error                                           `c:"cublasLtMatmulPreferenceDestroy"`

	SetMatmul     func(d Matmul, a MatmulAttribute, value unsafe.Pointer, bytes uintptr) error         `c:"cublasLtMatmulDescSetAttribute"`
	SetPreference func(d Preference, a PreferenceAttribute, value unsafe.Pointer, bytes uintptr) error `c:"cublasLtMatmulPreferenceSetAttribute"`

	Propose func(h BLASHandle, op Matmul, a, b, c, d Matrix, preference Preference,
		wanted int32, results *Heuristic, found *int32) error `c:"cublasLtMatmulAlgoGetHeuristic"`
	Multiply func(h BLASHandle, op Matmul, alpha *float32, a Address, aDesc Matrix, b Address, bDesc Matrix,
		beta *float32, c Address, cDesc Matrix, d Address, dDesc Matrix,
		algo *MatmulAlgo, workspace Address, bytes uintptr, stream Stream) error `c:"cublasLtMatmul"`
}
