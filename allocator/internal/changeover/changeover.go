// Package changeover takes back the addresses that we assigned and no longer maintain: those of
// an earlier mode, and those of an import that turns out to be another controller's.
//
// It removes only an address that the import's note or the ledger shows to be ours, and deletes an earlier mode's objects
// only once no import has their addresses.
package changeover

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"

	"github.com/clusterset/clusterset/allocator/internal/assignee"
	"github.com/clusterset/clusterset/allocator/internal/mode"
	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
)

// Mode wraps another mode. Before that mode assigns, it withdraws the addresses that must go.
// Afterwards it notes on the import which addresses a pool has given.
type Mode struct {
	mode.Mode
	env  mode.Env
	name model.Mode
	// pool is the wrapped mode again, or nil if that is `allocate service`.
	pool mode.Pool

	// withdrawals slows a fight with another install, in another mode, that keeps putting its address back.
	withdrawals *reconcile.Damper

	mu sync.Mutex
	// noted has the UID of each import whose missing note has been written.
	noted map[model.Key]string
}

// Wrap returns a mode that does what inner does, and takes over from any other.
func Wrap(env mode.Env, name model.Mode, inner mode.Mode) *Mode {
	pool, _ := inner.(mode.Pool)
	return &Mode{Mode: inner, env: env, name: name, pool: pool, withdrawals: reconcile.NewDamper(), noted: map[model.Key]string{}}
}

// Sync implements mode.Mode.
func (m *Mode) Sync(ctx context.Context, key model.Key) error {
	if err := m.withdraw(ctx, m.env.Imports.Cached(key)); err != nil {
		return err
	}
	problems := m.Mode.Sync(ctx, key)
	if m.pool == nil || !reconcile.OnlyProblems(problems) {
		return problems
	}
	return errors.Join(problems, m.note(ctx, key))
}

// ours returns those of an import's addresses that we gave. It asks the ledger too, since a stored import may lack the note.
func (m *Mode) ours(imp *assignee.Assignee) []netip.Addr {
	addrs := imp.Import.Assigned().Addrs
	if m.pool != nil {
		addrs = append(addrs, m.pool.Assigned(imp)...)
	}
	return slices.DeleteFunc(slices.Clone(imp.Addrs), func(addr netip.Addr) bool { return !slices.Contains(addrs, addr) })
}

// withdraw takes our addresses out of an import that another controller looks after, or that an earlier mode gave them to.
// It leaves the latter alone if this allocator would not assign to it, since it may be another install's.
func (m *Mode) withdraw(ctx context.Context, imp *assignee.Assignee) error {
	if imp == nil {
		return nil
	}
	earlier := imp.Import.Assigned()
	switch {
	case imp.Service.Foreign():
		ours := m.ours(imp)
		if len(ours) == 0 {
			return nil
		}
		return m.replace(ctx, imp, ours, model.Assigned{}, reconcile.Problemf(outcome.ReasonGaveWay,
			"another controller looks after this import's address, so the one that we gave, %s, is withdrawn", model.JoinAddrs(ours)))
	case earlier.Mode == "" || earlier.Mode == m.name || (imp.Policy != assignee.Assign && !imp.Headless):
		return nil
	}
	return m.takeOver(ctx, imp, earlier)
}

// takeOver keeps, replaces or removes each address of an earlier mode. That mode's note stays while any address is undecided.
func (m *Mode) takeOver(ctx context.Context, imp *assignee.Assignee, earlier model.Assigned) error {
	note := model.Assigned{Mode: m.name}
	var dead []netip.Addr
	for _, addr := range earlier.Addrs {
		next, decided := netip.Addr{}, true
		if m.pool != nil && earlier.Mode != model.ModeService {
			next, decided = m.pool.TakeOver(imp, addr)
		}
		if !decided {
			next = addr
			note.Mode = earlier.Mode
		}
		if next != addr {
			dead = append(dead, addr)
		}
		if next.IsValid() {
			note.Addrs = append(note.Addrs, next)
		}
	}
	if len(dead) == 0 && note.Mode == earlier.Mode {
		return nil
	}
	return m.replace(ctx, imp, dead, note, reconcile.Problemf(outcome.ReasonReplaced,
		"%s was assigned in the mode %s, and is replaced as the mode is now %s", model.JoinAddrs(dead), earlier.Mode, m.name))
}

// replace takes the dead addresses out of an import, with an Event that says why, and gives it the note and the note's addresses.
func (m *Mode) replace(ctx context.Context, imp *assignee.Assignee, dead []netip.Addr, note model.Assigned, why *reconcile.Problem) error {
	pause := m.withdrawals.Pause(imp.Key, imp.Import.UID)
	if pause > 0 {
		problem := reconcile.Problemf(outcome.ReasonWiped, "an address that was withdrawn keeps coming back: let only one install allocate")
		problem.RetryAfter = pause
		return problem
	}
	// The Event comes first, because a write whose reply is lost would leave no sign that the address was replaced.
	if len(dead) > 0 {
		m.env.Reporter.Report(imp.Reference(), why)
	}
	left := slices.DeleteFunc(slices.Clone(imp.Addrs), func(addr netip.Addr) bool { return slices.Contains(dead, addr) })
	added := slices.DeleteFunc(slices.Clone(note.Addrs), func(addr netip.Addr) bool { return slices.Contains(left, addr) })
	if err := m.env.Imports.Write(ctx, imp, append(left, added...), assignee.Note(note), false); err != nil {
		return err
	}
	m.withdrawals.Note(imp.Key, imp.Import.UID)
	return nil
}

// note adds our addresses to an import's note if it lacks them. It does so once, since another controller may keep erasing annotations.
func (m *Mode) note(ctx context.Context, key model.Key) error {
	imp := m.env.Imports.Cached(key)
	m.mu.Lock()
	notedUID := m.noted[key]
	if imp == nil {
		delete(m.noted, key)
	}
	m.mu.Unlock()
	if imp == nil || notedUID == imp.Import.UID || (imp.Import.Assigned().Mode != "" && imp.Import.Assigned().Mode != m.name) {
		return nil
	}
	ours := m.ours(imp)
	if slices.Equal(ours, imp.Import.Assigned().Addrs) {
		return nil
	}
	if err := m.env.Imports.Write(ctx, imp, imp.Addrs, assignee.Note(model.Assigned{Mode: m.name, Addrs: ours}), false); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.noted[key] = imp.Import.UID
	return nil
}
