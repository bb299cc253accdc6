package hub

import (
	"encoding/json"

	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/model/marks"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Origin is an annotation that says what an imported slice was made from.
type Origin struct {
	Stamp  Stamp           `json:"stamp,omitempty"`
	Source string          `json:"source,omitempty"`
	Ports  []exported.Port `json:"ports,omitempty"` // as the member has them, so that they can be routed anew without the hub
	// Region is the member's, if it stands before the name of each endpoint's zone.
	Region string `json:"region,omitempty"`
	// PortsLost is given for a slice without ports. It says whether that is because all of its cluster's have lost a conflict.
	PortsLost *bool `json:"portsLost,omitempty"`
}

// OriginOf reports false for a slice whose annotation cannot be read.
func OriginOf(slice *discoveryv1.EndpointSlice) (origin Origin, readable bool) {
	if json.Unmarshal([]byte(slice.Annotations[marks.Origin]), &origin) != nil {
		return Origin{}, false
	}
	return origin, true
}

// Annotate puts the origin on a slice that has its ports already. allLost is about the member's Service as a whole.
func (o Origin) Annotate(slice *discoveryv1.EndpointSlice, allLost bool) {
	o.PortsLost = nil
	if len(slice.Ports) == 0 {
		o.PortsLost = &allLost
	}
	encoded, _ := json.Marshal(o) // it has only plain values
	metav1.SetMetaDataAnnotation(&slice.ObjectMeta, marks.Origin, string(encoded))
}

// HasLostItsPorts reports whether our controller says that a slice's cluster serves none of the import's ports.
// An earlier release does not say, and then a slice that had ports and has none is taken to have lost them.
func HasLostItsPorts(slice *discoveryv1.EndpointSlice) bool {
	if len(slice.Ports) > 0 || slice.Labels[discoveryv1.LabelManagedBy] != marks.Controller {
		return false
	}
	origin, _ := OriginOf(slice)
	return ptr.Deref(origin.PortsLost, len(origin.Ports) > 0)
}
