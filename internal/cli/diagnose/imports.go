package diagnose

import (
	"cmp"
	"context"
	"fmt"

	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/cli/judge"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/source"

	discoveryv1 "k8s.io/api/discovery/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

func (d *diagnosis) checkImports(context.Context) error {
	for _, service := range d.Imports() {
		if served := d.Snapshot.Service(service.Import.Key); served != nil {
			d.about("ServiceImport", service.Import.Key, d.judgeImport(service, served)...)
		}
	}
	return nil
}

func (d *diagnosis) checkExtended(context.Context) error {
	for _, key := range d.ExtendedKeys() {
		d.about("Service", key, judge.Extended(d.Survey, key).Findings...)
	}
	for _, key := range d.NoLongerExtended {
		d.about("Service", key, judge.LeftBehind)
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
		d.about("ServiceImport", of.service, judge.Problem(why, fix))
	}
	return err
}

func (d *diagnosis) judgeImport(service model.Service, served *cache.Service) (findings []judge.Finding) {
	for _, drop := range served.Dropped {
		findings = append(findings, judge.Problem("ignoring "+drop.String(), "correct the object, or the controller that writes it"))
	}
	if !judge.Frozen(d.Survey, service).Found() {
		findings = append(findings, judge.NotOurs(d.Survey, service))
	}
	// An import of another IP family is not expected to have an address or endpoints here.
	if unsupported := judge.Unsupported(d.Survey, service.Import.Key); unsupported.Found() {
		return append(findings, unsupported)
	}
	if served.State == cache.Unassigned || (d.Settings.Allocate && d.AwaitsAddress(service)) {
		findings = append(findings, judge.NoAddress(d.Survey, service))
	}
	_, unserved := judge.Routing(d.Survey, service)
	findings = append(findings, unserved, judge.Unweighted(d.Survey, service))
	findings = append(findings, judge.AwaitsPromotion(d.Survey, service), judge.Checks(d.Survey, service))
	if service.Import.Traffic.NodeOnly && d.Settings.Route {
		const fix = "only `allocate service` honours it, and changing to that replaces every import's address"
		findings = append(findings, judge.Note("it has internalTrafficPolicy Local, which does not hold for a pool's address", fix))
	}
	return findings
}
