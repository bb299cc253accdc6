package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/ledger"
	"github.com/clusterset/clusterset/internal/marks"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
)

func declareForget(flags *pflag.FlagSet) action {
	consent := declareConsent(flags)
	return func(ctx context.Context, s *session, args []string) error {
		hub, err := readHub(ctx, cmp.Or(s.hub, s.cluster))
		if err != nil {
			return err
		} else if err := hub.missing(); err != nil {
			return err
		}
		return consent.carryOut(ctx, s, hub.dropHolds(strings.ToLower(args[0])))
	}
}

// hubLedger is a hub's ConfigMaps.
type hubLedger struct {
	*kube.Client
	pool    *corev1.ConfigMap
	records []*ledger.Record
}

func readHub(ctx context.Context, client *kube.Client) (*hubLedger, error) {
	objects, err := kube.List[*corev1.ConfigMap](ctx, ledger.HubObjects(client))
	hub := &hubLedger{Client: client}
	for _, object := range objects {
		if record := ledger.ReadRecord(object); record != nil {
			hub.records = append(hub.records, record)
		} else if object.Name == marks.HubPool {
			hub.pool = object
		}
	}
	return hub, err
}

func (h *hubLedger) missing() error {
	if h.pool == nil && len(h.records) == 0 {
		return fmt.Errorf("no hub ledger in the %s namespace of %s: name the hub with --hub-context and --hub-namespace", h.Namespace, h.Host)
	}
	return nil
}

// dropHolds leaves the claims to the remaining members, which let them rest before they are reused.
func (h *hubLedger) dropHolds(member string) (changes []change) {
	for _, record := range h.records {
		if hold, holding := record.Holds[member]; holding {
			next := record.With(member, ledger.Hold{})
			changes = append(changes, change{
				"drop", fmt.Sprintf("the hub's hold of %s on %s", member, record.Service),
				fmt.Sprintf("-%s: %s\n", member, model.JoinAddrs(hold.Addrs)),
				func(ctx context.Context) error { return next.Store(ctx, h.Client) },
			})
		}
	}
	return changes
}
