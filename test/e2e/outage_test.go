package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/clusterset/clusterset/test/bed"

	"github.com/miekg/dns"
)

var readResources = []string{"serviceimports.multicluster.x-k8s.io", "endpointslices.discovery.k8s.io"}

func awaitReady(t *testing.T, server *bed.CoreDNS) {
	t.Helper()
	bed.Eventually(t, func() error { return bed.Equal("ready", server.Ready(), true) })
}

func TestCRDAndAccessArriveLate(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{NoCRD: true})
	noCRD := bed.StartCoreDNS(
		t,
		kubeadmCorefile(t, cluster.Kubeconfig, bed.Plugin("kubeconfig "+cluster.Kubeconfig, "startup_timeout 1h", "fallthrough")),
	)
	denied := bed.StartCoreDNS(t, bed.Block(bed.Plugin("kubeconfig "+cluster.KubeconfigFor(bed.Login{Token: bed.User}))))
	awaitReady(t, noCRD)
	awaitReady(t, denied)
	bed.Must(t, bed.Equal("why", noCRD.Why("web"), "14 not synced: ServiceImport CRD missing"))
	bed.Must(t, bed.Equal("why", denied.Why("web"), "14 not synced: access denied"))
	bed.Must(t, noCRD.Check(dns.TypeA, "absent.default.svc.cluster.local.", "NXDOMAIN"))
	bed.Must(t, noCRD.Check(dns.TypePTR, "1.0.96.10.in-addr.arpa.", "kubernetes.default.svc.cluster.local."))
	bed.Consistently(t, 3*time.Second, func() error { return noCRD.Check(dns.TypeA, bed.Domain("web"), "SERVFAIL") })
	denied.Watch(bed.Domain("web"), "SERVFAIL", "243.0.0.1")

	cluster.InstallCRD()
	cluster.CreateImports(bed.Import("web", "243.0.0.1"))
	noCRD.Await("web", "243.0.0.1")
	cluster.Grant("read", "list, watch", readResources...)
	denied.Await("web", "243.0.0.1")
	bed.Must(t, bed.Equal("lines on the CRD", strings.Count(noCRD.Output(), "CRD is missing: install it"), 1))
	bed.Must(t, bed.Equal("lines on access", strings.Count(denied.Output(), "grant list and watch"), 1))

	cluster.Kubectl("delete", "clusterrolebinding", "read")
	denied.AwaitMetric(0, "source_up")
	denied.AwaitOutput("answers may be stale")
	bed.Must(t, denied.Check(dns.TypeA, bed.Domain("web"), "243.0.0.1"))
}

func TestServedVersionIsWithdrawn(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	cluster.CreateImports(bed.Import("stays", "192.0.2.1"))
	server := cluster.Serve("allocate 243.0.0.0/24")
	server.Await("stays", "192.0.2.1")
	server.Watch(bed.Domain("stays"), "192.0.2.1")
	for i, withdrawn := range []string{"v1beta1", "v1alpha1"} {
		versions := strings.Fields(cluster.Kubectl("get", "crd", readResources[0], "-o", "jsonpath={.spec.versions[*].name}"))
		cluster.Kubectl("patch", "crd", readResources[0], "--type=json", "-p", fmt.Sprintf(
			`[{"op":"replace","path":"/spec/versions/0/served","value":%t},{"op":"replace","path":"/spec/versions/1/served","value":%t}]`,
			versions[0] != withdrawn,
			versions[1] != withdrawn,
		))
		bed.Eventually(t, func() error {
			return bed.Equal(
				"served",
				cluster.Discovery().RESTClient().Get().AbsPath(
					"/apis/multicluster.x-k8s.io",
					withdrawn,
					"serviceimports",
				).Do(
					t.Context(),
				).Error() == nil,
				false,
			)
		})
		name := fmt.Sprint("after-", i)
		cluster.CreateImports(bed.Import(name))
		server.Await(name, cluster.AwaitIPs(name, 1))
		cluster.DeleteImport(name)
		server.Await(name, "NXDOMAIN")
	}
}

func TestOutagesLoseNoAnswerAndMissNoDelete(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	cluster.CreateImports(bed.Import("stays", "243.0.0.1"))
	var stuck, expired, rotated atomic.Bool
	var refusals atomic.Int32
	beforeExpiry, endWatches := context.WithCancel(t.Context())
	defer endWatches()
	gateway := cluster.Intercept(func(w http.ResponseWriter, r *http.Request, passOn http.Handler) {
		switch {
		// This is how a gateway behaves that answers pings for a server that hangs.
		case stuck.Load():
			<-r.Context().Done()
			return
		case rotated.Load() && r.Header.Get("Authorization") == "Bearer "+bed.Admin:
			r.Header.Set("Authorization", "Bearer revoked")
		case expired.Load() && r.URL.Query().Get("resourceVersion") != "":
			query := r.URL.Query()
			query.Set("resourceVersion", "1")
			r.URL.RawQuery = query.Encode()
			refusals.Add(1)
		}
		if beforeExpiry.Err() == nil {
			ctx, end := context.WithCancel(r.Context())
			defer context.AfterFunc(beforeExpiry, end)()
			r = r.WithContext(ctx)
		}
		passOn.ServeHTTP(w, r)
	})
	cluster.Grant("read", "list, watch", readResources...)
	token := bed.WriteFile(t, filepath.Join(t.TempDir(), "token"), bed.Admin)
	link := cluster.NewLink()
	viaLink := bed.StartCoreDNS(t, bed.Block(bed.Plugin("kubeconfig "+cluster.KubeconfigFor(bed.Login{Server: link.Addr}))))
	viaGateway := bed.StartCoreDNS(t, bed.Block(bed.Plugin("kubeconfig "+cluster.KubeconfigFor(bed.Login{Server: gateway, TokenFile: token}))))
	for _, server := range []*bed.CoreDNS{viaLink, viaGateway} {
		server.Await("stays", "243.0.0.1")
		awaitReady(t, server)
		server.Watch(bed.Domain("stays"), "243.0.0.1")
	}

	for _, fault := range []struct {
		name       string
		server     *bed.CoreDNS
		begin, end func()
	}{
		{"a cut connection", viaLink, link.Cut, link.Mend},
		{"a silent network", viaLink, link.Hang, link.Mend},
		{"a hung gateway", viaGateway, func() { stuck.Store(true) }, func() { stuck.Store(false) }},
		{"rotated credentials", viaGateway, func() { rotated.Store(true) }, func() { bed.WriteFile(t, token, bed.User) }},
	} {
		bed.Step(t, "An import is deleted during "+fault.name)
		cluster.CreateImports(bed.Import("doomed", "243.0.0.2"))
		fault.server.Await("doomed", "243.0.0.2")
		warnings := strings.Count(fault.server.Output(), "answers may be stale")
		fault.begin()
		fault.server.AwaitMetric(0, "source_up")
		if fault.server.Metric("data_age_seconds") <= 0 || !fault.server.Ready() ||
			strings.Count(fault.server.Output(), "answers may be stale") == warnings {
			t.Errorf("during %s: the staleness does not show, or the pod is unready", fault.name)
		}
		cluster.DeleteImport("doomed")
		fault.end()
		fault.server.Await("doomed", "NXDOMAIN")
		fault.server.AwaitMetric(1, "source_up")
	}

	bed.Step(t, "The watches' resourceVersions expire")
	expired.Store(true)
	endWatches()
	bed.Eventually(t, func() error { return bed.Equal("watches have been refused as too old", refusals.Load() >= 2, true) })
	cluster.CreateImports(bed.Import("doomed", "243.0.0.2"))
	expired.Store(false)
	viaGateway.Await("doomed", "243.0.0.2")

	bed.Step(t, "The API server is paused")
	cluster.Server.Signal(syscall.SIGSTOP)
	viaLink.AwaitMetric(0, "source_up")
	cluster.Server.Signal(syscall.SIGCONT)
	cluster.DeleteImport("doomed")
	viaLink.Await("doomed", "NXDOMAIN")

	bed.Step(t, "The API server restarts")
	cluster.Server.Kill()
	viaLink.AwaitMetric(0, "source_up")
	cluster.Start()
	cluster.CreateImports(bed.Import("doomed", "243.0.0.3"))
	viaLink.Await("doomed", "243.0.0.3")
}

func TestRestartDuringAnOutage(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	cluster.CreateImports(bed.Import("web", "243.0.0.1"), bed.Import("doomed", "243.0.0.2"), bed.Headless("db"))
	cluster.PutSlices(bed.Slice("db", "east", 0, bed.Endpoints("10.1.0.1", 0, 2)...))
	link, state := cluster.NewLink(), t.TempDir()
	kubeconfig, file := "kubeconfig "+cluster.KubeconfigFor(bed.Login{Server: link.Addr}), filepath.Join(state, "snapshot.jsonl")
	corefile := bed.Block(bed.Plugin(kubeconfig, "state "+state))
	awaitSaved := func(text string) (content []byte) {
		bed.Eventually(t, func() error {
			content, _ = os.ReadFile(file)
			return bed.Equal("saved "+text, strings.Contains(string(content), text), true)
		})
		return content
	}
	server := bed.StartCoreDNS(t, corefile)
	saved := awaitSaved("243.0.0.2")
	server.Kill()
	link.Cut()
	cluster.DeleteImport("doomed")

	bed.Step(t, "Nothing saved")
	alone := bed.StartCoreDNS(t, bed.Block(bed.Plugin(kubeconfig, "startup_timeout 0s")))
	beside := bed.StartCoreDNS(t, bed.Block(bed.Plugin(kubeconfig, "startup_timeout 1s"))+
		fmt.Sprintf("cluster.local:{dns} {\nbind 127.0.0.1\nkubernetes {\nkubeconfig %s\n}\n}\n", cluster.Kubeconfig))
	awaitReady(t, beside)
	bed.Must(t, bed.Equal("ready, alone and unsynced", alone.Ready(), false))
	bed.Must(t, alone.Check(dns.TypeA, bed.Domain("absent"), "SERVFAIL"))
	bed.Must(t, bed.Equal("why", alone.Why("web"), "14 not synced"))

	bed.Step(t, "Saved state")
	server = bed.StartCoreDNS(t, corefile)
	bed.Must(t, server.Check(dns.TypeA, bed.Domain("db"), "10.1.0.1, 10.1.0.2"))
	bed.Must(t, server.Check(dns.TypeA, bed.Domain("absent"), "SERVFAIL"))
	bed.Must(t, bed.Equal("why", server.Why("web"), "3 served from saved state"))
	awaitReady(t, server)
	server.Watch(bed.Domain("web"), "243.0.0.1")
	link.Mend()
	server.Await("doomed", "NXDOMAIN")
	bed.Must(t, bed.Equal("why, once live", server.Why("web"), ""))
	awaitReady(t, alone)
	cluster.CreateImports(bed.Import("later", "243.0.0.3"))
	awaitSaved("243.0.0.3")

	bed.Step(t, "A damaged file, another cluster's, and a folder that cannot be written")
	damaged, foreign := t.TempDir(), t.TempDir()
	bed.WriteFile(t, filepath.Join(damaged, "snapshot.jsonl"), string(saved[:len(saved)/2]))
	bed.WriteFile(t, filepath.Join(foreign, "snapshot.jsonl"), string(saved))
	for _, options := range [][]string{
		{kubeconfig, "state " + damaged},
		{"kubeconfig " + cluster.Kubeconfig, "state " + foreign},
		{kubeconfig, "state " + filepath.Join(file, "below-a-file")},
	} {
		server := bed.StartCoreDNS(t, bed.Block(bed.Plugin(append(options, "cluster_id east")...)))
		server.Watch(bed.Domain("doomed"), "SERVFAIL", "NXDOMAIN")
		server.Await("later", "243.0.0.3")
		server.AwaitOutput("[WARNING]")
		defer func() {
			bed.Must(t, bed.Equal("warnings with "+options[1], strings.Count(server.Output(), "[WARNING]"), 1))
		}()
	}
	// The plugin tries to save again within this time.
	time.Sleep(6 * time.Second)
}
