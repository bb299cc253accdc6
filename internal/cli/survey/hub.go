package survey

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// NameTheHub is the fix for a hub that a command does not know.
const NameTheHub = "name the hub with --hub-context or --hub-kubeconfig, and --hub-namespace"

// HubExports is what the members' controllers have put on a hub.
type HubExports struct {
	*kube.Client
	Objects []*hub.Object // in order of name
	Members map[string]*hub.Member
	Drains  map[string]*hub.DrainMark
	Now     time.Time // by the hub's clock
	Denied  error     // set if the Leases may not be read, as an account for the ledger alone may not
}

// ReadHubExports returns what it has read even with an error.
func ReadHubExports(ctx context.Context, client *kube.Client) (*HubExports, error) {
	h, err := ReadHubLeases(ctx, client)
	if err != nil {
		return h, err
	}
	configMaps, err := kube.ListIfAllowed[*corev1.ConfigMap](ctx, hub.Exports(client))
	for _, configMap := range configMaps {
		object := hub.ReadObject(configMap)
		if object != nil {
			h.Objects = append(h.Objects, object)
		}
	}
	return h, err
}

// ReadHubLeases is ReadHubExports without the objects, which are many.
func ReadHubLeases(ctx context.Context, client *kube.Client) (*HubExports, error) {
	h := &HubExports{Client: client, Members: map[string]*hub.Member{}, Drains: map[string]*hub.DrainMark{}}
	leases, err := kube.List[*coordinationv1.Lease](ctx, client.Leases(marks.Ours).In(client.Namespace))
	if apierrors.IsForbidden(err) {
		h.Denied = err
	} else if err != nil {
		return h, err
	}
	for _, lease := range leases {
		member := hub.ReadMember(lease)
		mark := hub.ReadDrainMark(lease)
		switch {
		case member != nil:
			h.Members[member.ID] = member
		case mark != nil:
			h.Drains[mark.Member] = mark
		}
	}
	h.Now, err = client.Now(ctx)
	return h, err
}

// Describe lists the members that export a service, or is "".
func (h *HubExports) Describe(service model.Key) string {
	var exporters []string
	for _, object := range h.Objects {
		switch {
		case object.Service != service || object.Kind != hub.KindExport:
		case object.Damage != nil:
			exporters = append(exporters, fmt.Sprintf("%s (unreadable: %v)", object.Member, object.Damage))
		default:
			exporters = append(exporters, fmt.Sprintf("%s (slices: %d)", object.Member, len(object.Export.Slices)))
		}
	}
	if len(exporters) == 0 {
		return ""
	}
	return "exported by " + strings.Join(exporters, ", ")
}

func (h *HubExports) hasReadableExport(service model.Key) bool {
	return slices.ContainsFunc(h.Objects, func(object *hub.Object) bool {
		return object.Service == service && object.Kind == hub.KindExport && object.Damage == nil
	})
}
