package routing

import (
	"encoding/json"
	"maps"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// format is the version of the stored status. A release may add fields without raising it.
const format = 1

// State says how far an import's addresses lead to its endpoints. Users see its value.
type State string

// These are the states that the allocator publishes, from the worst.
const (
	// NotRouted means that no Service has some address of the import.
	NotRouted State = "NotRouted"
	// NoBackend means that the Service leads to no endpoint on any port.
	NoBackend State = "NoBackend"
	// OutOfDate means that the Service or its slices do not follow the import.
	OutOfDate State = "OutOfDate"
	// Routed means that the Service and its slices follow the import, whether or not any pod is ready.
	Routed State = "Routed"
)

// Status is what the allocator has done for one import. The zero Status stands for an import that has none.
type Status struct {
	State State `json:"state"`
	// Service names the derived Service, if there is one.
	Service string `json:"service,omitempty"`
	// Addrs are those of the import's addresses that the Service routes.
	Addrs []netip.Addr `json:"addresses,omitempty"`
	// Members are the members' states that the Service's slices were last made for.
	Members model.Members `json:"members,omitempty"`
	// Lagging lists the members whose slices do not show those states yet, in order.
	Lagging []string `json:"lagging,omitempty"`
	// Cause says why the state is not Routed, if that is known.
	Cause Cause `json:"cause,omitzero"`
	// Unweighted says why some weighted cluster cannot have a Service of its own.
	Unweighted Cause `json:"unweighted,omitzero"`
}

// Cause is something that keeps the allocator from routing an import as it should.
type Cause struct {
	// Reason is one of this package's, or else the reason of the Event that the import has been given.
	Reason string `json:"reason"`
	// Message is for people to read. Nothing parses it.
	Message string `json:"message"`
	// Quota names the ResourceQuota in the import's namespace that has refused a write, if one has.
	Quota string `json:"quota,omitempty"`
}

// These reasons have a fix of their own.
const (
	// ReasonAllocatorDown is never published. Judge gives it while no replica of the plugin leads.
	ReasonAllocatorDown = "AllocatorDown"
	// ReasonForeignAddress is for one of our controller's imports in which somebody else has set spec.ips.
	ReasonForeignAddress = "ForeignAddress"
	// ReasonLocalWithoutID is for internalTrafficPolicy Local in a plugin that does not know which endpoints are local.
	ReasonLocalWithoutID = "LocalPolicyWithoutClusterID"
)

type stored struct {
	Format int `json:"format"`
	Status
}

// Parse reads the annotation's value. It returns the zero Status if that is empty, damaged or in another format.
func Parse(text string) Status {
	var read stored
	if text == "" || json.Unmarshal([]byte(text), &read) != nil || read.Format != format ||
		!slices.Contains([]State{NotRouted, NoBackend, OutOfDate, Routed}, read.State) {
		return Status{}
	}
	return read.Status
}

// String returns the annotation's value, which is "" for the zero Status.
func (s Status) String() string {
	if s.State == "" {
		return ""
	}
	text, _ := json.Marshal(stored{format, s}) // None of these types can fail to encode.
	return string(text)
}

// Reflects reports whether the slices behind the Service show what some members' states mean for one member.
func (s Status) Reflects(members model.Members, member string) bool {
	return s.Service != "" && maps.Equal(s.Members, members) && !slices.Contains(s.Lagging, member)
}

// Reflects reports whether kube-proxy's input already shows what an import's present members' states mean for one member.
// That is true at once of an import that no derived Service routes.
func Reflects(imp *mcs.ServiceImport, member string) bool {
	status := Parse(imp.Annotations[marks.Routing])
	if status.State == "" {
		// A Service may be carrying traffic although its status has been erased, or has yet to be written.
		namesService := imp.Annotations[marks.DerivedService] != "" || marks.ShownService(imp) != ""
		return !namesService || len(imp.Spec.IPs) == 0
	}
	return status.Service == "" || status.Reflects(model.ParseMembers(imp.Annotations[marks.Members]), member)
}
