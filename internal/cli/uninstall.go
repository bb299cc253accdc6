package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model/marks"

	"github.com/spf13/pflag"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
)

const (
	renewalTime = 2500 * time.Millisecond // enough to see a leader renew its Lease, or a follower take it over
	expiryTime  = 15 * time.Second        // enough for the Lease of a leader that has just died to run out
)

type uninstallOptions struct {
	corefileOnly bool
	clusterID    string
	consent      plan.Consent
}

func (o *uninstallOptions) AddFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&o.corefileOnly, "corefile-only", false,
		"Remove only our lines from the cluster's Corefile, which stops an allocator that runs there")
	flags.StringVar(&o.clusterID, "cluster-id", "", "This cluster's cluster_id, for its holds on the hub, if no Corefile has it any longer")
	o.consent.AddFlags(flags)
}

func (*uninstallOptions) Validate([]string) error { return nil }

func (o *uninstallOptions) Run(ctx context.Context, s *session) error {
	installs, err := s.FindInstalls(ctx)
	if err != nil {
		return err
	}
	hops := installs.OnTheWay()
	if o.corefileOnly {
		hops = s.chosenHops(installs)
	}
	changes, err := s.unwire(hops)
	if err != nil {
		return err
	}
	if len(installs.Of(install.ClusterDNS)) == 0 {
		if o.corefileOnly {
			return s.NoClusterDNS()
		}
		s.out.Warn("%v", s.NoClusterDNS())
	}
	if o.corefileOnly {
		return o.consent.CarryOut(ctx, s.out, changes)
	}
	if s.Hub == nil && installs.Serving() == nil {
		s.out.Warn("if this cluster was a member of a hub, its holds and addresses stay unless you pass --hub-context and --cluster-id")
	}
	settings := installs.Settings()
	r := newRemoval(s, cmp.Or(o.clusterID, settings.ClusterID, s.JoinedID()))
	if s.HubErr != nil && (s.hubIsNamed() || settings.Hub.Kubeconfig != "") {
		return s.HubErr
	}
	if s.Hub != nil && !s.hubIsNamed() && r.clusterID == "" { // a hub that was only found must not hold the rest up
		s.Hub = nil
	}
	if s.HubSecret != nil && s.HubSecret.Object != nil {
		s.out.Warn("the Secret %s and the account on the hub stay: `kubectl clusterset leave` removes them", s.HubSecret.Key)
	}
	if (s.Hub == nil && settings.Hub.Kubeconfig != "") || (s.Hub != nil && r.clusterID == "") {
		return errors.New("removing this cluster's holds on the hub takes both --hub-kubeconfig (or --hub-context) and --cluster-id")
	}
	if err := r.spareOtherCluster(ctx); err != nil {
		return err
	}
	err = r.awaitStopped(ctx, s.Cluster.Leases(marks.Ours))
	if err != nil && !o.consent.IsDryRun() {
		return err
	}
	if err != nil {
		s.out.Warn("%v", err)
	}
	if err := r.plan(ctx); err != nil {
		return err
	}
	return o.consent.CarryOut(ctx, s.out, slices.Concat(changes, r.edits, r.deletions))
}

func (r *removal) plan(ctx context.Context) error {
	for _, step := range []func(context.Context) error{r.planServices, r.planClaims, r.planHub, r.planExports, r.planImports} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	for _, lease := range r.leases {
		r.delete("Lease", lease, r.Cluster.CoordinationV1().Leases(lease.Namespace).Delete)
	}
	return nil
}

// awaitStopped reads the Leases, and returns an error unless they are at rest. It watches for a renewal, since this machine's clock
// may not be the cluster's. It waits for one to run out, since a leader whose access was removed first cannot give its own up.
func (r *removal) awaitStopped(ctx context.Context, leases kube.Collection) error {
	for began := time.Now(); ; {
		earlier := r.leases
		var err error
		r.leases, err = kube.List[*coordinationv1.Lease](ctx, leases)
		r.leases = slices.DeleteFunc(r.leases, func(lease *coordinationv1.Lease) bool {
			return hub.ReadMember(lease) != nil || hub.ReadDrainMark(lease) != nil
		})
		if err != nil || len(r.leases) == 0 {
			return err
		}
		renewed := slices.ContainsFunc(r.leases, func(now *coordinationv1.Lease) bool {
			changed := slices.ContainsFunc(earlier, func(before *coordinationv1.Lease) bool {
				return before.UID == now.UID && before.ResourceVersion != now.ResourceVersion
			})
			return changed && ptr.Deref(now.Spec.HolderIdentity, "") != ""
		})
		leader, waited := survey.LeaderOf(r.leases), time.Since(began)
		switch {
		case renewed || waited > expiryTime:
			return fmt.Errorf(
				"an allocator still runs, or the controller does (%s), and would put everything back: first `helm uninstall` it or, if it runs in the "+
					"cluster's own CoreDNS, use --corefile-only; then wait until it has stopped",
				cmp.Or(leader, "its Lease is being renewed"),
			)
		case leader == "" && waited > renewalTime:
			return nil
		case !run.Sleep(ctx, renewalTime/5):
			return ctx.Err()
		}
	}
}
