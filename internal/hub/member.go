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
	ID        string
	Inventory *Inventory // nil if the member cannot give one now, or it cannot be read
	Status

	Renewed      time.Time    // by the member's clock
	Renewal      kube.Renewal // by the hub's
	LaterFormat  bool
	UID, Version string // "" until it is stored
}

// Status is what a member says of itself.
type Status struct {
	ClusterUID     string          `json:"clusterUID,omitempty"` // its kube-system's, which tells two clusters with one ID apart
	Instance       string          `json:"instance,omitempty"`   // the writing process, which differs even in a copy of its cluster
	Release        string          `json:"release,omitempty"`
	Timeout        metav1.Duration `json:"timeout,omitzero"` // for which it lets others be silent
	CredentialEnds metav1.Time     `json:"credentialEnds,omitzero"`

	// Probes has the addresses at which it answers probes, each as IP:PORT.
	Probes []string `json:"probes,omitempty"`
	// Properties are what a service's tiers go by.
	Properties map[string]string `json:"properties,omitempty"`
	Accepts    Accepts           `json:"accepts,omitzero"`
	// Steers says that it knows tiers, weights, audiences and the drain of one service. Earlier releases ignore those.
	Steers bool `json:"steers,omitempty"`
	// ChecksCopies says that it reports a drain only once its derived Services show it. Earlier releases go by the imports alone.
	ChecksCopies bool `json:"checksCopies,omitempty"`
	// What it has applied by now, by the subject of the drain and by the ID of the departed. The commands wait for these.
	Drains     map[Subject]Drain `json:"drains,omitempty"`
	Departures map[string]Stamp  `json:"departures,omitempty"`

	// Moved is its last word on a hub that it has left for another. Elsewhere lists the members that have yet to follow it to this one.
	Moved     bool     `json:"moved,omitempty"`
	Elsewhere []string `json:"elsewhere,omitempty"`
	// Departed is set by `leave` and `forget`, which write the Lease in the member's name.
	Departed bool `json:"departed,omitempty"`
}

// Departure returns the stamp at which the member was removed, or 0. A nil MemberLease has none.
func (m *MemberLease) Departure() Stamp {
	if m == nil || !m.Departed || m.Inventory == nil {
		return 0
	}
	return m.Inventory.Stamp
}

// UsableProperties returns those that a member can have, and says why it cannot have the first of the rest.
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

// Disown takes the name of the cluster off the Lease, so that another can have the ID. It is no renewal.
func (m MemberLease) Disown(ctx context.Context, hub *kube.Client) error {
	m.ClusterUID = ""
	m.Instance = ""
	status, _ := json.Marshal(m.Status) // it has only plain values
	patch := kube.MetadataPatch{ResourceVersion: m.Version, Annotations: map[string]*string{statusAnnotation: new(string(status))}}
	_, err := hub.CoordinationV1().Leases(
		hub.Namespace,
	).Patch(
		ctx,
		MemberName(m.ID),
		types.MergePatchType,
		patch.Encode(),
		metav1.PatchOptions{},
	)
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
	encoded, _ := json.Marshal(value) // it has only plain values
	lease.Annotations[key] = string(encoded)
}

func storeLease(ctx context.Context, hub *kube.Client, lease *coordinationv1.Lease) error {
	_, err := kube.Save(ctx, hub.CoordinationV1().Leases(hub.Namespace), lease)
	return err
}
