package cli

import (
	"context"
	"fmt"

	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
)

// hubLedger is a hub's ConfigMaps.
type hubLedger struct {
	*kube.Client
	pool        *corev1.ConfigMap
	records     []*hub.Record
	quarantines map[string]*hub.Quarantine // by member
}

func readHub(ctx context.Context, client *kube.Client) (*hubLedger, error) {
	objects, err := kube.List[*corev1.ConfigMap](ctx, hub.Ledger(client))
	stored := &hubLedger{Client: client, quarantines: map[string]*hub.Quarantine{}}
	for _, object := range objects {
		record := hub.ReadRecord(object)
		quarantine := hub.ReadQuarantine(object)
		switch {
		case record != nil:
			stored.records = append(stored.records, record)
		case quarantine != nil:
			stored.quarantines[quarantine.Member] = quarantine
		case object.Name == marks.HubPool:
			stored.pool = object
		}
	}
	return stored, err
}

func (h *hubLedger) missing() error {
	if h.pool == nil && len(h.records) == 0 {
		return fmt.Errorf("no hub ledger in the %s namespace of %s: name the hub with --hub-context and --hub-namespace", h.Namespace, h.Host)
	}
	return nil
}

// dropMember leaves the claims to the remaining members, which quarantine them before they are reused.
func (h *hubLedger) dropMember(member string) (changes []plan.Change) {
	for _, record := range h.records {
		hold, holding := record.Holds[member]
		if holding {
			next := record.With(member, hub.Hold{})
			changes = append(changes, plan.Change{
				Action: "drop",
				Object: fmt.Sprintf("the hub's hold of %s on %s", member, record.Service),
				Diff:   fmt.Sprintf("-%s: %s\n", member, model.JoinAddrs(hold.Addrs)),
				Apply:  func(ctx context.Context) error { return next.Store(ctx, h.Client) },
			})
		}
	}
	quarantine := h.quarantines[member]
	if quarantine != nil {
		changes = append(changes, plan.Change{
			Action: "delete",
			Object: "the hub's ConfigMap " + hub.QuarantineName(member),
			Apply:  func(ctx context.Context) error { return quarantine.Delete(ctx, h.Client) },
		})
	}
	return changes
}
