package explain

import (
	"cmp"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/judge"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/dns/answer"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	"github.com/miekg/dns"
)

// Only `explain` gives these reasons for a name to have no records. Its other reasons are those of the plugin's replies.
const (
	reasonOutside    = "outside_zones"
	reasonNoRecords  = "only_descendants"
	reasonNoName     = "no_such_name"
	reasonNoEndpoint = "no_such_endpoint"
	reasonNotReady   = "endpoint_not_ready"
)

const fixExport = "check the name; else export the Service from its own cluster with a ServiceExport"

// whyOutside explains a name outside the plugin's zones.
// It never advises adding a forward zone, which would take all of that zone's names from whoever answers them now.
func whyOutside(v *survey.Survey, qname string) (why, fix string) {
	for _, domain := range v.Installs.Domains() {
		own, inDomain := strings.CutSuffix(qname, "."+domain)
		if inDomain {
			return "it is in the cluster's own domain, which the cluster's DNS answers",
				"for the clusterset's service, ask for " + own + "." + strings.TrimSuffix(v.Zone(), ".") +
					", or give the Service the annotation " + marks.Extend
		}
	}
	why = "it is outside the plugin's zones (" + strings.Join(v.Settings.Zones, " ") + ")"
	switch {
	case v.Installs.Serving() == nil:
		return why + ", if those are the default: no Corefile with the plugin was found",
			"check the name, or name the Corefile's ConfigMap with --corefile"
	case model.IsReverseZone(qname):
		return why, "for PTR records, list a CIDR among the plugin's zones that has only a pool's or other clusters' addresses"
	}
	return why, "write SERVICE.NAMESPACE.svc." + v.Zone()
}

func whyEmpty(v *survey.Survey, name *answer.Name) (reason, why, fix string) {
	key, service := name.Key, v.Services[name.Key]
	if name.Service != nil && name.Service.Headless && namesUnreadyEndpoint(service, name.Below()) {
		return reasonNotReady, "that endpoint is not ready", "check the pod's readiness in its own cluster"
	}
	// The plugin has more reasons than the cases below, but those depend on the client or on the replica.
	reason = string(name.WhyEmpty(dns.TypeA))
	switch answer.Reason(reason) {
	case answer.NoImport:
		why, fix = whyNoImport(v, key)
	case answer.NoAddress:
		finding := judge.NoAddress(v, service)
		why, fix = finding.Message, finding.Fix
	case answer.NoReadyEndpoints:
		why, fix = whyNoneReady(v, service)
	case answer.NoPort:
		why = "the service has no such port"
		fix = "`explain " + key.String() + "` lists its ports; an SRV name needs the port to be named"
	default:
		return whyNoName(v, name)
	}
	return reason, why, fix
}

func whyNoName(v *survey.Survey, name *answer.Name) (reason, why, fix string) {
	switch {
	case !name.Missing():
		return reasonNoRecords, "it exists only for the names below it", "ask for one of those"
	case v.Only != "" && name.Service == nil:
		return reasonNoName, "it names nothing in the namespace " + v.Only + ", and you may read no other", "pass -n with the service's namespace"
	case name.Zone.Reverse:
		return reasonNoName, "no import, and no other cluster's endpoint, has that address", "nothing: the next plugin answers for it"
	case name.Service == nil:
		return reasonNoName, "it names no service, and no namespace that has one", "write SERVICE.NAMESPACE.svc." + name.Zone.Name
	case !name.Service.Headless && v.Settings.ClusterNames:
		return reasonNoEndpoint, "no cluster of that name has a ready endpoint", "`status` lists the service's clusters"
	case !name.Service.Headless:
		return reasonNoName, "only a headless import has names for its endpoints",
			"use the service's own name, a headless Service, or cluster_names"
	}
	return reasonNoEndpoint, "no endpoint has that name, ready or not",
		"`explain " + name.Key.String() + "` lists them, as HOSTNAME.CLUSTER.SERVICE"
}

// namesUnreadyEndpoint reports whether the labels below a service's name are those of an endpoint that is not ready.
func namesUnreadyEndpoint(service model.Service, below string) bool {
	return slices.ContainsFunc(service.Slices, func(slice *model.Slice) bool {
		return slices.ContainsFunc(slice.Endpoints, func(endpoint model.Endpoint) bool {
			host, inCluster := strings.CutSuffix(below, "."+slice.Cluster)
			named := host == endpoint.Host() || (host != "" && host == endpoint.Hostname)
			return named && inCluster == model.IsClusterID(slice.Cluster) && !service.Ready(slice, endpoint)
		})
	})
}

func whyNoneReady(v *survey.Survey, service model.Service) (why, fix string) {
	if lack := cmp.Or(judge.Unsupported(v, service.Import.Key), judge.MissingSlices(v, service)); lack.Found() {
		return "there are no ready endpoints, and " + lack.Message, lack.Fix
	}
	if len(service.Slices) == 0 {
		return "there are no ready endpoints: no EndpointSlice was imported for " + service.Import.String(),
			"check the exporting clusters and the MCS controller"
	}
	if service.Import.Traffic.Manual {
		return "failover is manual, and the first tier that is not drained has no ready endpoints", "check that tier's pods and exports"
	}
	return "there are no ready endpoints in the import's EndpointSlices", "check the pods' readiness in the exporting clusters"
}

func whyNoImport(v *survey.Survey, key model.Key) (why, fix string) {
	service := v.Services[key]
	switch {
	case service.Hidden:
		return "the Corefile's namespaces, namespace_labels or labels option filters the import out",
			"widen the filter, or label the import or its namespace"
	case service.Import != nil:
		return "the import cannot be served", "correct the dropped part"
	}
	if finding := judge.NotImported(v, key); finding.Found() {
		return finding.Message, finding.Fix
	}
	if len(service.Slices) > 0 {
		return "there are EndpointSlices for " + key.String() + ", but no ServiceImport", "check the MCS controller, which makes it"
	}
	return "there is no ServiceImport " + key.String(), fixForMissing(v, key)
}

func fixForMissing(v *survey.Survey, key model.Key) string {
	var elsewhere []string
	for _, service := range v.Imports() {
		if service.Import.Name == key.Name {
			elsewhere = append(elsewhere, key.Name+"."+service.Import.Namespace)
		}
	}
	if len(elsewhere) > 0 {
		return "another namespace has that name: try " + strings.Join(elsewhere[:min(len(elsewhere), 5)], " or ")
	}
	return fixExport
}
