package bed

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"k8s.io/client-go/util/cert"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/kube"

	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/mcs-api/config/crd"
)

// Tokens. Admin may do anything; User starts with no access, and is named in RBAC as "user".
const (
	Admin = "admin-token"
	User  = "user-token"
)

const issuer = "https://kubernetes.default.svc"

// ClusterOptions vary a cluster.
type ClusterOptions struct {
	NoCRD bool
	// ServiceRanges is dual stack if it is "".
	ServiceRanges string
	// Flags are for the first start of kube-apiserver.
	Flags []string
	// OwnIssuer makes the cluster's tokens name its own address, at which it publishes their keys.
	OwnIssuer bool
	// From is a backup to restore the cluster from, with its CRDs.
	From Backup
}

// Cluster is a kube-apiserver and its etcd, with no controllers.
type Cluster struct {
	// The Client and the Kubeconfig are an administrator's.
	*kube.Client

	Port int
	// Issuer is the issuer of the cluster's ServiceAccount tokens.
	Issuer       string
	Kubeconfig   string
	Server, Etcd *Process

	t              T
	dir            string
	args, etcdArgs []string
	// flags are those of the API server's latest start.
	flags []string
}

// starting keeps parallel tests from starving each other's API servers, which are CPU-bound for their first seconds.
var starting = make(chan struct{}, 2)

// StartCluster returns a cluster that is ready.
func StartCluster(t T, options ClusterOptions) *Cluster {
	t.Helper()
	c := &Cluster{t: t, dir: t.TempDir(), Port: FreePort(t)}
	etcd, peer := fmt.Sprintf("http://127.0.0.1:%d", FreePort(t)), fmt.Sprintf("http://127.0.0.1:%d", FreePort(t))
	c.etcdArgs = []string{"--data-dir", c.dataDir(), "--unsafe-no-fsync", "--log-level", "error",
		"--listen-client-urls", etcd, "--advertise-client-urls", etcd, "--listen-peer-urls", peer}
	c.startEtcd(options.From)

	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Must(t, err)
	keyText, err := keyutil.MarshalPrivateKeyToPEM(key)
	Must(t, err)
	keyFile := WriteFile(t, filepath.Join(c.dir, "accounts.key"), string(keyText))
	tokens := WriteFile(t, filepath.Join(c.dir, "tokens"), Admin+",admin,1,system:masters\n"+User+",user,2\n")
	c.Issuer = issuer
	if options.OwnIssuer {
		c.Issuer = "https://" + c.Address()
	}
	c.args = []string{
		"--etcd-servers",
		etcd,
		"--cert-dir",
		c.dir,
		"--secure-port",
		fmt.Sprint(c.Port),
		"--bind-address",
		"127.0.0.1",
		"--advertise-address",
		"127.0.0.1",
		"--endpoint-reconciler-type",
		"none",
		"--service-account-key-file",
		keyFile,
		"--service-account-signing-key-file",
		keyFile,
		"--service-account-issuer",
		c.Issuer,
		"--service-cluster-ip-range",
		cmp.Or(options.ServiceRanges, "10.96.0.0/16,fd00:96::/112"),
		"--token-auth-file",
		tokens,
		"--authorization-mode",
		"RBAC",
		"--disable-admission-plugins",
		"ServiceAccount",
	}
	c.Kubeconfig = c.KubeconfigFor(Login{})
	c.Start(options.Flags...)
	if !options.NoCRD && options.From == "" {
		c.InstallCRD()
	}
	return c
}

// Start starts the API server, again if it was killed.
func (c *Cluster) Start(flags ...string) {
	c.t.Helper()
	c.flags = flags
	starting <- struct{}{}
	defer func() { <-starting }()
	c.Server = Start(c.t, exec.Command(Tool(c.t, "kube-apiserver"), slices.Concat(c.args, flags)...))
	Eventually(c.t, func() (err error) {
		if c.Server.Exited() {
			c.t.Fatalf("kube-apiserver has exited:\n%s", c.Server.Output())
		}
		// The client is made afresh until the server has written its certificate whole.
		c.Client, err = kube.Connect(kube.Target{Kubeconfig: c.Kubeconfig})
		if err != nil {
			return err
		}
		defer c.Close()
		return c.Discovery().RESTClient().Get().AbsPath("/readyz").Do(c.t.Context()).Error()
	})
}

// RotateCA restarts the API server with another certificate, from NewCertificate.
func (c *Cluster) RotateCA(certificates, key []byte) {
	c.t.Helper()
	c.Server.Kill()
	WriteFile(c.t, c.CertFile(), string(certificates))
	WriteFile(c.t, c.KeyFile(), string(key))
	c.Start(c.flags...)
}

// NewCertificate returns one for a server on loopback with that of a new CA, and the server's key.
func NewCertificate(t T, names ...string) (certificates, key []byte) {
	t.Helper()
	certificates, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, names)
	Must(t, err)
	return certificates, key
}

// PublishCA does what kube-controller-manager would: it puts the cluster's CA, and any more, in the chart's namespace.
func (c *Cluster) PublishCA(more []byte) {
	c.t.Helper()
	bundle, err := os.ReadFile(c.CertFile())
	Must(c.t, err)
	c.Apply(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: kube-root-ca.crt, namespace: %s}, data: {ca.crt: %q}}`,
		ChartNamespace, append(bundle, more...)))
}

// InstallCRD installs the MCS CRDs and waits until they are served.
func (c *Cluster) InstallCRD() {
	c.t.Helper()
	c.Apply(string(crd.ServiceImportCRD) + "\n---\n" + string(crd.ServiceExportCRD))
	Eventually(c.t, func() error {
		_, importsErr := c.listImports()
		_, exportsErr := kube.List[*kube.ServiceExport](c.t.Context(), c.Exports.Collection())
		return errors.Join(importsErr, exportsErr)
	})
}

// Login varies a kubeconfig. The zero Login is Admin's, straight to the API server.
type Login struct {
	Token, TokenFile string
	// Server is a host and a port.
	Server    string
	Namespace string
}

// KubeconfigFor writes a kubeconfig and returns its path.
func (c *Cluster) KubeconfigFor(login Login) string {
	c.t.Helper()
	credentials := "token: " + cmp.Or(login.Token, Admin)
	if login.TokenFile != "" {
		credentials = "tokenFile: " + login.TokenFile
	}
	return WriteFile(c.t, filepath.Join(c.t.TempDir(), "kubeconfig"), fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test, namespace: %q}}]
clusters: [{name: test, cluster: {server: "https://%s", tls-server-name: kubernetes, certificate-authority: %q}}]
users: [{name: test, user: {%s}}]
`, login.Namespace, cmp.Or(login.Server, c.Address()), c.CertFile(), credentials))
}

// Address returns the API server's host and port.
func (c *Cluster) Address() string { return fmt.Sprintf("127.0.0.1:%d", c.Port) }

// CertFile returns the path of the API server's certificate and its issuer's.
func (c *Cluster) CertFile() string { return filepath.Join(c.dir, "apiserver.crt") }

// KeyFile returns the path of that certificate's key.
func (c *Cluster) KeyFile() string { return filepath.Join(c.dir, "apiserver.key") }

// kubectlCommand returns a kubectl command that acts as Admin.
func (c *Cluster) kubectlCommand(args ...string) *exec.Cmd {
	return exec.Command(
		Tool(c.t, "kubectl"),
		append([]string{"--kubeconfig", c.Kubeconfig, "--cache-dir", filepath.Join(c.dir, "kubectl")}, args...)...)
}

// Kubectl runs kubectl and returns its output.
func (c *Cluster) Kubectl(args ...string) string {
	c.t.Helper()
	return Run(c.t, c.kubectlCommand(args...))
}

// Apply runs kubectl apply on the text.
func (c *Cluster) Apply(manifest string) {
	c.t.Helper()
	command := c.kubectlCommand("apply", "--validate=false", "--openapi-patch=false", "-f", "-")
	command.Stdin = strings.NewReader(manifest)
	Run(c.t, command)
}

// Replace puts objects back as `kubectl get -o yaml` once gave them, over whatever has their names now.
func (c *Cluster) Replace(backup string) {
	c.t.Helper()
	backup = regexp.MustCompile(`(?m)^ *(resourceVersion|uid): .*$`).ReplaceAllString(backup, "")
	// A controller may be writing the same objects, so a conflict is tried again.
	Eventually(c.t, func() error {
		command := c.kubectlCommand("apply", "--validate=false", "--server-side", "--force-conflicts", "-f", "-")
		command.Stdin = strings.NewReader(backup)
		return command.Run()
	})
}

// Grant gives User some verbs on some resources, each written as "resource" or "resource.group".
func (c *Cluster) Grant(name, verbs string, resources ...string) {
	c.t.Helper()
	var rules strings.Builder
	for _, qualified := range resources {
		resource, group, _ := strings.Cut(qualified, ".")
		fmt.Fprintf(&rules, "- {apiGroups: [%q], resources: [%s], verbs: [%s]}\n", group, resource, verbs)
	}
	c.Apply(fmt.Sprintf(`apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s}
rules:
%[2]s---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: user}]
`, name, &rules))
}
