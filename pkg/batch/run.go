package batch

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sparsight/sparsight/pkg/report"
)

// overlap is how many files are being read and encoded at once. Each may hold a whole image.
const overlap = 2

// Console is where a batch prints its results and its problems.
type Console struct {
	Out, Err io.Writer
	Format   report.Format
}

// FailedError ends a batch that went through all its files, though some were bad.
type FailedError struct{ Failed, Total int }

func (e FailedError) Error() string {
	return fmt.Sprintf("%d of %s failed", e.Failed, report.Count(e.Total, "file"))
}

// fatalError is a failure that the next file would meet too.
type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

func fatal(err error) error {
	if err == nil {
		return nil
	}
	return fatalError{err}
}

// Each calls do for one input at a time, in order. Its errors must name the file.
func Each(ctx context.Context, console Console, inputs []Input, do func(Input) error) error {
	return run(ctx, console, inputs, unchanged, func(_ int, in Input) error { return do(in) })
}

func unchanged(_ context.Context, in Input) (Input, error) { return in, nil }

type outcome[T any] struct {
	value T
	err   error
}

// run calls start for the next few inputs, while it calls finish for each in order.
// Their errors must name the file.
func run[T any](ctx context.Context, console Console, inputs []Input,
	start func(context.Context, Input) (T, error), finish func(index int, started T) error,
) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outcomes := make([]chan outcome[T], len(inputs))
	launch := func(i int) {
		if i >= len(inputs) {
			return
		}
		done := make(chan outcome[T], 1)
		outcomes[i] = done
		go func() {
			o := outcome[T]{err: inputs[i].Err}
			if o.err == nil {
				o.value, o.err = start(ctx, inputs[i])
			}
			done <- o
		}()
	}
	for i := range overlap {
		launch(i)
	}

	failed := 0
	for i := range inputs {
		var o outcome[T]
		select {
		case o = <-outcomes[i]:
		case <-ctx.Done():
			return ctx.Err()
		}
		outcomes[i] = nil
		launch(i + overlap)
		if o.err == nil {
			o.err = finish(i, o.value)
		}
		switch {
		case o.err == nil:
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.As(o.err, &fatalError{}):
			return fmt.Errorf("stopped at file %d of %d: %w", i+1, len(inputs), o.err)
		default:
			failed++
			report.Note(console.Err, o.err.Error())
		}
	}
	if failed > 0 {
		return FailedError{failed, len(inputs)}
	}
	return nil
}
