// Package box holds boxes, their overlap and their suppression.
package box

// Box is an upright rectangle in pixels. Pixel (0, 0) covers [0, 1) × [0, 1).
type Box struct{ X0, Y0, X1, Y1 float32 }

// Point is a position in pixels.
type Point struct{ X, Y float32 }

// Detection is one found object. Class indexes the model's classes.
type Detection struct {
	Box   Box
	Class int
	Score float32
}
