// Package adopt hands the imports that Submariner's Lighthouse has made over to our controller, in place.
//
// It changes nothing unless every name would keep working. DNS answers throughout: an import keeps Lighthouse's answers until our
// slices and routes are ready, and then one write switches them. Each step can be repeated, so an interrupted run is simply run again.
package adopt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/cli/replica"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/source"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
)

const (
	pollEvery = 500 * time.Millisecond
	// settleTime lets every replica of the plugin, and every kube-proxy, follow one step before the next begins.
	settleTime = 2 * time.Second
	writers    = 8
)

// Adoption is one run of `adopt`.
type Adoption struct {
	install.Target
	Timeout time.Duration

	setting
	survey *survey.Survey
	// services are the imports that are not wholly ours yet.
	services []model.Service
	// slices are Lighthouse's, without the copies that it keeps for its broker.
	slices []*discoveryv1.EndpointSlice
}

// Plan returns the steps of the adoption. It refuses unless every name can pass to our controller unharmed.
func (a *Adoption) Plan(ctx context.Context) ([]plan.Change, error) {
	if err := a.read(ctx); err != nil || len(a.services)+len(a.slices) == 0 {
		return nil, err
	}
	if err := a.readSetting(ctx); err != nil {
		return nil, err
	}
	unfit := a.checkInstall(ctx)
	// The services are checked even while Lighthouse's agent runs, so that all can be put right before the agent is stopped.
	if unfit == nil {
		unfit = a.checkServices()
		a.warnOfDifferences()
	}
	if err := errors.Join(unfit, a.checkStopped(ctx)); err != nil {
		return nil, err
	}
	return a.steps(), nil
}

func (a *Adoption) read(ctx context.Context) (err error) {
	a.survey, err = survey.Take(ctx, a.Target)
	if err != nil {
		return err
	}
	for _, service := range a.survey.Imports() {
		if service.HasLighthouses() || service.Import.Adopting != "" || len(source.LighthouseKeys(a.survey.Objects[service.Import.Key])) > 0 {
			a.services = append(a.services, service)
		}
	}
	a.slices, err = kube.List[*discoveryv1.EndpointSlice](ctx, source.LighthouseSlices(a.Cluster))
	a.slices = slices.DeleteFunc(a.slices, source.IsBrokerCopy)
	return err
}

// steps returns the changes, in an order that takes DNS from Lighthouse's whole answer to our whole answer in one write.
func (a *Adoption) steps() []plan.Change {
	var listing strings.Builder
	for _, service := range a.services {
		fmt.Fprintln(&listing, service.Import.Key, describe(service))
	}
	return []plan.Change{
		{
			Action: "mark",
			Object: "these imports, so that DNS keeps Lighthouse's answers for now",
			Diff:   listing.String(),
			Apply:  a.patchEach(mark),
		},
		{Action: "wait", Object: "until the controller has written their slices", Apply: a.await(a.lacksSlices)},
		{Action: "update", Object: "them, to be the controller's", Apply: a.patchEach(a.handOver)},
		{Action: "wait", Object: "until their addresses are assigned and routed", Apply: a.await(lacksRoute)},
		{Action: "update", Object: "them, so that DNS answers from the controller's objects", Apply: a.patchEach(unmark)},
		{Action: "delete", Object: fmt.Sprintf("Lighthouse's %d EndpointSlices", len(a.slices)), Apply: a.deleteSlices},
	}
}

func describe(service model.Service) string {
	switch {
	case service.Import.Headless:
		return "is headless"
	case needsLocalFirst(service):
		return "gets a clusterset IP in place of the clusters' Service IPs, and " + marks.Prefer + "=local"
	case adoptionOf(service) == model.AdoptingServiceIPs:
		return "gets a clusterset IP in place of the clusters' Service IPs"
	case len(service.Import.Addrs) == 0:
		return "gets a clusterset IP"
	}
	return "keeps " + model.JoinAddrs(service.Import.Addrs)
}

func adoptionOf(service model.Service) model.Adoption {
	imp := service.Import
	switch {
	case imp.Adopting != "" || imp.Ours:
		// An earlier run has marked the import, or has finished with it.
		return imp.Adopting
	case !imp.Headless && len(imp.Addrs) == 0:
		return model.AdoptingServiceIPs
	}
	return model.AdoptingSlices
}

// needsLocalFirst reports whether Lighthouse sends an import's clients to their own cluster first, and nothing would from now on.
func needsLocalFirst(service model.Service) bool {
	policy := service.Import.Traffic
	return adoptionOf(service) == model.AdoptingServiceIPs && policy.Prefer == "" && !policy.PreferNone
}

func mark(service model.Service) kube.MetadataPatch {
	return kube.MetadataPatch{Annotations: map[string]*string{marks.Adopting: exported.Optional(string(adoptionOf(service)))}}
}

func unmark(model.Service) kube.MetadataPatch {
	return kube.MetadataPatch{Annotations: map[string]*string{marks.Adopting: nil}}
}

// handOver labels an import as our controller's, and removes Lighthouse's annotations.
// It records Lighthouse's clusterset IP as the pool's, so that the allocator keeps that address as it would one of its own.
func (a *Adoption) handOver(service model.Service) kube.MetadataPatch {
	imp := service.Import
	patch := kube.MetadataPatch{Labels: map[string]*string{marks.ManagedBy: new(marks.Controller)}, Annotations: map[string]*string{}}
	for _, key := range source.LighthouseKeys(a.survey.Objects[imp.Key]) {
		patch.Annotations[key] = nil
	}
	if needsLocalFirst(service) {
		patch.Annotations[marks.Prefer] = new(model.Local)
	}
	if !imp.Ours && !imp.Headless && len(imp.Addrs) > 0 {
		patch.Annotations[marks.DerivedAddrs] = new(model.Assigned{Mode: a.survey.Settings.Mode(), Addrs: imp.Addrs}.String())
	}
	return patch
}

func (a *Adoption) patchEach(patchFor func(model.Service) kube.MetadataPatch) func(context.Context) error {
	return func(ctx context.Context) error {
		err := inParallel(ctx, a.services, func(service model.Service) error {
			_, err := a.Cluster.Imports.Patch(ctx, service.Import.Key, patchFor(service).Encode())
			return err
		})
		return settle(ctx, err)
	}
}

func (a *Adoption) deleteSlices(ctx context.Context) error {
	return inParallel(ctx, a.slices, func(slice *discoveryv1.EndpointSlice) error {
		return a.Cluster.SliceAPI(slice.Namespace).Delete(ctx, slice.Name, *metav1.NewPreconditionDeleteOptions(string(slice.UID)))
	})
}

// inParallel writes each item, and returns the first error. An object that is gone is not an error.
func inParallel[T any](ctx context.Context, items []T, write func(T) error) error {
	failures := make([]error, len(items))
	workqueue.ParallelizeUntil(ctx, writers, len(items), func(i int) { failures[i] = kube.IgnoreGone(write(items[i])) })
	return cmp.Or(append(failures, ctx.Err())...)
}

// Confirm asks a replica for the names that were taken over.
func (a *Adoption) Confirm(ctx context.Context, server string) (replica.Confirmation, error) {
	v, err := survey.Take(ctx, a.Target)
	if err != nil {
		return replica.Confirmation{}, err
	}
	names := []string{replica.VersionName(v.Zone())}
	for _, service := range a.services {
		names = append(names, survey.Domain(v.Settings, service.Import.Key))
	}
	return replica.Confirm(ctx, a.Target, v, server, names), nil
}
