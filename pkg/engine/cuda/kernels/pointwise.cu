// blend is ReLU(x·xScale + shift + y·yScale), with scales and shift per channel. Out may be x.
KERNEL(blend)(Quad* out, const Quad* x, const Quad* xScale, const Quad* shift, const Quad* y, const Quad* yScale,
              Int relu, Int count, Int width) {
  EACH(i, count) {
    unsigned c = i % unsigned(width);
    Floats sum = load(x + i), a = loadOr(xScale, c, 1), b = loadOr(shift, c, 0), other = loadOr(y, i, 0), d = loadOr(yScale, c, 1);
    LANES(k) {
      float v = sum.v[k] * a.v[k] + b.v[k] + other.v[k] * d.v[k];
      sum.v[k] = relu && v < 0 ? 0 : v;  // keeps a NaN, unlike fmaxf
    }
    store(out + i, sum);
  }
}

KERNEL(gate)(Quad* out, const Quad* x, const Quad* gates, Int count) {
  EACH(i, count) {
    Floats f = load(x + i), g = load(gates + i);
    LANES(k) f.v[k] = g.v[k] > 0 ? f.v[k] : 0;
    store(out + i, f);
  }
}

// transpose turns our HWIO filters into the libraries' OHWI, and back. It counts single values.
KERNEL(transpose)(Value* out, const Value* x, Int rows, Int cols) {
  EACH(i, rows * cols) out[i] = x[i % unsigned(rows) * cols + i / unsigned(rows)];
}

// The resampling kernels count quads of the fine tensor, whose pixels are width quads wide and whose rows have cols pixels.

// coarseIndex finds the quad over fine quad i, in a coarse tensor that is as deep, or that holds a whole square per pixel.
__device__ inline unsigned coarseIndex(unsigned i, unsigned width, unsigned cols, unsigned factor, bool deep) {
  unsigned c = i % width, col = i / width % cols, row = i / width / cols;
  unsigned pixel = row / factor * (cols / factor) + col / factor;
  return (deep ? (pixel * factor + row % factor) * factor + col % factor : pixel) * width + c;
}

KERNEL(upsample)(Quad* fine, const Quad* coarse, Int count, Int width, Int cols, Int factor) {
  EACH(i, count) fine[i] = coarse[coarseIndex(i, width, cols, factor, false)];
}

KERNEL(depthToSpace)(Quad* fine, const Quad* coarse, Int count, Int width, Int cols, Int factor) {
  EACH(i, count) fine[i] = coarse[coarseIndex(i, width, cols, factor, true)];
}

KERNEL(spaceToDepth)(Quad* coarse, const Quad* fine, Int count, Int width, Int cols, Int factor) {
  EACH(i, count) coarse[coarseIndex(i, width, cols, factor, true)] = fine[i];
}

KERNEL(sumPool)(Quad* coarse, const Quad* fine, Int count, Int width, Int cols, Int factor) {
  unsigned coarseCols = cols / factor, coarseCount = count / (factor * factor);
  EACH(i, coarseCount) {
    unsigned c = i % unsigned(width), pixel = i / unsigned(width), col = pixel % coarseCols, row = pixel / coarseCols;
    Floats sum = {};
    for (int down = 0; down < factor; down++) {
      for (int across = 0; across < factor; across++) {
        Floats f = load(fine + ((row * factor + down) * cols + col * factor + across) * width + c);
        LANES(k) sum.v[k] += f.v[k];
      }
    }
    store(coarse + i, sum);
  }
}
