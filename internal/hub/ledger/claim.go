// Package ledger is the stored form of who holds which address: IPAddress claims, and the ledger file.
// An address has at most one claim. What cannot be read is never taken for free: such a claim stays held, and such a file is refused.
package ledger

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// formatVersion is the version of claims. A claim of another version is never changed.
const formatVersion = "1"

const (
	formatAnnotation       = marks.Format
	stateAnnotation        = marks.Manager + "/state"
	presetAnnotation       = marks.Manager + "/preset"
	releasedAnnotation     = marks.Manager + "/released"
	preconditionAnnotation = marks.Manager + "/fence"
)

// OurClaims selects the IPAddress objects that are claims, a hub's among them.
const OurClaims = networkingv1.LabelManagedBy + "=" + marks.Manager

// State is where a claim is in its life.
type State string

const (
	// Pending means that the address is locked for its service, and may or may not have been published.
	Pending State = "pending"
	// Held means that the address has been published.
	Held State = "held"
	// Quarantined means that the address has been given up, and is not yet free. Format 1 stores that as "resting".
	Quarantined State = "resting"
)

// Claim locks one address for one service. The JSON tags are the ledger file's format.
type Claim struct {
	Addr netip.Addr `json:"addr"`
	// Owner is the service, which the IPAddress names as its parent.
	Owner model.Key `json:"owner"`
	State State     `json:"state"`
	// Preset is true if the import came with the address, so that the allocator did not choose it.
	Preset bool `json:"preset,omitempty"`
	// Released is when the quarantine began.
	Released time.Time `json:"released,omitzero"`

	Precondition Precondition `json:"-"`
	// Foreign is true for somebody else's IPAddress, which blocks the address and is never changed.
	Foreign bool   `json:"-"`
	UID     string `json:"-"`
	Version string `json:"-"`
}

// Precondition records the latest attempt to publish a claim's address in an import or a hub's record. That write has a
// resourceVersion precondition, so it can still land for as long as the import or record is at Version.
type Precondition struct {
	Attempt int
	Version string
}

// ReadClaim decodes an IPAddress for the allocator of the given hub namespace, or of a single cluster if that is "".
func ReadClaim(object *networkingv1.IPAddress, hub string) *Claim {
	// The API server accepts only an address as the name.
	addr, _ := netip.ParseAddr(object.Name)
	claim := &Claim{Addr: addr, State: Held, UID: string(object.UID), Version: object.ResourceVersion}
	parent := object.Spec.ParentRef
	notes := object.Annotations
	ours := object.Labels[networkingv1.LabelManagedBy] == marks.Manager && object.Labels[marks.Hub] == hub
	knownFormat := cmp.Or(notes[formatAnnotation], formatVersion) == formatVersion
	if !ours || !knownFormat || parent == nil || parent.Resource != mcs.ServiceImportPluralName {
		claim.Foreign = true
		return claim
	}
	claim.Owner = model.Key{Namespace: parent.Namespace, Name: parent.Name}
	claim.Preset = notes[presetAnnotation] == "true"
	attempt, version, _ := strings.Cut(notes[preconditionAnnotation], "/")
	claim.Precondition.Attempt, _ = strconv.Atoi(attempt)
	claim.Precondition.Version = version
	// Whatever does not parse leaves the claim held, which is always safe.
	released, err := time.Parse(time.RFC3339, notes[releasedAnnotation])
	if State(notes[stateAnnotation]) == Pending {
		claim.State = Pending
	} else if err == nil {
		claim.State = Quarantined
		claim.Released = released
	}
	return claim
}

// Object encodes a new claim.
func (c *Claim) Object(hub string) *networkingv1.IPAddress {
	object := &networkingv1.IPAddress{
		ObjectMeta: metav1.ObjectMeta{Name: c.Addr.String(), Labels: marks.Labels(), Annotations: map[string]string{}},
		Spec: networkingv1.IPAddressSpec{ParentRef: &networkingv1.ParentReference{
			Group: mcs.GroupName, Resource: mcs.ServiceImportPluralName, Namespace: c.Owner.Namespace, Name: c.Owner.Name,
		}},
	}
	object.Labels[networkingv1.LabelManagedBy] = marks.Manager
	if hub != "" {
		object.Labels[marks.Hub] = hub
	}
	for key, value := range c.annotations() {
		if value != nil {
			object.Annotations[key] = *value
		}
	}
	return object
}

// Patch encodes a change as a merge patch that applies only to the version that was read.
func (c *Claim) Patch() []byte {
	return kube.MetadataPatch{ResourceVersion: c.Version, Annotations: c.annotations()}.Encode()
}

// Ref names the claim's IPAddress.
func (c *Claim) Ref() kube.Ref {
	return kube.Ref{Key: model.Key{Name: c.Addr.String()}, UID: c.UID, Version: c.Version}
}

// ListClaims returns a hub's claims or, if hub is "", a cluster's own, in order of address. A server without the resource has none.
func ListClaims(ctx context.Context, client *kube.Client, hub string) (claims []*Claim, err error) {
	objects, err := kube.List[*networkingv1.IPAddress](ctx, client.IPAddresses(OurClaims))
	if kube.NotServed(err) {
		return nil, nil
	}
	for _, object := range objects {
		claim := ReadClaim(object, hub)
		if !claim.Foreign {
			claims = append(claims, claim)
		}
	}
	slices.SortFunc(claims, func(a, b *Claim) int { return a.Addr.Compare(b.Addr) })
	return claims, err
}

func (c *Claim) annotations() map[string]*string {
	notes := map[string]*string{
		formatAnnotation: new(formatVersion), stateAnnotation: new(string(c.State)),
		presetAnnotation: nil, releasedAnnotation: nil, preconditionAnnotation: nil,
	}
	if c.Preset {
		notes[presetAnnotation] = new("true")
	}
	if c.State == Quarantined {
		notes[releasedAnnotation] = new(c.Released.UTC().Format(time.RFC3339Nano))
	}
	if c.Precondition != (Precondition{}) {
		notes[preconditionAnnotation] = new(fmt.Sprintf("%d/%s", c.Precondition.Attempt, c.Precondition.Version))
	}
	return notes
}

// HeldAddrs returns, by service, the addresses that DNS may answer with while an import lacks them.
// Pending claims are left out, since their addresses may never have been stored in the import.
func HeldAddrs(claims []*Claim) map[model.Key][]netip.Addr {
	held := map[model.Key][]netip.Addr{}
	for _, claim := range claims {
		if claim.State == Held && !claim.Foreign {
			held[claim.Owner] = append(held[claim.Owner], claim.Addr)
		}
	}
	for _, addrs := range held {
		slices.SortFunc(addrs, netip.Addr.Compare)
	}
	return held
}
