package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/cli/account"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// storeCredential overwrites the Secret that a credential names.
func storeCredential(t *testing.T, cluster *bed.Cluster, stored credential.Credential) {
	t.Helper()
	secret, err := cluster.CoreV1().Secrets(stored.Secret.Namespace).Get(t.Context(), stored.Secret.Name, metav1.GetOptions{})
	bed.Must(t, err)
	bed.Must(t, stored.Store(t.Context(), cluster.Client, secret))
}

// keepTokenInPlace leaves a member as the `join` of 0.2.0 did: its token is in the Secret that its pods mount, and it has no other.
func keepTokenInPlace(t *testing.T, cluster *bed.Cluster) {
	t.Helper()
	inPlace := cluster.OwnCredential()
	inPlace.Secret.Name, inPlace.From = bed.HubSecret, ""
	storeCredential(t, cluster, inPlace)
	cluster.Kubectl("delete", "secret", "-n", bed.ChartNamespace, marks.OwnCredential)
}

// ageOwnToken gives the member's own Secret a token that has used half of its life, and returns that token.
func ageOwnToken(t *testing.T, cluster, hub *bed.Cluster) string {
	t.Helper()
	invitation, own := cluster.HubCredential(), cluster.OwnCredential()
	own.Token = cluster.AgeHubToken(hub, time.Hour, 2*time.Hour)
	storeCredential(t, cluster, invitation)
	storeCredential(t, cluster, own)
	return own.Token
}

func awaitRenewal(t *testing.T, read func() credential.Credential, old string) {
	t.Helper()
	bed.Eventually(t, func() error { return bed.Equal("the token is the old one", read().Token == old, false) })
	bed.Must(t, bed.Equal("the new token's life", credential.ClaimsOf(read().Token).Life(), account.LongestLife))
}

func TestACredentialIsRenewedAndEachFaultIsNamed(t *testing.T) {
	t.Parallel()
	east := bed.StartCluster(t, bed.ClusterOptions{})
	// The cluster is its own hub.
	center := east

	bed.Step(t, "A Secret from the `join` of 0.2.0 is left alone, and renewed in place")
	east.ExpectCLI(0, "join --yes --cluster-id east")
	keepTokenInPlace(t, east)
	east.InstallChart("clusterID=east", "allocate.mode=hub", "allocate.cidrs={243.0.0.0/24}", "hub.secretName=hub",
		"controller.enabled=true", "controller.memberTimeout=8s")
	east.ExpectCLI(0, "join", "Nothing to change")
	aged := east.AgeHubToken(center, time.Hour, 2*time.Hour)
	east.ExpectCLI(1, "diagnose", "is not being renewed")
	controller := east.RunChartController(east.MountHubSecret())
	awaitRenewal(t, east.HubCredential, aged)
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

	bed.Step(t, "The token expires, and `join` replaces it with a traded one")
	east.AgeHubToken(center, 2*time.Hour, time.Hour)
	east.MountHubSecret()
	controller.AwaitMetric(0, "hub_credential_remaining_ratio")
	expectFault("expired", "credential for the hub has expired")
	rejoin()

	bed.Step(t, "The account is deleted, and `join` makes another")
	center.Kubectl("delete", "serviceaccount", "-n", bed.ChartNamespace, "-l", marks.Joined+"=east")
	expectFault("revoked", "credential for the hub was revoked")
	rejoin()

	bed.Step(t, "The traded token is renewed too")
	controller.Stop()
	aged = ageOwnToken(t, east, center)
	east.RunChartController(east.MountHubSecret())
	awaitRenewal(t, east.OwnCredential, aged)
}

func TestACredentialForAnotherServerIsFollowedAndNeverSentToTheOldOne(t *testing.T) {
	t.Parallel()
	east, next := bed.StartCluster(t, bed.ClusterOptions{}), bed.StartCluster(t, bed.ClusterOptions{NoCRD: true})
	next.InstallHub("east")
	token := strings.TrimSpace(next.Kubectl("create", "token", "-n", bed.ChartNamespace, "clusterset-member-east"))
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
