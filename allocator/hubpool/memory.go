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

// Memory is what the leader keeps of the hub on its own cluster's Lease, so that it or its successor notices when the hub loses data.
type Memory struct {
	mu     sync.Mutex
	stored remembered
}

// remembered is the stored form of a Memory.
type remembered struct {
	Format int `json:"format"`
	// Witness is the held claim that was written last. A backup that has it has all the others.
	Witness  witness   `json:"witness,omitzero"`
	Members  []string  `json:"members,omitempty"` // those that use the pool
	HoldBack time.Time `json:"holdBack,omitzero"` // the end of the latest that this member has begun

	Hub  string `json:"hub,omitempty"` // where the hub is
	Move move   `json:"move,omitzero"`
}

type witness struct {
	Addr    netip.Addr `json:"addr"`
	UID     string     `json:"uid"`
	Version string     `json:"version"`
}

// survivesIn takes the claim that is on the witness's address now, or nil. A held claim is never deleted without a quarantine.
func (w witness) survivesIn(claim *ledger.Claim) bool {
	return w == witness{} || (claim != nil && claim.UID == w.UID && !kube.Newer(w.Version, claim.Version))
}

func witnessAmong(claims []*ledger.Claim) (latest witness) {
	for _, claim := range claims {
		if claim.State == ledger.Held && !claim.Foreign && kube.Latest(latest.Version, claim.Version) == claim.Version {
			latest = witness{claim.Addr, claim.UID, claim.Version}
		}
	}
	return latest
}

// Save implements reconcile.Handover.
func (m *Memory) Save() (state, gist string) {
	stored := m.read()
	if stored.Format == 0 {
		return "", ""
	}
	encoded, _ := json.Marshal(stored) // it has only plain values
	return string(encoded), string(encoded)
}

// Load implements reconcile.Handover.
func (m *Memory) Load(saved string, _ bool) {
	var stored remembered
	if json.Unmarshal([]byte(saved), &stored) != nil || stored.Format != memoryFormat {
		stored = remembered{}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stored = stored
}

func (m *Memory) read() remembered {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.stored
}

func (m *Memory) update(change func(*remembered)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stored.Format = memoryFormat
	change(&m.stored)
}
