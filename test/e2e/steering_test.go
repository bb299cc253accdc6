package e2e

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/dns/cases"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"

	"github.com/miekg/dns"
	discoveryv1 "k8s.io/api/discovery/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// steer annotates a member's export. A key that belongs on the import goes into the export's exportedAnnotations.
func (m *member) steer(service, key, value string) {
	m.t.Helper()
	patch := fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, key, value)
	if marks.Belongs(key, marks.OnImport) {
		patch = fmt.Sprintf(`{"spec":{"exportedAnnotations":{%q:%q}}}`, key, value)
	}
	m.Kubectl("patch", "serviceexport", service, "--type=merge", "-p", patch)
}

// behind returns the ready endpoints of the Service with an address, as kube-proxy would find them.
func behind(cluster *bed.Cluster, addr string) string {
	name := cluster.Kubectl("get", "services", "-o", fmt.Sprintf("jsonpath={.items[?(@.spec.clusterIP==%q)].metadata.name}", addr))
	ready := cluster.Kubectl("get", "endpointslices", "-l", discoveryv1.LabelServiceName+"="+name, "-o", readyAddrs)
	return cases.Sorted(strings.Fields(ready)...)
}

// split looks a service up many times, and returns the percentage of each answer, to the nearest five.
func split(server *bed.CoreDNS, service string, describe func(answer string) string) string {
	const lookups = 400
	counts := map[string]int{}
	for range lookups {
		counts[cases.Result(server.Ask(bed.Question{Type: dns.TypeA, Name: bed.Domain(service)}))]++
	}
	var all []string
	for answer, count := range counts {
		all = append(all, fmt.Sprintf("%s: %.0f", describe(answer), 5*math.Round(20*float64(count)/lookups)))
	}
	return strings.Join(slices.Sorted(slices.Values(all)), "; ")
}

func awaitSplit(t *testing.T, server *bed.CoreDNS, service, want string, describe func(answer string) string) {
	t.Helper()
	bed.Eventually(t, func() error { return bed.Equal("the split of "+service, split(server, service, describe), want) })
}

func TestAServiceIsSteeredByOrderWeightAndItsOwnDrain(t *testing.T) {
	t.Parallel()
	east := startMember(t, bed.StartCluster(t, bed.ClusterOptions{}), "east", "", "--property=region=eu")
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	cluster.Apply(clusterProperty)
	cluster.Kubectl("wait", "--for=condition=Established", "crd/clusterproperties.about.k8s.io")
	cluster.Apply("{apiVersion: about.k8s.io/v1alpha1, kind: ClusterProperty, metadata: {name: region}, spec: {value: us}}")
	west := startMember(t, cluster, "west", east.Kubeconfig)
	both := []*member{east, west}
	for i, m := range both {
		m.Export(bed.HeadlessService("db"), fmt.Sprintf("10.%d.0.1", i+1))
		m.Export(bed.Service("web"), fmt.Sprintf("10.%d.0.2", i+1))
	}
	east.dns.Await("db", bothPods)
	east.ExpectCLI(0, "members", `east .* region=eu\n`, `west .* region=us\n`)
	bed.Must(t, bed.Equal("those in us", east.ExpectCLI(0, "members -l region=us -o name"), "west\n"))
	itself := func(answer string) string { return answer }
	itsPods := func(addr string) string { return behind(east.Cluster, addr) }

	bed.Step(t, "tiers order the clusters")
	for _, m := range both {
		m.steer("db", marks.Prefer, "region")
		m.steer("web", marks.Prefer, "cluster=west, cluster=east")
	}
	east.dns.Await("db", "10.1.0.1")
	west.dns.Await("db", "10.2.0.1")
	bed.Eventually(t, func() error {
		return errors.Join(
			bed.Equal("what gateways read", east.conditions(mcs.LabelServiceName+"=web"), "10.1.0.2 false true true, 10.2.0.2 true true false"),
			bed.Equal("what kube-proxy reads", east.conditions(marks.Import+"=web"), "10.1.0.2 false false false, 10.2.0.2 true true false"),
		)
	})
	east.ExpectCLI(0, "explain web", `east +2 +live +1 +<none> +0% +not_preferred`, `west +1 +live +1 +<none> +100% +chosen`)
	east.ExpectCLI(0, "status --clusterset", `db +Headless +east:1,west:1 +east,west +<none> +region`,
		`web +ClusterSetIP +east:1,west:1 +west `)
	for _, m := range both {
		m.steer("web", marks.MinReady, "2")
	}
	east.awaitRouted("10.1.0.2, 10.2.0.2")

	bed.Step(t, "bad values are named, and count for nothing")
	east.steer("db", marks.Weight, "ten")
	east.AwaitCondition("db", `SettingsIgnored True BadValue: Ignoring clusterset.local/weight: "ten", as it is not a whole number`)
	east.Kubectl("annotate", "serviceexport", "db", marks.Weight+"-")
	for value, cause := range map[string]string{"local,,region": "tier 2 is empty", "local, regoin": "no member has the property regoin"} {
		for _, m := range both {
			m.steer("db", marks.Prefer, value)
		}
		east.AwaitCondition("db", fmt.Sprintf("SettingsIgnored True BadValue: Ignoring clusterset.local/prefer: %q, as %s", value, cause))
		east.dns.Await("db", bothPods)
	}
	west.AwaitEvent("db", "SettingIgnored")

	bed.Step(t, "weights split the lookups")
	for i, m := range both {
		for _, service := range []string{"db", "web"} {
			m.Kubectl("patch", "serviceexport", service, "--type=merge", "-p", `{"spec":{"exportedAnnotations":null}}`)
			m.steer(service, marks.Weight, []string{"90", "10"}[i])
		}
	}
	awaitSplit(t, east.dns, "db", "10.1.0.1: 90; 10.2.0.1: 10", itself)
	awaitSplit(t, east.dns, "web", "10.1.0.2: 90; 10.2.0.2: 10", itsPods)
	bed.Must(t, bed.Equal("behind spec.ips", itsPods(east.IPs("web")), "10.1.0.2, 10.2.0.2"))
	westAddr := model.ParseWeightedAddrs(east.GetImport("web").Annotations[marks.WeightedAddrs])["west"][0].String()
	reverse, _ := dns.ReverseAddr(westAddr)
	bed.Must(t, east.dns.Check(dns.TypePTR, reverse, bed.Domain("web")))
	east.ExpectCLI(0, "explain web --dns-server "+east.dns.Addr, `west +1 +live +1 +10 +10% +chosen`, westAddr, "answers the same")

	bed.Step(t, "one service is drained, and a client that keeps its address is not stranded")
	east.ExpectCLI(1, "drain west --service= --yes", "write NAMESPACE/NAME")
	east.ExpectCLI(1, "drain west --service default/wbe --yes", "west does not export default/wbe")
	east.ExpectCLI(0, "drain west --service default/web --yes", "Another member can take over default/web", "Done")
	bed.Must(t, bed.Equal("behind west's address", itsPods(westAddr), "10.1.0.2"))
	bed.Must(t, bed.Equal("in west", behind(west.Cluster, west.IPs("web")), "10.1.0.2"))
	bed.Must(t, bed.Equal("the other service", split(east.dns, "db", itself), "10.1.0.1: 90; 10.2.0.1: 10"))
	east.ExpectCLI(0, "drain east --service default/web --dry-run", "Only east serves these.*\n  default/web, for the clients in east, west")
	east.ExpectCLI(0, "status --clusterset web", `east:1,west:1\(drained\) +east +east=90,west=10`)
	east.ExpectCLI(1, "diagnose", "default/web in west is drained", "undrain west --service default/web")
	east.ExpectCLI(0, "undrain west --service default/web --yes", "Done")
	awaitSplit(t, east.dns, "web", "10.1.0.2: 90; 10.2.0.2: 10", itsPods)

	bed.Step(t, "without weights the address is no longer given, and works for an hour")
	for _, m := range both {
		m.Kubectl("annotate", "serviceexport", "web", marks.Weight+"-")
	}
	east.dns.Await("web", east.IPs("web"))
	west.PutSlices(bed.OwnSlice("web", 0, bed.Endpoints("10.2.0.9", 0, 1)...))
	bed.Eventually(t, func() error { return bed.Equal("behind west's address", itsPods(westAddr), "10.1.0.2, 10.2.0.9") })
	east.Kubectl("annotate", "services", "--overwrite", "-l", marks.Weighted,
		marks.Retired+"="+time.Now().Add(-time.Hour).Format(time.RFC3339))
	bed.Eventually(t, func() error {
		return bed.Equal("what is left", east.Kubectl("get", "services,endpointslices", "-l", marks.Weighted, "-o", "name"), "")
	})
}

func TestWeightedAddressesUnderTheChartsPolicy(t *testing.T) {
	t.Parallel()
	o := newOperator(t, bed.ClusterOptions{ServiceRanges: "10.96.0.0/28"})
	server := o.deploy("clusterID=east", "allocate.mode=pool", "allocate.cidrs={243.0.0.0/24}", "allocate.route=true")
	weighted := func(service string, clusters int) {
		imp := bed.Import(service)
		weights := model.Weights{}
		for i := range clusters {
			weights[fmt.Sprint("c", i)] = 25 + 50*i
			o.PutSlices(bed.Slice(service, fmt.Sprint("c", i), 0, bed.Endpoints(fmt.Sprintf("10.%d.0.1", i+1), 0, 1)...))
		}
		imp.Annotations = map[string]string{marks.Weights: weights.String()}
		o.CreateImports(imp)
	}
	const want = "10.1.0.1: 25; 10.2.0.1: 75"
	itsPods := func(addr string) string { return behind(o.Cluster, addr) }
	weighted("web", 2)
	awaitSplit(t, server, "web", want, itsPods)
	bed.Must(
		t,
		bed.Equal("the Service that it shows", o.GetImport("web").Annotations[marks.GatewayService], marks.DerivedKey(bed.Key("web")).Name),
	)

	bed.Step(t, "weighted addresses are answered from saved state")
	link := o.NewLink()
	options := bed.Block(bed.Plugin("kubeconfig "+o.KubeconfigFor(bed.Login{Server: link.Addr}), "state "+t.TempDir()))
	reader := bed.StartCoreDNS(t, options)
	awaitSplit(t, reader, "web", want, itsPods)
	reader.Stop()
	link.Cut()
	awaitSplit(t, bed.StartCoreDNS(t, options), "web", want, itsPods)

	bed.Step(t, "with no address left, the answer is the plain one")
	weighted("crowd", model.MaxWeighted)
	o.AwaitEvent("crowd", "WeightsNotHonored")
	server.Await("crowd", o.AwaitIPs("crowd", 1))
	o.ExpectCLI(0, "explain crowd", "its answers ignore its weights")

	bed.Step(t, "uninstall leaves nothing")
	server.Stop()
	o.ExpectCLI(0, "uninstall --yes")
	bed.Must(t, bed.Equal("left", o.Kubectl("get", "services,endpointslices", "-l", marks.Ours, "-o", "name"), ""))
	bed.Must(t, bed.Equal("annotations", fmt.Sprint(o.GetImport("web").Annotations), "map[clusterset.local/weights:c0=25,c1=75]"))
}

func TestAnImportsOwnAddressComesBeforeAWeightedOne(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	cluster.Serve("allocate service", "cluster_id east")
	for _, name := range []string{"retired", "weighted"} {
		imp := bed.Import(name)
		imp.Annotations = map[string]string{marks.Weights: "east=1"}
		cluster.CreateImports(imp)
	}
	awaitWeighted := func(want string) {
		t.Helper()
		bed.Within(t, 2*bed.Patience, func() error {
			var imports []string
			for _, name := range strings.Fields(cluster.Kubectl("get", "services", "-l", marks.Weighted, "-o", "name")) {
				imports = append(imports, strings.Split(name, "-")[1])
			}
			return bed.Equal("the imports with a weighted Service", strings.Join(imports, " "), want)
		})
	}
	awaitWeighted("retired weighted")
	cluster.Kubectl("annotate", "serviceimport", "retired", marks.Weights+"-")
	cluster.Apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: tight, namespace: default}, spec: {hard: {services: 5}}}")
	// The test's cluster has no quota controller that would count the Services.
	setUsed := func(used int) {
		status := fmt.Sprintf(`{"status":{"hard":{"services":"5"},"used":{"services":"%d"}}}`, used)
		cluster.Kubectl("patch", "resourcequota", "tight", "--subresource=status", "--type=merge", "-p", status)
	}
	setUsed(5)
	for _, step := range [][2]string{{"first", "weighted"}, {"second", ""}} {
		cluster.CreateImports(bed.Import(step[0]))
		awaitWeighted(step[1])
		setUsed(4)
		cluster.AwaitIPs(step[0], 1)
	}
}
