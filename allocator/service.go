package allocator

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/ledger"
	"github.com/clusterset/clusterset/internal/marks"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/run"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
)

// serviceMode is `allocate service`: an import's addresses are the ClusterIPs of a Service derived from it.
type serviceMode struct {
	*Allocator
	cluster  *kube.Client
	services *mirror[corev1.Service, model.Key] // both are indexed by import
	copies   *mirror[sliceCopy, model.Key]
}

func newServiceMode(a *Allocator, cluster *kube.Client) *serviceMode {
	m := &serviceMode{Allocator: a, cluster: cluster}
	m.services = newMirror(func(service *corev1.Service) []model.Key { return []model.Key{kube.ImportOf(service)} }, func(old, next *corev1.Service) {
		for _, service := range present(old, next) {
			key := kube.ImportOf(service)
			a.store.Claim(map[model.Key][]netip.Addr{key: publishedAddrs(m.serviceOf(key))})
			a.enqueue(key)
		}
	})
	m.copies = newMirror(func(c *sliceCopy) []model.Key { return []model.Key{c.owner} }, func(old, next *sliceCopy) {
		for _, c := range present(old, next) {
			a.enqueue(c.owner)
		}
	})
	return m
}

func (m *serviceMode) serviceOf(key model.Key) *corev1.Service {
	return m.services.get(marks.DerivedKey(key))
}

func (m *serviceMode) watch(ctx context.Context) {
	services := kube.Feed[*corev1.Service, corev1.Service]{
		Collection: m.cluster.DerivedServices(), Sink: m.services,
		Convert: func(service *corev1.Service) *corev1.Service {
			if kube.KeyOf(service) != marks.DerivedKey(kube.ImportOf(service)) { // someone's copy of ours, labels and all
				return nil
			}
			service.ManagedFields = nil
			return service
		},
		Report: afterFirstSync(m.services.report, func() {
			all := map[model.Key][]netip.Addr{}
			for _, service := range m.services.all() {
				all[kube.ImportOf(service)] = publishedAddrs(service)
			}
			m.store.ReplaceClaims(all)
		}),
	}
	copies := kube.Feed[*discoveryv1.EndpointSlice, sliceCopy]{
		Collection: m.cluster.CopiedSlices(),
		Convert:    readCopy, Sink: m.copies, Report: m.copies.report,
	}
	run.Together(ctx, services.Run, copies.Run)
}

func (m *serviceMode) blocked(context.Context, bool) error {
	return cmp.Or(m.services.trouble(), m.copies.trouble())
}

func (m *serviceMode) owners() []model.Key {
	return append(m.services.indexed(), m.copies.indexed()...)
}

func (m *serviceMode) reconcile(ctx context.Context, key model.Key) error {
	t, service := m.imports.cached(key), m.serviceOf(key)
	if !wantsService(t, service) {
		return m.dismantle(ctx, key, service)
	}
	routes, problems := routesOf(t.imp)
	if t.imp.Traffic.NodeOnly && m.ClusterID == "" {
		problems = errors.Join(problems, lastingf(reasonLocalWithoutID,
			"internalTrafficPolicy is Local, but without `cluster_id` no endpoint is known to be local, so all traffic is dropped: set it in the Corefile"))
	}
	service, err := m.ensureService(ctx, t, service, routes)
	if service == nil {
		return errors.Join(err, m.abandonAddrs(ctx, t, err))
	}
	// The copies come first, so that an address routes by the time DNS gives it out. One that fails holds nothing up.
	problems = errors.Join(problems, err, m.ensureCopies(ctx, t, routes))
	return errors.Join(problems, m.publish(ctx, t, service))
}

// derivedAddrs splits the import's addresses into those that are or were its Service's, and other parties'.
func derivedAddrs(t *tenant, service *corev1.Service) (ours, theirs []netip.Addr) {
	for _, addr := range t.addrs {
		if slices.Contains(t.imp.Derived.Addrs, addr) || slices.Contains(kube.ClusterIPs(service), addr) {
			ours = append(ours, addr)
		} else {
			theirs = append(theirs, addr)
		}
	}
	return ours, theirs
}

func wantsService(t *tenant, service *corev1.Service) bool {
	if t == nil || t.headless || t.imp.Unusable {
		return false
	}
	if ours, _ := derivedAddrs(t, service); len(t.addrs) > 0 {
		return len(ours) > 0
	}
	return t.entitlement == assignment || (t.entitlement == restoration && (service != nil || t.imp.Derived.Service != ""))
}

// publish puts the Service's addresses in the import, then notes on the Service that they were.
func (m *serviceMode) publish(ctx context.Context, t *tenant, service *corev1.Service) (problems error) {
	_, theirs := derivedAddrs(t, service)
	offered := kube.ClusterIPs(service)
	for _, family := range t.families {
		if len(family.Among(slices.Concat(offered, theirs))) == 0 {
			problems = noServiceRange(family)
		}
	}
	if len(t.families) == 0 && len(t.imp.Derived.Addrs) < 2 {
		offered = preferKnown(offered, t.imp.Derived.Addrs)
	}
	ours := slices.DeleteFunc(offered, func(addr netip.Addr) bool {
		return !t.accepts(model.FamilyOf(addr)) || (len(theirs) > 0 && !slices.Contains(t.addrs, addr))
	})
	addrs := t.addrs
	if len(theirs) == 0 || len(theirs)+len(ours) != len(t.addrs) {
		addrs = (&tenant{addrs: theirs, families: t.families}).arrange(ours, func(netip.Addr) bool { return false })
	}
	if slices.Equal(addrs, t.addrs) && t.imp.Derived.Service == service.Name && slices.Equal(ours, t.imp.Derived.Addrs) {
		return errors.Join(problems, m.notePublished(ctx, service, ours))
	}
	restored := len(ours) > 0 && slices.Equal(ours, publishedAddrs(service)) && (len(t.addrs) < len(addrs) || t.imp.Derived.Service == "")
	if err := m.checkWipes(t); restored && err != nil {
		return err
	}
	annotations := map[string]*string{marks.DerivedService: &service.Name, marks.DerivedAddrs: new(model.JoinAddrs(ours))}
	if err := m.imports.write(ctx, t, addrs, annotations, restored); err != nil {
		return err
	}
	for _, lost := range t.imp.Derived.Addrs {
		if now := model.FamilyOf(lost).Among(ours); len(now) > 0 && now[0] != lost {
			m.reporter.report(ctx, t, problemf(reasonReplaced, "%s was lost with the Service %s, and is no longer free; the address is now %s", lost, service.Name, now[0]))
		}
	}
	return errors.Join(problems, m.notePublished(ctx, service, ours))
}

// preferKnown picks the one address for an import that names no family: the one that it had, else the Service's first.
func preferKnown(offered, known []netip.Addr) []netip.Addr {
	if len(known) == 1 && slices.Contains(offered, known[0]) {
		return slices.Clone(known)
	}
	return offered[:min(1, len(offered))]
}

// abandonAddrs takes the addresses out of an import whose Service is gone and has been refused, since anyone may get them now.
// The annotation stays, for another try at the same ones.
func (m *serviceMode) abandonAddrs(ctx context.Context, t *tenant, cause error) error {
	ours, theirs := derivedAddrs(t, nil)
	if len(ours) == 0 || !refused(cause) {
		return nil
	}
	return m.imports.write(ctx, t, theirs, nil, false)
}

// dismantle removes all that was made for an import. The addresses leave the import before they are freed.
func (m *serviceMode) dismantle(ctx context.Context, key model.Key, service *corev1.Service) error {
	copies := m.copies.with(key)
	if t := m.imports.cached(key); service == nil && len(copies) == 0 && (t == nil || t.imp.Derived.Service == "") {
		return nil
	}
	t, err := m.imports.live(ctx, key)
	if err != nil {
		return err
	} else if wantsService(t, service) {
		return errOutdated
	}
	if t != nil {
		if ours, theirs := derivedAddrs(t, service); len(ours) > 0 || t.imp.Derived.Service != "" {
			if err := m.imports.write(ctx, t, theirs, map[string]*string{marks.DerivedService: nil, marks.DerivedAddrs: nil}, false); err != nil {
				return err
			}
		}
	}
	if err := m.removeCopies(ctx, copies); err != nil || service == nil {
		return err
	}
	if err := m.cluster.CoreV1().Services(key.Namespace).Delete(ctx, service.Name, ledger.Unchanged(string(service.UID), service.ResourceVersion)); err != nil {
		return err
	}
	return count(outcomeReleased, m.services.await(ctx, kube.KeyOf(service), func(now *corev1.Service) bool { return now != service }))
}
