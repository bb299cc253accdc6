package membership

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
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/source"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
)

// stateBesideLease names the ConfigMap in which the holders of each Lease keep their state.
var stateBesideLease = map[string]string{marks.Lease: marks.AllocatorState, marks.ControllerLease: marks.ClusterState}

// Uninstall is the part of `uninstall` that removes objects and addresses.
type Uninstall struct {
	install.Target
	Installs install.All
	// ClusterID is "" unless the operator has given it.
	ClusterID string
	// HubNamed is true if the operator has named the hub, and false if it was only found from the install.
	HubNamed bool
	// DryRun makes a replica that still runs a warning and not an error.
	DryRun bool
}

// Plan returns the changes in the cluster and on the hub.
func (u *Uninstall) Plan(ctx context.Context) ([]plan.Change, error) {
	u.ClusterID = strings.ToLower(cmp.Or(u.ClusterID, u.Installs.Settings().ClusterID, u.JoinedID()))
	if err := u.checkHub(); err != nil {
		return nil, err
	}
	leases, err := survey.AwaitStopped(ctx, u.Cluster, marks.Lease, marks.ControllerLease)
	if errors.Is(err, survey.ErrStillRuns) && u.DryRun {
		u.Warn("%v", err)
	} else if err != nil {
		return nil, err
	}
	made := footprint.New(u.Cluster)
	onHub, err := u.planOnHub(ctx, made)
	if err != nil {
		return nil, err
	}
	here, err := u.planHere(ctx, made)
	stopped, stoppedErr := planExportsStopped(ctx, u.Cluster)
	changes := slices.Concat(here, onHub, stopped)
	for _, lease := range leases {
		configMaps := u.Cluster.Core("configmaps", marks.Ours).In(lease.Namespace)
		states, listErr := kube.ListIfAllowed[*corev1.ConfigMap](ctx, configMaps.Named(stateBesideLease[lease.Name]))
		err = cmp.Or(err, listErr)
		for _, state := range states {
			changes = append(changes, kube.Deletion("ConfigMap", configMaps, kube.RefOf(state)))
		}
		changes = append(changes, kube.Deletion("Lease", u.Cluster.Leases(""), kube.RefOf(lease)))
	}
	return changes, cmp.Or(err, stoppedErr)
}

// checkHub refuses to leave holds behind that are known to exist, and warns of what else stays.
func (u *Uninstall) checkHub() error {
	hasHolds := u.Installs.Settings().Hub.Kubeconfig != ""
	if u.Hub == nil && u.Installs.Serving() == nil {
		u.Warn("if this cluster was a member of a hub, its holds and addresses stay unless you pass --hub-context and --cluster-id")
	}
	if u.HubErr != nil && (u.HubNamed || hasHolds) {
		return u.HubErr
	}
	// A hub that the operator did not name must not keep the rest from being removed.
	if u.Hub != nil && !u.HubNamed && u.ClusterID == "" {
		u.Hub = nil
	}
	if u.HubSecret != nil && u.HubSecret.Object != nil {
		u.Warn("the Secret %s and the account on the hub stay: `kubectl clusterset leave` removes them", u.HubSecret.Key)
	}
	if (u.Hub == nil && hasHolds) || (u.Hub != nil && u.ClusterID == "") {
		return errors.New("removing this cluster's holds on the hub takes both --hub-kubeconfig (or --hub-context) and --cluster-id")
	}
	return nil
}

// planOnHub drops the cluster's holds, which it adds to made, and withdraws its exports.
func (u *Uninstall) planOnHub(ctx context.Context, made *footprint.Footprint) ([]plan.Change, error) {
	exports, err := survey.TakeExports(ctx, u.Target)
	if err != nil {
		return nil, err
	}
	if exports.OnHub == nil && exports.HasRun {
		u.Warn("other clusters keep this one's exports unless you pass --hub-context and --cluster-id, or run `forget` on the hub")
	}
	state := exports.HubState
	if state == nil {
		return nil, nil
	}
	id := u.ClusterID
	members := slices.Collect(maps.Keys(state.Members))
	ownHubAlone := u.Hub == nil && len(members) == 1 && cmp.Or(id, members[0]) == members[0]
	if ownHubAlone {
		id = members[0]
	}
	if id == "" {
		return nil, errors.New("withdrawing this cluster's exports from the hub takes --cluster-id")
	}
	taken, err := isOthers(ctx, u.Target, state.Client, id)
	if err != nil || taken {
		return nil, err
	}
	made.AddHolds(state, id)
	leaving := state.PlanDeparture(hub.Departure{ID: id, KeepLeases: !ownHubAlone})
	if u.Hub == nil {
		return leaving, nil
	}
	// This is no error, since the last member's uninstall also removes the ledger.
	if !state.HasLedger() && !exports.HasRun {
		u.Warn("unless an earlier uninstall removed it, there is %v", errNoLedger(u.Hub))
	}
	endOfLedger, err := planEndOfLedger(ctx, state, id)
	return slices.Concat(endOfLedger, leaving), err
}

// planHere removes what the allocator and the controller have made. The ServiceExports are the users', and stay.
func (u *Uninstall) planHere(ctx context.Context, made *footprint.Footprint) (changes []plan.Change, err error) {
	if err := cmp.Or(made.ReadDerived(ctx), made.ReadClaims(ctx)); err != nil {
		return nil, err
	}
	importedSlices, err := kube.List[*discoveryv1.EndpointSlice](ctx, u.Cluster.ImportedSlices())
	if err != nil {
		return nil, err
	}
	for _, slice := range importedSlices {
		if imported.IsOurSlice(slice) {
			changes = append(changes, kube.Deletion("EndpointSlice", u.Cluster.ImportedSlices(), kube.RefOf(slice)))
		}
	}
	added, err := planAddedRemoved(ctx, u.Cluster)
	if err != nil {
		return nil, err
	}
	changes = append(added, changes...)
	objects, err := survey.ListImports(ctx, u.Target)
	if err != nil && !kube.NotServed(err) {
		return nil, err
	}
	var staying []*kube.ServiceImport
	for _, object := range objects {
		imp := source.ConvertImport(object)
		switch {
		case imported.IsOurs(object):
			changes = append(changes, kube.Deletion("ServiceImport", u.Cluster.Imports.Collection(), kube.RefOf(object)))
		case imp != nil:
			made.AddNote(imp)
			staying = append(staying, object)
		}
	}
	return append(made.PlanRemoval(staying), changes...), nil
}
