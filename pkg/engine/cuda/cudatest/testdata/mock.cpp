// One translation unit, since NVIDIA's headers take most of the time to compile.
#include "mock.h"
#include "kernels.h"
#include "driver.h"
#include "dnn.h"
#include "blas.h"
