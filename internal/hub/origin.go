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
	Stamp  Stamp  `json:"stamp,omitempty"`
	Source string `json:"source,omitempty"`
	// Ports are the ports as the member exported them, so that a changed conflict can be applied without the hub.
	Ports []exported.Port `json:"ports,omitempty"`
	// Region is the member's region, if that has been put before the name of each endpoint's zone.
	Region string `json:"region,omitempty"`
	// CheckPort is the port on which the slice's endpoints are to be checked, or 0.
	CheckPort uint16 `json:"checkPort,omitempty"`
	// PortsLost is set on a slice without ports. It is true if all the ports of the member's Service have lost a conflict.
	PortsLost *bool `json:"portsLost,omitempty"`
}

// OriginOf reports false for a slice whose annotation cannot be read.
func OriginOf(slice *discoveryv1.EndpointSlice) (origin Origin, readable bool) {
	if json.Unmarshal([]byte(slice.Annotations[marks.Origin]), &origin) != nil {
		return Origin{}, false
	}
	return origin, true
}

// Annotate puts the origin on a slice whose ports are already set. allLost is true if all of the Service's ports have lost a conflict.
func (o Origin) Annotate(slice *discoveryv1.EndpointSlice, allLost bool) {
	o.PortsLost = nil
	if len(slice.Ports) == 0 {
		o.PortsLost = &allLost
	}
	encoded, _ := json.Marshal(o) // Encoding plain values cannot fail.
	metav1.SetMetaDataAnnotation(&slice.ObjectMeta, marks.Origin, string(encoded))
}

// HasLostItsPorts reports whether our controller says that a slice's cluster serves none of the import's ports.
// If a stored slice lacks PortsLost, it has lost its ports if it was exported with some.
func HasLostItsPorts(slice *discoveryv1.EndpointSlice) bool {
	if len(slice.Ports) > 0 || slice.Labels[discoveryv1.LabelManagedBy] != marks.Controller {
		return false
	}
	origin, _ := OriginOf(slice)
	return ptr.Deref(origin.PortsLost, len(origin.Ports) > 0)
}
