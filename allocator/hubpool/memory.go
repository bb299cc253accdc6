package hubpool

import (
	"encoding/json"
	"net/netip"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
)

const memoryFormat = 1

// memory is what the leader keeps of the hub in its own cluster, so that it or its successor notices when the hub loses data.
type memory struct {
	mu     sync.Mutex
	stored remembered
}

// remembered is the stored form of a memory.
type remembered struct {
	Format int `json:"format"`
	// Newest is the held claim that was written last. A backup that has this claim has all the others too.
	Newest seenClaim `json:"witness,omitzero"`
	// Members are the members that use the pool.
	Members []string `json:"members,omitempty"`
	// Deadline is the end of the latest recovery that this member has begun.
	Deadline time.Time `json:"holdBack,omitzero"`

	// Hub is the hub's server and namespace, by which a move to another hub is noticed.
	Hub  string `json:"hub,omitempty"`
	Move move   `json:"move,omitzero"`
}

// seenClaim identifies one version of a claim.
type seenClaim struct {
	Addr    netip.Addr `json:"addr"`
	UID     string     `json:"uid"`
	Version string     `json:"version"`
}

// survivesIn reports whether the claim that is on the address now, which may be nil, is this one or a later version of it.
// A held claim is never deleted without a quarantine, so one that is missing or older shows that the hub has lost data.
func (c seenClaim) survivesIn(claim *ledger.Claim) bool {
	return c == seenClaim{} || (claim != nil && claim.UID == c.UID && !kube.Newer(c.Version, claim.Version))
}

func newestAmong(claims []*ledger.Claim) (latest seenClaim) {
	for _, claim := range claims {
		if claim.State == ledger.Held && !claim.Foreign && kube.Latest(latest.Version, claim.Version) == claim.Version {
			latest = seenClaim{claim.Addr, claim.UID, claim.Version}
		}
	}
	return latest
}

// Save implements reconcile.Handover.
func (m *memory) Save() (state, withoutFigures string) {
	stored := m.read()
	if stored.Format == 0 {
		return "", ""
	}
	encoded, _ := json.Marshal(stored) // None of these types can fail to encode.
	return string(encoded), string(encoded)
}

// Load implements reconcile.Handover.
func (m *memory) Load(saved string, _ bool) {
	var stored remembered
	if json.Unmarshal([]byte(saved), &stored) != nil || stored.Format != memoryFormat {
		stored = remembered{}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stored = stored
}

func (m *memory) read() remembered {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.stored
}

func (m *memory) update(change func(*remembered)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stored.Format = memoryFormat
	change(&m.stored)
}
