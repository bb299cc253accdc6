package adopt

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/judge"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"

	"k8s.io/apimachinery/pkg/util/wait"
)

// await returns a step that surveys the cluster again and again, until lack returns "" for every service.
func (a *Adoption) await(lack func(*survey.Survey, model.Service) string) func(context.Context) error {
	return func(ctx context.Context) error {
		var why string
		// The survey uses the outer context, so that the deadline cannot cut off the reading that tells what is lacking.
		err := wait.PollUntilContextTimeout(ctx, pollEvery, a.Timeout, true, func(context.Context) (bool, error) {
			v, err := survey.Take(ctx, a.Target)
			if err != nil {
				return false, err
			}
			why = a.firstLack(v, lack)
			return why == "", nil
		})
		if wait.Interrupted(err) && ctx.Err() == nil && why != "" {
			return fmt.Errorf("after %s, %s; DNS still has Lighthouse's answers", a.Timeout, why)
		}
		return settle(ctx, err)
	}
}

// settle ends a step that has returned err. If the step has succeeded, it first waits for DNS and kube-proxy to follow.
func settle(ctx context.Context, err error) error {
	if err == nil {
		run.Sleep(ctx, settleTime)
	}
	return cmp.Or(err, ctx.Err())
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

// lacksSlices says which cluster's slices our controller has yet to write.
// It counts only the IP families that both Lighthouse and our controller import.
func (a *Adoption) lacksSlices(v *survey.Survey, service model.Service) string {
	if v.Exports.OnHub == nil {
		return "cannot be checked without the hub"
	}
	for _, theirs := range service.Outgoing {
		isAlike := func(slice *model.Slice) bool { return slice.In(theirs.Cluster) && slice.Family == theirs.Family }
		have := len(slices.DeleteFunc(slices.Clone(service.Slices), func(slice *model.Slice) bool { return !isAlike(slice) }))
		want := len(slicesOnHub(v, service.Import.Key, theirs))
		// A cluster imports its own pods even if it publishes other addresses on the hub, so the counts may differ.
		if theirs.In(v.Exports.Seen.ClusterID) {
			want = min(want, 1)
		}
		if have < want && theirs.Family.AcceptedBy(a.families) {
			return "lacks some of its slices from " + theirs.Cluster + ": read the controller's log"
		}
	}
	return ""
}

// slicesOnHub returns the hub's slices that take the place of one of Lighthouse's.
func slicesOnHub(v *survey.Survey, service model.Key, theirs *model.Slice) []*hub.Object {
	export := exportOf(v, service, theirs.Cluster)
	return slices.DeleteFunc(v.Exports.OnHub.ObjectsOf(theirs.Cluster), func(object *hub.Object) bool {
		return export == nil || object.Slice == nil || !export.Export.Lists(object.ID) || object.Slice.Family != theirs.Family
	})
}

// exportOf returns a cluster's export of a service if this cluster can import it, and else nil.
func exportOf(v *survey.Survey, service model.Key, cluster string) *hub.Object {
	for _, object := range v.Exports.Visible(service) {
		if object.Member == cluster {
			return object
		}
	}
	return nil
}

// lacksRoute says why an import's address does not lead to our controller's slices yet.
func lacksRoute(v *survey.Survey, service model.Service) string {
	if service.Import.Headless {
		return ""
	}
	if len(service.Import.Addrs) == 0 {
		return "has no address: " + judge.NoAddress(v, service).Message
	}
	if finding := cmp.Or(judge.Unrouted(v, service), judge.Overlap(v, service)); finding.Found() {
		return "is not routed: " + finding.Message
	}
	return ""
}
