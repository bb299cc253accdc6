package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"
)

func TestACredentialIsRenewedAndEachFaultIsNamed(t *testing.T) {
	t.Parallel()
	center, east := bed.StartCluster(t, bed.ClusterOptions{NoCRD: true}), bed.StartCluster(t, bed.ClusterOptions{})
	east.AddContext("center", center)
	east.ExpectCLI(0, "join --yes --cluster-id east --hub-context center")
	east.InstallChart("clusterID=east", "allocate.mode=hub", "allocate.cidrs={243.0.0.0/24}", "hub.secretName=hub",
		"controller.enabled=true", "controller.memberTimeout=8s")
	aged := east.AgeHubToken(center, time.Hour, 2*time.Hour)
	east.ExpectCLI(1, "diagnose", "is not being renewed")
	controller := east.RunChartController(east.MountHubSecret())
	awaitRenewal(t, east, aged)
	server := runRelease(t, east, east.MountHubSecret())
	east.Export(bed.Service("web"), "10.1.0.1")
	east.AwaitCondition("web", "Ready True")
	east.Kubectl("wait", "--for=create", "serviceimport/web")
	addr := east.AwaitIPs("web", 1)
	server.Await("web", addr)
	server.Watch(bed.Domain("web"), addr)
	rejoin := func() {
		t.Helper()
		east.ExpectCLI(0, "join --yes", "update Secret")
		east.MountHubSecret()
		controller.AwaitMetric(0, "hub_fault")
		server.AwaitMetric(0, "hub_fault")
	}
	expectFault := func(cause, message string) {
		t.Helper()
		controller.AwaitMetric(1, "hub_fault", `cause="`+cause+`"`)
		controller.AwaitOutput(message)
		server.AwaitMetric(1, "hub_fault", `cause="`+cause+`"`)
		server.AwaitOutput(message)
		east.ExpectCLI(1, "diagnose", message+".*\n.*run `kubectl clusterset join` again")
	}

	east.AgeHubToken(center, 2*time.Hour, time.Hour)
	east.MountHubSecret()
	controller.AwaitMetric(0, "hub_credential_remaining_ratio")
	expectFault("expired", "credential for the hub has expired")
	rejoin()

	center.Kubectl("delete", "serviceaccount", "-n", bed.ChartNamespace, "-l", marks.Joined+"=east")
	expectFault("revoked", "credential for the hub was revoked")
	rejoin()
}

func TestACredentialForAnotherServerIsFollowedAndNeverSentToTheOldOne(t *testing.T) {
	t.Parallel()
	east, next := bed.StartCluster(t, bed.ClusterOptions{}), bed.StartCluster(t, bed.ClusterOptions{NoCRD: true})
	next.InstallHub("east")
	token := strings.TrimSpace(next.Kubectl("create", "token", "-n", bed.ChartNamespace, "clusterset-hub-east"))
	var leaked atomic.Bool
	old := east.Intercept(func(w http.ResponseWriter, r *http.Request, passOn http.Handler) {
		if strings.Contains(r.Header.Get("Authorization"), token) {
			leaked.Store(true)
		}
		passOn.ServeHTTP(w, r)
	})

	// A kubelet replaces all of a Secret's files at once, by moving a link.
	mount := filepath.Join(t.TempDir(), "data")
	replaceSecret := func(hub *bed.Cluster, login bed.Login, token string) {
		login.TokenFile = filepath.Join(mount, "token")
		dir := filepath.Dir(hub.KubeconfigFor(login))
		bed.WriteFile(t, filepath.Join(dir, "token"), token)
		bed.Must(t, os.Symlink(dir, mount+".next"))
		bed.Must(t, os.Rename(mount+".next", mount))
	}
	replaceSecret(east, bed.Login{Server: old}, bed.Admin)
	kubeconfig := filepath.Join(mount, "kubeconfig")
	server := east.Serve("cluster_id east", "allocate 243.0.0.0/24", "hub "+kubeconfig)
	east.StartController("--cluster-id", "east", "--hub-kubeconfig", kubeconfig)
	east.Export(bed.Service("web"), "10.1.0.1")
	east.Kubectl("wait", "--for=create", "serviceimport/web")
	addr := east.AwaitIPs("web", 1)
	server.Await("web", addr)
	server.Watch(bed.Domain("web"), addr)

	replaceSecret(next, bed.Login{Namespace: bed.ChartNamespace}, token)
	for _, name := range []string{hub.ExportName("east", bed.Key("web")), hub.RecordName(bed.Key("web"))} {
		next.Kubectl("wait", "--for=create", "-n", bed.ChartNamespace, "configmap/"+name)
	}
	next.AwaitClaim(addr, "default/web held")
	bed.Must(t, bed.Equal("the old server has seen the new token", leaked.Load(), false))
}
