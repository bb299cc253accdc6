package survey

import (
	"context"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/pool"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Ledger is the claims on the addresses of the cluster's pool.
type Ledger struct {
	// Claims are in order of address. There are none if the user may not list them.
	Claims []*ledger.Claim
	// Hub is the hub that the claims were read from. It is nil if they were read from the cluster.
	Hub *kube.Client
	// Unseen is true if the ledger is on a hub that the command does not know, or that does not answer.
	Unseen bool
}

func readLedger(ctx context.Context, s install.Target, installs install.All) (l Ledger, err error) {
	isOnHub := installs.Settings().Hub.Kubeconfig != ""
	l.Unseen = isOnHub && s.Hub == nil
	// If the Corefile is known and names no hub, then only the controller uses the hub.
	if s.Hub != nil && (isOnHub || installs.Serving() == nil) {
		l.Hub = s.Hub
		l.Claims, err = ledger.ListClaims(ctx, s.Hub, s.Hub.Namespace)
	} else {
		l.Claims, err = ledger.ListClaims(ctx, s.Cluster, "")
	}
	if apierrors.IsForbidden(err) {
		return l, nil
	}
	return l, err
}

// ClaimOn returns the claim on an address, or nil.
func (l Ledger) ClaimOn(addr netip.Addr) *ledger.Claim {
	i, found := slices.BinarySearchFunc(l.Claims, addr, func(claim *ledger.Claim, addr netip.Addr) int { return claim.Addr.Compare(addr) })
	if found {
		return l.Claims[i]
	}
	return nil
}

// PoolStatus says how much of one IP family's ranges is in use. The ranges and their size are unknown if no Corefile was found.
type PoolStatus struct {
	Family      model.Family `json:"family"`
	Ranges      string       `json:"ranges,omitempty"`
	Size        float64      `json:"size,omitempty"`
	Used        int          `json:"used"`
	Quarantined int          `json:"quarantined"`
}

// Usage counts the claims in a pool, for each IP family that has a range or a claim. If the pool is empty, every claim counts.
func (l Ledger) Usage(whole pool.Pool) []PoolStatus {
	all := []PoolStatus{}
	for _, family := range model.Families {
		ranges := whole.Of(family)
		usage := PoolStatus{Family: family, Ranges: ranges.String(), Size: ranges.Size()}
		for _, claim := range l.Claims {
			switch {
			case model.FamilyOf(claim.Addr) != family, len(whole) > 0 && !ranges.Contains(claim.Addr):
			case claim.State == ledger.Quarantined:
				usage.Quarantined++
			default:
				usage.Used++
			}
		}
		if !l.Unseen && len(ranges)+usage.Used+usage.Quarantined > 0 {
			all = append(all, usage)
		}
	}
	return all
}

// Full reports whether no address is left.
func (p PoolStatus) Full() bool { return p.Size > 0 && float64(p.Used+p.Quarantined) >= p.Size }
