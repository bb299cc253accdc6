package diagnose

import (
	"cmp"
	"context"
	"fmt"

	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/source"

	discoveryv1 "k8s.io/api/discovery/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

func (d *diagnosis) checkImports(context.Context) error {
	for _, service := range d.Imports() {
		served := d.Snapshot.Service(service.Import.Key)
		if served != nil {
			d.checkImport(service, served)
		}
	}
	return nil
}

// checkWriters finds a service that has one cluster's endpoints from two controllers.
func (d *diagnosis) checkWriters(ctx context.Context) error {
	type part struct {
		service model.Key
		cluster string
	}
	imported, err := kube.List[*discoveryv1.EndpointSlice](ctx, d.Cluster.ImportedSlices())
	writers := map[part]string{}
	for _, slice := range imported {
		of := part{model.Key{Namespace: slice.Namespace, Name: slice.Labels[mcs.LabelServiceName]}, slice.Labels[mcs.LabelSourceCluster]}
		imp := d.Services[of.service].Import
		writer := slice.Labels[discoveryv1.LabelManagedBy]
		first := cmp.Or(writers[of], writer)
		writers[of] = first
		if imp == nil || imp.Adopting != "" || writer == "" || writer == first || source.IsBrokerCopy(slice) {
			continue
		}
		fix := "stop the controller that you no longer want, and then delete its EndpointSlices"
		if d.Services[of.service].HasLighthouses() {
			fix = "run `kubectl clusterset adopt`, which removes Lighthouse's"
		}
		why := fmt.Sprintf("it has EndpointSlices for one cluster from two controllers, %s and %s", min(first, writer), max(first, writer))
		d.trouble(SeverityProblem, "ServiceImport", of.service, survey.Trouble{Why: why, Fix: fix})
	}
	return err
}

func (d *diagnosis) checkImport(service model.Service, served *cache.Service) {
	tell := func(severity string, trouble survey.Trouble) {
		d.trouble(severity, "ServiceImport", service.Import.Key, trouble)
	}
	for _, drop := range served.Dropped {
		tell(SeverityProblem, survey.Trouble{Why: "ignoring " + drop.String(), Fix: "correct the object, or the controller that writes it"})
	}
	if d.WhyFrozen(service).Why == "" {
		tell(SeverityProblem, d.WhyNotOurs(service))
	}
	if d.Unsupported[service.Import.Key] != "" { // nothing in this cluster is at fault
		tell(SeverityNote, d.WhyUnsupported(service.Import.Key))
		return
	}
	if served.State == cache.Unassigned || (d.Settings.Allocate && d.Waiting(service)) {
		tell(SeverityProblem, d.WhyNoAddress(service))
	}
	_, trouble := d.RoutingOf(service)
	tell(SeverityProblem, trouble)
	tell(SeverityProblem, d.WhyUnweighted(service))

	if service.Import.Traffic.NodeOnly && d.Settings.Route {
		const why = "it has internalTrafficPolicy Local, which does not hold for a pool's address"
		tell(
			SeverityNote,
			survey.Trouble{Why: why, Fix: "only `allocate service` honours it, and changing to that replaces every import's address"},
		)
	}
}
