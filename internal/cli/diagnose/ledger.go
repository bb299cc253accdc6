package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/judge"
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/model"
)

const clashFix = "put a free address in spec.ips of the import that should not have it; its clients lose the old one"

func (d *diagnosis) checkLedger(context.Context) error {
	users := map[netip.Addr]model.Key{}
	for _, service := range d.Imports() {
		for _, addr := range service.Addrs() {
			if other, taken := users[addr]; taken {
				d.problem(clashFix, "%s is the address of both %s and %s", addr, other, service.Import.Key)
			}
			users[addr] = service.Import.Key
		}
	}
	switch {
	case !d.Settings.Allocate:
	case len(d.Settings.Pool) == 0:
		d.checkDerivedServices()
	case d.Ledger.Unseen:
		d.hubUnchecked("the ledger is on a hub, and was not checked")
	default:
		d.checkClaims()
	}
	return nil
}

func (d *diagnosis) checkClaims() {
	onHub := map[netip.Addr][]model.Key{}
	if d.Ledger.Hub != nil && d.Exports.HubState != nil {
		for _, record := range d.Exports.HubState.Records {
			for _, addr := range record.InUse() {
				onHub[addr] = append(onHub[addr], record.Service)
			}
		}
	}
	for _, service := range d.Imports() {
		for _, addr := range service.Import.Addrs {
			claim := d.Ledger.ClaimOn(addr)
			if d.Settings.Pool.Contains(addr) && (claim == nil || claim.State == ledger.Quarantined) {
				d.outOfStep(service.Import.Key, "lost claim", fmt.Sprintf("it has the address %s, but no claim holds it", addr))
			}
			d.checkOtherMembers(service.Import.Key, addr, onHub[addr])
		}
	}
	// On a hub, a claim that no import here has may be for another member.
	if d.Ledger.Hub != nil {
		return
	}
	for _, claim := range d.Ledger.Claims {
		imp := d.Services[claim.Owner].Import
		if claim.State != ledger.Quarantined && (imp == nil || !slices.Contains(imp.Addrs, claim.Addr)) {
			d.outOfStep(claim.Owner, "leaked claim", fmt.Sprintf("%s is claimed for it, but it is gone or does not have that", claim.Addr))
		}
	}
}

// checkOtherMembers finds an address that another service has elsewhere in the clusterset.
func (d *diagnosis) checkOtherMembers(key model.Key, addr netip.Addr, users []model.Key) {
	for _, other := range users {
		imp := d.Services[other].Import
		// checkLedger has already reported a clash between two imports of this cluster.
		if other != key && (imp == nil || !slices.Contains(imp.Addrs, addr)) {
			why := fmt.Sprintf("%s is also the address of %s in another member", addr, other)
			d.about("ServiceImport", key, judge.Problem(why, clashFix))
		}
	}
}

func (d *diagnosis) checkDerivedServices() {
	if d.Derived == nil {
		d.unknown(asAdministrator, "the derived Services were not checked")
	}
	for _, key := range slices.SortedFunc(maps.Keys(d.Derived), model.Key.Compare) {
		if d.Services[key].Import == nil {
			d.outOfStep(key, "leaked Service", "it is gone, and has left the Service "+d.Derived[key][0].Name)
		}
	}
}

// outOfStep reports what an allocator should have repaired. If no allocator runs, that is given as the cause.
func (d *diagnosis) outOfStep(key model.Key, cause judge.Cause, why string) {
	if d.AllocatorIsDown() {
		cause = judge.AllocatorDown
	}
	const fix = "a running allocator repairs this within seconds: check the leader and its log"
	d.about("ServiceImport", key, judge.Problem(why, fix).Because(cause))
}

// checkLeftovers counts the objects that an earlier mode has left. checkImports reports the addresses that it has left.
func (d *diagnosis) checkLeftovers(ctx context.Context) error {
	left, err := d.FindLeftovers(ctx, d.Target, cmp.Or(d.Settings.ClusterID, d.JoinedID()))
	if err == nil && left.Objects() > 0 {
		d.symptom(judge.EarlierMode, judge.PruneFix, "an earlier mode has left %d Services, %d slices, %d claims and %d holds on the hub",
			len(left.Services), len(left.Copies), len(left.Claims), left.Holds)
	}
	return err
}
