//go:build linux

package node

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/clusterset/clusterset/test/bed"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
)

// Host is a network namespace with a link to its parent, which is another Host or the test's own namespace.
type Host struct {
	Addrs []string // IPv4 first

	t          testing.TB
	name       string
	resolvConf string
}

var hosts atomic.Int32

// NewHost returns a host below parent, or, if that is nil, below the test's own namespace. Every host can reach every other.
func NewHost(t testing.TB, parent *Host, addrs ...string) (*Host, error) {
	t.Helper()
	return newHost(t, parent, parent != nil, addrs)
}

// PrivatePod returns a host that only this one has a route to. As on an overlay network, it reaches others from this one's address.
func (h *Host) PrivatePod(addr string) *Host {
	h.t.Helper()
	pod, err := newHost(h.t, h, false, []string{addr})
	bed.Must(h.t, err)
	bed.Run(h.t, h.Command(bed.Tool(h.t, "nft"), "add table overlay; add chain overlay out { type nat hook postrouting priority 101; }; "+
		"add rule overlay out ip saddr "+addr+" oifname eth0 masquerade"))
	return pod
}

// Attract routes an address to a host that has no parent, as a load balancer's announcement would.
func (h *Host) Attract(addr string) {
	h.t.Helper()
	bed.Run(h.t, exec.Command("ip", "route", "add", addr, "via", h.Addrs[0], "dev", h.name, "onlink"))
}

// newHost gives the test's own namespace a route by way of the parent, if announce is set.
func newHost(t testing.TB, parent *Host, announce bool, addrs []string) (*Host, error) {
	t.Helper()
	h := &Host{Addrs: addrs, t: t, name: fmt.Sprint("h", hosts.Add(1)), resolvConf: filepath.Join(t.TempDir(), "resolv.conf")}
	bed.WriteFile(t, h.resolvConf, "")
	inHost, inParent := "ip -n "+h.name, "ip"
	if parent != nil {
		inParent = "ip -n " + parent.name
	}
	script := []string{
		"ip netns add " + h.name, "ip netns exec " + h.name + " sh -ec '" + forwarding + "'",
		inParent + " link add " + h.name + " type veth peer name eth0 netns " + h.name,
		inParent + " address add 169.254.1.1 dev " + h.name, inParent + " address add fe80::1/64 dev " + h.name,
		inParent + " link set " + h.name + " up", inHost + " link set eth0 up",
	}
	for _, addr := range addrs {
		gateway := "169.254.1.1"
		if strings.Contains(addr, ":") {
			gateway = "fe80::1"
		}
		script = append(
			script,
			inHost+" address add "+addr+" dev eth0",
			inHost+" route add default via "+gateway+" dev eth0 onlink",
			inParent+" route add "+addr+" dev "+h.name,
		)
		if announce {
			via := parent.Addrs[slices.Index(addrs, addr)]
			script = append(script, "ip route add "+addr+" via "+via+" dev "+parent.name+" onlink")
		}
	}
	output, err := exec.Command("sh", "-ec", strings.Join(script, "\n")).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("making a host at %v: %w\n%s", addrs, err, output)
	}
	return h, nil
}

// MustHost is NewHost for the test's own goroutine.
func MustHost(t testing.TB, parent *Host, addrs ...string) *Host {
	t.Helper()
	h, err := NewHost(t, parent, addrs...)
	bed.Must(t, err)
	return h
}

// UseDNS gives the host the resolv.conf of a pod in a namespace.
func (h *Host) UseDNS(server, namespace string) { h.UseDomain(server, namespace, "cluster.local") }

// UseDomain is UseDNS in a cluster that has another domain.
func (h *Host) UseDomain(server, namespace, domain string) {
	const text = "nameserver %s\nsearch %s.svc.%[3]s svc.%[3]s %[3]s\noptions ndots:5\n"
	bed.WriteFile(h.t, h.resolvConf, fmt.Sprintf(text, server, namespace, domain))
}

// Command returns a command that runs on the host. Killing it kills all that it has started.
func (h *Host) Command(args ...string) *exec.Cmd {
	return exec.Command("ip", slices.Concat([]string{
		"netns", "exec", h.name, "unshare", "--pid", "--fork", "--kill-child",
		"sh", "-c", `mount --bind "$0" /etc/resolv.conf && exec "$@"`, h.resolvConf,
	}, args)...)
}

// Do calls a function whose sockets are the host's. It must start no goroutine that opens one.
func (h *Host) Do(do func()) {
	h.t.Helper()
	runtime.LockOSThread()
	own, err := os.Open("/proc/thread-self/ns/net")
	bed.Must(h.t, err)
	defer own.Close()
	theirs, err := os.Open("/run/netns/" + h.name)
	bed.Must(h.t, err)
	defer theirs.Close()
	bed.Must(h.t, unix.Setns(int(theirs.Fd()), unix.CLONE_NEWNET))
	do()
	bed.Must(h.t, unix.Setns(int(own.Fd()), unix.CLONE_NEWNET))
	// The thread must not end, since it would take the programs that it has started with it.
	runtime.UnlockOSThread()
}

// StartCluster returns a cluster that hosts can reach.
func StartCluster(t testing.TB, options bed.ClusterOptions) *bed.Cluster {
	t.Helper()
	options.Flags = append(options.Flags, "--bind-address", "0.0.0.0")
	return bed.StartCluster(t, options)
}

// Join makes the host a node of the cluster, and runs kube-proxy on it in the mode nftables or iptables.
func (h *Host) Join(cluster *bed.Cluster, name, zone, mode string) {
	h.t.Helper()
	bed.Tool(h.t, map[string]string{"nftables": "nft", "iptables": "iptables"}[mode])
	cluster.CreateNode(name, "", h.Addrs...)
	proxy := bed.Start(
		h.t,
		h.Command(bed.Tool(h.t, "kube-proxy"), "--kubeconfig", cluster.KubeconfigFor(bed.Login{Server: fmt.Sprint(Router, ":", cluster.Port)}),
			"--hostname-override", name, "--proxy-mode", mode, "--iptables-min-sync-period", "0s",
			"--conntrack-max-per-core", "0", "--conntrack-tcp-timeout-established", "0", "--conntrack-tcp-timeout-close-wait", "0"),
	)
	// kube-proxy 1.34 can miss the zone that its node has when it starts, and then ignores every hint for a zone.
	proxy.AwaitOutput("Starting node config controller")
	cluster.Kubectl("label", "--overwrite", "node", name, corev1.LabelTopologyZone+"="+zone)
}

// Corefile returns a cluster's Corefile for port 53 of an address in Router's /24.
func Corefile(addr string, cluster *bed.Cluster, plugin string) string {
	return fmt.Sprintf(".:53 {\nbind %s\n%s\nkubernetes cluster.local {\nkubeconfig %s\n}\n}\n", addr, plugin, cluster.Kubeconfig)
}

// Unplug drops all that is sent to a host that has no parent, as if its machine had died.
func (h *Host) Unplug() { h.Filter("drop") }

// Filter has the test's own namespace apply an nftables verdict to all that is sent to a host that has no parent.
func (h *Host) Filter(verdict string) {
	h.t.Helper()
	for _, hook := range []string{"forward", "output"} {
		const rules = "add table inet %s; add chain inet %[1]s to_%[2]s { type filter hook %[2]s priority 0; }; " +
			"flush chain inet %[1]s to_%[2]s; add rule inet %[1]s to_%[2]s oifname %[1]s %[3]s"
		bed.Run(h.t, exec.Command(bed.Tool(h.t, "nft"), fmt.Sprintf(rules, h.name, hook, verdict)))
	}
}
