package allocator

import (
	"context"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/ledger"
	"github.com/clusterset/clusterset/internal/model"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// recordAPI is the hub's side of records.
type recordAPI interface {
	// version returns that of the service's record, or "" if there is none.
	version(ctx context.Context, service model.Key) (string, error)
	store(ctx context.Context, record *ledger.Record) error
}

type recordClient struct{ hub *kube.Client }

func (c recordClient) version(ctx context.Context, service model.Key) (string, error) {
	object, err := c.hub.CoreV1().ConfigMaps(c.hub.Namespace).Get(ctx, ledger.RecordName(service), metav1.GetOptions{})
	if kube.Gone(err) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	return object.ResourceVersion, nil
}

func (c recordClient) store(ctx context.Context, record *ledger.Record) error {
	return record.Store(ctx, c.hub)
}

// records is a hub's records as tenants.
type records struct {
	*mirror[ledger.Record, netip.Addr]
	imports   *imports
	api       recordAPI
	namespace string
}

func newRecords(a *Allocator, api recordAPI, namespace string) *records {
	r := &records{imports: a.imports, api: api, namespace: namespace}
	r.mirror = newMirror((*ledger.Record).InUse, func(old, next *ledger.Record) {
		for _, record := range present(old, next) {
			a.store.Claim(map[model.Key][]netip.Addr{record.Service: r.of(record.Service).Holds[a.ClusterID].Addrs})
			a.enqueue(record.Service)
			for _, addr := range record.InUse() {
				a.enqueue(r.usersOf(addr)...)
			}
		}
	})
	return r
}

func (r *records) keyOf(service model.Key) model.Key {
	return model.Key{Namespace: r.namespace, Name: ledger.RecordName(service)}
}

// of returns the service's record, or an empty one that is yet to be stored.
func (r *records) of(service model.Key) *ledger.Record {
	if record := r.get(r.keyOf(service)); record != nil {
		return record
	}
	return &ledger.Record{Service: service}
}

// store returns once the mirror has moved on from the version that was read.
func (r *records) store(ctx context.Context, record *ledger.Record) error {
	if err := r.api.store(ctx, record); err != nil {
		return r.explainExisting(ctx, "hub's ConfigMap", r.keyOf(record.Service), err)
	}
	return r.await(ctx, r.keyOf(record.Service), func(*ledger.Record) bool { return r.of(record.Service).Version != record.Version })
}

func (r *records) cached(service model.Key) *tenant { return recordTenant(r.of(service)) }

func recordTenant(record *ledger.Record) *tenant {
	if record.Version == "" {
		return nil
	}
	t := &tenant{key: record.Service, version: record.Version, addrs: record.Addrs, inUse: record.InUse(), families: record.Families()}
	if len(t.families) > 0 {
		t.entitlement = assignment
	}
	return t
}

func (r *records) live(ctx context.Context, service model.Key) (*tenant, error) {
	version, err := r.api.version(ctx, service)
	if err != nil {
		return nil, err
	}
	var confirmed *ledger.Record
	err = r.await(ctx, r.keyOf(service), func(*ledger.Record) bool {
		confirmed = r.of(service)
		return confirmed.Version == version || newer(confirmed.Version, version)
	})
	if err == nil && confirmed.Damaged {
		err = errOutdated
	}
	return recordTenant(confirmed), err
}

// usersOf also knows this cluster's imports, whose own addresses may not have reached the hub yet.
func (r *records) usersOf(addr netip.Addr) []model.Key {
	keys := r.imports.usersOf(addr)
	for _, record := range r.with(addr) {
		if !slices.Contains(keys, record.Service) {
			keys = append(keys, record.Service)
		}
	}
	return keys
}

func (r *records) publish(ctx context.Context, t *tenant, addrs []netip.Addr, _ bool) error {
	record := *r.of(t.key)
	if record.Version != t.version {
		return errOutdated
	}
	record.Addrs = addrs
	return r.store(ctx, &record)
}
