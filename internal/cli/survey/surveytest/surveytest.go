// Package surveytest builds surveys for tests, with no server.
package surveytest

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/dns/config"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/clusterstate"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/model/routing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Cluster is the survey of the member west, which runs our controller and `allocate service`.
type Cluster struct{ *survey.Survey }

// Web names the first service of a Cluster.
var Web = Key(0)

// Key names a Cluster's service by its index.
func Key(i int) model.Key {
	return model.Key{Namespace: "shop", Name: strings.TrimSuffix(fmt.Sprint("web-", i), "-0")}
}

// Healthy builds a cluster in which all is well, applies a change to it, and returns its survey.
// Each service is exported from west and from east, with one ready endpoint in each.
func Healthy(services int, change func(Cluster)) *survey.Survey {
	settings := config.Defaults()
	settings.Allocate = true
	settings.ClusterID = "west"
	c := Cluster{&survey.Survey{
		Plugin:    survey.Plugin{Installs: install.All{{Settings: []*config.Config{settings}}}, Settings: settings},
		Derived:   map[model.Key][]*corev1.Service{},
		Allocator: "clusterset/dns",
		Exports:   &survey.Exports{CRDServed: true, Exports: map[model.Key]*kube.ServiceExport{}},
	}}
	c.Services, c.Objects = map[model.Key]model.Service{}, map[model.Key]*kube.ServiceImport{}
	c.Exports.Controller = survey.Controller{HasRun: true, Leader: "clusterset/controller"}
	c.Exports.Seen = clusterstate.State{Format: 1, ClusterID: "west", Members: map[string]hub.Health{"east": {}, "west": {}}}
	c.Exports.Seen.Probing = true
	c.Exports.Seen.Probes = map[string]clusterstate.Probe{"east": {Reach: model.Reachable}}
	for i := range services {
		c.add(Key(i), netip.AddrFrom4([4]byte{10, 96, 0, byte(i + 1)}))
	}
	change(c)
	c.Derive()
	return c.Survey
}

func (c Cluster) add(key model.Key, addr netip.Addr) {
	ports := []model.Port{{Name: "http", Protocol: "TCP", Number: 80}}
	imp := &model.Import{Key: key, Ours: true, Addrs: []netip.Addr{addr}, Ports: ports}
	imp.Derived = model.Derived{Service: marks.DerivedKey(key).Name, Addrs: imp.Addrs}
	imp.Routing = routing.Status{State: routing.Routed, Service: imp.Derived.Service, Addrs: imp.Addrs}.String()
	service := model.Service{Import: imp}
	for i, cluster := range []string{"east", "west"} {
		slice := &model.Slice{Key: key, Service: key.Name, Cluster: cluster, Family: model.IPv4, Ports: ports}
		slice.Name += "-" + cluster
		slice.Endpoints = []model.Endpoint{{Addr: netip.MustParseAddr(fmt.Sprintf("10.%d.0.1", i+1)), Ready: true}}
		service.Slices = append(service.Slices, slice)
	}
	c.Services[key] = service
	c.Derived[key] = []*corev1.Service{{Spec: corev1.ServiceSpec{ClusterIP: addr.String(), ClusterIPs: []string{addr.String()}}}}
	export := &kube.ServiceExport{}
	export.Namespace, export.Name = key.Namespace, key.Name
	export.Status.Conditions = []metav1.Condition{{Type: "Ready", Status: metav1.ConditionTrue}}
	c.Exports.Exports[key] = export
}

// Unchanged leaves the cluster healthy.
func (Cluster) Unchanged() {}

// KillController lets the controller's Lease lapse.
func (c Cluster) KillController() { c.Exports.Leader = "" }

// KillAllocator lets the allocator's Lease lapse.
func (c Cluster) KillAllocator() { c.Allocator = "" }

// KillHub has the controller report that the hub is unreachable, and leaves every export pending.
func (c Cluster) KillHub() {
	c.Exports.Seen.Fault = credential.Unreachable
	for _, export := range c.Exports.Exports {
		export.Status.Conditions = []metav1.Condition{{Type: "Ready", Status: metav1.ConditionUnknown, Reason: "Pending"}}
	}
}

// FillQuota gives the namespace a ResourceQuota, tight, that has no room for a resource.
func (c Cluster) FillQuota(name corev1.ResourceName) {
	full := corev1.ResourceList{name: resource.MustParse("7")}
	quota := &corev1.ResourceQuota{Status: corev1.ResourceQuotaStatus{Hard: full, Used: full}}
	quota.Namespace, quota.Name = Web.Namespace, "tight"
	c.Quotas = append(c.Quotas, quota)
}

// Publish changes the routing status of every import, as the allocator would.
func (c Cluster) Publish(change func(*routing.Status)) {
	for _, service := range c.Services {
		status := routing.Parse(service.Import.Routing)
		change(&status)
		service.Import.Routing = status.String()
	}
}

// RefuseCopies has the allocator report that a quota leaves every derived Service without slices.
func (c Cluster) RefuseCopies() {
	const message = "the ResourceQuota shop/tight allows no more than 7 of count/endpointslices.discovery.k8s.io"
	c.Publish(func(s *routing.Status) {
		s.State, s.Cause = routing.NoBackend, routing.Cause{Message: message, Quota: "tight"}
	})
}

// RefuseSlices has a quota refuse west's slice of every import.
func (c Cluster) RefuseSlices() {
	for key, service := range c.Services {
		service.Slices = service.Slices[:1]
		c.Services[key] = service
		c.Objects[key] = &kube.ServiceImport{}
		c.Objects[key].Status.Conditions = []metav1.Condition{{Type: "Ready", Reason: imported.ReasonSlicesRefused, Message: "Refused."}}
	}
	c.FillQuota("count/endpointslices.discovery.k8s.io")
}

// Unassign takes every import's address and derived Service away.
func (c Cluster) Unassign() {
	clear(c.Derived)
	for _, service := range c.Services {
		service.Import.Addrs = nil
		service.Import.Derived = model.Derived{}
		service.Import.Routing = ""
	}
}
