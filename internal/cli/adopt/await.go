package adopt

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
)

// await returns a step that reads the cluster until lack says nothing of any of the services.
func (a *Adoption) await(lack func(*survey.Survey, model.Service) string) func(context.Context) error {
	return func(ctx context.Context) error {
		for deadline := time.Now().Add(a.Timeout); ; {
			v, err := survey.Take(ctx, a.Target)
			if err != nil {
				return err
			}
			why := a.firstLack(v, lack)
			switch {
			case why == "":
				run.Sleep(ctx, settleTime)
				return ctx.Err()
			case time.Now().After(deadline):
				return fmt.Errorf("after %s, %s; DNS still has Lighthouse's answers", a.Timeout, why)
			case !run.Sleep(ctx, pollEvery):
				return ctx.Err()
			}
		}
	}
}

func (a *Adoption) firstLack(v *survey.Survey, lack func(*survey.Survey, model.Service) string) string {
	for _, planned := range a.services {
		service := v.Services[planned.Import.Key]
		if service.Import == nil {
			continue
		}
		if why := lack(v, service); why != "" {
			return service.Import.String() + " " + why
		}
	}
	return ""
}

// lacksSlices counts only the families that both Lighthouse and our controller import.
func (a *Adoption) lacksSlices(v *survey.Survey, service model.Service) string {
	onHub := v.Exports.OnHub
	if onHub == nil {
		return "cannot be checked without the hub"
	}
	for _, theirs := range service.Outgoing {
		isAlike := func(slice *model.Slice) bool { return slice.In(theirs.Cluster) && slice.Family == theirs.Family }
		have := len(slices.DeleteFunc(slices.Clone(service.Slices), func(slice *model.Slice) bool { return !isAlike(slice) }))
		want := len(slicesOnHub(v, service.Import.Key, theirs))
		if theirs.In(v.Exports.Seen.ClusterID) { // its own pods, whatever the others get
			want = min(want, 1)
		}
		if have < want && theirs.Family.AcceptedBy(a.families) {
			return "lacks some of its slices from " + theirs.Cluster + ": read the controller's log"
		}
	}
	return ""
}

// slicesOnHub returns those that take the place of one of Lighthouse's.
func slicesOnHub(v *survey.Survey, service model.Key, theirs *model.Slice) []*hub.Object {
	export := exportOf(v, service, theirs.Cluster)
	return slices.DeleteFunc(v.Exports.OnHub.ObjectsOf(theirs.Cluster), func(object *hub.Object) bool {
		return export == nil || object.Slice == nil || !export.Export.Lists(object.ID) || object.Slice.Family != theirs.Family
	})
}

// exportOf returns a cluster's export if it reaches this one, and else nil.
func exportOf(v *survey.Survey, service model.Key, cluster string) *hub.Object {
	importer := v.Exports.OnHub.Importer(v.Exports.Seen.ClusterID, service.Namespace)
	for _, object := range v.Exports.OnHub.ExportsOf(service) {
		if object.Member == cluster && object.Damage == nil && importer.Ignores(cluster, object.Export.To) == "" {
			return object
		}
	}
	return nil
}

func lacksRoute(v *survey.Survey, service model.Service) string {
	if service.Import.Headless {
		return ""
	}
	if len(service.Import.Addrs) == 0 {
		return "has no address: " + v.WhyNoAddress(service).Why
	}
	routing, trouble := v.ProxyRoutingOf(service)
	if routing == survey.NotRouted || routing == survey.Overlapping || v.LacksCopies(service) {
		return "is not routed: " + trouble.Why
	}
	return ""
}
