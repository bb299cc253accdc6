package hub

import (
	"testing"

	"github.com/clusterset/clusterset/internal/model/marks"

	discoveryv1 "k8s.io/api/discovery/v1"
)

func TestASliceOfTheLastReleaseHasLostItsPortsOnlyIfItHadSome(t *testing.T) {
	t.Parallel()
	for origin, want := range map[string]bool{
		`{"stamp":1}`: false,
		`{"stamp":1,"ports":[{"protocol":"TCP","number":80}]}`:                   true,
		`{"stamp":1,"ports":[{"protocol":"TCP","number":80}],"portsLost":false}`: false,
		`{"stamp":1,"portsLost":true}`:                                           true,
	} {
		slice := &discoveryv1.EndpointSlice{}
		slice.Labels = map[string]string{discoveryv1.LabelManagedBy: marks.Controller}
		slice.Annotations = map[string]string{marks.Origin: origin}
		if HasLostItsPorts(slice) != want {
			t.Errorf("%s: want %t", origin, want)
		}
	}
}
