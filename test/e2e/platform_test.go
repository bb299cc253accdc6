package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/test/bed"
)

func platformFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(bed.Repo("testdata", "platforms", name))
	bed.Must(t, err)
	return string(text)
}

// clusterDNS is a platform's DNS, as objects. Nothing runs it.
type clusterDNS struct {
	namespace, kind, name, image string
	// app is the value of the label k8s-app. A Service is made for the workload if that is kube-dns.
	app  string
	data map[string]string
	// mounts maps a path to a further ConfigMap that is mounted there.
	mounts map[string]string
}

func (d clusterDNS) manifest() string {
	data, _ := json.Marshal(d.data)
	volumes, mounts := fmt.Sprintf("{name: config, configMap: {name: %s}}", d.name), "{name: config, mountPath: /etc/coredns}"
	for path, name := range d.mounts {
		volumes += fmt.Sprintf(", {name: %[1]s, configMap: {name: %[1]s, optional: true}}", name)
		mounts += fmt.Sprintf(", {name: %s, mountPath: %s}", name, path)
	}
	metadata := fmt.Sprintf("{name: %s, namespace: %s, labels: {platform: test, k8s-app: %s}}", d.name, d.namespace, d.app)
	text := fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: %[1]s, data: %[2]s}
---
{apiVersion: apps/v1, kind: %[3]s, metadata: %[1]s, spec: {selector: {matchLabels: {k8s-app: %[4]s}}, template: {
  metadata: {labels: {k8s-app: %[4]s}}, spec: {volumes: [%[5]s], containers: [{name: dns, image: %[6]q, volumeMounts: [%[7]s]}]}}}}
`, metadata, data, d.kind, d.app, volumes, d.image, mounts)
	if d.app == "kube-dns" {
		text += fmt.Sprintf(
			"---\n{apiVersion: v1, kind: Service, metadata: %s, spec: {selector: {k8s-app: kube-dns}, ports: [{port: 53}]}}\n",
			metadata,
		)
	}
	return "# " + d.name + "\n" + text + "---\n"
}

// platforms is an operator whose cluster's DNS can be swapped.
type platforms struct{ operator }

func newPlatforms(t *testing.T) platforms {
	t.Helper()
	p := platforms{operator{bed.StartCluster(t, bed.ClusterOptions{}), t}}
	p.CreateNamespace("openshift-dns")
	return p
}

func (p platforms) coreDNS(name, corefile string) clusterDNS {
	data := map[string]string{"Corefile": platformFile(p.t, corefile)}
	return clusterDNS{"kube-system", "Deployment", name, "registry.k8s.io/coredns/coredns:v1.12.1", "kube-dns", data, nil}
}

func (p platforms) nodeCache() clusterDNS {
	cache := p.coreDNS("node-local-dns", "node-local.corefile")
	cache.kind = "DaemonSet"
	cache.app = "node-local-dns"
	return cache
}

func (p platforms) become(what string, parts ...clusterDNS) {
	p.t.Helper()
	bed.Step(p.t, what)
	p.Kubectl("delete", "configmaps,services,deployments,daemonsets", "-A", "-l", "platform=test")
	p.Kubectl("delete", "configmap", "-n", "kube-system", "coredns-custom", "--ignore-not-found")
	for _, part := range parts {
		p.add(part)
	}
}

func (p platforms) add(part clusterDNS) {
	p.Apply(part.manifest())
	p.setReady(part.namespace, part.kind, part.name, 1)
}

func (p platforms) configuration() string {
	return p.Kubectl("get", "configmaps", "-n", "kube-system", "-o", "jsonpath={range .items[*]}{.metadata.name} {.data}{end}")
}

// expectMended checks that diagnose finds a fault, that enable mends it for good, and that uninstall undoes just that.
func (p platforms) expectMended(fault string, changes ...string) {
	p.t.Helper()
	before := p.configuration()
	p.ExpectCLI(1, "diagnose", fault)
	p.ExpectCLI(0, "enable --yes", changes...)
	p.ExpectCLI(0, "enable --yes", "Nothing to change")
	p.ExpectCLI(0, "diagnose", "No problems found")
	p.ExpectCLI(0, "uninstall --corefile-only --yes", "Done")
	bed.Must(p.t, bed.Equal("after uninstall", p.configuration(), before))
}

func (p platforms) install(values ...string) {
	p.InstallChart(values...)
	p.markReady("clusterset")
}

func TestAPodsWayIsFollowedOnEachPlatform(t *testing.T) {
	t.Parallel()
	p := newPlatforms(t)
	p.install()
	p.ExpectCLI(2, "diagnose", "UNKNOWN .* whether pods reach the plugin is not known")
	kubeadm := p.coreDNS("coredns", "kubeadm.corefile")

	p.become("NodeLocal DNS", kubeadm, p.nodeCache())
	p.ExpectCLI(0, "enable --yes --corefile kube-system/coredns")
	p.ExpectCLI(1, "diagnose", "the cache on the nodes, ConfigMap kube-system/node-local-dns, sends clusterset.local. past")
	p.ExpectCLI(0, "uninstall --corefile-only --yes")
	p.expectMended("the cache on the nodes", "update ConfigMap kube-system/coredns", `\+ +bind 169.254.20.10`)
	p.ExpectCLI(0, "enable --yes")
	p.ExpectCLI(0, "uninstall --corefile-only --yes --corefile kube-system/node-local-dns")
	p.Kubectl("delete", "daemonset", "-n", "kube-system", "node-local-dns")
	p.ExpectCLI(0, "diagnose", "No problems found")
	p.setReady("kube-system", "Deployment", "coredns", 0)
	p.ExpectCLI(1, "diagnose", "Deployment kube-system/coredns has no ready replica")

	elsewhere := p.nodeCache()
	elsewhere.namespace = "default"
	p.become("NodeLocal DNS in another namespace", kubeadm, elsewhere)
	p.Kubectl("patch", "daemonset", "-n", "default", "node-local-dns", "-p", `{"spec":{"template":{"spec":{"hostNetwork":true}}}}`)
	const nameIt = " --corefile default/node-local-dns"
	p.ExpectCLI(0, "enable --yes", "Not checked: ConfigMap default/node-local-dns, .* run `kubectl clusterset enable"+nameIt)
	p.ExpectCLI(1, "diagnose", "the cache on the nodes, ConfigMap default/node-local-dns", "enable"+nameIt)
	p.ExpectCLI(0, "enable --yes"+nameIt, "update ConfigMap default/node-local-dns")
	p.ExpectCLI(0, "diagnose", "No problems found")
	for _, tenants := range []string{"{", `#lighthouse-start\ngithub.com {\n}\n#lighthouse-end\ncluster.local {\nforward . 10.96.0.10\n}`} {
		p.Kubectl("patch", "configmap", "-n", "default", "node-local-dns", "-p", `{"data":{"Corefile":"`+tenants+`"}}`)
		p.ExpectCLI(0, "enable --yes", "Nothing to change")
	}
	p.ExpectCLI(0, "uninstall --corefile-only --yes", "not changing ConfigMap default/node-local-dns")

	k3s := p.coreDNS("coredns", "k3s.corefile")
	k3s.mounts = map[string]string{"/etc/coredns/custom": "coredns-custom"}
	p.become("k3s", k3s)
	p.expectMended("does not forward clusterset.local", "^Using .*\n(Warning.*\n)?create ConfigMap kube-system/coredns-custom")
	p.Kubectl(
		"create",
		"configmap",
		"-n",
		"kube-system",
		"coredns-custom",
		"--from-literal",
		"old.server=clusterset.local {\nforward . 10.96.9.9\n}",
	)
	p.ExpectCLI(1, "diagnose", "does not forward to the plugin's Service")
	p.ExpectCLI(1, "enable --yes", "this command did not add")
	p.Kubectl("patch", "configmap", "-n", "kube-system", "coredns-custom", "-p", `{"data":{"other.server":"clusterset.local:53 {\n}"}}`)
	p.ExpectCLI(1, "diagnose", "has two blocks for clusterset.local", "has no reload directive")
	p.Kubectl("delete", "configmap", "-n", "kube-system", "coredns-custom")
	p.ExpectCLI(0, "enable --yes")
	p.ExpectCLI(0, "enable --yes --in-place --force", "delete ConfigMap kube-system/coredns-custom", `\+ +clusterset`)
	p.Kubectl("set", "image", "-n", "kube-system", "deployment/coredns", "dns=mirror.example.com/coredns:1")
	p.ExpectCLI(1, "diagnose", "UNKNOWN .* whether mirror.example.com/coredns:1 has the plugin is not known")

	aks := k3s
	aks.data = map[string]string{"Corefile": strings.ReplaceAll(k3s.data["Corefile"], "/etc/coredns/", "")}
	p.become("AKS, whose paths are relative", aks)
	p.Kubectl("create", "configmap", "-n", "kube-system", "coredns-custom", "--from-literal", "log.override=log")
	p.expectMended("does not forward clusterset.local", "update ConfigMap kube-system/coredns-custom")

	k3s.mounts = nil
	p.become("Imports that are in no ConfigMap", k3s)
	p.ExpectCLI(2, "diagnose", "cannot be followed", "is unknown")
	p.ExpectCLI(1, "enable --yes", "pass --force")

	p.become("RKE2", p.coreDNS("rke2-coredns-rke2-coredns", "kubeadm.corefile"))
	p.expectMended("rke2-coredns does not forward", `HelmChartConfig .* \{"extraConfig":\{"clusterset.local:53"`)

	gke := p.coreDNS("kube-dns", "kubeadm.corefile")
	gke.data = map[string]string{"stubDomains": `{"corp.example":["192.0.2.53"]}`}
	p.become("kube-dns", gke)
	p.expectMended("kube-dns does not forward", `\+\{"clusterset.local":\["10.96.`)
	withStubs := p.nodeCache()
	withStubs.mounts = map[string]string{"/etc/kube-dns": "kube-dns"}
	p.add(withStubs)
	p.ExpectCLI(0, "enable --yes --corefile kube-system/node-local-dns")
	p.ExpectCLI(0, "enable --yes", "-# clusterset: begin")
	p.ExpectCLI(0, "diagnose", "No problems found")

	openShift := p.coreDNS("dns-default", "kubeadm.corefile")
	openShift.namespace = "openshift-dns"
	openShift.kind = "DaemonSet"
	p.become("OpenShift", openShift)
	p.ExpectCLI(1, "diagnose", "openshift-dns/dns-default does not forward")
	p.ExpectCLI(1, "enable --yes", `kubectl patch dns.operator/default --type=merge -p '\{"spec":\{"servers":\[\{"name":"clusterset"`)

	p.become("Reverse zones and locality", kubeadm)
	p.install("zones={clusterset.local,243.0.0.0/16}", "clusterID=east")
	p.expectMended("does not forward 0.243.in-addr.arpa", `\+clusterset.local:53 0.243.in-addr.arpa:53`)
	p.install("zones={clusterset.local,in-addr.arpa,10.96.0.0/16,10.244.0.0/16}", "clusterID=east", "locality=true")
	p.Apply("{apiVersion: v1, kind: Node, metadata: {name: node}, spec: {podCIDRs: [10.244.7.0/24]}}")
	p.ExpectCLI(0, "enable --yes", "not forwarding in-addr.arpa", "not forwarding 96.10.in-addr.arpa", "not forwarding 244.10.in-addr.arpa")
	p.ExpectCLI(1, "diagnose", "the plugin serves in-addr.arpa., and", "locality is on, but")
	p.install("clusterID=east", "locality=true")
	p.add(p.nodeCache())
	p.ExpectCLI(0, "enable --yes")
	p.ExpectCLI(0, "diagnose", "No problems found")
	p.Kubectl("patch", "service", "-n", bed.ChartNamespace, "clusterset", "-p", `{"spec":{"selector":{"app":"other"}}}`)
	p.ExpectCLI(1, "diagnose", "does not lead from UDP port 53")
}

func (p platforms) serveKind(group, version, plural, kind string) {
	p.Apply(fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: %[2]s.%[1]s}, spec: {group: %[1]s, scope: Namespaced, names: {plural: %[2]s, kind: %[3]s}, versions: [{name: %[4]s,
  served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
		group, plural, kind, version))
	p.Kubectl("wait", "--for=condition=Established", "crd/"+plural+"."+group)
}

func TestThePluginInPlaceAndBesideSubmariner(t *testing.T) {
	t.Parallel()
	p := newPlatforms(t)
	daemonSet := p.coreDNS("coredns", "kubeadm.corefile")
	daemonSet.kind = "DaemonSet"
	p.become("A DaemonSet on a stock image", daemonSet, p.nodeCache())
	p.ExpectCLI(1, "enable --yes", "DaemonSet kube-system/coredns runs .* which lacks the plugin")
	p.ExpectCLI(0, "enable --yes --force", `\+ +clusterset`, `\+ +forward . __PILLAR__CLUSTER__DNS__`)
	p.Kubectl("create", "configmap", "-n", "kube-system", "kubeadm-config", "--from-literal", "ClusterConfiguration=dns: {}")
	p.ExpectCLI(1, "diagnose", "DaemonSet kube-system/coredns runs .* which lacks the plugin", "kubeadm manages the CoreDNS")
	p.Kubectl("patch", "configmap", "-n", "kube-system", "kubeadm-config", "-p", `{"data":{"ClusterConfiguration":"dns: {disabled: true}"}}`)
	output := p.ExpectCLI(1, "diagnose")
	bed.Must(
		t,
		bed.Equal("a finding on kubeadm or the cache", strings.Contains(output, "kubeadm") || strings.Contains(output, "(path)"), false),
	)

	p.become("Lighthouse", p.coreDNS("coredns", "lighthouse.corefile"))
	p.install()
	p.serveKind("submariner.io", "v1alpha1", "submariners", "Submariner")
	p.Apply("{apiVersion: submariner.io/v1alpha1, kind: Submariner, metadata: {name: submariner}, spec: {serviceDiscoveryEnabled: true}}")
	p.ExpectCLI(1, "diagnose", "still forwards clusterset.local. to Lighthouse", "Submariner's operator keeps its own block")
	refusal := strings.TrimSpace(p.ExpectCLI(1, "enable --yes", "would put its own block"))
	p.Kubectl(strings.Fields(strings.ReplaceAll(refusal[strings.LastIndex(refusal, "kubectl "):], "'", ""))[1:]...)
	p.ExpectCLI(0, "enable --yes", "-#lighthouse-start", `\+# clusterset: begin`)
	p.ExpectCLI(0, "diagnose", "No problems found")

	p.Kubectl("delete", "configmap", "-n", bed.ChartNamespace, "clusterset")
	inPlace := p.coreDNS("coredns", "lighthouse.corefile")
	inPlace.data["Corefile"] = strings.Replace(inPlace.data["Corefile"], "kubernetes ", "clusterset\n    kubernetes ", 1)
	p.become("Lighthouse beside the plugin", inPlace)
	p.ExpectCLI(0, "enable --yes", "-#lighthouse-start")

	k3s := p.coreDNS("coredns", "k3s.corefile")
	k3s.mounts = map[string]string{"/etc/coredns/custom": "coredns-custom"}
	p.become("Lighthouse in an imported ConfigMap", k3s)
	const custom = `{"spec":{"coreDNSCustomConfig":{"configMapName":"coredns-custom","namespace":"kube-system"}}}`
	p.Kubectl("patch", "submariner", "submariner", "--type=merge", "-p", custom)
	p.ExpectCLI(1, "enable --yes", "would put its own block")
}

func TestOtherControllersObjects(t *testing.T) {
	t.Parallel()
	p := platforms{operator{bed.StartCluster(t, bed.ClusterOptions{NoCRD: true}), t}}

	bed.Step(t, "A vendor's own kind of import gets one clear line")
	p.serveKind("net.gke.io", "v1alpha1", "serviceimports", "ServiceImport")
	const notice = "the ServiceImports of net.gke.io are GKE's own kind"
	p.ExpectCLI(1, "diagnose", notice)
	p.ExpectCLI(1, "status", notice)
	server := p.Serve()
	server.AwaitOutput(notice)
	server.Stop()
	p.InstallCRD()
	p.ExpectCLI(1, "explain till.gke", notice)

	files := bed.StartCoreDNS(t, bed.Block(bed.Plugin("manifests testdata/platforms/vendor-groups.yml")))
	for _, text := range []string{notice, "are Azure Fleet's own kind"} {
		bed.Must(t, bed.Equal("lines with "+text, strings.Count(files.Output(), text), 1))
	}

	bed.Step(t, "Karmada's slices stand behind a derived Service")
	m := &member{Cluster: p.Cluster, t: t}
	m.Serve("allocate service")
	m.CreateImports(bed.Import("web"))
	slice := bed.Slice("web", "south", 0, bed.Endpoints("10.12.0.9", 0, 1)...)
	standard := slice.Labels
	slice.Labels = map[string]string{"kubernetes.io/service-name": "derived-web", "karmada.io/managed": "true"}
	m.PutSlices(slice, bed.Slice("web", "east", 0, bed.Endpoints("10.1.0.1", 0, 1)...))
	m.awaitRouted("10.1.0.1, 10.12.0.9")
	slice.Labels = standard
	slice.Endpoints = bed.Endpoints("10.12.0.10", 0, 1)
	m.PutSlices(slice)
	m.awaitRouted("10.1.0.1, 10.12.0.10")
}
