package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// withdraw deletes a member's objects, and then says in its name that it has departed.
// imported says that a cluster has the member's exports, which an emptied hub no longer shows.
func withdraw(h *survey.HubExports, id string, imported bool) (changes []plan.Change) {
	for _, object := range h.Objects {
		if object.Member == id {
			changes = append(changes, plan.Change{
				Action: "delete",
				Object: fmt.Sprintf("the hub's %s of %s from %s", object.Kind, object.Service, id),
				Apply:  func(ctx context.Context) error { return deleteHubObject(ctx, h.Client, object) },
			})
		}
	}
	lease := h.Members[id]
	if len(changes) == 0 && (lease.Departure() != 0 || (lease == nil && !imported)) {
		return nil
	}
	return append(changes, plan.Change{
		Action: "update",
		Object: "the hub's Lease " + hub.MemberName(id) + ", to say that it exports nothing",
		Apply:  func(ctx context.Context) error { return markDeparted(ctx, h, id) },
	})
}

func deleteHubObject(ctx context.Context, client *kube.Client, object *hub.Object) error {
	return client.CoreV1().ConfigMaps(client.Namespace).Delete(ctx, object.Name(), metav1.DeleteOptions{})
}

func deleteHubLease(client *kube.Client, name string) plan.Change {
	return plan.Change{Action: "delete", Object: "the hub's Lease " + name, Apply: func(ctx context.Context) error {
		return client.CoordinationV1().Leases(client.Namespace).Delete(ctx, name, metav1.DeleteOptions{})
	}}
}

// markDeparted reads the hub again, since the member may have gone on writing until its access was revoked.
func markDeparted(ctx context.Context, planned *survey.HubExports, id string) error {
	h, err := survey.ReadHubExports(ctx, planned.Client)
	if err != nil {
		return err
	}
	stamp := hub.Stamp(time.Now().UnixMicro())
	for _, object := range slices.Concat(planned.Objects, h.Objects) {
		if object.Member == id {
			stamp = max(stamp, object.Stamp+1)
		}
	}
	for _, object := range h.Objects {
		if object.Member != id {
			continue
		}
		err := deleteHubObject(ctx, h.Client, object)
		if err != nil && !kube.Gone(err) {
			return err
		}
	}
	last := cmp.Or(h.Members[id], &hub.Member{})
	if last.Inventory != nil {
		stamp = max(stamp, last.Inventory.Stamp+1)
	}
	departed := hub.Member{ID: id, Inventory: hub.InventoryOf(nil, stamp), Status: hub.Status{Departed: true}, Version: last.Version}
	return departed.Store(ctx, h.Client)
}

// sweepDeparted deletes departed members' Leases once every other member has read them.
// Until then they stay: without one, a member that is offline now would keep the exports for ever.
func (s *session) sweepDeparted(client *kube.Client, id string, timeout time.Duration) plan.Change {
	object := "the hub's Lease " + hub.MemberName(id) + ", once every other member has read it"
	return plan.Change{Action: "delete", Object: object, Apply: func(ctx context.Context) error {
		h, err := survey.ReadHubLeases(ctx, client)
		if err != nil || h.Members[id] == nil {
			return err
		}
		shows := hasRead(h.Members[id])
		h, err = awaitMembers(ctx, client, timeout, func(now *survey.HubExports) []string {
			live, _ := now.Lagging(shows)
			if slices.Contains(now.Present(), id) { // they will never see it
				return nil
			}
			return live
		})
		if err != nil {
			return err
		}
		if slices.Contains(h.Present(), id) {
			return fmt.Errorf("the controller of %s still runs, and has put its exports back: stop it first", id)
		}
		_, silent := h.Lagging(shows)
		if len(silent) > 0 {
			s.out.Warn("that Lease stays for the silent members (%s); `forget %s` deletes it once they are back", strings.Join(silent, ", "), id)
		}
		return deleteRead(ctx, h)
	}}
}

func hasRead(departed *hub.Member) func(*hub.Member) bool {
	return func(member *hub.Member) bool {
		return member.Departures[departed.ID] >= departed.Departure()
	}
}

func deleteRead(ctx context.Context, h *survey.HubExports) error {
	for lease := range maps.Values(h.Members) {
		live, silent := h.Lagging(hasRead(lease))
		if !lease.Departed || len(live)+len(silent) > 0 {
			continue
		}
		err := h.CoordinationV1().Leases(h.Namespace).Delete(ctx, hub.MemberName(lease.ID), kube.IfUnchanged(lease.UID, lease.Version))
		if err != nil && !kube.Gone(err) {
			return err
		}
	}
	return nil
}
