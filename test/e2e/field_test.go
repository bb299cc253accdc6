package e2e

import (
	"errors"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/test/bed"
)

// applyField puts the objects of a file in testdata/platforms into kube-system, after some replacements, given as old, new, old, new.
func (p platforms) applyField(name string, replacements ...string) {
	p.t.Helper()
	path := saveAs(p.t, name, strings.NewReplacer(replacements...).Replace(platformFile(p.t, name)))
	p.Kubectl("apply", "-n", "kube-system", "-f", path)
	p.Kubectl("label", "-n", "kube-system", "-f", path, "platform=test", "--overwrite")
	for object := range strings.FieldsSeq(p.Kubectl("get", "-n", "kube-system", "-f", path, "-o", "name")) {
		kind, name, _ := strings.Cut(object, "/")
		if workload := map[string]string{"deployment.apps": "Deployment", "daemonset.apps": "DaemonSet"}[kind]; workload != "" {
			p.setReady("kube-system", workload, name, 1)
		}
	}
}

func TestWhatStandsOnAPodsWayIsKnownByWhatItDoes(t *testing.T) {
	t.Parallel()
	p := newPlatforms(t)
	p.install()
	p.ExpectCLI(1, "enable --yes", "has no Corefile, as EKS Auto Mode does, either")
	kubeadm := p.coreDNS("coredns", "kubeadm.corefile")
	withoutDeployment := func(what string) {
		p.become(what, kubeadm)
		p.Kubectl("delete", "deployment", "-n", "kube-system", "coredns")
	}

	p.become("A cache on the nodes under another name", kubeadm)
	p.applyField("node-cache-unseen.yaml")
	p.expectMended("the cache on the nodes, ConfigMap kube-system/base-node-local-dns", "update ConfigMap kube-system/base-node-local-dns")
	p.become("One with its Corefile under another key", kubeadm)
	p.applyField("node-cache-unseen.yaml", "Corefile: |", "cache.conf: |", "key: Corefile", "key: cache.conf")
	p.expectMended("the cache on the nodes, ConfigMap kube-system/base-node-local-dns")
	p.become("A DaemonSet that runs CoreDNS for something else", kubeadm)
	p.applyField("node-cache-unseen.yaml", "cluster.local:53", "office.test:53", "__PILLAR__CLUSTER__DNS__", "192.0.2.53")
	bed.Must(t, bed.Equal("it is edited", strings.Contains(p.ExpectCLI(0, "enable --yes"), "base-node-local-dns"), false))

	p.become("A block for a name inside the zone", kubeadm)
	p.applyField("narrower-block.yaml")
	const takes = "has its own rule for pay.shop.svc.clusterset.local., which takes that name from the plugin"
	p.ExpectCLI(0, "enable --yes", takes)
	p.ExpectCLI(1, "diagnose", takes)

	p.become("An immutable ConfigMap", kubeadm)
	p.applyField("owned-corefile.yaml")
	before := p.configuration()
	p.ExpectCLI(1, "enable --yes", "node-local-dns-5f3a cannot be edited, so nothing was changed", `\+clusterset.local:53 \{\n.*bind 169`)
	bed.Must(t, bed.Equal("after the refusal", p.configuration(), before))
	address := p.Kubectl("get", "service", "-n", bed.ChartNamespace, "clusterset", "-o", "jsonpath={.spec.clusterIP}")
	p.Kubectl("delete", "configmap", "-n", "kube-system", "node-local-dns-5f3a")
	lines := "    # clusterset: begin\n    clusterset.local:53 {\n      forward . " + address + "\n    }\n    # clusterset: end\n"
	p.applyField("owned-corefile.yaml", "    .:53 {", lines+"    .:53 {")
	p.ExpectCLI(0, "enable --yes", "update ConfigMap kube-system/coredns")
	p.ExpectCLI(0, "diagnose")

	const platformsFirst = "{name: a, configMap: {name: coredns}}, {name: b, configMap: {name: dns-extra}}"
	for _, volumes := range []string{platformsFirst, "{name: b, configMap: {name: dns-extra}}, {name: a, configMap: {name: coredns}}"} {
		withoutDeployment("A Corefile that belongs to the users")
		p.applyField("users-corefile.yaml", platformsFirst, volumes)
		p.expectMended("does not forward clusterset.local", "update ConfigMap kube-system/dns-extra")
		owned := p.corefile()
		p.ExpectCLI(0, "enable --yes")
		bed.Must(t, bed.Equal("the platform's Corefile", p.corefile(), owned))
	}

	withoutDeployment("Lighthouse's blocks without their marks")
	p.applyField("lighthouse-custom-map.yaml")
	p.ExpectCLI(1, "diagnose", "still forwards clusterset.local. to Lighthouse")
	p.ExpectCLI(1, "enable --yes", "these zones of Lighthouse's would stop resolving: fleet.test")
	p.install("zones={clusterset.local,fleet.test}")
	p.ExpectCLI(0, "enable --yes", `- +forward . 10.98.0.53`, `\+clusterset.local:53 fleet.test:53`)
	p.ExpectCLI(0, "diagnose")
	withoutDeployment("The same under any key, known by where they lead")
	p.applyField("lighthouse-custom-map.yaml", "lighthouse.server:", "mcs.server:", "10.98.0.53", "10.96.0.53")
	p.Apply(
		`{apiVersion: v1, kind: Service, metadata: {name: submariner-lighthouse-coredns}, spec: {clusterIP: 10.96.0.53, ports: [{port: 53}]}}`,
	)
	p.ExpectCLI(0, "enable --yes", `- +forward . 10.96.0.53`)
	p.ExpectCLI(0, "diagnose")

	p.expectImagesAsked()
}

// expectImagesAsked runs the real binary for a pod's `coredns -plugins`, with the plugin's line taken out for a stock image.
func (p platforms) expectImagesAsked() {
	const mirrored, ownBuild = "mirror.example.com/clusterset-prod/coredns:v1.12.1", "example.com/platform/dns:7"
	dns := p.coreDNS("coredns", "kubeadm.corefile")
	dns.image = mirrored
	p.become("Stock CoreDNS in a mirror's folder that is named after a clusterset", dns)
	p.ExpectCLI(1, "enable --yes --in-place", "no pod of it could be asked for its plugins", "pass --force")

	binary := bed.Build(p.t, "plugin/coredns", true)
	p.CreateNode("node", "a")
	p.ServeKubelet("node", bed.Kubelet{
		Command: func(pod model.Key, args []string) (*exec.Cmd, error) {
			if pod.Name == "stock" {
				return exec.Command("sh", "-c", `"$0" "$1" | grep -v clusterset`, binary, args[1]), nil
			}
			return exec.Command(binary, args[1:]...), nil
		},
		Dial: func(int32) (net.Conn, error) { return nil, errors.New("no server runs") },
	})
	for pod, image := range map[string]string{"stock": mirrored, "own": ownBuild} {
		p.CreateRunningPod("kube-system/"+pod, "node", "10.0.1.1", "k8s-app", "kube-dns")
		p.Kubectl("set", "image", "-n", "kube-system", "pod/"+pod, "main="+image)
	}
	p.Kubectl("set", "image", "-n", "kube-system", "deployment/coredns", "dns="+ownBuild)
	p.ExpectCLI(1, "enable --yes --in-place", "runs "+mirrored+", which lacks the plugin", "let its rollout finish")
	p.Kubectl("delete", "pod", "-n", "kube-system", "stock", "--force")
	p.ExpectCLI(0, "enable --dry-run --in-place", `\+ +clusterset\n`)
}
