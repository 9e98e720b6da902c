// These kernels read and write pinned host memory directly, so a transfer converts as it goes, and its length need not
// be known when a graph is captured.

struct alignas(8) Entry { unsigned index; float value; };

// Control matches the Go type of that name.
struct Control {
  const Entry* entries;
  unsigned entryCount;
  unsigned firstChannel, channels;
  float least;
  unsigned notFinite;
  unsigned hits[15];
};

KERNEL(upload)(Quad* out, const Floats* host, Int count, Control* control) {
  EACH(i, count) {
    store(out + i, host[i]);
    if (!allFinite(load(out + i))) control->notFinite = 1;
  }
}

KERNEL(download)(Floats* host, const Quad* x, Int count, Control* control) {
  EACH(i, count) {
    Floats f = load(x + i);
    host[i] = f;
    if (!allFinite(f)) control->notFinite = 1;
  }
}

KERNEL(watch)(const Quad* x, Int count, Control* control) {
  EACH(i, count) if (!allFinite(load(x + i))) control->notFinite = 1;
}

KERNEL(scatter)(Value* out, Control* control) {
  const Entry* entries = control->entries;
  unsigned count = control->entryCount;
  EACH(i, count) {
    Entry entry = entries[i];
    Value value = narrow(entry.value);
    out[entry.index] = value;
    if (widen(value) * 0 != 0) control->notFinite = 1;
  }
}

// sift sends the host, in no order, the pixels where a channel of interest reaches the threshold.
KERNEL(sift)(Floats* hostValues, unsigned* hostPixels, const Quad* x, Int pixels, Int width, Int output, Control* control) {
  unsigned first = control->firstChannel, end = first + control->channels;
  float least = control->least;
  EACH(pixel, pixels) {
    const Quad* row = x + pixel * width;
    bool passes = false;
    for (unsigned c = 0; c < width; c++) {
      Floats f = load(row + c);
      if (!allFinite(f)) control->notFinite = 1;
      LANES(k) passes |= 4 * c + k >= first && 4 * c + k < end && f.v[k] >= least;
    }
    if (passes) {
      unsigned place = atomicAdd(&control->hits[output], 1u);
      hostPixels[place] = pixel;
      for (unsigned c = 0; c < width; c++) hostValues[place * width + c] = load(row + c);
    }
  }
}
