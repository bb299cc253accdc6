package cli

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/allocator/footprint"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/controller/imports"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/source"

	"github.com/spf13/pflag"
	discoveryv1 "k8s.io/api/discovery/v1"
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
	id := strings.ToLower(cmp.Or(o.clusterID, installs.Settings().ClusterID, s.JoinedID()))
	if err := s.checkHubForUninstall(installs, id); err != nil {
		return err
	}
	leases, err := survey.AwaitStopped(ctx, s.Cluster, marks.Lease, marks.ControllerLease)
	if errors.Is(err, survey.ErrStillRuns) && o.consent.IsDryRun() {
		s.out.Warn("%v", err)
	} else if err != nil {
		return err
	}
	made := footprint.New(s.Cluster)
	onHub, err := s.planUninstallOnHub(ctx, id, made)
	if err != nil {
		return err
	}
	here, err := s.planUninstallHere(ctx, made)
	if err != nil {
		return err
	}
	changes = slices.Concat(changes, here, onHub)
	for _, lease := range leases {
		changes = append(changes, kube.Deletion("Lease", s.Cluster.Leases(""), kube.RefOf(lease)))
	}
	return o.consent.CarryOut(ctx, s.out, changes)
}

// checkHubForUninstall refuses to leave holds behind that are known to exist, and warns of what else stays.
func (s *session) checkHubForUninstall(installs install.All, id string) error {
	hasHolds := installs.Settings().Hub.Kubeconfig != ""
	if s.Hub == nil && installs.Serving() == nil {
		s.out.Warn("if this cluster was a member of a hub, its holds and addresses stay unless you pass --hub-context and --cluster-id")
	}
	if s.HubErr != nil && (s.hubIsNamed() || hasHolds) {
		return s.HubErr
	}
	if s.Hub != nil && !s.hubIsNamed() && id == "" { // a hub that was only found must not hold the rest up
		s.Hub = nil
	}
	if s.HubSecret != nil && s.HubSecret.Object != nil {
		s.out.Warn("the Secret %s and the account on the hub stay: `kubectl clusterset leave` removes them", s.HubSecret.Key)
	}
	if (s.Hub == nil && hasHolds) || (s.Hub != nil && id == "") {
		return errors.New("removing this cluster's holds on the hub takes both --hub-kubeconfig (or --hub-context) and --cluster-id")
	}
	return nil
}

// planUninstallOnHub drops the cluster's holds, which it adds to made, and withdraws its exports.
func (s *session) planUninstallOnHub(ctx context.Context, id string, made *footprint.Footprint) ([]plan.Change, error) {
	exports, err := survey.TakeExports(ctx, s.Target)
	if err != nil {
		return nil, err
	}
	if exports.OnHub == nil && exports.HasRun {
		s.out.Warn("other clusters keep this one's exports unless you pass --hub-context and --cluster-id, or run `forget` on the hub")
	}
	state := exports.HubState
	if state == nil {
		return nil, nil
	}
	members := slices.Collect(maps.Keys(state.Members))
	ownHubAlone := s.Hub == nil && len(members) == 1 && cmp.Or(id, members[0]) == members[0]
	if ownHubAlone {
		id = members[0]
	}
	if id == "" {
		return nil, errors.New("withdrawing this cluster's exports from the hub takes --cluster-id")
	}
	isOthers, err := s.isOthers(ctx, state.Client, id)
	if err != nil || isOthers {
		return nil, err
	}
	made.AddHolds(state, id)
	departure := state.PlanDeparture(hub.Departure{ID: id, KeepLeases: !ownHubAlone})
	if s.Hub == nil {
		return departure, nil
	}
	if !state.HasLedger() && !exports.HasRun { // not an error: the last member's uninstall leaves it so
		s.out.Warn("unless an earlier uninstall removed it, there is %v", errNoLedger(s.Hub))
	}
	endOfLedger, err := state.PlanEndOfLedger(ctx, id)
	return slices.Concat(endOfLedger, departure), err
}

// planUninstallHere removes what the allocator and the controller have made. The ServiceExports are the users', and stay.
func (s *session) planUninstallHere(ctx context.Context, made *footprint.Footprint) (changes []plan.Change, err error) {
	if err := cmp.Or(made.ReadDerived(ctx), made.ReadClaims(ctx)); err != nil {
		return nil, err
	}
	imported, err := kube.List[*discoveryv1.EndpointSlice](ctx, s.Cluster.ImportedSlices())
	if err != nil {
		return nil, err
	}
	for _, slice := range imported {
		if imports.IsOurSlice(slice) {
			changes = append(changes, kube.Deletion("EndpointSlice", s.Cluster.ImportedSlices(), kube.RefOf(slice)))
		}
	}
	objects, err := survey.ListImports(ctx, s.Target)
	if err != nil && !kube.NotServed(err) {
		return nil, err
	}
	var staying []*kube.ServiceImport
	for _, object := range objects {
		imp := source.ConvertImport(object)
		switch {
		case imports.IsOurs(object):
			changes = append(changes, kube.Deletion("ServiceImport", s.Cluster.Imports.Collection(), kube.RefOf(object)))
		case imp != nil:
			made.AddNote(imp)
			staying = append(staying, object)
		}
	}
	return append(made.PlanRemoval(staying), changes...), nil
}
