// Batch statistics. A plan that has any keeps its tensors in float. A pair is two rows of one float per channel.
#if !HALF

// partialSums gives each part a pair, [Σ x·y, Σ y] over every parts-th pixel. With no atomics, results repeat exactly.
KERNEL(partialSums)(Quad* out, const Quad* x, const Quad* y, Int count, Int width, Int parts) {
  unsigned step = parts * width;
  EACH(i, step) {
    Floats products = {}, totals = {};
    for (unsigned at = i; at < count; at += step) {
      Floats a = load(x + at), b = load(y + at);
      LANES(k) {
        products.v[k] += a.v[k] * b.v[k];
        totals.v[k] += b.v[k];
      }
    }
    Quad* pair = out + i / unsigned(width) * 2 * width + i % unsigned(width);
    store(pair, products);
    store(pair + width, totals);
  }
}

// fold sums every outCount-th value. It and the kernels below count single values.
KERNEL(fold)(float* out, const float* x, Int outCount, Int count, Int divisor) {
  EACH(i, outCount) {
    double sum = 0;
    for (Int at = i; at < count; at += outCount) sum += x[at];
    out[i] = sum / divisor;
  }
}

KERNEL(momentsGrad)(float* out, const float* grad, Int channels, Int pixels) {
  EACH(c, channels) {
    out[c] = 2 * grad[c] / pixels;
    out[channels + c] = grad[channels + c] / pixels;
  }
}

__device__ inline float inverseDeviation(double square, double mean) {
  const double varianceFloor = 1e-4;  // as in package nn
  double variance = square - mean * mean;
  return 1 / sqrt((variance < 0 ? 0 : variance) + varianceFloor);
}

KERNEL(normaliser)(float* out, const float* moments, const float* gains, Int channels) {
  EACH(c, channels) {
    float mean = moments[channels + c], scale = gains[c] * inverseDeviation(moments[c], mean);
    out[c] = scale;
    out[channels + c] = gains[channels + c] - mean * scale;
  }
}

KERNEL(normaliserGrad)(float* out, const float* moments, const float* gains, const float* grad, Int channels, Int ofGains) {
  EACH(c, channels) {
    float mean = moments[channels + c], inverse = inverseDeviation(moments[c], mean), shiftGrad = grad[channels + c];
    float gainGrad = (grad[c] - mean * shiftGrad) * inverse;
    float varianceGrad = -gainGrad * gains[c] * inverse * inverse / 2;
    out[c] = ofGains ? gainGrad : varianceGrad;
    out[channels + c] = ofGains ? shiftGrad : -2 * mean * varianceGrad - gains[c] * inverse * shiftGrad;
  }
}

#endif
