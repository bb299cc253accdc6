package health

import (
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/clusterstate"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"

	"k8s.io/utils/ptr"
)

// While a clusterset moves to another hub, the members on each hub see no renewals from those on the other.
// So each side marks the other's members as being elsewhere, and judges them by probes alone.

// asSeenFrom returns the members in a saved state. If that was saved under another hub, those that were not silent are elsewhere now.
func asSeenFrom(hubClient *kube.Client, state clusterstate.State) map[string]hub.Health {
	if state.Hub == "" || state.Hub == hubClient.Place() {
		return state.Members
	}
	healthByID := map[string]hub.Health{}
	for member, memberHealth := range state.Members {
		memberHealth.Elsewhere = member != state.ClusterID && !memberHealth.Silent
		healthByID[member] = memberHealth
	}
	return healthByID
}

// noticeRebuiltHub recognises a new hub at the old hub's address by the changed UID of this member's account.
// The members that have no Lease on it have yet to join it, so they count as being elsewhere.
func (m *Members) noticeRebuiltHub() {
	account := credential.ClaimsOf(m.hub.Client.Token()).AccountUID
	known := ptr.Deref(m.account.Load(), "")
	if account == known || m.hub.Err() != nil {
		return
	}
	for member := range m.All() {
		if known != "" && member != m.self && m.hub.LeaseOf(member) == nil {
			m.table.markElsewhere(member)
		}
	}
	m.account.Store(&account)
}
