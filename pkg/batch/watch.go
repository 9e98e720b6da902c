package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/sparsight/sparsight/pkg/client"
	"github.com/sparsight/sparsight/pkg/geo"
	"github.com/sparsight/sparsight/pkg/report"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// Watch prints a subscription's events until ctx ends or, unless count is zero, count frames have come.
func Watch(ctx context.Context, console Console, events *client.Subscription, count int) (err error) {
	var frames, failed, gaps int
	write := func(result *sparsightv1.Result, cursor string) error {
		return report.Event(console.Out, console.Format, result, cursor)
	}
	if document := console.document(); document != nil {
		write = func(result *sparsightv1.Result, _ string) error { return document.Write(result) }
		defer func() { err = cmp.Or(document.Close(), err) }()
	}
	events.OnChange = func(broken error) {
		if broken != nil {
			report.Note(console.Err, fmt.Sprintf("lost the detector, and will resume: %v", broken))
		} else {
			report.Note(console.Err, "resumed")
		}
	}
	for count == 0 || frames < count {
		event, err := events.Next()
		if err != nil && ctx.Err() != nil {
			break
		}
		if err != nil {
			return fmt.Errorf("the subscription ended: %w", err)
		}
		switch e := event.GetEvent().(type) {
		case *sparsightv1.SubscribeResponse_Result:
			frames++
			if err := write(e.Result, event.GetCursor()); errors.Is(err, geo.ErrUnplaced) {
				failed++
				report.Note(console.Err, fmt.Sprintf("%s: %v", report.Name(e.Result.GetInfo()), err))
			} else if err != nil {
				return err
			}
		case *sparsightv1.SubscribeResponse_Failure:
			frames++
			failed++
			report.Note(console.Err, fmt.Sprintf("%s: %s", report.Name(e.Failure.GetInfo()), e.Failure.GetRefusal().GetMessage()))
		case *sparsightv1.SubscribeResponse_Held:
			report.Note(console.Err, report.Held(e.Held))
		case *sparsightv1.SubscribeResponse_Gap:
			gaps++
			report.Note(console.Err, report.Gap(e.Gap))
		}
	}
	if cursor := events.Cursor(); cursor != "" && ctx.Err() != nil {
		report.Note(console.Err, "to go on from here, use --from "+cursor)
	}
	if failed+gaps > 0 {
		return fmt.Errorf("%s failed, and the log had %s", report.Count(failed, "frame"), report.Count(gaps, "gap"))
	}
	return nil
}
