package imports

import (
	"slices"

	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/kube"
)

// follows reports whether the slice is as planned in all but its endpoints: in its labels, its ports, its region and its stage.
func (plan slicePlan) fits(s *imported.Slice) bool {
	routed := plan.routes == nil || (s.PortsLost == plan.routes.AllLost && slices.Equal(s.RoutedPorts, plan.routes.Apply(s.Ports)))
	return routed && s.HasRightLabels && s.Region == plan.region && s.Shown.Stage == plan.shown.Stage
}

var slicesByService = kube.Index[imported.Slice]{
	Name:   "service",
	Values: func(slice *imported.Slice) []string { return []string{slice.Service.String()} },
}
