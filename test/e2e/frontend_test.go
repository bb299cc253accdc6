package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/dns/cases"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
)

// awaitTargets waits until kube-proxy would send the traffic for an import to these addresses and ports.
func (m *member) awaitTargets(service, want string) {
	m.t.Helper()
	bed.Eventually(m.t, func() error {
		copies, err := kube.List[*discoveryv1.EndpointSlice](m.t.Context(), m.Slices(marks.Import+"="+service))
		bed.Must(m.t, err)
		var targets []string
		for _, slice := range copies {
			for _, endpoint := range slice.Endpoints {
				if *endpoint.Conditions.Ready {
					targets = append(targets, fmt.Sprint(endpoint.Addresses[0], ":", *slice.Ports[0].Port))
				}
			}
		}
		return bed.Equal("the targets of "+service, cases.Sorted(targets...), want)
	})
}

func TestAnExportPublishesNodePorts(t *testing.T) {
	t.Parallel()
	east, west := startPair(t, "west")
	east.CreateNode("one", "", "192.0.2.1")
	east.CreateNode("two", "", "192.0.2.2")
	metal := bed.Service("metal")
	metal.Spec.Type, metal.Spec.Ports[0].NodePort = corev1.ServiceTypeNodePort, 30090
	east.Export(metal, "10.1.8.1")
	east.steer("metal", marks.Endpoints, "node-port")
	east.AwaitCondition("metal", "Ready False Failed: Other clusters get no endpoints: no ready endpoint is on a node")

	bed.Step(t, "They are at the nodes that run a ready pod")
	unready := bed.Placed("10.1.8.2", "two", "")
	unready.Conditions.Ready = new(false)
	east.PutSlices(bed.OwnSlice("metal", 0, bed.Placed("10.1.8.1", "one", ""), unready))
	west.awaitTargets("metal", "192.0.2.1:30090")
	east.PutSlices(bed.OwnSlice("metal", 0, bed.Placed("10.1.8.1", "one", ""), bed.Placed("10.1.8.2", "two", "")))
	west.awaitTargets("metal", "192.0.2.1:30090, 192.0.2.2:30090")
	east.Kubectl("delete", "node", "one")
	west.awaitTargets("metal", "192.0.2.2:30090")

	bed.Step(t, "Or at the stated addresses, each of which may have a port of its own")
	east.steer("metal", marks.EndpointAddrs, "192.0.2.31, 192.0.2.32:8443")
	west.awaitTargets("metal", "192.0.2.31:30090, 192.0.2.32:8443")
	east.steer("metal", marks.EndpointAddrs, "192.0.2.31, 192.0.2.32:0")
	east.AwaitCondition("metal", "SettingsIgnored True BadValue")
	west.awaitTargets("metal", "192.0.2.31:30090")

	east.Export(bed.Service("plain"), "10.1.8.3")
	east.steer("plain", marks.Endpoints, "node-port")
	east.AwaitCondition("plain", "Ready False Failed: Other clusters get no endpoints: the Service does not have a node port")
}

func TestThePodsBehindALoadBalancerCount(t *testing.T) {
	t.Parallel()
	east, west := startPair(t, "west")
	for i, m := range []*member{east, west} {
		m.Export(bed.Service("active"), fmt.Sprintf("10.%d.6.1", i+1))
		m.steer("active", marks.EndpointAddrs, fmt.Sprint("192.0.2.", i+1))
		m.steer("active", marks.Prefer, "cluster=east, cluster=west")
		m.steer("active", marks.MinReady, "3")
	}
	scale := func(pods int) { east.PutSlices(bed.OwnSlice("active", 0, bed.Endpoints("10.1.6.1", 0, pods)...)) }
	west.awaitTargets("active", "10.2.6.1:8080, 192.0.2.1:80")
	scale(6)
	west.awaitTargets("active", "192.0.2.1:80")
	west.ExpectCLI(0, "status", "east:6,west:1")
	east.ExpectCLI(0, "drain east --dry-run", "default/active keeps 1 of 7 ready endpoints")
	scale(2)
	west.awaitTargets("active", "10.2.6.1:8080, 192.0.2.1:80")

	bed.Step(t, "A large service's rollout writes nothing to the hub")
	scale(200)
	west.awaitTargets("active", "192.0.2.1:80")
	onHub := func() string {
		return east.Kubectl("get", "configmaps", "-l", marks.Member+"=east", "-o", "jsonpath={.items[*].metadata.resourceVersion}")
	}
	before := onHub()
	for pods := 199; pods > 185; pods-- {
		scale(pods)
	}
	bed.Consistently(t, time.Second, func() error { return bed.Equal("the versions on the hub", onHub(), before) })
}
