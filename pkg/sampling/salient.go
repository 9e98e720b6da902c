package sampling

// TwoRates is the allocation of Computer-Vision-Oriented Adaptive Sampling, section 3.2.
type TwoRates struct {
	High, Low float64 // measurements per pixel
	BlockSize int
	Capacity  int // the most that a block can take: the projection's rows
}

// Allocate gives High to blocks that score above the mean and Low to the rest (that paper's equations 3 and 4).
// Each gets at least one measurement. It returns the rate really used.
func (t TwoRates) Allocate(counts []uint16, scores []float32) float64 {
	area, sum, total := float64(t.BlockSize*t.BlockSize), 0.0, 0
	for _, score := range scores {
		sum += float64(score)
	}
	mean := float32(sum / float64(len(scores)))
	for i, score := range scores {
		rate := t.Low
		if score > mean {
			rate = t.High
		}
		counts[i] = uint16(min(max(int(rate*area+slack), 1), t.Capacity))
		total += int(counts[i])
	}
	return float64(total) / (area * float64(len(scores)))
}
