package eval

// vocOverlap is what a detection must exceed, not merely reach, under VOC's rules.
const vocOverlap = 0.5

// matchVOC judges a detection by the one object that it overlaps most (the first of equals), as DOTA's devkit does.
// If that object is difficult the detection counts neither way, and if it is taken the detection is a false alarm,
// even where another is free. VOC has no crowds: here one excuses a false alarm. Detections must come best first.
func matchVOC(overlaps []float64, targets []target) verdict {
	var best *target
	most, otherwise := vocOverlap, falseAlarm
	for i, overlap := range overlaps {
		if t := &targets[i]; t.crowd && !t.single {
			if overlap > vocOverlap {
				otherwise = ignored
			}
		} else if overlap > most {
			best, most = t, overlap
		}
	}
	switch {
	case best != nil && best.single:
		return ignored
	case best == nil || best.claimedVOC:
		return otherwise
	}
	best.claimedVOC = true
	return hit
}

// vocPrecisions returns VOC 2007's mean at 11 recalls, and VOC 2012's area under the whole curve.
func vocPrecisions(ranked []outcome, objects int) (voc07, voc12 float64) {
	curve := envelope(ranked, func(o *outcome) verdict { return o.voc })
	for _, precision := range curve {
		voc12 += precision
	}
	return sampled(curve, objects, 11), voc12 / float64(objects)
}
