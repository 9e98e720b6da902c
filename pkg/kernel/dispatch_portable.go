//go:build !amd64 || noasm

package kernel

const best = Portable

func (Set) multiply(p *Product)              { multiplyPortable(p) }
func (Set) blend(b *Blend)                   { blendPortable(b) }
func (Set) gate(out, values, gate []float32) { gatePortable(out, values, gate) }
func (Set) channelSums(sums, x, y []float32) { channelSumsPortable(sums, x, y) }
func (Set) depthwise(t *Taps)                { depthwisePortable(t) }
func (Set) hardSwish(out, x, grad []float32) { hardSwishPortable(out, x, grad) }

func (Set) transform(t Transform, dst, src Square, width int) { transformPortable(t, dst, src, width) }
