package hub

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	recordPrefix = "clusterset."
	recordKey    = "record"
)

// Record is a hub's ConfigMap for one service. The members agree on a service's addresses because it has only one record.
type Record struct {
	Service model.Key `json:"service"`
	// Addrs are the addresses agreed for the clusterset, at most one of each family.
	Addrs []netip.Addr `json:"addrs,omitempty"`
	// Holds has each member's entry, by cluster ID.
	Holds map[string]Hold `json:"holds"`

	// Damaged is true for a record that cannot be read, or has a later format. Such a record must be left alone.
	Damaged bool   `json:"-"`
	UID     string `json:"-"`
	// Version is the resourceVersion, or "" for a record that has yet to be stored.
	Version string `json:"-"`
}

// Hold is one member's entry in a record. It keeps the addresses that the member uses from being freed.
type Hold struct {
	// Families are those in which the member takes the agreed address.
	Families []model.Family `json:"families,omitempty"`
	// Addrs are those that the member's import has, whether agreed or its own.
	Addrs []netip.Addr `json:"addrs,omitempty"`
	// Precondition is the import's resourceVersion at the member's latest attempt to write an address into it.
	Precondition string `json:"fence,omitempty"`
}

// Empty reports whether the member neither has nor wants an address.
func (h Hold) Empty() bool { return len(h.Families) == 0 && len(h.Addrs) == 0 }

// RecordName returns the name of a service's record. A namespace has no dot, so no two services share one.
func RecordName(service model.Key) string {
	name := recordPrefix + service.Namespace + "." + service.Name
	if len(name) > validation.DNS1123SubdomainMaxLength {
		return fmt.Sprintf("%s%x", recordPrefix, sha256.Sum224([]byte(name)))
	}
	return name
}

// ReadRecord decodes a ConfigMap, or returns nil if it is not a record.
func ReadRecord(object *corev1.ConfigMap) *Record {
	name, isRecord := strings.CutPrefix(object.Name, recordPrefix)
	if !isRecord {
		return nil
	}
	record := &Record{}
	decoded := checkFormat(object) == nil && json.Unmarshal([]byte(object.Data[recordKey]), record) == nil
	unusable := func(addr netip.Addr) bool { return model.CheckAddr(addr) != nil }
	if !decoded || RecordName(record.Service) != object.Name || slices.ContainsFunc(record.InUse(), unusable) {
		record = &Record{Damaged: true}
		record.Service.Namespace, record.Service.Name, _ = strings.Cut(name, ".")
	}
	record.UID, record.Version = string(object.UID), object.ResourceVersion
	return record
}

// InUse returns every address that the service has anywhere, the agreed ones first.
func (r *Record) InUse() []netip.Addr {
	addrs := slices.Clone(r.Addrs)
	for _, member := range slices.Sorted(maps.Keys(r.Holds)) {
		for _, addr := range r.Holds[member].Addrs {
			if !slices.Contains(addrs, addr) {
				addrs = append(addrs, addr)
			}
		}
	}
	return addrs
}

// AssignedTo returns the agreed addresses that a member has taken.
func (r *Record) AssignedTo(member string) (addrs []netip.Addr) {
	for _, family := range r.Holds[member].Families {
		addrs = append(addrs, family.Among(r.Addrs)...)
	}
	return addrs
}

// Families returns the families that some member wants an agreed address of.
func (r *Record) Families() (families []model.Family) {
	for _, hold := range r.Holds {
		families = append(families, hold.Families...)
	}
	slices.Sort(families)
	return slices.Compact(families)
}

// With returns a copy with the member's hold replaced, and without any agreed address that nobody wants now.
func (r *Record) With(member string, hold Hold) *Record {
	next := *r
	next.Holds = map[string]Hold{}
	maps.Copy(next.Holds, r.Holds)
	next.Holds[member] = hold
	if hold.Empty() {
		delete(next.Holds, member)
	}
	wanted := next.Families()
	next.Addrs = slices.DeleteFunc(slices.Clone(r.Addrs), func(addr netip.Addr) bool { return !slices.Contains(wanted, model.FamilyOf(addr)) })
	return &next
}

// Store writes the record, provided that the hub's is still the one that was read. A record without holds is deleted.
func (r *Record) Store(ctx context.Context, hub *kube.Client) error {
	name := RecordName(r.Service)
	if len(r.Holds) == 0 {
		return ConfigMaps(hub).Delete(ctx, name, kube.IfUnchanged(r.UID, r.Version))
	}
	encoded, _ := json.Marshal(r) // None of a record's types can fail to encode.
	object := configMap(hub, name, recordKey, string(encoded))
	object.ResourceVersion = r.Version
	_, err := kube.Save(ctx, ConfigMaps(hub), object)
	return err
}
