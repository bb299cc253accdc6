package members

import (
	"context"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/clusterstate"
	"github.com/clusterset/clusterset/internal/kube"

	coordinationv1 "k8s.io/api/coordination/v1"
)

// While a clusterset moves to another hub, the members on each see no renewal from those on the other. So each side
// takes the other's members to be elsewhere, and judges them by probes alone.

// standingsOn returns the members' standings for a replica that uses some hub.
func standingsOn(h clusterstate.State, hubClient *kube.Client) map[string]hub.Standing {
	if h.Hub == "" || h.Hub == hubClient.Place() {
		return h.Members
	}
	standings := map[string]hub.Standing{}
	for member, standing := range h.Members {
		standing.Elsewhere = member != h.ClusterID && !standing.Silent
		standings[member] = standing
	}
	return standings
}

// noticeRebuiltHub is for a new hub at the old one's address. This member has another account there, and those that lack one have no Lease.
func (h *Heartbeat) noticeRebuiltHub() {
	c := h.hubCache
	account := h.State().Claims.AccountUID
	known := h.knownAccount()
	if account == known || c.Err() != nil {
		return
	}
	for member := range c.Roster.Standings() {
		if known != "" && member != c.self && c.LeaseOf(member) == nil {
			c.Roster.await(member)
		}
	}
	h.setAccount(account)
}

func (h *Heartbeat) knownAccount() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.account
}

func (h *Heartbeat) setAccount(uid string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.account = uid
}

// sayMoved tells the members that stay behind. If it cannot, they take this one for silent or disconnected.
func (h *Heartbeat) sayMoved(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewTimeout)
	defer cancel()
	c := h.hubCache
	leases, err := kube.List[*coordinationv1.Lease](ctx, hub.Members(c.Client).Named(hub.MemberName(c.self)))
	if len(leases) == 0 {
		return err
	}
	own := hub.ReadMember(leases[0])
	if own.Instance != h.identity.instance { // the replica that writes it will say so in its turn
		return nil
	}
	own.Moved = true
	return own.Store(ctx, c.Client)
}
