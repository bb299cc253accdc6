//go:build linux

package pods

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/test/bed"
)

// patience is how long a test waits for pods. It is no speed target.
const patience = 3 * time.Minute

// eventually waits until check passes.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	bed.Within(t, patience, check)
}

// cluster is Kubernetes on one or two machines, with the DNS that kubeadm installs and the pods of testdata/shop.yaml.
type cluster struct {
	*machine
	// kubeconfig is an administrator's.
	kubeconfig string
	// second is nil, or a further node that runs only the pods that ask for it with onSecondNode.
	second *machine
}

// onSecondNode has the chart put the controllers on west's second node.
const onSecondNode = `--set-json 'controller.nodeSelector={"kubernetes.io/hostname": "west-2"}' ` +
	`--set-json 'controller.tolerations=[{"key": "second"}]'`

func (c *cluster) machines() []*machine { return kube.Present(c.machine, c.second) }

// addMachine gives the cluster its second machine, which becomes a node in startNode.
func (c *cluster) addMachine(t *testing.T, number int) {
	t.Helper()
	c.second = startMachine(t, c.Name+"-2", number)
	bed.Must(t, os.Symlink(c.path("pki"), c.second.path("pki")))
	c.second.serve(t, "containerd", "--config", c.second.path("containerd.toml"))
}

func (c *cluster) serveNode(t *testing.T, m *machine, kubeletFlags ...string) {
	t.Helper()
	m.serve(t, "kubelet", append(kubeletFlags, "--kubeconfig", c.kubeconfig, "--config", m.path("kubelet.yaml"), "--node-ip", m.Addr)...)
	m.serve(t, "kube-proxy", "--kubeconfig", c.kubeconfig, "--proxy-mode", "nftables", "--cluster-cidr", m.PodRange,
		// Zero leaves the whole machine's settings alone.
		"--conntrack-max-per-core=0", "--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0", "--oom-score-adj=0",
	)
}

// toPods matches the packets that other clusters send to this one's pods.
func (c *cluster) toPods() string {
	var links, ranges []string
	for _, m := range c.machines() {
		links, ranges = append(links, m.Name), append(ranges, m.PodRange)
	}
	return fmt.Sprintf("iifname != { %s } ip daddr { %s }", strings.Join(links, ", "), strings.Join(ranges, ", "))
}

// cutPods drops all that other clusters send to this one's pods, until mend is called.
func (c *cluster) cutPods(t *testing.T) (mend func()) {
	t.Helper()
	return dropBetweenMachines(t, c.toPods())
}

// die has all of the cluster's machines die.
func (c *cluster) die(t *testing.T) (revive func()) {
	t.Helper()
	var revivals []func()
	for _, m := range c.machines() {
		revivals = append(revivals, m.die(t))
	}
	return func() {
		for _, revive := range revivals {
			revive()
		}
	}
}

// stopServer has the API server refuse every connection, and break those that are open.
func (c *cluster) stopServer(t *testing.T) (start func()) {
	t.Helper()
	return filter(t, c.command, "input", "tcp dport 6443 reject with tcp reset")
}

// startCluster starts the API server and containerd. The cluster has no node until startNode.
func startCluster(t *testing.T, name string, number int) *cluster {
	t.Helper()
	m := startMachine(t, name, number)
	c := &cluster{machine: m, kubeconfig: m.path("super-admin.conf")}
	c.kubeadm(t, "certs", "all")
	c.kubeadm(t, "kubeconfig", "super-admin", "--kubeconfig-dir", c.Dir)
	c.serve(t, "containerd", "--config", c.path("containerd.toml"))
	c.serve(t, "etcd", "--data-dir", c.path("etcd"), "--unsafe-no-fsync")
	c.serve(t, "kube-apiserver",
		"--etcd-servers", "http://127.0.0.1:2379",
		"--advertise-address", c.Addr,
		"--service-cluster-ip-range", "10.96.0.0/16",
		"--authorization-mode", "RBAC",
		"--client-ca-file", c.path("pki/ca.crt"),
		"--tls-cert-file", c.path("pki/apiserver.crt"),
		"--tls-private-key-file", c.path("pki/apiserver.key"),
		"--service-account-issuer", "https://kubernetes.default.svc",
		"--service-account-key-file", c.path("pki/sa.pub"),
		"--service-account-signing-key-file", c.path("pki/sa.key"),
		"--kubelet-client-certificate", c.path("pki/apiserver-kubelet-client.crt"),
		"--kubelet-client-key", c.path("pki/apiserver-kubelet-client.key"),
		"--kubelet-preferred-address-types", "InternalIP",
	)
	return c
}

// startNode starts the rest of Kubernetes, and the first pods. Their images must be loaded.
func (c *cluster) startNode(t *testing.T) {
	t.Helper()
	c.await(t, "get", "--raw", "/readyz")
	c.kubectl(t, "create", "clusterrolebinding", "kubelet-api",
		"--clusterrole", "system:kubelet-api-admin", "--user", "kube-apiserver-kubelet-client")
	c.serveNode(t, c.machine)
	if c.second != nil {
		c.serveNode(t, c.second, "--register-with-taints", "second:NoSchedule")
	}
	c.serve(t, "kube-scheduler", "--kubeconfig", c.kubeconfig, "--leader-elect=false", "--secure-port=0")
	c.serve(t, "kube-controller-manager", "--kubeconfig", c.kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--root-ca-file", c.path("pki/ca.crt"),
		"--service-account-private-key-file", c.path("pki/sa.key"),
		// Kubernetes itself would otherwise take the pods of a healthy node for unready, as it recovers from a fault of its API server.
		"--node-monitor-grace-period", "1h",
		"--flex-volume-plugin-dir", "/run/volume-plugins",
	)
	c.kubeadm(t, "addon", "coredns", "--kubeconfig", c.kubeconfig)
	// By default CoreDNS looks at its Corefile only twice a minute.
	corefile := strings.Replace(c.corefile(t), "reload\n", "reload 8s\n", 1)
	c.kubectl(t, "-n", "kube-system", "patch", "configmap", "coredns", "--patch", fmt.Sprintf(`{"data": {"Corefile": %q}}`, corefile))
	c.kubectl(t, "-n", "kube-system", "rollout", "restart", "deployment/coredns")
	c.apply(t, c.render(t, "testdata/shop.yaml"))
}

func (c *cluster) kubeadm(t *testing.T, phase ...string) {
	t.Helper()
	args := append([]string{bed.Tool(t, "kubeadm"), "init", "phase"}, phase...)
	bed.Run(t, c.command(append(args, "--config", c.path("kubeadm.yaml"))...))
}

func (c *cluster) kubectlCommand(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	return exec.Command(bed.Tool(t, "kubectl"), append([]string{"--kubeconfig", c.kubeconfig, "--cache-dir", c.path("cache")}, args...)...)
}

// try runs kubectl, and returns its standard output.
func (c *cluster) try(t *testing.T, args ...string) (string, error) {
	t.Helper()
	output, err := c.kubectlCommand(t, args...).Output()
	exit, ok := errors.AsType[*exec.ExitError](err)
	if ok {
		err = fmt.Errorf("%s: kubectl %s: %w: %s", c.Name, strings.Join(args, " "), err, exit.Stderr)
	}
	return string(output), err
}

// kubectl is try for a command that must succeed.
func (c *cluster) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	output, err := c.try(t, args...)
	bed.Must(t, err)
	return output
}

// await repeats a kubectl command until it succeeds.
func (c *cluster) await(t *testing.T, args ...string) {
	t.Helper()
	eventually(t, func() error {
		_, err := c.try(t, args...)
		return err
	})
}

func (c *cluster) apply(t *testing.T, manifest string) {
	t.Helper()
	command := c.kubectlCommand(t, "apply", "--validate=false", "-f", "-")
	command.Stdin = strings.NewReader(manifest)
	bed.Run(t, command)
}

// export exports Services of the namespace shop.
func (c *cluster) export(t *testing.T, services ...string) {
	t.Helper()
	for _, service := range services {
		c.apply(t, "{apiVersion: multicluster.x-k8s.io/v1beta1, kind: ServiceExport, metadata: {namespace: shop, name: "+service+"}}")
	}
}

func (c *cluster) corefile(t *testing.T) string {
	t.Helper()
	return c.kubectl(t, "-n", "kube-system", "get", "configmap", "coredns", "-o", "jsonpath={.data.Corefile}")
}

// awaitPods waits until every Deployment is rolled out, and its old pods are gone.
func (c *cluster) awaitPods(t *testing.T) {
	t.Helper()
	for _, namespace := range []string{"kube-system", "shop", bed.ChartNamespace} {
		c.kubectl(t, "-n", namespace, "rollout", "status", "deployment", "--timeout", patience.String())
	}
	eventually(t, func() error {
		ending, err := c.try(t, "get", "pods", "-A", "-o", "jsonpath={.items[?(@.metadata.deletionTimestamp)].metadata.name}")
		return errors.Join(err, bed.Equal(c.Name+"'s pods that are ending", ending, ""))
	})
}

// expectNoRestarts fails the test if a container has crashed, or has failed its liveness probe.
func (c *cluster) expectNoRestarts(t *testing.T) {
	t.Helper()
	restarted := c.kubectl(t, "get", "pods", "-A", "-o", "jsonpath={.items[*].status.containerStatuses[?(@.restartCount>0)].name}")
	bed.Must(t, bed.Equal(c.Name+"'s containers that restarted", restarted, ""))
}

// logState shows what helps to tell why a test failed. The logs come from the disk, since the API server may be the cause.
// It prints past the test's log, so that without -v the failure itself comes last in the output.
func (c *cluster) logState(t *testing.T) {
	t.Helper()
	for _, args := range []string{
		"get pods,services,endpointslices,leases -A -o wide",
		"get serviceexports,serviceimports -A",
		"get events -A --field-selector type=Warning",
	} {
		output, _ := c.kubectlCommand(t, strings.Fields(args+" --request-timeout 10s")...).CombinedOutput()
		fmt.Printf("%s: kubectl %s\n%s\n", c.Name, args, output)
	}
	for _, m := range c.machines() {
		m.printTails("*.log", 5)
		m.printTails("var/log/pods/*/*/*.log", 20)
	}
}
