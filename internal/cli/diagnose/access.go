package diagnose

import (
	"context"
	"strings"

	"github.com/clusterset/clusterset/internal/dns/config"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	authorizationv1 "k8s.io/api/authorization/v1"
)

// need is some verbs on one resource, written as resource.group or resource/subresource.group.
type need struct{ resource, verbs string }

// needs lists the access that a block takes in its own cluster.
func needs(settings *config.Config) []need {
	const imports, slices, read = "serviceimports.multicluster.x-k8s.io", "endpointslices.discovery.k8s.io", "list watch"
	all := []need{{imports, read}, {slices, read}}
	if settings.Filter.NamespaceLabels != nil {
		all = append(all, need{"namespaces", read})
	}
	if settings.Locality {
		all = append(all, need{"pods", read}, need{"nodes", read})
	}
	if !settings.Allocate {
		return all
	}
	all = append(all, need{imports, "get patch"}, need{"events", "create"}, need{"leases.coordination.k8s.io", "get create update"})
	if settings.Derives() {
		all = append(all, need{"services", read + " get create update delete"}, need{slices, "create update delete"})
	}
	if settings.Route {
		all = append(all, need{"services/status", "update"})
	}
	if len(settings.Pool) == 0 {
		return all
	}
	if settings.Hub.Kubeconfig == "" {
		all = append(all, need{"ipaddresses.networking.k8s.io", read + " create patch delete"})
	}
	return append(all, need{"servicecidrs.networking.k8s.io", read})
}

func (d *diagnosis) checkAccess(ctx context.Context) error {
	for _, in := range d.Installs {
		for _, settings := range in.Settings {
			if len(in.Workloads) == 0 || settings.Cluster.Kubeconfig != "" || len(settings.Manifests) > 0 { // it does not use the pod's account
				continue
			}
			if err := d.checkNeeds(ctx, in.Workloads[0].Account(), needs(settings)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *diagnosis) checkNeeds(ctx context.Context, account model.Key, needs []need) error {
	for _, need := range needs {
		denied, err := d.deniedVerbs(ctx, account, need)
		if err != nil {
			return err
		}
		if len(denied) > 0 {
			d.problem("grant it; the chart does for the mode in its values",
				"ServiceAccount %s may not %s %s", account, strings.Join(denied, ", "), need.resource)
		}
	}
	return nil
}

func (d *diagnosis) deniedVerbs(ctx context.Context, account model.Key, need need) (denied []string, err error) {
	for verb := range strings.FieldsSeq(need.verbs) {
		request := authorizationv1.ResourceAttributes{Verb: verb}
		request.Resource, request.Group, _ = strings.Cut(need.resource, ".")
		request.Resource, request.Subresource, _ = strings.Cut(request.Resource, "/")
		if request.Resource == "leases" {
			request.Namespace = account.Namespace
			if verb != "create" {
				request.Name = marks.Lease
			}
		}
		allowed, err := d.Allowed(ctx, account, request)
		if err != nil {
			return nil, err
		}
		if !allowed {
			denied = append(denied, verb)
		}
	}
	return denied, nil
}
