package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	leasePrefix         = "clusterset-member."
	inventoryAnnotation = marks.Manager + "/inventory"
	statusAnnotation    = marks.Manager + "/status"
)

// MemberLease is a member's Lease on the hub.
type MemberLease struct {
	ID string
	// Inventory is nil if the member cannot give one now, or if it cannot be read.
	Inventory *Inventory
	Status

	// Renewed is the time of the latest renewal by the member's clock, and Renewal is the same by the hub's clock.
	Renewed     time.Time
	Renewal     kube.Renewal
	LaterFormat bool
	// UID and Version are "" until the Lease is stored.
	UID, Version string
}

// Status is what a member says of itself.
type Status struct {
	// ClusterUID is the UID of the member's kube-system namespace, which tells two clusters with one ID apart.
	ClusterUID string `json:"clusterUID,omitempty"`
	// Instance names the process that wrote the Lease. It differs even between a cluster and a copy restored from its backup.
	Instance string `json:"instance,omitempty"`
	Release  string `json:"release,omitempty"`
	// Timeout is the member's --member-timeout. The others renew their Leases often enough for it.
	Timeout        metav1.Duration `json:"timeout,omitzero"`
	CredentialEnds metav1.Time     `json:"credentialEnds,omitzero"`

	// Probes has the addresses at which the member answers probes, each as IP:PORT.
	Probes []string `json:"probes,omitempty"`
	// Properties are what the tiers of a service's order are matched against.
	Properties map[string]string `json:"properties,omitempty"`
	Accepts    Accepts           `json:"accepts,omitzero"`
	// Steers and ChecksCopies are always true. Nothing here reads them, but release 0.2.0 treats a member without them as one that knows
	// neither export-to nor derived Services.
	Steers       bool `json:"steers,omitempty"`
	ChecksCopies bool `json:"checksCopies,omitempty"`
	// Drains and Departures have the orders that the member's traffic already follows. The commands wait for these.
	Drains     map[DrainScope]Drain `json:"drains,omitempty"`
	Departures map[string]Stamp     `json:"departures,omitempty"`

	// States has the members that are not live as this one sees them, by its own probes and drains too.
	States model.Members `json:"states,omitempty"`
	// Unmoved has, for some of the Drains, the services whose traffic has stayed because no other exporter can be used from this member.
	Unmoved map[DrainScope]SomeServices `json:"unmoved,omitempty"`
	// Moved is the member's last write to a hub that it has left for another. Elsewhere lists the members that have yet to follow it to this
	// hub.
	Moved     bool     `json:"moved,omitempty"`
	Elsewhere []string `json:"elsewhere,omitempty"`
	// Departed is set by `leave` and `forget`, which write the Lease in the member's name.
	Departed bool `json:"departed,omitempty"`
}

// SomeServices counts services, and names only the first few, so that a Lease stays small.
type SomeServices struct {
	First []model.Key `json:"first"`
	Count int         `json:"count"`
}

// SomeOf counts the services, and names the first few.
func SomeOf(services []model.Key) SomeServices {
	const most = 5
	return SomeServices{First: services[:min(len(services), most)], Count: len(services)}
}

// String gives "shop/db, shop/web and 7 more".
func (s SomeServices) String() string {
	var names []string
	for _, service := range s.First {
		names = append(names, service.String())
	}
	if s.Count > len(names) {
		return fmt.Sprintf("%.1000s and %d more", strings.Join(names, ", "), s.Count-len(names))
	}
	return fmt.Sprintf("%.1000s", strings.Join(names, ", "))
}

// Departure returns the stamp at which the member was removed, or 0. A nil MemberLease has none.
func (m *MemberLease) Departure() Stamp {
	if m == nil || !m.Departed || m.Inventory == nil {
		return 0
	}
	return m.Inventory.Stamp
}

// UsableProperties returns the properties that a member can have. The error describes the first one that it cannot.
func UsableProperties(all map[string]string) (usable map[string]string, skipped error) {
	for _, key := range slices.Sorted(maps.Keys(all)) {
		err := model.CheckProperty(key, all[key])
		if err == nil && len(usable) == model.MaxProperties {
			err = fmt.Errorf("%s is past the limit of %d properties", key, model.MaxProperties)
		}
		if err != nil {
			skipped = cmp.Or(skipped, err)
			continue
		}
		if usable == nil {
			usable = map[string]string{}
		}
		usable[key] = all[key]
	}
	return usable, skipped
}

// Members returns the members' Leases.
func Members(hub *kube.Client) kube.Collection {
	return hub.Leases(marks.Ours + "," + marks.Member).In(hub.Namespace).Restorable()
}

// MemberName returns the name of a member's Lease.
func MemberName(id string) string { return leasePrefix + id }

// ReadMember decodes a Lease, or returns nil if it is of another kind.
func ReadMember(lease *coordinationv1.Lease) *MemberLease {
	id, isMember := strings.CutPrefix(lease.Name, leasePrefix)
	if !isMember {
		return nil
	}
	format := lease.Annotations[marks.Format]
	member := &MemberLease{
		ID:          id,
		UID:         string(lease.UID),
		Version:     lease.ResourceVersion,
		LaterFormat: format != "" && format != formatVersion,
	}
	if lease.Spec.RenewTime != nil {
		member.Renewed = lease.Spec.RenewTime.Time
	}
	member.Renewal = kube.RenewalOf(lease)
	var status Status
	if readAnnotation(lease, statusAnnotation, &status) {
		member.Status = status
		member.Properties, _ = UsableProperties(status.Properties)
	}
	var inventory Inventory
	if readAnnotation(lease, inventoryAnnotation, &inventory) && (inventory.Stamp < maxStamp || member.Departed) {
		member.Inventory = &inventory
	}
	return member
}

// Store renews the Lease, provided that the hub's is still the one that was read.
func (m MemberLease) Store(ctx context.Context, hub *kube.Client) error {
	lease := newLease(MemberName(m.ID), m.Version)
	lease.Labels[marks.Member] = m.ID
	lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: &m.ID, RenewTime: new(metav1.NowMicro())}
	setAnnotation(lease, statusAnnotation, m.Status)
	if m.Inventory != nil {
		setAnnotation(lease, inventoryAnnotation, m.Inventory)
	}
	return storeLease(ctx, hub, lease)
}

// Disown removes the cluster's UID from the Lease, so that another cluster can have the ID. It does not renew the Lease.
func (m MemberLease) Disown(ctx context.Context, hub *kube.Client) error {
	m.ClusterUID = ""
	m.Instance = ""
	status, _ := json.Marshal(m.Status) // Encoding plain values cannot fail.
	patch := kube.MetadataPatch{ResourceVersion: m.Version, Annotations: map[string]*string{statusAnnotation: new(string(status))}}
	leases := hub.CoordinationV1().Leases(hub.Namespace)
	_, err := leases.Patch(ctx, MemberName(m.ID), types.MergePatchType, patch.Encode(), metav1.PatchOptions{})
	return err
}

func newLease(name, version string) *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
		Name:            name,
		ResourceVersion: version,
		Labels:          marks.Labels(),
		Annotations:     map[string]string{marks.Format: formatVersion},
	}}
}

func readAnnotation[T any](lease *coordinationv1.Lease, key string, into *T) bool {
	return lease.Annotations[marks.Format] == formatVersion && json.Unmarshal([]byte(lease.Annotations[key]), into) == nil
}

func setAnnotation[T any](lease *coordinationv1.Lease, key string, value T) {
	encoded, _ := json.Marshal(value) // Encoding plain values cannot fail.
	lease.Annotations[key] = string(encoded)
}

func storeLease(ctx context.Context, hub *kube.Client, lease *coordinationv1.Lease) error {
	_, err := kube.Save(ctx, hub.CoordinationV1().Leases(hub.Namespace), lease)
	return err
}
