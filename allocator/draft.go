package allocator

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/ledger"
	"github.com/clusterset/clusterset/internal/model"
)

// draft is the ledger that a Standalone's pass is working out.
type draft struct {
	*Standalone
	supply   *supply
	claims   map[netip.Addr]ledger.Claim
	owned    map[model.Key][]netip.Addr // as the pass found them
	users    map[netip.Addr][]model.Key // by spec.ips
	needed   map[netip.Addr]bool
	outcomes []string
}

func newDraft(s *Standalone) *draft {
	d := &draft{
		Standalone: s, supply: newSupply(s.Pool), claims: map[netip.Addr]ledger.Claim{},
		owned: map[model.Key][]netip.Addr{}, users: map[netip.Addr][]model.Key{}, needed: map[netip.Addr]bool{},
	}
	maps.Copy(d.claims, s.file.Claims())
	for key, service := range s.services {
		for _, addr := range service.Import.Addrs {
			d.users[addr] = append(d.users[addr], key)
		}
		for _, addr := range service.Claims {
			if s.file.Claims() == nil { // a reload has moved the ledger, and what is being answered must stay
				d.claims[addr] = ledger.Claim{Addr: addr, Owner: key, State: ledger.Held}
			}
		}
	}
	for _, addr := range slices.SortedFunc(maps.Keys(d.claims), netip.Addr.Compare) {
		d.owned[d.claims[addr].Owner] = append(d.owned[d.claims[addr].Owner], addr)
	}
	return d
}

// adopt claims the addresses that an import comes with, unless another holds them.
func (d *draft) adopt(key model.Key) {
	for _, addr := range d.services[key].Import.Addrs {
		claim, claimed := d.claims[addr]
		if (claimed && claim.State == ledger.Resting) || (!claimed && d.Pool.Contains(addr)) {
			d.claims[addr], d.outcomes = ledger.Claim{Addr: addr, Owner: key, State: ledger.Held, Preset: true}, append(d.outcomes, outcomeAdopted)
		}
		if d.claims[addr].Owner == key {
			d.needed[addr] = true
		}
	}
}

// keep marks the claims that stand in for addresses that the import lacks.
func (d *draft) keep(key model.Key) {
	held := d.ownedIn(key, ledger.Held)
	for _, family := range tenantOf(d.services[key], d.OptIn).missing(familiesOf(held), d.Pool.DefaultFamily()) {
		if addrs := family.Among(held); len(addrs) > 0 {
			d.needed[addrs[0]] = true
		}
	}
}

// release rests what nobody needs and drops what has rested. It returns the time until the next claim has.
func (d *draft) release() time.Duration {
	wait := repairEvery
	for addr, claim := range d.claims {
		if claim.State == ledger.Held && !d.needed[addr] {
			claim.State, claim.Released = ledger.Resting, time.Now().UTC()
			d.claims[addr], d.outcomes = claim, append(d.outcomes, outcomeReleased)
		}
		if claim.State != ledger.Resting {
			continue
		}
		if left := d.Quarantine - time.Since(claim.Released); left > 0 {
			wait = min(wait, left)
		} else {
			delete(d.claims, addr)
		}
	}
	return wait
}

func (d *draft) assign(t *tenant) (problems error) {
	held := d.ownedIn(t.key, ledger.Held)
	for _, family := range t.missing(familiesOf(held), d.Pool.DefaultFamily()) {
		if len(family.Among(held)) > 0 {
			continue
		}
		addr, err := d.choose(t.key, family)
		if problems = errors.Join(problems, err); err == nil {
			d.claims[addr], d.outcomes = ledger.Claim{Addr: addr, Owner: t.key, State: ledger.Held}, append(d.outcomes, outcomeAssigned)
		}
	}
	return problems
}

// sharing counts an assigned address as its owner's, though no manifest shows it.
func (d *draft) sharing(t *tenant) error {
	t.inUse = slices.Concat(t.addrs, d.ownedIn(t.key, ledger.Held))
	return sharing(t, func(addr netip.Addr) []model.Key {
		if claim := d.claims[addr]; claim.State == ledger.Held {
			return append(slices.Clip(d.users[addr]), claim.Owner)
		}
		return d.users[addr]
	})
}

func (d *draft) choose(key model.Key, family model.Family) (netip.Addr, error) {
	for _, addr := range family.Among(d.ownedIn(key, ledger.Resting)) {
		if d.Pool.Contains(addr) && len(d.users[addr]) == 0 {
			return addr, nil
		}
	}
	return d.supply.find(key, family, func(addr netip.Addr) bool {
		_, claimed := d.claims[addr]
		return claimed || len(d.users[addr]) > 0
	})
}

func (d *draft) ownedIn(key model.Key, state ledger.State) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(d.owned[key]), func(addr netip.Addr) bool { return d.claims[addr].Owner != key || d.claims[addr].State != state })
}
