// The ops of a transformer's decoder. A pixel is width quads wide.

// layerNorm is nn.LayerNorm of x or, given a gradient, its backward pass. It counts pixels.
KERNEL(layerNorm)(Quad* out, const Quad* x, const Quad* grad, Int count, Int width) {
  const float varianceFloor = 1e-5f;
  EACH(i, count) {
    unsigned first = i * width, end = first + width;
    float channels = 4 * width, mean = 0, variance = 0, total = 0, along = 0;
    for (unsigned at = first; at < end; at++) {
      Floats f = load(x + at);
      LANES(k) mean += f.v[k];
    }
    mean /= channels;
    for (unsigned at = first; at < end; at++) {
      Floats f = load(x + at), g = loadOr(grad, at, 0);
      LANES(k) variance += (f.v[k] - mean) * (f.v[k] - mean), total += g.v[k], along += g.v[k] * (f.v[k] - mean);
    }
    float inverse = 1 / sqrtf(variance / channels + varianceFloor);
    for (unsigned at = first; at < end; at++) {
      Floats f = load(x + at), g = loadOr(grad, at, 0);
      LANES(k) {
        float y = (f.v[k] - mean) * inverse;
        f.v[k] = grad ? (g.v[k] - (total + along * inverse * y) / channels) * inverse : y;
      }
      store(out + at, f);
    }
  }
}

// pickedPixel reads a column of an nn.Picks. It is negative for none.
__device__ inline int pickedPixel(const Value* column, int pixels) {
  int pixel = int(floorf(widen(column[0]) + 0.5f)) * 1024 + int(floorf(widen(column[1]) + 0.5f)) - 1;
  return pixel < pixels ? pixel : -1;
}

// Picks starts at the column, and has pickWidth values for each pixel.
KERNEL(gatherPixels)(Quad* out, const Quad* x, const Value* picks, Int count, Int width, Int pickWidth, Int pixels) {
  EACH(i, count) {
    int pixel = pickedPixel(picks + i / unsigned(width) * pickWidth, pixels);
    store(out + i, pixel < 0 ? Floats{} : load(x + pixel * width + i % unsigned(width)));
  }
}

// PickSpan holds all the picks of one pixel, by its distances from the far ends of the list. Zeros make it empty.
struct PickSpan { unsigned fromEnd, end; };

// pickSpans counts picks.
KERNEL(pickSpans)(PickSpan* spans, const Value* picks, Int count, Int pickWidth, Int pixels) {
  EACH(pick, count) {
    int pixel = pickedPixel(picks + pick * pickWidth, pixels);
    if (pixel < 0) continue;
    atomicMax(&spans[pixel].fromEnd, unsigned(count) - pick);
    atomicMax(&spans[pixel].end, pick + 1);
  }
}

// gatherGrad has each quad of out add up its own picks, in order, so that results repeat.
KERNEL(gatherGrad)(Quad* out, const Quad* grad, const Value* picks, const PickSpan* spans, Int count, Int width, Int pickWidth,
                   Int pixels, Int pickCount) {
  EACH(i, count) {
    int pixel = i / unsigned(width);
    Floats sum = {};
    for (unsigned pick = pickCount - spans[pixel].fromEnd; pick < spans[pixel].end; pick++) {
      if (pickedPixel(picks + pick * pickWidth, pixels) != pixel) continue;
      Floats g = load(grad + pick * width + i % unsigned(width));
      LANES(k) sum.v[k] += g.v[k];
    }
    store(out + i, sum);
  }
}

// softPool is nn.SoftPool or, given a gradient, nn.SoftPoolGrad. It counts the quads of the pooled tensor.
KERNEL(softPool)(Quad* out, const Quad* scores, const Quad* values, const Quad* grad, Int count, Int width, Int cols) {
  EACH(i, count) {
    unsigned c = i % unsigned(width), first = i / unsigned(width) * cols;
    Floats largest = load(scores + first * width + c), total = {}, mean = {};
    for (unsigned pixel = first; pixel < first + cols; pixel++) {
      Floats s = load(scores + pixel * width + c);
      LANES(k) largest.v[k] = fmaxf(largest.v[k], s.v[k]);
    }
    for (unsigned pixel = first; pixel < first + cols; pixel++) {
      Floats s = load(scores + pixel * width + c), v = load(values + pixel * width + c);
      LANES(k) {
        float weight = expf(s.v[k] - largest.v[k]);
        total.v[k] += weight, mean.v[k] += weight * v.v[k];
      }
    }
    LANES(k) mean.v[k] /= total.v[k];
    if (!grad) {
      store(out + i, mean);
      continue;
    }
    Floats g = load(grad + i);
    for (unsigned pixel = first; pixel < first + cols; pixel++) {
      Floats s = load(scores + pixel * width + c), v = load(values + pixel * width + c), ofValue;
      LANES(k) ofValue.v[k] = g.v[k] * expf(s.v[k] - largest.v[k]) / total.v[k], s.v[k] = ofValue.v[k] * (v.v[k] - mean.v[k]);
      store(out + 2 * pixel * width + c, s);
      store(out + (2 * pixel + 1) * width + c, ofValue);
    }
  }
}

// The kernels of nn.Deform take one map at a time. A head is four quads wide, and has so many samples in all maps.
#define DEFORM_ARGUMENTS const Value* aims, const Value* references, Int count, Int width, Int referenceWidth, Int queries, \
                         Int rows, Int cols, Int level, Int points, Int samples
#define EACH_CORNER(query, head, visit) \
  eachDeformCorner(aims + ((query) * (width / 4) + (head)) * samples * 3, references + (query) * referenceWidth, \
                   (query) / queries * rows * cols, rows, cols, level, points, samples, visit)

struct AimSoftmax {
  float largest, total;
  __device__ float weight(const Value* aim) const { return expf(widen(aim[2]) - largest) / total; }
};

__device__ inline AimSoftmax aimSoftmax(const Value* aims, int samples) {
  AimSoftmax s = {widen(aims[2]), 0};
  for (int i = 1; i < samples; i++) s.largest = fmaxf(s.largest, widen(aims[3 * i + 2]));
  for (int i = 0; i < samples; i++) s.total += expf(widen(aims[3 * i + 2]) - s.largest);
  return s;
}

// DeformCorner is a pixel that a sample mixes, with its weight, and that weight's slopes along the aim's two steps.
struct DeformCorner {
  int sample, pixel;
  float weight, across, down;
};

template <class Visit>
__device__ inline void eachDeformCorner(const Value* aims, const Value* reference, int origin, int rows, int cols,
                                        int level, int points, int samples, Visit visit) {
  AimSoftmax softmax = aimSoftmax(aims, samples);
  float scale = 1.f / (1 << level);
  for (int sample = level * points; sample < (level + 1) * points; sample++) {
    float at[2], step[2], weight = softmax.weight(aims + 3 * sample);
    for (int axis = 0; axis < 2; axis++) {
      step[axis] = widen(reference[4 + axis]) * scale / (2 * points);
      at[axis] = (widen(reference[axis]) + widen(reference[2 + axis])) * scale - 0.5f + widen(aims[3 * sample + axis]) * step[axis];
    }
    for (int corner = 0; corner < 4; corner++) {
      float right = corner % 2, below = corner / 2, col = floorf(at[0]) + right, row = floorf(at[1]) + below;
      if (!(col >= 0 && col < cols && row >= 0 && row < rows)) continue;
      float across = 1 - fabsf(at[0] - col), down = 1 - fabsf(at[1] - row);
      visit(DeformCorner{sample, origin + int(row) * cols + int(col), weight * across * down,
                         weight * (2 * right - 1) * down * step[0], weight * (2 * below - 1) * across * step[1]});
    }
  }
}

// deform adds a map's part to that of the maps before it. It counts the quads of out.
KERNEL(deform)(Quad* out, const Quad* map, DEFORM_ARGUMENTS) {
  EACH(i, count) {
    unsigned c = i % unsigned(width), query = i / unsigned(width);
    Floats sum = level ? load(out + i) : Floats{};
    auto add = [&](DeformCorner corner) {
      Floats f = load(map + corner.pixel * width + c);
      LANES(k) sum.v[k] += corner.weight * f.v[k];
    };
    EACH_CORNER(query, c / 4, add);
    store(out + i, sum);
  }
}

// deformAimsGrad counts the heads of all queries. The last map's call finishes the softmax's gradient.
KERNEL(deformAimsGrad)(Value* out, const Quad* map, const Quad* grad, DEFORM_ARGUMENTS) {
  EACH(i, count) {
    unsigned head = i % unsigned(width / 4), query = i / unsigned(width / 4);
    Value* grads = out + i * samples * 3;
    for (int at = level * points * 3; at < (level + 1) * points * 3; at++) grads[at] = narrow(0);
    auto add = [&](DeformCorner corner) {
      float product = 0, slopes[3] = {corner.across, corner.down, corner.weight};
      for (unsigned c = 4 * head; c < 4 * head + 4; c++) {
        Floats f = load(map + corner.pixel * width + c), g = load(grad + query * width + c);
        LANES(k) product += f.v[k] * g.v[k];
      }
      for (int k = 0; k < 3; k++) grads[3 * corner.sample + k] = narrow(widen(grads[3 * corner.sample + k]) + product * slopes[k]);
    };
    EACH_CORNER(query, head, add);
    if ((level + 1) * points < samples) continue;
    AimSoftmax softmax = aimSoftmax(aims + i * samples * 3, samples);
    float total = 0;
    for (int k = 0; k < samples; k++) total += widen(grads[3 * k + 2]);
    for (int k = 0; k < samples; k++) grads[3 * k + 2] = narrow(widen(grads[3 * k + 2]) - softmax.weight(aims + (i * samples + k) * 3) * total);
  }
}

// In deformMapGrad each thread owns a quad of every pixel of one row, and visits its image's queries in order.
KERNEL(deformMapGrad)(Quad* out, const Quad* grad, DEFORM_ARGUMENTS) {
  EACH(i, count) {
    unsigned c = i % unsigned(width), line = i / unsigned(width), image = line / unsigned(rows);
    int first = line * cols, end = first + cols;
    for (int pixel = first; pixel < end; pixel++) store(out + pixel * width + c, Floats{});
    for (unsigned query = image * queries; query < (image + 1) * queries; query++) {
      Floats g = load(grad + query * width + c);
      auto add = [&](DeformCorner corner) {
        if (corner.pixel < first || corner.pixel >= end) return;
        Floats sum = load(out + corner.pixel * width + c);
        LANES(k) sum.v[k] += corner.weight * g.v[k];
        store(out + corner.pixel * width + c, sum);
      };
      EACH_CORNER(query, c / 4, add);
    }
  }
}
