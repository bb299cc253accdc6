package wire

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clusterset/clusterset/internal/cli/corefile"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/replica"
	"github.com/clusterset/clusterset/internal/dns/config"
	"github.com/clusterset/clusterset/internal/kube"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

const (
	stock     = ".:53 {\n  kubernetes cluster.local\n  forward . 192.0.2.53\n  reload\n}\n"
	hiding    = ".:53 {\n  kubernetes cluster.local {\n labels " + corefile.Selector + "\n}\n  reload\n}\n"
	nodeCache = ".:53 {\n  bind 169.254.20.10\n  forward . 192.0.2.53\n  reload\n}\n"
	passingOn = ".:53 {\n  forward . __PILLAR__CLUSTER__DNS__\n  reload\n}\n"
)

func hop(t *testing.T, role install.Role, name, image, text string) *install.Install {
	t.Helper()
	file, err := corefile.Parse(name, text)
	if err != nil {
		t.Fatal(err)
	}
	in := &install.Install{Role: role, Key: install.CorefileKey, File: file, Loaded: file, Workloads: make([]install.Workload, 1)}
	in.ConfigMap = &corev1.ConfigMap{Data: map[string]string{install.CorefileKey: text}}
	in.ConfigMap.ObjectMeta = metav1.ObjectMeta{Namespace: "kube-system", Name: name, UID: "uid"}
	in.Workloads[0].Pod.Spec.Containers = []corev1.Container{{Image: image}}
	in.Settings, in.Err = file.Settings()
	return in
}

// client returns one for an address where nothing listens, since planning makes no request.
func client(t *testing.T) *kube.Client {
	t.Helper()
	client, err := kube.Dial(&rest.Config{Host: "127.0.0.1:1"}, "")
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestEachHopGetsTheRuleThatItNeeds(t *testing.T) {
	t.Parallel()
	const ours, theirs = "example.com/clusterset:1", "registry.k8s.io/coredns/coredns:v1.12.1"
	plugin := []string{"10.96.0.53"}
	clusterDNS := func(image, text string) *install.Install { return hop(t, install.ClusterDNS, "coredns", image, text) }
	cache := func(text string) *install.Install { return hop(t, install.NodeCache, "cache", theirs, text) }
	kubeDNS := hop(t, install.ClusterDNS, "kube-dns", theirs, "")
	kubeDNS.Stubs, kubeDNS.Key = kubeDNS.ConfigMap, ""
	for name, test := range map[string]struct {
		hops    install.All
		forward []string
		changed int
		pattern string
	}{
		"forwarding":              {install.All{clusterDNS(theirs, stock)}, plugin, 1, `coredns.*\+ +forward . 10.96.0.53`},
		"in place":                {install.All{clusterDNS(ours, stock)}, nil, 1, `\+ +clusterset\n`},
		"a stock image":           {install.All{clusterDNS(theirs, stock)}, nil, 0, "which lacks the plugin"},
		"an unknown image":        {install.All{clusterDNS("example.com/dns:1", stock)}, nil, 0, "pass --force"},
		"done by hand":            {install.All{clusterDNS(theirs, "clusterset.local {\nforward . 10.96.0.53\n}\n"+hiding)}, plugin, 0, "^$"},
		"by hand, no selector":    {install.All{clusterDNS(theirs, "clusterset.local {\nforward . 10.96.0.53\n}\n"+stock)}, plugin, 1, `\+ +labels endpoint`},
		"another's block":         {install.All{clusterDNS(theirs, "clusterset.local {\nforward . 10.96.9.9\n}\n"+stock)}, plugin, 0, "did not add"},
		"no reload":               {install.All{clusterDNS(theirs, strings.Replace(stock, "reload", "", 1))}, plugin, 1, "restart its pods"},
		"stub domains":            {install.All{kubeDNS}, plugin, 1, `\+\{"clusterset.local":\["10.96.0.53"\]\}`},
		"a cache":                 {install.All{clusterDNS(theirs, stock), cache(nodeCache)}, plugin, 2, `cache.*\+ +bind 169.254.20.10`},
		"a cache with a snippet":  {install.All{cache("(all) {\nbind 169.254.20.10\n}\n. {\nimport all\n}\n")}, plugin, 1, `\+ +bind 169.254.20.10`},
		"a cache for one zone":    {install.All{cache("cluster.local {\nbind 169.254.20.10\nforward . 10.96.0.10\n}\n")}, plugin, 1, `\+ +bind 169`},
		"a cache, in place":       {install.All{clusterDNS(ours, stock), cache(nodeCache)}, nil, 2, `cache.*\+ +forward . __PILLAR__CLUSTER`},
		"a cache that is in step": {install.All{clusterDNS(theirs, stock), cache(passingOn)}, plugin, 1, "coredns"},
	} {
		var got strings.Builder
		planner := Planner{Cluster: client(t), Warn: func(format string, args ...any) { fmt.Fprintf(&got, format, args...) }}
		wiring := corefile.Wiring{Zones: []string{config.DefaultZone}, Forward: test.forward}
		changes, changed, err := planner.Enable(test.hops, test.hops, wiring, false)
		for _, change := range changes {
			got.WriteString(change.Object + change.Diff)
		}
		if err != nil {
			got.WriteString(err.Error())
		}
		if len(changed) != test.changed || !regexp.MustCompile("(?s)"+test.pattern).MatchString(got.String()) {
			t.Errorf("%s: %d hops are changed, with:\n%s", name, len(changed), &got)
		}
	}
}

func TestWaitingEndsOnlyWhenEachPodAnswersOrSaysWhyNot(t *testing.T) {
	t.Parallel()
	both := replica.Replies{Answering: []string{"a", "b"}}
	one := replica.Replies{Answering: []string{"a"}, Failing: map[string]string{"b": "NXDOMAIN"}}
	none := replica.Replies{Failing: map[string]string{"a": "NXDOMAIN", "b": "NXDOMAIN"}}
	denied := replica.Replies{Answering: []string{"a"}, Unasked: map[string]string{"b": "forbidden"}}
	for name, test := range map[string]struct {
		corefile string
		// The first of the rounds is from before the change, and the last one repeats.
		rounds []replica.Replies
		took   time.Duration
		want   string
	}{
		"one after the other": {stock, []replica.Replies{none, none, one, one, both}, 3 * time.Second, "[] <nil>"},
		"one never does":      {stock, []replica.Replies{none, one}, time.Minute, "still not answered by pod b: NXDOMAIN"},
		"a broken try":        {stock, []replica.Replies{none, denied, one, both}, 2 * time.Second, "[] <nil>"},
		"a late broken try":   {stock, []replica.Replies{none, none, none, one, denied, both}, 4 * time.Second, "[] <nil>"},
		"no access":           {stock, []replica.Replies{none, denied}, 2 * time.Second, "cannot be asked: pod b: forbidden"},
		"no pods":             {stock, []replica.Replies{{Err: replica.ErrNoPods}}, 0, "none of its pods is running"},
		"no reload":           {".:53 {\n}", []replica.Replies{none}, 0, "no reload directive"},
		"an earlier rule":     {stock, []replica.Replies{both}, 0, "by the earlier rule too"},
	} {
		synctest.Test(t, func(t *testing.T) {
			hops := install.All{hop(t, install.ClusterDNS, "coredns", "", test.corefile)}
			calls := 0
			waiter := Waiter{Timeout: time.Minute, Progress: t.Logf, AskPods: func(_ context.Context, in *install.Install) replica.Replies {
				replies := test.rounds[min(calls, len(test.rounds)-1)]
				replies.Hop = in
				calls++
				return replies
			}}
			began := time.Now()
			waiter.NoteEarlierRules(t.Context(), hops)
			got := fmt.Sprint(waiter.Await(t.Context(), hops))
			if !strings.Contains(got, test.want) || time.Since(began) != test.took {
				t.Errorf("%s: after %s, got %s", name, time.Since(began), got)
			}
		})
	}
}

func TestTheSelectorIsLeftOutOnlyWhereThePlatformOwnsTheCorefile(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		imported        string
		onKubeadm, want bool
	}{
		"a file for users":    {"office.test {\n}\n", false, false},
		"the same on kubeadm": {"office.test {\n}\n", true, true},
		"a file of snippets":  {"(common) {\nerrors\n}\n", false, true},
	} {
		in := hop(t, install.ClusterDNS, "coredns", "", stock+"import extra/common\n")
		extra := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "extra", UID: "uid"}, Data: map[string]string{"common": test.imported}}
		in.Imports, in.OnKubeadm = []install.Import{{ConfigMap: extra, Keys: []string{"common"}, UsersKey: "common"}}, test.onKubeadm
		wiring := corefile.Wiring{Zones: []string{config.DefaultZone}, Forward: []string{"10.96.0.53"}}
		changes, _, err := Planner{Cluster: client(t), Warn: t.Logf}.Enable(install.All{in}, install.All{in}, wiring, false)
		if err != nil || strings.Contains(fmt.Sprint(changes), corefile.Selector) != test.want {
			t.Errorf("%s: got %v, %v", name, changes, err)
		}
	}
}
