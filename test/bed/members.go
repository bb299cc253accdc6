package bed

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub/clusterstate"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/keyutil"
)

// HubSecret is the name of the Secret that `join` makes.
const HubSecret = "hub"

// CLICommand returns a `kubectl clusterset` command that acts as Admin.
func (c *Cluster) CLICommand(args ...string) *exec.Cmd {
	c.t.Helper()
	command := exec.Command(Tool(c.t, "kubectl"), append([]string{"clusterset"}, args...)...)
	plugins := filepath.Dir(Build(c.t, "plugin/kubectl-clusterset", true))
	command.Env = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig, "PATH="+plugins, "GORACE=atexit_sleep_ms=0")
	return command
}

// ExpectCLI runs a command line, split at spaces, and checks its exit code and that its output matches each pattern.
func (c *Cluster) ExpectCLI(code int, line string, patterns ...string) string {
	c.t.Helper()
	command := c.CLICommand(strings.Fields(line)...)
	output, _ := command.CombinedOutput()
	got := command.ProcessState.ExitCode()
	if got != code {
		c.t.Fatalf("%s: exit code %d, want %d:\n%s", line, got, code, output)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).Match(output) {
			c.t.Errorf("%s: the output lacks %q:\n%s", line, pattern, output)
		}
	}
	return string(output)
}

// Gathered runs `gather`, which must leave nothing out. It returns the text of these files of the archive, or of all if none is named.
func (c *Cluster) Gathered(files ...string) string {
	c.t.Helper()
	archive := filepath.Join(c.t.TempDir(), "all.tar.gz")
	c.ExpectCLI(0, "gather -f "+archive, "^Wrote ")
	return Run(c.t, exec.Command("tar", append([]string{"-xzOf", archive}, files...)...))
}

// Document runs a command line that must succeed, and returns its standard output and its standard error apart.
func (c *Cluster) Document(line string) (document, remarks string) {
	c.t.Helper()
	command := c.CLICommand(strings.Fields(line)...)
	var stderr strings.Builder
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		c.t.Fatalf("%s: %v:\n%s", line, err, &stderr)
	}
	return string(stdout), stderr.String()
}

// AwaitReportedFault waits until the commands would read this fault, or for "" none, from the cluster state.
func (c *Cluster) AwaitReportedFault(fault credential.Fault) {
	c.t.Helper()
	Eventually(c.t, func() error { return Equal("the reported fault", c.controllerReport().Fault, fault) })
}

// AwaitReportedSilent waits until the commands would read from the cluster state that a member is silent.
func (c *Cluster) AwaitReportedSilent(member string) {
	c.t.Helper()
	Eventually(c.t, func() error { return Equal("reported silent", c.controllerReport().Members[member].Silent, true) })
}

// AwaitReportedReach waits until the commands would read from the cluster state what its probes have found of a member.
func (c *Cluster) AwaitReportedReach(member string, reach model.Reachability) {
	c.t.Helper()
	Eventually(c.t, func() error { return Equal("the reported reach", c.controllerReport().Probes[member].Reach, reach) })
}

// controllerReport returns the cluster state, which changes up to a second after the controller's metrics and answers.
func (c *Cluster) controllerReport() clusterstate.State {
	c.t.Helper()
	controller, err := survey.ReadController(c.t.Context(), install.Target{Cluster: c.Client})
	Must(c.t, err)
	return controller.Seen
}

// AddContext gives Admin's kubeconfig a context for another cluster.
func (c *Cluster) AddContext(name string, other *Cluster) {
	c.t.Helper()
	own, err := clientcmd.LoadFromFile(c.Kubeconfig)
	Must(c.t, err)
	theirs, err := clientcmd.LoadFromFile(other.Kubeconfig)
	Must(c.t, err)
	own.Clusters[name] = theirs.Clusters[theirs.CurrentContext]
	own.Contexts[name] = own.Contexts[own.CurrentContext].DeepCopy()
	own.Contexts[name].Cluster = name
	text, err := clientcmd.Write(*own)
	Must(c.t, err)
	WriteFile(c.t, c.Kubeconfig, string(text))
}

// HubCredential reads the Secret from `join` or `invite`.
func (c *Cluster) HubCredential() credential.Credential {
	c.t.Helper()
	return c.credentialIn(HubSecret)
}

// OwnCredential reads the Secret that a member keeps for itself, once there is one.
func (c *Cluster) OwnCredential() credential.Credential {
	c.t.Helper()
	c.Kubectl("wait", "--for=create", "-n", ChartNamespace, "secret/"+marks.OwnCredential)
	return c.credentialIn(marks.OwnCredential)
}

func (c *Cluster) credentialIn(name string) credential.Credential {
	c.t.Helper()
	secret, err := c.CoreV1().Secrets(ChartNamespace).Get(c.t.Context(), name, metav1.GetOptions{})
	Must(c.t, err)
	stored, err := credential.FromSecret(secret, "")
	Must(c.t, err)
	return stored
}

// MountHubSecret does what a kubelet would: it writes the Secret's kubeconfig to a file, always the same one.
func (c *Cluster) MountHubSecret() string {
	c.t.Helper()
	secret, err := c.CoreV1().Secrets(ChartNamespace).Get(c.t.Context(), HubSecret, metav1.GetOptions{})
	Must(c.t, err)
	return WriteFile(c.t, filepath.Join(c.dir, "hub.kubeconfig"), string(secret.Data[credential.SecretKey]))
}

// MountProjected does the same for a federated member's ConfigMap, with a token that is bound to a pod of an account.
func (c *Cluster) MountProjected(account, audience string) string {
	c.t.Helper()
	c.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: %s},
		spec: {serviceAccountName: %[1]s, containers: [{name: main, image: none}]}}`, account, ChartNamespace))
	dir := filepath.Join(c.dir, account)
	Must(c.t, os.MkdirAll(dir, 0o700))
	token := c.Kubectl(
		"create",
		"token",
		account,
		"-n",
		ChartNamespace,
		"--audience",
		audience,
		"--bound-object-kind=Pod",
		"--bound-object-name",
		account,
	)
	WriteFile(c.t, filepath.Join(dir, "token"), token)
	kubeconfig := c.Kubectl("get", "configmap", "clusterset-hub", "-n", ChartNamespace, "-o", "jsonpath={.data.kubeconfig}")
	return WriteFile(c.t, filepath.Join(dir, "kubeconfig"), kubeconfig)
}

// AgeHubToken replaces the Secret's token with one that the hub might have issued some time ago.
func (c *Cluster) AgeHubToken(hub *Cluster, age, life time.Duration) (token string) {
	c.t.Helper()
	stored := c.HubCredential()
	claims := credential.ClaimsOf(stored.Token)
	issued := time.Now().Add(-age)
	stored.Token = hub.sign(fmt.Sprintf(`{"iss":%[1]q,"aud":[%[1]q],"iat":%d,"exp":%d,"sub":"system:serviceaccount:%[4]s:%[5]s",`+
		`"kubernetes.io":{"namespace":%[4]q,"serviceaccount":{"name":%[5]q,"uid":%q}}}`,
		issuer, issued.Unix(), issued.Add(life).Unix(), claims.Account.Namespace, claims.Account.Name, claims.AccountUID))
	kubeconfig, err := stored.Kubeconfig()
	Must(c.t, err)
	c.Kubectl("patch", "secret", "-n", ChartNamespace, HubSecret, "-p", fmt.Sprintf(`{"stringData":{"kubeconfig":%q}}`, kubeconfig))
	return stored.Token
}

// sign uses the key that the test made for the cluster. An API server issues no token that lasts under ten minutes.
func (c *Cluster) sign(claims string) string {
	c.t.Helper()
	key, err := keyutil.PrivateKeyFromFile(filepath.Join(c.dir, "accounts.key"))
	Must(c.t, err)
	encode := base64.RawURLEncoding.EncodeToString
	content := encode([]byte(`{"alg":"ES256"}`)) + "." + encode([]byte(claims))
	digest := sha256.Sum256([]byte(content))
	r, s, err := ecdsa.Sign(rand.Reader, key.(*ecdsa.PrivateKey), digest[:])
	Must(c.t, err)
	return content + "." + encode(append(r.FillBytes(make([]byte, 32)), s.FillBytes(make([]byte, 32))...))
}
