// Package marks names the labels, annotations and objects that the three programs read and write. Users and stored objects depend on every
// name, so none may change.
package marks

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Manager is the value of every managed-by label on our objects.
const Manager = "clusterset.local"

// Controller is the value of the managed-by labels on the imports and slices that the controller makes.
const Controller = "controller." + Manager

// Extender is the value of the managed-by labels on the slices that the controller adds to a user's Service.
// It differs from Controller because the cluster's own DNS is told to pass over that value, and must see these slices.
const Extender = "extend." + Manager

// NoPlace is a name that matches no node and no zone. kube-proxy ignores all hints unless every ready endpoint has one,
// and Cilium takes an endpoint without a node for a local one.
const NoPlace = "none.clusterset.invalid"

// These are labels.
const (
	// ManagedBy is on everything that we create, apart from Events.
	ManagedBy = "app.kubernetes.io/managed-by"
	// Hub is on a claim that belongs to a hub. Its value is the hub's namespace.
	Hub = Manager + "/hub"
	// Member is on the hub objects that belong to one member. Its value is the cluster ID, as LabelValue gives it.
	Member = Manager + "/member"
	// Drain is on a hub's Leases that mark a member as drained or not. Its value is the cluster ID.
	Drain = Manager + "/drain"
	// Joined is on what `join` makes for a member, on the hub and in the member. Its value is the cluster ID.
	Joined = Manager + "/joined"
	// Exported is on a hub's ConfigMaps of exports and slices. Its value says which it is.
	Exported = Manager + "/exported"
	// Import is on a derived Service and its slices. Its value is the import's name.
	Import = Manager + "/import"
	// WeightedImport takes the place of Import if the Service is for one weighted cluster.
	WeightedImport = Manager + "/weighted-import"
	// Weighted is on the same objects as WeightedImport. Its value is the cluster ID.
	Weighted = Manager + "/weighted"
)

// These are label selectors.
const (
	// Ours selects all that we create.
	Ours = ManagedBy + "=" + Manager
	// Derived selects derived Services. It also selects other Services with our label, which IsDerived tells apart.
	Derived = Ours
	// Copied selects our copies of slices. Kubernetes hands a Service's labels on to the slices that it makes itself.
	Copied = Derived + ",endpointslice.kubernetes.io/managed-by=" + Manager
	// Added selects the slices that the controller has added to users' Services.
	Added = "endpointslice.kubernetes.io/managed-by=" + Extender
)

// These are annotations on imports.
const (
	// Allocate, "true" or "false", overrides the rules on who gets an address.
	Allocate = Manager + "/allocate"
	// Prefer says which clusters' endpoints should come first. An export may carry it to the import.
	Prefer = Manager + "/prefer"
	// MinReady is how many ready endpoints the preferred clusters must have to get all the traffic. An export may carry it too.
	MinReady = Manager + "/min-ready"
	// Failover, "auto" or "manual", says whether traffic may leave the first of those clusters by itself. An export may carry it too.
	Failover = Manager + "/failover"
	// Check asks each importer to connect to the other clusters' endpoints. An export may carry it too.
	Check = Manager + "/check"
	// Properties has the source clusters' values of the properties that Prefer names, and Weights has their weights. The controller writes
	// both.
	Properties = Manager + "/properties"
	Weights    = Manager + "/weights"
	// WeightedAddrs has the addresses of the weighted clusters' derived Services.
	WeightedAddrs = Manager + "/weighted-addresses"
	// Frontends has the Service addresses of the clusters that publish those in place of their pods'. The controller writes it.
	Frontends = Manager + "/service-addresses"
	// Adopting is on an import while `adopt` takes it over from Lighthouse. Its value is a model.Adoption.
	Adopting = Manager + "/adopting"
	// Exports is the controller's record of what each cluster has exported.
	Exports = Manager + "/exports"
	// Members lists the source clusters that are not live. The controller writes it, and the plugin fails over by it.
	Members = Manager + "/members"
	// MembersStamp is the stamp that the cluster state had when Members was written. The plugin goes by the later of the two.
	MembersStamp = Manager + "/members-stamp"
	// Choice is the controller's record of which clusters get the import's traffic, since when and why.
	Choice = Manager + "/choice"
	// DerivedService names the Service behind the import.
	DerivedService = Manager + "/derived-service"
	// GatewayService names the same Service, under the key that Cilium's gateway reads. Other controllers use that key for their own
	// Services.
	GatewayService = "multicluster.kubernetes.io/derived-service"
	// DerivedAddrs lists the entries of spec.ips that came from that Service. The Service has it too, once they are stored.
	// A pool records its addresses under the same key.
	DerivedAddrs = Manager + "/addresses"
)

// These are annotations on a ServiceExport.
const (
	// Endpoints says what other clusters send traffic to.
	Endpoints = Manager + "/endpoints"
	// EndpointAddrs lists the addresses that other clusters send traffic to.
	EndpointAddrs = Manager + "/endpoint-addresses"
	// Weight says what part of the service's lookups this cluster should get.
	Weight = Manager + "/weight"
	// ExportTo says which clusters may import the service.
	ExportTo = Manager + "/export-to"
)

// Extend is an annotation on a Service. It asks for the other clusters' endpoints of the import of the same name.
const Extend = Manager + "/extend"

// AcceptFrom is an annotation on a Namespace. It lists the clusters whose exports are imported there.
const AcceptFrom = Manager + "/accept-from"

// Retired is an annotation on a weighted cluster's derived Service. It says since when DNS no longer gives its addresses.
const Retired = Manager + "/retired"

// StubDomains is an annotation on kube-dns's ConfigMap. It lists the stub domains that `enable` has added.
const StubDomains = Manager + "/stub-domains"

// RouteClass is the loadBalancerClass of the Services that route a pool's addresses. It keeps a cloud from providing one.
const RouteClass = Manager + "/route"

// Format is an annotation that gives the version of an object's other annotations.
const Format = Manager + "/format"

// Origin is an annotation on the controller's slices. It says what each was made from.
const Origin = Manager + "/origin"

// Failing is an annotation on an imported slice. It lists the addresses that were exported as ready, and that fail this cluster's check.
const Failing = Manager + "/failing"

// LeftOut is an annotation on an imported slice, or a copy of one, that gets no new connections. See kube.Showing.
const LeftOut = Manager + "/left-out"

// LeftOutUntil goes with LeftOut. It has the time until which the slice must stay as it is shown now, if there is one.
const LeftOutUntil = Manager + "/left-out-until"

// BlockedLeader is a label on a leader-election Lease. It is "true" while the holder cannot work, so that another replica may take over.
const BlockedLeader = Manager + "/blocked"

// ClusterUID is an annotation on a member's account. Its value is the UID of the kube-system namespace in the cluster that joined.
const ClusterUID = Manager + "/cluster-uid"

// Users is an annotation on a member's account. It lists the federated identities that act as the member.
const Users = Manager + "/users"

// Release 0.2.0 stored these annotations on its leader-election Leases. They are read only to move them into a ConfigMap.
const (
	Handover   = Manager + "/handover"
	DrainsHere = Manager + "/drains"
)

// These name objects in the install's own namespace.
const (
	// Lease elects the replica that allocates.
	Lease = "clusterset-allocator"
	// ControllerLease elects the controller's replica that writes.
	ControllerLease = "clusterset-controller"
	// ClusterState is the ConfigMap in which the controller publishes what it knows of the members, and takes the operator's orders.
	ClusterState = "clusterset-state"
	// AllocatorState is the ConfigMap in which an allocator with a pool on the hub keeps its memory of that hub.
	AllocatorState = "clusterset-allocator-state"
	// OwnCredential is the Secret in which a member keeps what it has got from the hub, where Git has the rest.
	OwnCredential = "clusterset-hub-credential" //nolint:gosec // This is the name of a Secret, and not a secret.
	// HubPool is the ConfigMap that records a hub's pool.
	HubPool = "clusterset-pool"
)

// Labels returns a new label set with ManagedBy in it.
func Labels() map[string]string { return map[string]string{ManagedBy: Manager} }

// LabelValue fits a cluster ID, which may be two DNS labels, into a label's value.
func LabelValue(clusterID string) string {
	if len(clusterID) <= validation.LabelValueMaxLength {
		return clusterID
	}
	sum := sha256.Sum256([]byte(clusterID))
	return fmt.Sprintf("%.50s-%x", strings.ReplaceAll(clusterID, ".", "-"), sum[:6])
}

// UnboundServiceName returns the value of kubernetes.io/service-name for a cluster's imported slices of a service.
//
// CoreDNS's kubernetes plugin builds a PTR record from that label for every slice that it sees. Without the label the record is
// malformed, and the query gets no reply at all. The value has a dot, which no Service's name can, so no proxy routes to the slice.
func UnboundServiceName(service, clusterID string) string {
	name := clusterID + "." + service
	if len(name) > validation.LabelValueMaxLength {
		return "imported.clusterset"
	}
	return name
}
