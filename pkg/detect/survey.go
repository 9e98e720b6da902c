package detect

import (
	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/nn"
)

type survey struct{}

func (s *survey) mask(m *model.Model, entries []engine.Entry, shape nn.Shape, w window, nodata *frame.Nodata) engine.Mask {
	return engine.Mask{}
}
