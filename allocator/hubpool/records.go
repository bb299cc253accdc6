package hubpool

import (
	"context"
	"net/netip"

	"github.com/clusterset/clusterset/allocator/internal/assignee"
	"github.com/clusterset/clusterset/allocator/internal/mode"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// RecordAPI is the hub's side of records.
type RecordAPI interface {
	// Key returns the key of a service's record.
	Key(service model.Key) model.Key
	// Version returns the resourceVersion of a service's record, or "" if there is none.
	Version(ctx context.Context, service model.Key) (string, error)
	// Store writes a record, provided that it is as it was read.
	Store(ctx context.Context, record *hub.Record) error
	// Unwatched returns the error for a record that exists although the informer has not delivered it.
	Unwatched(ctx context.Context, service model.Key) error
	// Records returns an informer on all the records.
	Records() kube.Informer[hub.Record]
}

type recordClient struct{ hub *kube.Client }

func (c recordClient) Key(service model.Key) model.Key {
	return model.Key{Namespace: c.hub.Namespace, Name: hub.RecordName(service)}
}

func (c recordClient) Version(ctx context.Context, service model.Key) (string, error) {
	object, err := c.hub.CoreV1().ConfigMaps(c.hub.Namespace).Get(ctx, hub.RecordName(service), metav1.GetOptions{})
	if kube.Gone(err) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return object.ResourceVersion, nil
}

func (c recordClient) Store(ctx context.Context, record *hub.Record) error {
	return record.Store(ctx, c.hub)
}

func (c recordClient) Unwatched(ctx context.Context, service model.Key) error {
	return mode.NameTaken(ctx, hub.Ledger(c.hub), "hub's ConfigMap", c.Key(service))
}

func (c recordClient) Records() kube.Informer[hub.Record] {
	return kube.Inform(hub.Ledger(c.hub), hub.ReadRecord)
}

var byAddress = kube.Index[hub.Record]{Name: "address", Values: func(r *hub.Record) []string { return model.AddrStrings(r.InUse()) }}

// records is an assignee.Store of the hub's records.
type records struct {
	cache   *kube.Cache[hub.Record]
	api     RecordAPI
	imports *assignee.Imports
}

// of returns the service's record, or an empty one that is yet to be stored.
func (r *records) of(service model.Key) *hub.Record {
	record := r.cache.Get(r.api.Key(service))
	if record == nil {
		return &hub.Record{Service: service}
	}
	return record
}

// store returns once the cache has moved on from the version that was read.
func (r *records) store(ctx context.Context, record *hub.Record) error {
	key := r.api.Key(record.Service)
	err := r.api.Store(ctx, record)
	if apierrors.IsAlreadyExists(err) && r.cache.Lacks(ctx, key) {
		return r.api.Unwatched(ctx, record.Service)
	}
	if err != nil {
		return err
	}
	return r.cache.Await(ctx, key, func(*hub.Record) bool { return r.of(record.Service).Version != record.Version })
}

func asAssignee(record *hub.Record) *assignee.Assignee {
	if record.Version == "" {
		return nil
	}
	to := &assignee.Assignee{
		Key:      record.Service,
		Version:  record.Version,
		Addrs:    record.Addrs,
		InUse:    record.InUse(),
		Families: record.Families(),
	}
	if len(to.Families) > 0 {
		to.Policy = assignee.Assign
	}
	return to
}

func (r *records) Cached(service model.Key) *assignee.Assignee { return asAssignee(r.of(service)) }

func (r *records) Live(ctx context.Context, service model.Key) (*assignee.Assignee, error) {
	version, err := r.api.Version(ctx, service)
	if err != nil {
		return nil, err
	}
	var confirmed *hub.Record
	err = r.cache.Await(ctx, r.api.Key(service), func(*hub.Record) bool {
		confirmed = r.of(service)
		return confirmed.Version == version || kube.Newer(confirmed.Version, version)
	})
	if err == nil && confirmed.Damaged {
		err = kube.ErrOutdated
	}
	return asAssignee(confirmed), err
}

// UsersOf lists the services whose records use an address.
// It adds this cluster's imports, whose own addresses may not have reached the hub yet.
func (r *records) UsersOf(addr netip.Addr) []model.Key {
	keys := r.imports.UsersOf(addr)
	for _, record := range r.cache.ByIndex(byAddress, addr.String()) {
		keys = append(keys, record.Service)
	}
	return keys
}

func (r *records) Publish(ctx context.Context, to *assignee.Assignee, addrs []netip.Addr, _ bool) error {
	record := *r.of(to.Key)
	if record.Version != to.Version {
		return kube.ErrOutdated
	}
	record.Addrs = addrs
	return r.store(ctx, &record)
}

// CheckRestore never objects, as no other controller writes records.
func (*records) CheckRestore(*assignee.Assignee) error { return nil }
