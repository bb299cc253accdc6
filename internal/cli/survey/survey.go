package survey

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/dns/answer"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
)

// Survey is everything that has been read from one cluster.
type Survey struct {
	Plugin
	Modes
	Exports *Exports
	Ledger  Ledger
	Own     OwnAddresses
	Quotas  []*corev1.ResourceQuota

	// Derived has the derived Services, including those for weighted clusters, by import. It is nil if the user may not list them.
	Derived map[model.Key][]*corev1.Service
	// Extended has the Services that ask for the other clusters' endpoints.
	Extended map[model.Key]*Extended
	// NoLongerExtended has the Services that do not ask, and still have added slices. Some may be listed twice.
	NoLongerExtended []model.Key
	// Allocator names the replica of the plugin that assigns addresses. It is "" if none is known to lead.
	Allocator string
	// LighthouseStopped is true if Lighthouse has imports here, and its agent has no ready replica.
	LighthouseStopped bool

	// Only names a namespace if the user may read no other.
	Only string
	// LeasesHidden is true if the user may not list Leases, and so cannot know whether the controller or the allocator runs.
	LeasesHidden bool
}

// TakeFor surveys the cluster for a user who asks about one namespace. If the user may not read the others, it reads only that one.
func TakeFor(ctx context.Context, s install.Target, namespace string) (*Survey, error) {
	v, err := Take(ctx, s)
	if !apierrors.IsForbidden(err) || namespace == "" {
		return v, err
	}
	s.Only = namespace
	v, err = Take(ctx, s)
	if apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("%w; it takes the role view in the namespace %s, with the chart installed", err, namespace)
	}
	return v, err
}

// Take surveys the cluster, and warns of whatever the user may not read.
func Take(ctx context.Context, s install.Target) (*Survey, error) {
	installs, err := s.FindInstalls(ctx)
	if err != nil {
		return nil, err
	}
	v := &Survey{Plugin: Plugin{Installs: installs, Settings: installs.Settings()}, Only: s.Only}
	if err := v.read(ctx, s); err != nil {
		return nil, err
	}
	v.Derive()
	if unseen := v.Unseen(); len(unseen) > 0 {
		s.Warn("you may not read these, so they are not checked: %s", strings.Join(unseen, "; "))
	}
	return v, nil
}

// read fills the survey in. Each part depends only on those before it.
func (v *Survey) read(ctx context.Context, s install.Target) (err error) {
	if v.Exports, err = TakeExports(ctx, s); err != nil {
		return err
	}
	if v.Ledger, err = readLedger(ctx, s, v.Installs); err != nil {
		return err
	}
	if v.Allocator, v.LeasesHidden, err = readAllocator(ctx, s); err != nil {
		return err
	}
	if err = v.readImports(ctx, s, v.Ledger, v.Exports.Seen); err != nil {
		return err
	}
	if v.Own, err = readOwnAddresses(ctx, s, v.Imports(), v.ClusterID()); err != nil {
		return err
	}
	if v.LighthouseStopped, err = hasLighthouseStopped(ctx, s, v.Imports()); err != nil {
		return err
	}
	if err = v.readServices(ctx, s); err != nil {
		return err
	}
	v.Quotas, err = kube.ListIfAllowed[*corev1.ResourceQuota](ctx, s.Cluster.Core("resourcequotas", "").In(s.Only))
	return err
}

// Derive works out the snapshot and the modes from what has been read. Only a survey that does not come from Take needs the call.
func (v *Survey) Derive() {
	zone := cache.New(answer.NewZones(v.Settings.Zones).CacheOptions(v.Settings.ClusterID, v.Settings.ClusterNames))
	zone.Apply(model.Live, v.Services, time.Now())
	v.Snapshot = zone.Load()
	v.Modes = Modes{plugin: &v.Plugin, hub: v.Exports.HubState, hasAllocator: v.Allocator != ""}
}

// ClusterID returns this cluster's ID from the Corefile or else from the controller. It is "" if neither has one.
func (v *Survey) ClusterID() string { return cmp.Or(v.Settings.ClusterID, v.Exports.Seen.ClusterID) }

// AllocatorIsDown reports whether it is certain that no replica of the plugin leads.
func (v *Survey) AllocatorIsDown() bool { return v.Allocator == "" && !v.LeasesHidden }

// Unseen lists what the user's access has kept out of the survey.
func (v *Survey) Unseen() (unseen []string) {
	if v.Only != "" {
		unseen = append(unseen, "the namespaces other than "+v.Only)
	}
	if v.Only != "" && v.Installs.Serving() == nil {
		unseen = append(unseen, "the plugin's settings, which are taken to be the defaults")
	}
	if v.Only != "" && v.Exports.OnHub == nil {
		unseen = append(unseen, "the hub, with the exports that do not reach this cluster")
	}
	if v.LeasesHidden {
		unseen = append(unseen, "the Leases that show whether the controller and the allocator run")
	}
	return unseen
}

func readAllocator(ctx context.Context, s install.Target) (leader string, isHidden bool, err error) {
	leases, err := s.Leases(ctx, marks.Lease)
	if apierrors.IsForbidden(err) {
		return "", true, nil
	}
	if err == nil {
		leader, err = s.Cluster.LeaderOf(ctx, leases)
	}
	return leader, false, err
}

func hasLighthouseStopped(ctx context.Context, s install.Target, imports []model.Service) (bool, error) {
	if !slices.ContainsFunc(imports, model.Service.HasLighthouses) {
		return false, nil
	}
	agents, err := s.Deployments(ctx, install.LighthouseAgent)
	if apierrors.IsForbidden(err) {
		return false, nil
	}
	isReady := func(agent *appsv1.Deployment) bool {
		return agent.Status.ReadyReplicas > 0 && ptr.Deref(agent.Spec.Replicas, 1) > 0
	}
	return len(agents) > 0 && !slices.ContainsFunc(agents, isReady), err
}

// readServices finds the derived and the extended Services. It reads nothing if the user may not list Services.
func (v *Survey) readServices(ctx context.Context, s install.Target) error {
	services, err := kube.List[*corev1.Service](ctx, s.Cluster.Core("services", "").In(s.Only))
	if apierrors.IsForbidden(err) {
		return nil
	} else if err != nil {
		return err
	}
	v.Derived = map[model.Key][]*corev1.Service{}
	for _, service := range services {
		if marks.IsDerived(service) {
			v.Derived[marks.ImportOf(service)] = append(v.Derived[marks.ImportOf(service)], service)
		}
	}
	return v.readExtended(ctx, s, services)
}
