package e2e

import (
	"strings"
	"testing"

	"github.com/clusterset/clusterset/test/bed"

	"sigs.k8s.io/yaml"
)

func TestTheShortcutIsSuggestedKeptRemovedOrRefused(t *testing.T) {
	t.Parallel()
	p := newPlatforms(t)
	kubeadm := p.coreDNS("coredns", "kubeadm.corefile")
	kubeadm.data["Corefile"] = strings.ReplaceAll(kubeadm.data["Corefile"], "cluster.local", "k8s.example")
	withImage := func(image string) clusterDNS {
		other := kubeadm
		other.image = image
		return other
	}
	expectLife := func(added string) {
		t.Helper()
		without := p.configuration()
		p.ExpectCLI(0, "diagnose", "NOTE .*four round trips.*\n.*enable --shortcut")
		p.ExpectCLI(0, "enable --yes --shortcut", added)
		p.ExpectCLI(0, "enable --yes", "Nothing to change")
		bed.Must(t, bed.Equal("it is still suggested", strings.Contains(p.ExpectCLI(0, "diagnose"), "shortcut"), false))
		p.ExpectCLI(0, "enable --yes --shortcut=false")
		bed.Must(t, bed.Equal("without it", p.configuration(), without))
		p.ExpectCLI(0, "enable --yes --shortcut")
		p.ExpectCLI(0, "uninstall --corefile-only --yes")
		bed.Must(t, bed.Equal("a trace of it", strings.Contains(p.configuration(), "clusterset"), false))
	}

	bed.Step(t, "the shortcut is added in place, and outlasts other edits")
	p.become("In place", withImage("example.com/clusterset:0.2.0"))
	p.ExpectCLI(0, "enable --yes --option cluster_names")
	p.ExpectCLI(0, "enable --yes --shortcut", `\+ +shortcut k8s.example`)
	p.ExpectCLI(0, "enable --yes", "Nothing to change")
	p.ExpectCLI(0, "enable --yes --option locality", "- +cluster_names")
	bed.Must(t, bed.Equal("it has stayed", strings.Contains(p.configuration(), "shortcut k8s.example"), true))

	p.install()
	inPlace := p.configuration()
	p.ExpectCLI(0, "enable --yes --shortcut=false")
	p.ExpectCLI(0, "enable --yes --in-place --shortcut")
	bed.Must(t, bed.Equal("beside the chart's Deployment", p.configuration(), inPlace))

	bed.Step(t, "the operator has written the forwarding rule by hand")
	p.become("A rule that the operator has written", kubeadm)
	rule := "clusterset.local {\nforward . " + p.Kubectl(
		"get",
		"service",
		"-n",
		"clusterset",
		"clusterset",
		"-o",
		"jsonpath={.spec.clusterIP}",
	) + "\n}\n"
	p.setCorefile("kube-system", "coredns", rule+kubeadm.data["Corefile"])
	_, block, _ := strings.Cut(p.ExpectCLI(1, "enable --yes --shortcut"), "by hand too:\n")
	p.setCorefile("kube-system", "coredns", block+rule+kubeadm.data["Corefile"])
	p.ExpectCLI(0, "enable --yes --shortcut", `\+ +labels `)
	p.ExpectCLI(0, "enable --yes --shortcut", "Nothing to change")
	p.ExpectCLI(1, "enable --yes --shortcut=false", "remove it by hand")

	bed.Step(t, "the shortcut is added and removed behind NodeLocal DNS")
	p.become("The chart's Deployment, behind NodeLocal DNS", kubeadm, p.nodeCache())
	p.ExpectCLI(0, "enable --yes")
	p.ExpectCLI(1, "enable --yes --shortcut --corefile kube-system/node-local-dns", "belongs in the Corefile of the cluster's DNS")
	expectLife(`\+svc.k8s.example:53 \{`)

	bed.Step(t, "the shortcut is added and removed on k3s")
	k3s := p.coreDNS("coredns", "k3s.corefile")
	k3s.mounts = map[string]string{"/etc/coredns/custom": "coredns-custom"}
	p.become("k3s", k3s)
	p.ExpectCLI(0, "enable --yes")
	expectLife("update ConfigMap kube-system/coredns-custom")

	bed.Step(t, "platforms that cannot take the shortcut are refused")
	gke := p.coreDNS("kube-dns", "kubeadm.corefile")
	gke.data = map[string]string{"stubDomains": "{}"}
	openShift := p.coreDNS("dns-default", "kubeadm.corefile")
	openShift.namespace = "openshift-dns"
	for cause, platform := range map[string]clusterDNS{
		"kube-dns can forward only whole zones": gke,
		"operator can forward only whole zones": openShift,
		"it takes CoreDNS 1.10 or later":        withImage("registry.k8s.io/coredns/coredns:v1.9.3"),
		"is not known; .* pass --force":         withImage("example.com/coredns:latest"),
	} {
		p.become(cause, platform)
		before := p.configuration()
		p.ExpectCLI(1, "enable --yes --shortcut", cause)
		bed.Must(t, bed.Equal("after the refusal", p.configuration(), before))
	}
	p.expectUnsafeShortcutsRefused()
}

func (p platforms) expectShortcutUnsafe(cause string, appear, vanish func()) {
	p.t.Helper()
	appear()
	before := p.configuration()
	p.ExpectCLI(1, "enable --yes --shortcut --force", "cannot take the shortcut", cause)
	bed.Must(p.t, bed.Equal("after the refusal", p.configuration(), before))
	bed.Must(p.t, bed.Equal("it is suggested", strings.Contains(p.ExpectCLI(0, "diagnose"), "shortcut"), false))
	vanish()
	p.ExpectCLI(0, "enable --yes --shortcut")
	p.ExpectCLI(0, "diagnose")
	appear()
	p.ExpectCLI(1, "diagnose", `PROBLEM \(shortcut\): .*`+cause, "enable --shortcut=false")
	p.ExpectCLI(0, "enable --yes --shortcut=false")
	p.ExpectCLI(0, "diagnose")
	vanish()
}

// expectUnsafeShortcutsRefused runs the last steps of the test above, on the same cluster.
func (p platforms) expectUnsafeShortcutsRefused() {
	bed.Step(p.t, "a cache on the nodes serves stale answers")
	p.become("A cache on the nodes that serves stale answers", p.coreDNS("coredns", "kubeadm.corefile"), p.nodeCache())
	p.ExpectCLI(0, "enable --yes")
	var stale struct{ Cache string }
	bed.Must(p.t, yaml.Unmarshal([]byte(platformFile(p.t, "shortcut-stale.yaml")), &stale))
	plain := p.Kubectl("get", "configmap", "-n", "kube-system", "node-local-dns", "-o", "jsonpath={.data.Corefile}")
	setCache := func(lines string) func() {
		return func() { p.setCorefile("kube-system", "node-local-dns", strings.Replace(plain, "cache 30\n", lines, 1)) }
	}
	p.expectShortcutUnsafe("node-local-dns has serve_stale", setCache(stale.Cache), setCache("cache 30\n"))

	bed.Step(p.t, "a policy of Cilium's allows a clusterset name")
	p.serveKind("cilium.io", "v2", "ciliumnetworkpolicies", "CiliumNetworkPolicy")
	allow := func(name string) func() {
		return func() {
			p.Apply(
				`{apiVersion: cilium.io/v2, kind: CiliumNetworkPolicy, metadata: {name: out}, spec: {egress: [{toFQDNs: [{matchName: ` + name + `}]}]}}`,
			)
		}
	}
	p.expectShortcutUnsafe(
		"CiliumNetworkPolicy default/out allows .* by toFQDNs",
		allow("web.shop.svc.clusterset.local"),
		allow("example.com"),
	)
}
