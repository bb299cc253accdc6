package allocator

import (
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
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// hubMode is `allocate CIDR...` with the ledger on a hub. It works in two stages. On the hub, a keeper gives addresses
// to services' records just as it would to imports. In the cluster, a member copies them from the records to its imports.
type hubMode struct {
	member
	cluster, hub *kube.Client
	hubPool      *mirror[corev1.ConfigMap, struct{}]
}

func newHubMode(a *Allocator, cluster, hub *kube.Client) *hubMode {
	m := &hubMode{member: newMember(a, recordClient{hub}, claimClient{hub, hub.Namespace}, hub.Namespace), cluster: cluster, hub: hub}
	m.hubPool = newMirror(func(*corev1.ConfigMap) []struct{} { return nil }, func(_, _ *corev1.ConfigMap) {})
	return m
}

func (m *hubMode) watch(ctx context.Context) {
	records := kube.Feed[*corev1.ConfigMap, ledger.Record]{
		Collection: ledger.HubObjects(m.hub), Convert: ledger.ReadRecord, Sink: m.records,
		Report: afterFirstSync(m.records.report, func() {
			all := map[model.Key][]netip.Addr{}
			for _, record := range m.records.all() {
				all[record.Service] = record.Holds[m.ClusterID].Addrs
			}
			m.store.ReplaceClaims(all)
		}),
	}
	hubPool := kube.Feed[*corev1.ConfigMap, corev1.ConfigMap]{
		Collection: ledger.HubObjects(m.hub), Sink: m.hubPool, Report: m.hubPool.report,
		Convert: func(object *corev1.ConfigMap) *corev1.ConfigMap { return object },
	}
	hubPool.Labels, hubPool.Fields = "", "metadata.name="+marks.HubPool // an operator may have written it, without our labels
	run.Together(ctx, records.Run, hubPool.Run, func(ctx context.Context) {
		m.keeper.watchLedger(ctx, m.cluster, claimClient{m.hub, m.hub.Namespace}, func() {})
	})
}

func (m *hubMode) blocked(ctx context.Context, leading bool) error {
	for _, err := range []error{m.records.trouble(), m.hubPool.trouble(), m.keeper.blocked()} {
		if err != nil {
			return m.explainHub(err)
		}
	}
	if err := m.keeper.supply.serviceRanges.trouble(); err != nil {
		return err
	}
	key := model.Key{Namespace: m.hub.Namespace, Name: marks.HubPool}
	object := m.hubPool.get(key)
	if object == nil && !leading {
		return errNotReady
	} else if object == nil {
		return m.recordPool(ctx, key)
	}
	if recorded, err := ledger.ReadPool(object); err != nil {
		return problemf(reasonHubPool, "the hub's ConfigMap %s is unreadable: %v", key, err)
	} else if !recorded.SameRanges(m.Pool) {
		return problemf(reasonHubPool, "this cluster has `allocate %s`, and the hub's ConfigMap %s has the pool %s: make them the same", m.Pool, key, recorded)
	}
	return nil
}

// recordPool makes this member's pool the hub's, unless another member is quicker.
func (m *hubMode) recordPool(ctx context.Context, key model.Key) error {
	ctx, cancel := context.WithTimeout(ctx, awaitTimeout)
	defer cancel()
	_, err := m.hub.CoreV1().ConfigMaps(key.Namespace).Create(ctx, ledger.PoolObject(m.hub, m.Pool), metav1.CreateOptions{})
	if err == nil || apierrors.IsAlreadyExists(err) {
		return errNotReady
	}
	run.Sleep(ctx, retryEvery)
	return m.explainHub(err)
}

func (m *hubMode) explainHub(err error) error {
	switch {
	case errors.Is(err, errNotReady) || reasonOf(err) != "":
		return err
	case kube.Denied(err):
		return problemf(reasonDenied, "on the hub: %v; grant the access that a member needs", err)
	}
	return problemf(reasonHubDown, "cannot use the hub %s: %v; assigned addresses stay, and new imports wait", m.hub.Host, kube.Cause(err))
}

func (m *hubMode) owners() []model.Key {
	keys := m.keeper.claims.indexed()
	for _, record := range m.records.all() {
		keys = append(keys, record.Service)
	}
	return keys
}

func (m *hubMode) reconcile(ctx context.Context, key model.Key) error {
	if record := m.records.of(key); record.Damaged {
		return lastingf(reasonHubRecord, "the hub's ConfigMap %s is damaged or of a later format: upgrade this cluster's plugin, or delete it", ledger.RecordName(key))
	}
	if err := m.updateHold(ctx, key); err != nil {
		return err
	}
	var problems error
	if m.concernsUs(key) {
		problems = m.keeper.reconcile(ctx, key)
	}
	if hasAPIError(problems) {
		return problems
	}
	return errors.Join(problems, m.updateImport(ctx, key))
}

// concernsUs leaves a service that only other members hold to them, apart from its stray claims, which they may be too silent to release.
func (m *hubMode) concernsUs(key model.Key) bool {
	record := m.records.of(key)
	if _, holding := record.Holds[m.ClusterID]; holding || len(record.Holds) == 0 {
		return true
	}
	return slices.ContainsFunc(m.keeper.claims.with(key), func(claim *ledger.Claim) bool {
		return claim.State != ledger.Pending && !slices.Contains(record.InUse(), claim.Addr)
	})
}
