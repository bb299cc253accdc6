package hubpool

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/allocator/internal/assignee"
	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
)

// syncImport gives the import what its hold promises it.
func (m *Member) syncImport(ctx context.Context, key model.Key) (problems error) {
	record := m.records.of(key)
	imp := m.Imports.Cached(key)
	if imp == nil {
		return nil
	}
	hold := record.Holds[m.ClusterID]
	assigned := func(addr netip.Addr) bool { return m.assigned(record, addr) }
	var added []netip.Addr
	restored := false
	for _, family := range m.missing(imp, hold) {
		remembered := family.Among(hold.Addrs)
		agreed := family.Among(record.Addrs)
		switch {
		case hold.Precondition != imp.Version:
			return kube.ErrOutdated
		case len(remembered) > 0:
			if err := m.Imports.CheckRestore(imp); err != nil {
				return err
			}
			added = append(added, remembered[0])
			restored = true
		// If the record has no address yet, the claim reconciler has already reported why.
		case len(agreed) > 0 && assigned(agreed[0]):
			err := cmp.Or(m.clusterset.CheckNew(), m.checkUsableHere(agreed[0]))
			problems = errors.Join(problems, err)
			if err == nil {
				added = append(added, agreed[0])
			}
		}
	}
	addrs := imp.Arrange(added, assigned)
	if !slices.Equal(addrs, imp.Addrs) && len(addrs) <= assignee.MaxIPs {
		return errors.Join(problems, m.Imports.Publish(ctx, imp, addrs, restored))
	}
	return errors.Join(problems, checkAgrees(imp, record), imp.CheckShared(m.Imports.UsersOf))
}

// checkUsableHere looks for conflicts within this cluster, which the member that chose the address could not see.
func (m *Member) checkUsableHere(agreed netip.Addr) error {
	users := m.Imports.UsersOf(agreed)
	if len(users) > 0 {
		return reconcile.Lastingf(outcome.ReasonConflict,
			"the clusterset gives this service %s, which %s has in this cluster; it waits until that import is given another",
			agreed, slices.MinFunc(users, model.Key.Compare))
	}
	return m.claims.Finder.CheckOverlap(agreed)
}

func checkAgrees(imp *assignee.Assignee, record *hub.Record) (problems error) {
	for _, agreed := range record.Addrs {
		if imp.Policy == assignee.Ignore || !imp.Has(model.FamilyOf(agreed)) || slices.Contains(imp.Addrs, agreed) {
			continue
		}
		problems = errors.Join(problems, reconcile.Lastingf(outcome.ReasonMismatch,
			"the import keeps its own address, %s, while the rest of the clusterset uses %s; to take that one, put it in spec.ips",
			model.JoinAddrs(imp.Addrs), agreed))
	}
	return problems
}
