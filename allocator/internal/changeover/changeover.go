// Package changeover takes back the addresses that we assigned and no longer maintain: those of
// an earlier mode, and those of an import that turns out to be another controller's.
package changeover

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"

	"github.com/clusterset/clusterset/allocator/internal/mode"
	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/allocator/internal/owner"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
)

// Mode wraps another. It withdraws what must go before that one assigns, and notes a pool's addresses afterwards.
type Mode struct {
	mode.Mode
	env  mode.Env
	name model.Mode
	pool mode.Pool // nil for `allocate service`

	withdrawals *reconcile.Damper // of an address that another install, in another mode, keeps putting back

	mu    sync.Mutex
	noted map[model.Key]string // the UID of each import that has been given a missing note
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

// ours adds the ledger's word to the import's note, which the first release did not write.
func (m *Mode) ours(imp *owner.Owner) []netip.Addr {
	addrs := imp.Import.Assigned().Addrs
	if m.pool != nil {
		addrs = append(addrs, m.pool.Assigned(imp)...)
	}
	return slices.DeleteFunc(slices.Clone(imp.Addrs), func(addr netip.Addr) bool { return !slices.Contains(addrs, addr) })
}

// withdraw passes over an import that this allocator would not assign to. It may be another install's.
func (m *Mode) withdraw(ctx context.Context, imp *owner.Owner) error {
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
	case earlier.Mode == "" || earlier.Mode == m.name || (imp.Policy != owner.Assign && !imp.Headless):
		return nil
	}
	return m.takeOver(ctx, imp, earlier)
}

// takeOver keeps the earlier mode's note for as long as one of its addresses is undecided.
func (m *Mode) takeOver(ctx context.Context, imp *owner.Owner, earlier model.Assigned) error {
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

// replace takes addresses out of an import, tells why if there are any, and gives it the note's.
func (m *Mode) replace(ctx context.Context, imp *owner.Owner, dead []netip.Addr, note model.Assigned, why *reconcile.Problem) error {
	pause := m.withdrawals.Pause(imp.Key, imp.Import.UID)
	if pause > 0 {
		problem := reconcile.Problemf(outcome.ReasonWiped, "an address that was withdrawn keeps coming back: let only one install allocate")
		problem.RetryAfter = pause
		return problem
	}
	if len(dead) > 0 { // before the write, which erases the evidence even if its reply is lost
		m.env.Reporter.Report(imp.Reference(), why)
	}
	left := slices.DeleteFunc(slices.Clone(imp.Addrs), func(addr netip.Addr) bool { return slices.Contains(dead, addr) })
	added := slices.DeleteFunc(slices.Clone(note.Addrs), func(addr netip.Addr) bool { return slices.Contains(left, addr) })
	if err := m.env.Imports.Write(ctx, imp, append(left, added...), owner.Note(note), false); err != nil {
		return err
	}
	m.withdrawals.Note(imp.Key, imp.Import.UID)
	return nil
}

// note marks the addresses that the import's note lacks. It does so once, since another controller may keep erasing our annotations.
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
	if err := m.env.Imports.Write(ctx, imp, imp.Addrs, owner.Note(model.Assigned{Mode: m.name, Addrs: ours}), false); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.noted[key] = imp.Import.UID
	return nil
}
