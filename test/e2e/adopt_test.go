package e2e

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/dns/cases"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

const submarinerNamespace = "submariner-operator"

// exportAsForLighthouse makes the Services, pods and exports from which Lighthouse made the member's slices.
func (m *member) exportAsForLighthouse() {
	m.t.Helper()
	theirs, err := kube.List[*discoveryv1.EndpointSlice](m.t.Context(), m.Slices(mcs.LabelSourceCluster+"="+m.id).In("shop"))
	bed.Must(m.t, err)
	for _, slice := range theirs {
		name := "shop/" + slice.Labels[mcs.LabelServiceName]
		own := bed.OwnSlice(name, int(slice.AddressType[3]), slice.Endpoints...)
		own.Ports = slice.Ports
		service := bed.HeadlessService(name)
		if slice.Labels["lighthouse.submariner.io/is-headless"] == "false" {
			service = bed.Service(name)
			// Lighthouse's slice has the Service's IP, so the pod needs another.
			own.Endpoints[0].Addresses[0] = strings.Replace(own.Endpoints[0].Addresses[0], "10.10", "10.20", 1)
		} else {
			own.Labels[corev1.IsHeadlessService] = ""
		}
		if slice.Annotations["lighthouse.submariner.io/publish-not-ready-addresses"] == "true" {
			service.Spec.PublishNotReadyAddresses = true
			own.Endpoints[0].Conditions.Ready = new(true)
		}
		m.PutSlices(own)
		if slice.AddressType == discoveryv1.AddressTypeIPv4 {
			m.CreateService(service)
			m.CreateExport(name)
		}
	}
}

func (m *member) scaleSubmariner(replicas int) {
	for _, name := range []string{install.SubmarinerOperator, install.LighthouseAgent} {
		m.Apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s, namespace: %s}, spec: {replicas: %d,
			selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: a, image: a}]}}}}`,
			name, submarinerNamespace, replicas))
	}
}

// record asks for a service's addresses until the returned function is called. That function lists the results, without repeats.
func record(server *bed.CoreDNS, service string) (results func() string) {
	done, found := make(chan struct{}), make(chan string, 1)
	go func() {
		var all []string
		for ticks := time.Tick(20 * time.Millisecond); ; {
			reply, err := bed.Exchange(server.Addr, bed.Question{Type: dns.TypeA, Name: bed.Domain(service)})
			if err != nil {
				found <- err.Error()
				return
			}
			all = slices.Compact(append(all, cases.Result(reply)))
			select {
			case <-done:
				found <- strings.Join(all, " then ")
				return
			case <-ticks:
			}
		}
	}()
	return func() string {
		close(done)
		return <-found
	}
}

func TestAdoptTakesOverFromLighthouseAndTheWayBackIsOpen(t *testing.T) {
	t.Parallel()
	const clusterSetIP = "243.0.15.254"
	// East has only IPv4, and Lighthouse has given it an IPv6 slice all the same.
	east := &member{Cluster: bed.StartCluster(t, bed.ClusterOptions{ServiceRanges: "10.96.0.0/16"}), t: t, id: "east"}
	west := &member{Cluster: bed.StartCluster(t, bed.ClusterOptions{}), t: t, id: "west"}
	both := []*member{east, west}
	installChart := func(m *member, values ...string) {
		m.InstallChart(append(values, "clusterID="+m.id, "hub.secretName=hub", "clusterNames=true")...)
	}
	for _, m := range both {
		applyLighthouse(t, m.Cluster)
		m.scaleSubmariner(1)
		m.exportAsForLighthouse()
		m.AddContext("hub", east.Cluster)
		m.ExpectCLI(0, "join --yes --hub-context hub --cluster-id "+m.id)
		installChart(m, "controller.enabled=true", "allocate.mode=service")
	}

	bed.Step(t, "adopt refuses while a name would not keep working")
	east.ExpectCLI(1, "adopt --yes", "scale deployment/submariner-lighthouse-agent --replicas=0", "our controller does not run here")
	east.controller = east.RunChartController(east.MountHubSecret())
	east.AwaitCondition("shop/web", "Ready True")
	east.ExpectCLI(1, "diagnose", "Lighthouse", "kubectl clusterset adopt")
	east.ExpectCLI(1, "adopt --yes", "nothing was changed", `shop/db: the hub has no export from "west"`, "--replicas=0")
	east.scaleSubmariner(0)
	west.controller = west.RunChartController(west.MountHubSecret())
	for _, service := range []string{"db", "dual", "eastdown", "peers", "ports", "unready", "vip", "web"} {
		west.AwaitCondition("shop/"+service, "Ready True")
	}
	east.ExpectCLI(1, "adopt --yes", "shop/vip: the pool does not cover its clusterset IP, "+clusterSetIP)

	bed.Step(t, "the plugin gives Lighthouse's answers, and adopt has a plan")
	for _, m := range both {
		installChart(m, "controller.enabled=true", "allocate.mode=hub", "allocate.route=true", "allocate.cidrs={243.0.0.0/20}")
		m.dns = runRelease(t, m.Cluster, m.MountHubSecret())
		for name, want := range map[string]string{
			"vip":                      clusterSetIP,
			"db":                       "10.1.0.21, 10.1.0.22, 10.2.0.21, 10.2.0.22",
			"db-1.west.db":             "10.2.0.22",
			"peers-west-x1.west.peers": "10.2.0.11",
			"unready":                  "10.1.0.41, 10.2.0.41",
			"dual":                     "10.2.0.71",
		} {
			awaitRows(t, m.dns, "A "+name+" "+want)
			m.dns.Watch(name+".shop.svc.clusterset.local.", want)
		}
	}
	eastsWeb, westsWeb := record(east.dns, "shop/web"), record(west.dns, "shop/web")
	east.ExpectCLI(0, "status -A", "shop +web .*Frozen")
	east.expectAdoptionWaitsForTheClustersDNS()
	east.ExpectCLI(0, "adopt --dry-run", "shop/vip keeps "+clusterSetIP, "shop/web gets a clusterset IP in place of .*prefer=local",
		"ready pods, and not its Service IP")

	bed.Step(t, "a run that is cut short leaves Lighthouse's answers")
	east.controller.Signal(syscall.SIGSTOP)
	east.ExpectCLI(1, "adopt --yes --timeout 1s", "DNS still has Lighthouse's answers")
	east.controller.Signal(syscall.SIGCONT)
	east.ExpectCLI(1, "diagnose", "being adopted")

	bed.Step(t, "both clusters adopt, and each name changes its answer at most once")
	west.scaleSubmariner(0)
	for _, m := range both {
		m.ExpectCLI(0, "adopt --yes --dns-server "+m.dns.Addr, `Done\.`, "Deployment submariner-operator/submariner-lighthouse-agent",
			"EndpointSlices in the namespace submariner-k8s-broker: 2", "uninstall deletes every ServiceImport")
		m.ExpectCLI(0, "adopt --yes", "Nothing to change")
		m.awaitSlices("shop/web", "east 10.201.0.11 [http]", "west 10.202.0.11 [http]")
		m.ExpectCLI(0, "explain web.shop", m.id+" +1 +live +1 .* 100%")
		m.ExpectCLI(0, "status -A --dns-server "+m.dns.Addr, "shop +vip .*"+clusterSetIP+" .*Serving")
	}
	east.AwaitClaim(clusterSetIP, "shop/vip held")
	bed.Must(t, bed.Equal("web in east", eastsWeb(), "10.101.0.11 then "+east.IPs("shop/web")))
	bed.Must(t, bed.Equal("web in west", westsWeb(), "10.102.0.11 then "+east.IPs("shop/web")))
	west.PutSlices(bed.OwnSlice("shop/peers", 1, bed.Endpoints("10.2.0.13", 0, 1)...))
	east.dns.Await("shop/peers", "10.1.0.11, 10.2.0.11, 10.2.0.13")

	bed.Step(t, "the way back, with the objects that the agent would write")
	// Every cluster takes the first step, as the docs say. Otherwise east would fail over from west when west falls silent.
	east.controller.Stop()
	west.controller.Stop()
	installChart(west, "allocate.mode=none")
	corefile, err := os.ReadFile(west.dns.Corefile)
	bed.Must(t, err)
	west.dns.Reload(regexp.MustCompile(`(?m)^ *(allocate|route|hub)\b.*$`).ReplaceAllString(string(corefile), ""))
	west.Kubectl("label", "serviceimports", "-A", "-l", marks.ManagedBy+"="+marks.Controller, marks.ManagedBy+"-")
	west.restoreLighthouse()
	west.dns.Await("shop/web", "10.102.0.11")
	west.ExpectCLI(1, "diagnose", "EndpointSlices for one cluster from two controllers")
	west.Kubectl("delete", "endpointslices", "-A", "-l", discoveryv1.LabelManagedBy+"="+marks.Controller)
	// The command refuses until the allocator's Lease has lapsed.
	bed.Eventually(t, func() error { return west.CLICommand("prune", "--yes").Run() })
	bed.Must(t, bed.Equal("derived Services", strings.Contains(west.Kubectl("get", "services", "-n", "shop", "-o", "name"), "derived"), false))
	bed.Must(t, bed.Equal("Lighthouse's clusterset IP", west.IPs("shop/vip"), clusterSetIP))
	west.dns.Await("shop/web", "10.102.0.11")
}

// restoreLighthouse does what its agent would on starting: it writes its slices, and overwrites the imports.
func (m *member) restoreLighthouse() {
	objects := platformFile(m.t, "lighthouse.yaml")
	m.Apply(objects)
	m.Kubectl("replace", "--validate=false", "-f", saveAs(m.t, "lighthouse.yaml", objects))
}

// expectAdoptionWaitsForTheClustersDNS gives the cluster a DNS that still asks Lighthouse, and takes it away again.
func (m *member) expectAdoptionWaitsForTheClustersDNS() {
	p := platforms{operator{m.Cluster, m.t}}
	for key, refusal := range map[string]string{"lighthouse.server:": "still forwards to Lighthouse's DNS", "any.server:": "may still ask Lighthouse"} {
		p.applyField("lighthouse-custom-map.yaml", "lighthouse.server:", key)
		m.ExpectCLI(1, "adopt --dry-run", refusal)
		p.become("The cluster has no DNS again")
	}
}
