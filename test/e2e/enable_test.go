package e2e

import (
	"net"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/test/bed"
)

// runClusterDNS starts a real CoreDNS that stands for one pod of the cluster's DNS. It has no rule for the zone until it is reloaded.
func (o operator) runClusterDNS(name string) *bed.CoreDNS {
	server := bed.StartCoreDNS(o.t, bed.Block())
	o.CreateNode(name, "a")
	o.CreateRunningPod("kube-system/"+name, name, "10.0.1.1", "k8s-app", "kube-dns")
	o.ServeKubelet(name, bed.Kubelet{Dial: func(int32) (net.Conn, error) { return net.Dial("tcp", server.Addr) }})
	return server
}

func TestEnableWaitsForEachReplicaOfTheClustersDNS(t *testing.T) {
	t.Parallel()
	o := newOperator(t, bed.ClusterOptions{})
	withRule := bed.Block("forward clusterset.local " + o.deploy("allocate.mode=service").Addr)
	expectUnchecked := func(line, why string) {
		t.Helper()
		output := o.ExpectCLI(0, line, "Not checked: .*"+why)
		bed.Must(t, bed.Equal("it says Done", strings.Contains(output, "Done"), false))
	}

	bed.Step(t, "No pod runs")
	expectUnchecked("enable --yes", "none of its pods is running")
	o.ExpectCLI(0, "uninstall --corefile-only --yes")

	bed.Step(t, "Two pods reload, one after the other")
	first, second := o.runClusterDNS("dns-1"), o.runClusterDNS("dns-2")
	enabling := bed.Start(t, o.CLICommand("enable", "--yes"))
	enabling.AwaitOutput("0 of 2 pods")
	first.Reload(withRule)
	enabling.AwaitOutput("1 of 2 pods")
	o.ExpectCLI(1, "diagnose", `^PROBLEM \(replicas\): .* not answered by pod kube-system/dns-2: .*\n.*\n$`)
	o.ExpectCLI(1, "enable --timeout 0s", "Nothing to change", "still not answered by pod kube-system/dns-2")
	bed.Must(t, bed.Equal("enable has ended", enabling.Exited(), false))
	second.Reload(withRule)
	bed.Must(t, bed.Equal("exit code", enabling.Wait(), 0))
	bed.Must(t, bed.Equal("it ends in Done", strings.HasSuffix(enabling.Output(), "answer the zone.\nDone.\n"), true))
	o.ExpectCLI(0, "diagnose", "^(NOTE .shortcut.*\n.*\n)?No problems found")

	bed.Step(t, "A pod cannot be asked")
	o.Grant("reader", "get, list", "configmaps", "services", "pods", "deployments.apps")
	expectUnchecked("enable --timeout 0s --kubeconfig "+o.KubeconfigFor(bed.Login{Token: bed.User}), "forbidden")
	second.Stop()
	o.ExpectCLI(2, "diagnose", `UNKNOWN \(replicas\): .* not known for pod kube-system/dns-2`)
}
