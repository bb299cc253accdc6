package survey

import (
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/model"
)

// PoolStatus is how much of one family's ranges is in use.
type PoolStatus struct {
	Family      model.Family `json:"family"`
	Ranges      string       `json:"ranges,omitempty"` // unknown if no Corefile was found
	Size        float64      `json:"size,omitempty"`
	Used        int          `json:"used"`
	Quarantined int          `json:"quarantined"`
}

// Pools returns the families that have a range or a claim.
func (v *Survey) Pools() []PoolStatus {
	pools := []PoolStatus{}
	for _, family := range model.Families {
		ranges := v.Settings.Pool.Of(family)
		pool := PoolStatus{Family: family, Ranges: ranges.String(), Size: ranges.Size()}
		for _, claim := range v.Claims {
			switch {
			case model.FamilyOf(claim.Addr) != family, len(v.Settings.Pool) > 0 && !ranges.Contains(claim.Addr):
			case claim.State == ledger.Quarantined:
				pool.Quarantined++
			default:
				pool.Used++
			}
		}
		if !v.LedgerUnseen && len(ranges)+pool.Used+pool.Quarantined > 0 {
			pools = append(pools, pool)
		}
	}
	return pools
}

// Full reports whether no address is left.
func (p PoolStatus) Full() bool { return p.Size > 0 && float64(p.Used+p.Quarantined) >= p.Size }
