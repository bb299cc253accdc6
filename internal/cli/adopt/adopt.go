// Package adopt takes Lighthouse's imports over in place. Each step can be repeated, and DNS answers throughout.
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
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/source"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
)

const (
	pollEvery = 500 * time.Millisecond
	// settleTime is for every replica of the plugin, and every kube-proxy, to follow one step before the next.
	settleTime = 2 * time.Second
	writers    = 8
)

// Adoption is one run of `adopt`.
type Adoption struct {
	install.Target
	Timeout time.Duration

	setting
	survey   *survey.Survey
	services []model.Service              // that are not wholly ours yet
	slices   []*discoveryv1.EndpointSlice // Lighthouse's, without its broker's copies
	imports  map[model.Key]*kube.ServiceImport
}

// Plan refuses unless every name can pass to our controller unharmed.
func (a *Adoption) Plan(ctx context.Context) ([]plan.Change, error) {
	if err := a.read(ctx); err != nil || len(a.services)+len(a.slices) == 0 {
		return nil, err
	}
	if err := a.readSetting(ctx); err != nil {
		return nil, err
	}
	unfit := a.checkInstall(ctx)
	if unfit == nil { // so that all can be put right while Lighthouse still runs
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
	objects, err := kube.List[*kube.ServiceImport](ctx, a.Cluster.Imports.Collection())
	if err != nil {
		return err
	}
	a.imports = map[model.Key]*kube.ServiceImport{}
	for _, object := range objects {
		a.imports[kube.KeyOf(object)] = object
	}
	for _, service := range a.survey.Imports() {
		object := a.imports[service.Import.Key]
		if object != nil && (service.HasLighthouses() || service.Import.Adopting != "" || len(source.LighthouseKeys(object)) > 0) {
			a.services = append(a.services, service)
		}
	}
	a.slices, err = kube.List[*discoveryv1.EndpointSlice](ctx, source.LighthouseSlices(a.Cluster))
	a.slices = slices.DeleteFunc(a.slices, source.IsBrokerCopy)
	return err
}

// steps are in an order in which DNS goes from all of Lighthouse's answer to all of ours in one write.
func (a *Adoption) steps() []plan.Change {
	var listing strings.Builder
	for _, service := range a.services {
		fmt.Fprintln(&listing, service.Import.Key, describe(service))
	}
	const wait = "wait"
	return []plan.Change{
		{
			Action: "mark",
			Object: "these imports, so that DNS keeps Lighthouse's answers for now",
			Diff:   listing.String(),
			Apply:  a.patchEach(mark),
		},
		{Action: wait, Object: "until the controller has written their slices", Apply: a.await(a.lacksSlices)},
		{Action: "update", Object: "them, to be the controller's", Apply: a.patchEach(a.handOver)},
		{Action: wait, Object: "until their addresses are assigned and routed", Apply: a.await(lacksRoute)},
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
	case imp.Adopting != "" || imp.Ours: // an earlier run has got that far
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

// handOver notes Lighthouse's clusterset IP as the pool's, so that the allocator keeps it as it would one of its own.
func (a *Adoption) handOver(service model.Service) kube.MetadataPatch {
	imp := service.Import
	patch := kube.MetadataPatch{Labels: map[string]*string{marks.ManagedBy: new(marks.Controller)}, Annotations: map[string]*string{}}
	for _, key := range source.LighthouseKeys(a.imports[imp.Key]) {
		patch.Annotations[key] = nil
	}
	if needsLocalFirst(service) {
		patch.Annotations[marks.Prefer] = new(model.Local)
	}
	if hasLighthousesAddr(service) {
		patch.Annotations[marks.DerivedAddrs] = new(model.Assigned{Mode: a.survey.Settings.Mode(), Addrs: imp.Addrs}.String())
	}
	return patch
}

func hasLighthousesAddr(service model.Service) bool {
	return !service.Import.Ours && !service.Import.Headless && len(service.Import.Addrs) > 0
}

func (a *Adoption) patchEach(patchFor func(model.Service) kube.MetadataPatch) func(context.Context) error {
	return func(ctx context.Context) error {
		err := inParallel(ctx, a.services, func(service model.Service) error {
			_, err := a.Cluster.Imports.Patch(ctx, service.Import.Key, patchFor(service).Encode())
			return err
		})
		if err == nil {
			run.Sleep(ctx, settleTime)
		}
		return cmp.Or(err, ctx.Err())
	}
}

func (a *Adoption) deleteSlices(ctx context.Context) error {
	return inParallel(ctx, a.slices, func(slice *discoveryv1.EndpointSlice) error {
		return a.Cluster.SliceAPI(slice.Namespace).Delete(ctx, slice.Name, *metav1.NewPreconditionDeleteOptions(string(slice.UID)))
	})
}

// inParallel passes over an object that is gone.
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
