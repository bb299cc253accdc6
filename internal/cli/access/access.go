// Package access is the one list of what each of our accounts must be allowed.
// `diagnose` checks an install against it, and tests hold the chart and `join` to it.
package access

import (
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/dns/config"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	authorizationv1 "k8s.io/api/authorization/v1"
)

// Rule is some verbs on one resource.
type Rule struct {
	// Verbs has spaces between the verbs.
	Verbs string
	// Resource has the form RESOURCE[/SUBRESOURCE][.GROUP].
	Resource string
	// Name is set if the rule is for one object only.
	Name string
	// Local is true if the rule holds only in the account's own namespace.
	Local bool
	// Optional is true for access that most clusters do without.
	Optional bool
}

const (
	imports        = "serviceimports.multicluster.x-k8s.io"
	endpointSlices = "endpointslices.discovery.k8s.io"
	leases         = "leases.coordination.k8s.io"
)

var (
	events = Rule{Verbs: "create", Resource: "events"}
	// OpenShift asks for this where a slice has addresses of the cluster's own ranges.
	restrictedSlices = Rule{Verbs: "create", Resource: "endpointslices/restricted.discovery.k8s.io", Optional: true}
	idProperty       = Rule{Verbs: "get", Resource: "clusterproperties.about.k8s.io", Name: kube.IDProperty, Optional: true}
	// ClusterState is for a plugin with a pool on the hub, which stops if our controller has seen another cluster use the ID.
	ClusterState = Rule{Verbs: "get", Resource: "configmaps", Name: marks.ClusterState, Local: true}
	// StateWatch is for a plugin beside our controller, in the controller's namespace. Without it, many services fail over more slowly.
	StateWatch = Rule{Verbs: "list watch", Resource: "configmaps", Name: marks.ClusterState, Local: true}
	// Claims is for a pool's ledger, in its own cluster or on a hub.
	Claims = Rule{Verbs: "list watch create patch delete", Resource: "ipaddresses.networking.k8s.io"}
)

// Plugin lists what a Corefile block takes in its own cluster.
func Plugin(settings *config.Config) []Rule {
	rules := []Rule{{Verbs: "list watch", Resource: imports}, {Verbs: "list watch", Resource: endpointSlices}}
	add := func(needed bool, more ...Rule) {
		if needed {
			rules = append(rules, more...)
		}
	}
	needsProperty := idProperty
	needsProperty.Optional = !settings.IDIsFromProperty
	add(settings.ClusterID == "" || settings.IDIsFromProperty, needsProperty)
	add(settings.Filter.NamespaceLabels != nil, Rule{Verbs: "list watch", Resource: "namespaces"})
	add(settings.Filter.Tunnels, Rule{Verbs: "list watch", Resource: "gateways.submariner.io"})
	add(settings.Locality, Rule{Verbs: "list watch", Resource: "pods"}, Rule{Verbs: "list watch", Resource: "nodes"})
	add(settings.Allocate, append(election(marks.Lease), events, Rule{Verbs: "get patch", Resource: imports})...)
	add(settings.Derives(),
		Rule{Verbs: "list watch get create update delete", Resource: "services"},
		Rule{Verbs: "create update delete", Resource: endpointSlices},
		restrictedSlices)
	add(settings.Route, Rule{Verbs: "update", Resource: "services/status"})
	add(settings.Mode() == model.ModePool, Claims)
	add(settings.Mode() == model.ModeHub, stateMap(marks.AllocatorState)...)
	add(len(settings.Pool) > 0, Rule{Verbs: "list watch", Resource: "servicecidrs.networking.k8s.io"})
	return rules
}

// Controller lists what the controller takes in its own cluster, apart from OwnHub or Renewal.
func Controller() []Rule {
	return append(slices.Concat(election(marks.ControllerLease), stateMap(marks.ClusterState)),
		events,
		Rule{Verbs: "list watch", Resource: "namespaces"},
		Rule{Verbs: "list watch", Resource: "nodes", Optional: true},
		Rule{Verbs: "get list watch", Resource: "services"},
		Rule{Verbs: "get list watch create update delete", Resource: endpointSlices},
		restrictedSlices,
		Rule{Verbs: "get list watch", Resource: "serviceexports.multicluster.x-k8s.io"},
		Rule{Verbs: "list watch create patch delete", Resource: imports},
		Rule{Verbs: "patch", Resource: "serviceexports/status.multicluster.x-k8s.io"},
		Rule{Verbs: "patch", Resource: "serviceimports/status.multicluster.x-k8s.io"},
		Rule{Verbs: "list watch", Resource: "servicecidrs.networking.k8s.io", Optional: true},
		Rule{Verbs: "list", Resource: idProperty.Resource, Optional: true},
		idProperty)
}

func election(lease string) []Rule {
	return []Rule{{Verbs: "create", Resource: leases, Local: true}, {Verbs: "get update", Resource: leases, Name: lease, Local: true}}
}

func stateMap(name string) []Rule {
	return []Rule{
		{Verbs: "create", Resource: "configmaps", Local: true},
		{Verbs: "get list watch update", Resource: "configmaps", Name: name, Local: true},
	}
}

// Renewal is the access that is needed to renew the hub's token in a Secret.
func Renewal(secret string) Rule {
	return Rule{Verbs: "get update", Resource: "secrets", Name: secret, Local: true}
}

// OwnCredential is what it takes to read, or also to keep, the Secret of a member that has an invitation or a federated identity.
func OwnCredential(keeps bool) Rule {
	rule := Rule{Verbs: "get", Resource: "secrets", Name: marks.OwnCredential, Local: true}
	if keeps {
		rule.Verbs = "get create patch update"
	}
	return rule
}

// OwnHub lists what the controller takes in the hub's namespace.
func OwnHub() []Rule {
	return []Rule{
		{Verbs: "list watch create update delete", Resource: "configmaps", Local: true},
		{Verbs: "list watch create update", Resource: leases, Local: true},
	}
}

// Member lists what a member's account takes in the hub's namespace, for the controller and the plugin together.
func Member() []Rule {
	return append(OwnHub(), Rule{Verbs: "get", Resource: "configmaps", Local: true})
}

// Requests returns a request for each of the rule's verbs, as an account in the namespace would make it.
func (r Rule) Requests(namespace string) (requests []authorizationv1.ResourceAttributes) {
	request := authorizationv1.ResourceAttributes{Name: r.Name}
	request.Resource, request.Group, _ = strings.Cut(r.Resource, ".")
	request.Resource, request.Subresource, _ = strings.Cut(request.Resource, "/")
	if r.Local {
		request.Namespace = namespace
	}
	for request.Verb = range strings.FieldsSeq(r.Verbs) {
		requests = append(requests, request)
	}
	return requests
}
