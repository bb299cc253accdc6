package hub

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"

	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Kind is a kind of ConfigMap that a member's controller writes. It is also the key of its content.
type Kind string

// These are the kinds of ConfigMap.
const (
	KindExport Kind = "export"
	KindSlice  Kind = "slice"
)

const (
	serviceKey = "service"
	stampKey   = "stamp"
	sourceKey  = "source"

	// maxContentBytes leaves room for the rest of a ConfigMap, which may have 1 MiB.
	maxContentBytes = 1000 << 10
)

// objectName ends with the member's ID, which is how the hub's admission policy knows whose object it is.
var objectName = regexp.MustCompile(`^clusterset-(export|slice)\.(` + restrictedMark + `)?([0-9a-f]{20})\.(.+)$`)

// restrictedMark is in the names of an export that has an export-to, and of its slices. A reader that does not know export-to does not
// recognise such a name, and so cannot import the service by mistake.
const restrictedMark = "r"

// Stamp orders what one member has published. It is that member's clock in microseconds, and never goes back. Stamps of different members
// are never compared.
type Stamp int64

// maxStamp is beyond every stamp that is read, so that a later one always fits.
const maxStamp Stamp = 1 << 62

// Export is what a member publishes of a service as a whole.
type Export struct {
	// Created is the ServiceExport's creation time, in Unix seconds.
	Created int64            `json:"created"`
	Service exported.Service `json:"service"`
	// Slices has the IDs of all the export's slices, in order.
	Slices []string       `json:"slices,omitempty"`
	Weight *int           `json:"weight,omitempty"`
	To     model.Audience `json:"to,omitempty"`
	// Permille is the export's share in thousandths, if its weight was given as a percentage. Weight then has that percentage.
	Permille int `json:"permille,omitempty"`

	// Addrs are the addresses that the slices have in place of pods, and Host is the name that they were resolved from, if any.
	Addrs []netip.Addr `json:"addrs,omitempty"`
	Host  string       `json:"host,omitempty"`
	// Pods is about how many ready pods there are, if the slices have other addresses in place of theirs.
	Pods int `json:"pods,omitempty"`
	// Withheld says why the export has no slices, if it should have some.
	Withheld string `json:"withheld,omitempty"`
}

// Lists reports whether the export has the slice.
func (e *Export) Lists(id string) bool {
	_, found := slices.BinarySearch(e.Slices, id)
	return found
}

// Object is one of a member's ConfigMaps: an export or a slice. Unless it has Damage, the field for its kind is set.
type Object struct {
	Kind    Kind
	ID      string
	Member  string
	Service model.Key
	Stamp   Stamp
	// Restricted is true if the export has an export-to.
	Restricted bool

	Export   *Export
	Slice    *exported.Slice
	SliceSum exported.Sum
	// Ready counts the slice's ready endpoints.
	Ready int
	// Source is the resourceVersion, in the member's cluster, of the EndpointSlice that a slice was made from.
	Source string

	// Size is about how many bytes the object takes once it is decoded.
	Size   int
	Damage error
	// LaterFormat is true if a later release wrote the object. Not even its own member may then change it.
	LaterFormat  bool
	UID, Version string

	// storedAs is the ConfigMap's name, if the object has been read from the hub.
	storedAs string
}

// Exports returns all the members' exports and slices.
func Exports(hub *kube.Client) kube.Collection {
	return hub.Core("configmaps", marks.Ours+","+marks.Exported).In(hub.Namespace).Restorable().Large(newConfigMap)
}

func newConfigMap() runtime.Object { return &corev1.ConfigMap{} }

// CheckMemberID says why an ID cannot be a member's, if it cannot.
func CheckMemberID(id string) error {
	if !model.IsClusterID(id) || len(id) > validation.LabelValueMaxLength {
		return fmt.Errorf("the cluster ID %s is not one or two lower-case DNS labels of at most 63 characters in all, "+
			"which the source-cluster label needs", model.Quote(id))
	}
	return nil
}

// NewExport returns the object for a member's export. Names are hashed, so that no two services can share one and any length fits.
func NewExport(member string, service model.Key, export *Export) *Object {
	return &Object{
		Kind:       KindExport,
		ID:         hash(service.String()),
		Member:     member,
		Service:    service,
		Export:     export,
		Restricted: len(export.To) > 0,
	}
}

// NewSlice returns the object for one of a member's slices. The ID has the family, which an imported slice cannot change.
func NewSlice(member string, service model.Key, name string, slice *exported.Slice) *Object {
	id := hash(fmt.Sprint(service, "/", name, "/", slice.Family))
	return &Object{Kind: KindSlice, ID: id, Member: member, Service: service, Slice: slice, SliceSum: slice.Sum(), Ready: slice.CountReady()}
}

// ExportName returns the name of the ConfigMap for a member's export, if that has no export-to.
func ExportName(member string, service model.Key) string {
	return NewExport(member, service, &Export{}).Name()
}

// ExportNames returns both the names that a member's export can have.
func ExportNames(member string, service model.Key) [2]string {
	open := NewExport(member, service, &Export{})
	return [2]string{open.Name(), open.Restrict().Name()}
}

// Restrict returns a copy of the object, with the name that it has if the export has an export-to.
func (o *Object) Restrict() *Object {
	restricted := *o
	restricted.Restricted = true
	restricted.storedAs = ""
	return &restricted
}

// Later returns the later of two versions of an object, of which other may be nil. The hub has both while an export gains or loses its
// export-to.
func (o *Object) Later(other *Object) *Object {
	if other != nil && other.Stamp > o.Stamp {
		return other
	}
	return o
}

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:10])
}

// Name returns the ConfigMap's name.
func (o *Object) Name() string {
	if o.storedAs != "" {
		return o.storedAs
	}
	id := o.ID
	if o.Restricted {
		id = restrictedMark + id
	}
	return "clusterset-" + string(o.Kind) + "." + id + "." + o.Member
}

// HasSameContent reports whether another object, which may be nil, has the same content. Stamps do not count.
func (o *Object) HasSameContent(other *Object) bool {
	if other == nil || other.Damage != nil || other.Service != o.Service {
		return false
	}
	if o.Kind == KindSlice {
		return o.SliceSum == other.SliceSum && slices.Equal(o.Slice.Ports, other.Slice.Ports)
	}
	return o.content() == other.content()
}

func (o *Object) content() string {
	var encoded []byte
	if o.Kind == KindExport {
		encoded, _ = json.Marshal(o.Export) // Encoding plain values cannot fail.
	} else {
		encoded, _ = json.Marshal(o.Slice)
	}
	return string(encoded)
}

// ConfigMap encodes the object, or says that it is too large.
func (o *Object) ConfigMap(stamp Stamp) (*corev1.ConfigMap, error) {
	content := o.content()
	if len(content) > maxContentBytes {
		return nil, fmt.Errorf("its %s record takes %d bytes, past the limit of %d", o.Kind, len(content), maxContentBytes)
	}
	labels := marks.Labels()
	labels[marks.Exported] = string(o.Kind)
	labels[marks.Member] = o.Member
	data := map[string]string{
		formatKey:      formatVersion,
		serviceKey:     o.Service.String(),
		stampKey:       strconv.FormatInt(int64(stamp), 10),
		string(o.Kind): content,
	}
	if o.Source != "" {
		data[sourceKey] = o.Source
	}
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: o.Name(), Labels: labels}, Data: data}, nil
}

// Withdraws reports whether the object lacks a slice, or a ready endpoint, that an earlier version of it has.
func (o *Object) Withdraws(earlier *Object) bool {
	switch {
	case o.Damage != nil || earlier.Damage != nil:
		return false
	case o.Kind == KindSlice:
		return o.Slice.Withdraws(earlier.Slice)
	}
	return slices.ContainsFunc(earlier.Export.Slices, func(id string) bool { return !o.Export.Lists(id) })
}
