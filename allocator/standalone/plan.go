package standalone

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/clusterset/clusterset/allocator/internal/assignee"
	"github.com/clusterset/clusterset/allocator/internal/claim"
	"github.com/clusterset/clusterset/allocator/internal/mode"
	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/model"
)

// plan is the next ledger, as one pass works it out.
type plan struct {
	mode.Env
	// imports are in order of key, so that the result does not depend on the order of a map.
	imports []*assignee.Assignee
	finder  *claim.Finder
	claims  map[netip.Addr]ledger.Claim
	// owned has each service's claimed addresses as they were at the start of the pass.
	owned map[model.Key][]netip.Addr
	// users has the imports that list each address in spec.ips.
	users    map[netip.Addr][]model.Key
	needed   map[netip.Addr]bool
	outcomes []outcome.Outcome
}

// newPlan starts from the stored claims. If a reload has moved the ledger there are none, and the plan starts from
// the addresses that DNS is answering with, so that those stay.
func newPlan(env mode.Env, services map[model.Key]model.Service, stored map[netip.Addr]ledger.Claim) *plan {
	p := &plan{
		Env:    env,
		finder: claim.NewFinder(env.Pool),
		claims: map[netip.Addr]ledger.Claim{},
		owned:  map[model.Key][]netip.Addr{},
		users:  map[netip.Addr][]model.Key{},
		needed: map[netip.Addr]bool{},
	}
	maps.Copy(p.claims, stored)
	for _, key := range slices.SortedFunc(maps.Keys(services), model.Key.Compare) {
		service := services[key]
		p.imports = append(p.imports, assignee.Of(service, env.OptIn))
		for _, addr := range service.Import.Addrs {
			p.users[addr] = append(p.users[addr], key)
		}
		for _, addr := range service.Claims {
			if stored == nil {
				p.claims[addr] = ledger.Claim{Addr: addr, Owner: key, State: ledger.Held}
			}
		}
	}
	for _, addr := range slices.SortedFunc(maps.Keys(p.claims), netip.Addr.Compare) {
		key := p.claims[addr].Owner
		p.owned[key] = append(p.owned[key], addr)
	}
	return p
}

// workOut settles every claim, and returns the time until the next quarantine ends.
func (p *plan) workOut() time.Duration {
	for _, imp := range p.imports {
		p.adopt(imp)
	}
	for _, imp := range p.imports {
		p.keep(imp)
	}
	nextDue := p.release()
	for _, imp := range p.imports {
		problems := errors.Join(p.assign(imp), p.checkShared(imp))
		if problems == nil {
			p.Reporter.Forget(imp.Key)
		} else {
			p.Reporter.Report(imp.Reference(), problems)
		}
	}
	return nextDue
}

func (p *plan) put(claim ledger.Claim, result outcome.Outcome) {
	p.claims[claim.Addr] = claim
	p.outcomes = append(p.outcomes, result)
}

// adopt claims the addresses that an import comes with, unless another holds them.
func (p *plan) adopt(imp *assignee.Assignee) {
	for _, addr := range imp.Addrs {
		claim, claimed := p.claims[addr]
		if (claimed && claim.State == ledger.Quarantined) || (!claimed && p.Pool.Contains(addr)) {
			p.put(ledger.Claim{Addr: addr, Owner: imp.Key, State: ledger.Held, Preset: true}, outcome.Adopted)
		}
		if p.claims[addr].Owner == imp.Key {
			p.needed[addr] = true
		}
	}
}

// keep marks the claims that stand in for addresses that the import lacks.
func (p *plan) keep(imp *assignee.Assignee) {
	held := p.ownedIn(imp.Key, ledger.Held)
	for _, family := range imp.Missing(assignee.FamiliesOf(held), p.Pool.DefaultFamily()) {
		addrs := family.Among(held)
		if len(addrs) > 0 {
			p.needed[addrs[0]] = true
		}
	}
}

// release quarantines what nobody needs, and drops what has been quarantined for long enough.
func (p *plan) release() (nextDue time.Duration) {
	nextDue = repairEvery
	for addr, claim := range p.claims {
		if claim.State == ledger.Held && !p.needed[addr] {
			claim.State = ledger.Quarantined
			claim.Released = time.Now().UTC()
			p.put(claim, outcome.Released)
		}
		if claim.State != ledger.Quarantined {
			continue
		}
		left := p.Quarantine - time.Since(claim.Released)
		if left > 0 {
			nextDue = min(nextDue, left)
		} else {
			delete(p.claims, addr)
		}
	}
	return nextDue
}

func (p *plan) assign(imp *assignee.Assignee) (problems error) {
	held := p.ownedIn(imp.Key, ledger.Held)
	for _, family := range imp.Missing(assignee.FamiliesOf(held), p.Pool.DefaultFamily()) {
		if len(family.Among(held)) > 0 {
			continue
		}
		addr, err := p.choose(imp.Key, family)
		if err != nil {
			problems = errors.Join(problems, err)
			continue
		}
		p.put(ledger.Claim{Addr: addr, Owner: imp.Key, State: ledger.Held}, outcome.Assigned)
	}
	return problems
}

// checkShared reports an address that two imports have. An assigned address counts too, although no manifest shows it.
func (p *plan) checkShared(imp *assignee.Assignee) error {
	imp.InUse = slices.Concat(imp.Addrs, p.ownedIn(imp.Key, ledger.Held))
	return imp.CheckShared(func(addr netip.Addr) []model.Key {
		claim := p.claims[addr]
		if claim.State == ledger.Held {
			return append(slices.Clip(p.users[addr]), claim.Owner)
		}
		return p.users[addr]
	})
}

// choose prefers an address that the service had before.
func (p *plan) choose(key model.Key, family model.Family) (netip.Addr, error) {
	for _, addr := range family.Among(p.ownedIn(key, ledger.Quarantined)) {
		if p.Pool.Contains(addr) && len(p.users[addr]) == 0 {
			return addr, nil
		}
	}
	return p.finder.Find(key, family, func(addr netip.Addr) bool {
		_, claimed := p.claims[addr]
		return claimed || len(p.users[addr]) > 0
	})
}

func (p *plan) ownedIn(key model.Key, state ledger.State) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(p.owned[key]), func(addr netip.Addr) bool {
		return p.claims[addr].Owner != key || p.claims[addr].State != state
	})
}
