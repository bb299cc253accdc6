package install

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/cli/corefile"
	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

const (
	zone       = "clusterset.local."
	stockImg   = "registry.k8s.io/coredns/coredns:v1.12.1"
	stockDNS   = ".:53 {\n kubernetes cluster.local in-addr.arpa\n forward . 192.0.2.53\n cache 30\n}\n"
	inPlaceDNS = ".:53 {\n clusterset\n kubernetes cluster.local\n}\n"
	chartDNS   = ".:5353 {\n clusterset\n}\n"
)

// loaded returns an install as FindInstalls would, with one workload for each image.
func loaded(t *testing.T, role Role, text string, images ...string) *Install {
	t.Helper()
	file, err := corefile.Parse("Corefile", text)
	if err != nil {
		t.Fatal(err)
	}
	in := &Install{Role: role, ConfigMap: configMapOf("coredns", CorefileKey, text), Key: CorefileKey, File: file, Loaded: file}
	if in.Settings, err = file.Settings(); err != nil {
		t.Fatal(err)
	}
	for _, image := range images {
		in.Workloads = append(in.Workloads, workloadOf(t, fmt.Sprintf("{containers: [{image: %q}]}", image)))
	}
	return in
}

// configMapOf takes keys and their texts in turn.
func configMapOf(name string, data ...string) *corev1.ConfigMap {
	configMap := missingConfigMap(model.Key{Namespace: metav1.NamespaceSystem, Name: name})
	configMap.Data = map[string]string{}
	for i := 0; i < len(data); i += 2 {
		configMap.Data[data[i]] = data[i+1]
	}
	return configMap
}

func workloadOf(t *testing.T, podSpec string) (w Workload) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(podSpec), &w.Pod.Spec); err != nil {
		t.Fatal(err)
	}
	return w
}

func TestTheBlockThatAllocatesSpeaksForTheCluster(t *testing.T) {
	t.Parallel()
	reading := loaded(t, Chart, ". {\n clusterset {\n ttl 1\n }\n}")
	allocating := loaded(
		t,
		ClusterDNS,
		"a.test {\n clusterset a.test {\n ttl 2\n }\n}\nb.test {\n clusterset b.test {\n ttl 3\n allocate service\n }\n}",
	)
	stock := loaded(t, ClusterDNS, stockDNS)
	for want, all := range map[uint32]All{1: {reading, stock}, 3: {reading, allocating}, 5: {stock}} {
		if got := all.Settings().TTL; got != want {
			t.Errorf("got the block with the TTL %d, want %d", got, want)
		}
	}
}

func TestAZoneMayNotTakeTheClustersDomain(t *testing.T) {
	t.Parallel()
	custom := All{loaded(t, ClusterDNS, ". {\n kubernetes k8s.example in-addr.arpa\n}")}
	kubeDNS := All{{Role: ClusterDNS, Workloads: []Workload{workloadOf(t, "{containers: [{args: [--domain=Corp.Example]}]}")}}}
	for _, test := range []struct {
		all        All
		zone, want string
	}{
		{nil, "local.", "cluster.local."},
		{nil, "svc.cluster.local.", "cluster.local."},
		{nil, zone, ""},
		{custom, "cluster.local.", ""},
		{custom, "example.", "k8s.example."},
		{custom, "0.243.in-addr.arpa.", ""},
		{kubeDNS, "mcs.corp.example.", "corp.example."},
	} {
		if got := test.all.DomainTakenBy(test.zone); got != test.want {
			t.Errorf("%s among %v: got %q, want %q", test.zone, test.all.Domains(), got, test.want)
		}
	}
}

func TestWhereTheShortcutCanGo(t *testing.T) {
	t.Parallel()
	const old, untagged, ours = "coredns/coredns:1.9.3", "registry.example:5000/coredns@sha256:0123", "example.com/clusterset:0.2.0"
	chart := loaded(t, Chart, chartDNS, ours)
	stock := func(images ...string) *Install { return loaded(t, ClusterDNS, stockDNS, images...) }
	cache := func(option string) *Install {
		return loaded(t, NodeCache, "cluster.local {\n cache {\n"+option+"\n}\n forward . 10.96.0.10\n}")
	}
	kubeDNS, openShift := stock(stockImg), stock(stockImg)
	kubeDNS.Key = ""
	openShift.ConfigMap.Namespace = openShiftNamespace
	for name, test := range map[string]struct {
		all      All
		want     string
		mayForce bool
	}{
		"stock CoreDNS":             {all: All{chart, stock(stockImg)}, want: "<nil>"},
		"our image that forwards":   {all: All{chart, stock(ours)}, want: "<nil>"},
		"in place, in any build":    {all: All{loaded(t, ClusterDNS, inPlaceDNS, untagged)}, want: "<nil>"},
		"in place, in its own zone": {all: All{loaded(t, ClusterDNS, "cluster.local {\n kubernetes\n}\n"+zone+" {\n clusterset\n}")}, want: "server block"},
		"CoreDNS without views":     {all: All{chart, stock(old)}, want: "CoreDNS 1.10 or later"},
		"no tag":                    {all: All{chart, stock(untagged)}, want: "not known", mayForce: true},
		"no workload":               {all: All{chart, stock()}, want: "found no image", mayForce: true},
		"no tag, and an old image":  {all: All{chart, stock(untagged, old, untagged)}, want: old},
		"no tag, and kube-dns":      {all: All{chart, stock(untagged), kubeDNS}, want: "kube-dns"},
		"OpenShift":                 {all: All{chart, openShift}, want: "OpenShift"},
		"locality":                  {all: All{loaded(t, Chart, ". {\n clusterset {\n locality\n }\n}"), stock(stockImg)}, want: "locality"},
		"a cache that keeps TTLs":   {all: All{chart, stock(stockImg), cache("success 9984 30")}, want: "<nil>"},
		"a cache with serve_stale":  {all: All{chart, stock(stockImg), cache("serve_stale")}, want: "serve_stale"},
		"a cache with a minimum":    {all: All{chart, stock(stockImg), cache("success 9984 30 10")}, want: "minimum TTL of 10 s"},
	} {
		err := test.all.CheckShortcut([]string{zone}, test.all.Chart() != nil)
		if !strings.Contains(fmt.Sprint(err), test.want) || errors.Is(err, ErrUnknownRelease) != test.mayForce {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestACacheOnTheNodeIsKnownByWhatItForwards(t *testing.T) {
	t.Parallel()
	clusterDNS := loaded(t, ClusterDNS, stockDNS)
	clusterDNS.Addrs = []string{"10.96.0.10"}
	for text, want := range map[string]bool{
		"cluster.local {\n forward . __PILLAR__CLUSTER__DNS__\n}":  true,
		". {\n forward . 10.96.0.10:53\n}":                         true,
		"cluster.local {\n forward . 10.96.7.7\n}":                 true,
		"office.test {\n forward . 192.0.2.53\n}":                  false,
		"cluster.local {\n whoami\n}":                              false,
		". {\n kubernetes cluster.local\n forward . 10.96.0.10\n}": false,
	} {
		if got := (All{clusterDNS}).isCachedBy(loaded(t, NodeCache, text)); got != want {
			t.Errorf("%q: got %t", text, got)
		}
	}
}

func TestOnlyARuleThatLeadsElsewhereDivertsAName(t *testing.T) {
	t.Parallel()
	const name, forwarding = "pay.shop.svc." + zone, zone + " {\n forward . 10.96.0.53\n}\n"
	for text, isDiverted := range map[string]bool{
		forwarding: false,
		forwarding + name + " {\n forward . 192.0.2.9\n}\n":                                          true,
		forwarding + name + " {\n forward . 10.96.0.53\n}\n":                                         false,
		forwarding + name + ":5353 {\n forward . 192.0.2.9\n}\n":                                     false,
		zone + " {\n hosts {\n 192.0.2.9 " + name + "\n fallthrough\n }\n forward . 10.96.0.53\n}\n": true,
	} {
		in := loaded(t, ClusterDNS, text+stockDNS)
		got := All{in}.Diverted(in, []string{zone}, []string{"10.96.0.53"})
		if (fmt.Sprint(got) == "["+name+"]") != isDiverted || (!isDiverted && len(got) > 0) {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func TestAReverseZoneWithTheClustersAddressesIsShared(t *testing.T) {
	t.Parallel()
	addrs, ranges := []string{"None", "10.96.0.10", "fd00:10::1"}, []string{"10.244.4.0/23", "not a range"}
	for reverse, want := range map[string]bool{
		zone:                     false,
		"in-addr.arpa.":          true,
		"96.10.in-addr.arpa.":    true,
		"244.10.in-addr.arpa.":   true,
		"5.244.10.in-addr.arpa.": true,
		"6.244.10.in-addr.arpa.": false,
		"0.243.in-addr.arpa.":    false,
		"0.0.d.f.ip6.arpa.":      true,
		"1.0.d.f.ip6.arpa.":      false,
	} {
		if got := zonesHolding([]string{reverse}, addrs, ranges); (len(got) == 1) != want {
			t.Errorf("%s: got %v", reverse, got)
		}
	}
}

func TestOpenShiftsPatchKeepsOtherServers(t *testing.T) {
	t.Parallel()
	wiring := corefile.Wiring{Zones: []string{zone}, Forward: []string{"10.96.0.53"}}
	for text, want := range map[string]string{stockDNS: "--type=merge", "office.test {\n forward . 192.0.2.53\n}\n" + stockDNS: "--type=json"} {
		got := loaded(t, ClusterDNS, text).OpenShiftPatch(wiring)
		if !strings.Contains(got, want) || !strings.Contains(got, `"zones":["clusterset.local"],"forwardPlugin":{"upstreams":["10.96.0.53"]}`) {
			t.Errorf("want %s, got %s", want, got)
		}
	}
}

func TestAQuoteInACorefileStaysInsideTheCommandForEKS(t *testing.T) {
	t.Parallel()
	in := loaded(t, ClusterDNS, stockDNS)
	if got := in.Revert(stockDNS, corefile.Wiring{}); got != "" {
		t.Errorf("with no platform, got %s", got)
	}
	in.ConfigMap.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "eks"}}
	_, values, _ := strings.Cut(in.Revert("# it's ours", corefile.Wiring{}), "--configuration-values ")
	if want := `'{"corefile":"# it\u0027s ours"}'`; values != want {
		t.Errorf("got %s, want %s", values, want)
	}
}
