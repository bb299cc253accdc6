package derived

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/allocator/internal/assignee"
	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/model/routing"

	corev1 "k8s.io/api/core/v1"
)

// splitAddrs splits the import's addresses into those that are or were its Service's, and other parties'.
func splitAddrs(imp *assignee.Assignee, service *corev1.Service) (ours, theirs []netip.Addr) {
	for _, addr := range imp.Addrs {
		if slices.Contains(imp.Import.Derived.Addrs, addr) || slices.Contains(kube.ClusterIPs(service), addr) {
			ours = append(ours, addr)
		} else {
			theirs = append(theirs, addr)
		}
	}
	return ours, theirs
}

// publish puts the Service's addresses and the status in the import, then notes on the Service that it has.
func (r *reconciler) publish(ctx context.Context, imp *assignee.Assignee, service *corev1.Service, result syncResult) error {
	noted := imp.Import.Derived
	addrs, ours, problems := chooseAddrs(imp, service)
	upToDate := slices.Equal(addrs, imp.Addrs) && noted.Service == service.Name && slices.Equal(ours, noted.Addrs)
	notes := gatewayNote(imp.Import, service.Name)
	if upToDate {
		return errors.Join(problems, r.notePublished(ctx, service, ours), r.publishRouted(ctx, imp, result, notes))
	}
	erased := len(imp.Addrs) < len(addrs) || noted.Service == ""
	restored := erased && len(ours) > 0 && slices.Equal(ours, publishedAddrs(service))
	if restored {
		if err := r.Imports.CheckRestore(imp); err != nil {
			return errors.Join(problems, err)
		}
	}
	// The Event comes first, because a write whose reply is lost would leave no sign that the address was replaced.
	r.Reporter.Report(imp.Reference(), checkReplaced(r.formerAddrs(imp), ours, service.Name))
	maps.Copy(notes, assignee.DerivedNote(service.Name, ours))
	maps.Copy(notes, statusNote(r.statusOf(imp, result)))
	if err := r.Imports.Write(ctx, imp, addrs, notes, restored); err != nil {
		return errors.Join(problems, err)
	}
	return errors.Join(problems, r.notePublished(ctx, service, ours))
}

// gatewayNote returns the annotation by which Cilium's gateway finds an import's Service, or an empty map if the import has it.
// Other controllers use the same key, so an import that shows signs of one is not given it.
func gatewayNote(imp *model.Import, service string) map[string]*string {
	if imp.Derived.ShownAs == service || imp.Foreign {
		return map[string]*string{}
	}
	return map[string]*string{marks.GatewayService: &service}
}

// chooseAddrs returns what spec.ips should be, and which of those addresses are the Service's.
func chooseAddrs(imp *assignee.Assignee, service *corev1.Service) (addrs, ours []netip.Addr, problem error) {
	_, theirs := splitAddrs(imp, service)
	offered := kube.ClusterIPs(service)
	for _, family := range imp.Families {
		if len(family.Among(slices.Concat(offered, theirs))) == 0 {
			problem = noServiceRange(family)
		}
	}
	had := imp.Import.Derived.Addrs
	if len(imp.Families) == 0 && len(had) < 2 {
		offered = chooseOne(offered, had)
	}
	ours = slices.DeleteFunc(offered, func(addr netip.Addr) bool {
		wouldJoinTheirs := len(theirs) > 0 && !slices.Contains(imp.Addrs, addr)
		return !imp.Accepts(model.FamilyOf(addr)) || wouldJoinTheirs
	})
	if len(theirs) > 0 && len(theirs)+len(ours) == len(imp.Addrs) {
		// The addresses keep the order that the other party chose.
		return imp.Addrs, ours, problem
	}
	withoutOurs := assignee.Assignee{Addrs: theirs, Families: imp.Families}
	return withoutOurs.Arrange(ours, func(netip.Addr) bool { return false }), ours, problem
}

// chooseOne picks the address for an import that names no family: the one that it had, else the Service's first.
func chooseOne(offered, had []netip.Addr) []netip.Addr {
	if len(had) == 1 && slices.Contains(offered, had[0]) {
		return slices.Clone(had)
	}
	return offered[:min(1, len(offered))]
}

func checkReplaced(had, has []netip.Addr, service string) (problems error) {
	for _, lost := range had {
		now := model.FamilyOf(lost).Among(has)
		if len(now) > 0 && now[0] != lost {
			problems = errors.Join(problems, reconcile.Problemf(outcome.ReasonReplaced,
				"%s was lost with the Service %s, and is no longer free; the address is now %s", lost, service, now[0]))
		}
	}
	return problems
}

// abandonAddrs takes the addresses out of an import whose Service is gone and could not be made again, since anyone may get them now.
// The annotation that lists them stays, so that the next attempt asks for the same ones.
func (r *reconciler) abandonAddrs(ctx context.Context, imp *assignee.Assignee, cause error) error {
	ours, theirs := splitAddrs(imp, nil)
	if len(ours) == 0 || kube.Outdated(cause) {
		return nil
	}
	return r.Imports.Write(ctx, imp, theirs, statusNote(routing.Status{}), false)
}

// unpublish takes our addresses and annotations out of an import, which may be nil.
func (r *reconciler) unpublish(ctx context.Context, imp *assignee.Assignee, service *corev1.Service) error {
	if imp == nil {
		return nil
	}
	ours, theirs := splitAddrs(imp, service)
	if len(ours) == 0 && !namesItsService(imp) {
		return nil
	}
	notes := assignee.Note(model.Assigned{})
	maps.Copy(notes, assignee.Hiding(imp.Import))
	return r.Imports.Write(ctx, imp, theirs, notes, false)
}

// namesItsService reports whether an import, which may be nil, names its Service.
func namesItsService(imp *assignee.Assignee) bool {
	return imp != nil && (imp.Import.Derived.Service != "" || len(assignee.Hiding(imp.Import)) > 0)
}
