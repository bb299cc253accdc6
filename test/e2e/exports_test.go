package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/dns/cases"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func withServiceFamilies(service *corev1.Service, families ...corev1.IPFamily) *corev1.Service {
	service.Spec.IPFamilies = families
	service.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicySingleStack)
	if len(families) > 1 {
		service.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack)
	}
	return service
}

// awaitFamilies waits until an import is as "[FAMILIES] REASON" says, with the reason of its Ready condition.
func (m *member) awaitFamilies(service, want string) {
	m.t.Helper()
	bed.Eventually(m.t, func() error {
		imp, err := m.Imports.Get(m.t.Context(), bed.Key(service))
		if err != nil {
			return err
		}
		ready := cmp.Or(meta.FindStatusCondition(imp.Status.Conditions, "Ready"), &metav1.Condition{})
		return bed.Equal("the families of "+service, fmt.Sprint(imp.Spec.IPFamilies, " ", ready.Reason), want)
	})
}

// East is dual stack and the hub, and west has only IPv4. Both run under the chart's accounts.
func TestExportsAsPeopleWriteThem(t *testing.T) {
	t.Parallel()
	first := joinAndInstall(newOperator(t, bed.ClusterOptions{}), "--cluster-id east")
	o := newOperator(t, bed.ClusterOptions{ServiceRanges: "10.97.0.0/16"})
	o.AddContext("east", first.Cluster)
	second := joinAndInstall(o, "--cluster-id west --hub-context east")
	east, west := &member{Cluster: first.Cluster, t: t, dns: first.dns}, &member{Cluster: second.Cluster, t: t, dns: second.dns}

	bed.Step(t, "A headless Service without ports has lost no conflict")
	seeds := withServiceFamilies(bed.HeadlessService("seeds"), "IPv4")
	seeds.Spec.Ports = nil
	portless := bed.OwnSlice("seeds", 0, bed.Endpoints("10.1.1.3", 0, 1)...)
	portless.Ports = nil
	east.CreateService(seeds)
	east.PutSlices(portless, bed.OwnSlice("seeds", 1, bed.Endpoints("10.1.1.4", 1, 1)...))
	east.CreateExport("seeds")
	west.Export(withServiceFamilies(bed.HeadlessService("seeds"), "IPv4"), "10.2.1.3")
	for _, m := range []*member{east, west} {
		m.dns.Await("seeds", cases.Sorted("10.1.1.3", "10.1.1.4", "10.2.1.3"))
	}

	bed.Step(t, "IP families")
	east.Export(withServiceFamilies(bed.Service("six"), "IPv6"), "fd00:1::42")
	east.Export(withServiceFamilies(bed.Service("dual"), "IPv6", "IPv4"), "fd00:1::41")
	east.PutSlices(bed.OwnSlice("dual", 1, bed.Endpoints("10.1.1.41", 0, 1)...))
	east.Export(withServiceFamilies(bed.Service("mixed"), "IPv6"), "fd00:1::43")
	east.awaitFamilies("mixed", "[IPv6] Ready")
	had := east.IPs("mixed")
	west.Export(bed.Service("mixed"), "10.2.1.43")
	west.awaitFamilies("six", "[IPv6] IPFamilyNotSupported")
	west.awaitSlices("six")
	west.awaitFamilies("dual", "[IPv4] Ready")
	west.awaitSlices("dual", "east 10.1.1.41 [http]")
	west.awaitFamilies("mixed", "[IPv4] Ready")
	west.awaitSlices("mixed", "west 10.2.1.43 [http]")
	west.dns.Await("mixed", west.AwaitIPs("mixed", 1))
	east.awaitFamilies("mixed", "[IPv6 IPv4] Ready")
	bed.Must(t, bed.Equal("east's first address", strings.Split(east.AwaitIPs("mixed", 2), ",")[0], had))
	second.awaitCLI("diagnose", `six is not ready here: .* IP families \[IPv6\](?s:.*)No problems found`)
	west.ExpectCLI(1, "explain six", "which this cluster lacks")

	bed.Step(t, "Keys that have no effect")
	service := bed.Service("argo")
	service.Annotations = map[string]string{corev1.AnnotationTopologyMode: "Auto", marks.Endpoints: "service"}
	east.Export(service, "10.1.1.45")
	east.Kubectl("patch", "serviceexport", "argo", "--type=merge", "-p", `{"metadata": {"annotations": {"clusterset.local/prefer": "local"}},
		"spec": {"exportedAnnotations": {"clusterset.local/endpoints": "service", "clusterset.local/perfer": "local", "kept": "yes"},
		"exportedLabels": {"app.kubernetes.io/instance": "shop", "applyset.kubernetes.io/part-of": "x", "kustomize.toolkit.fluxcd.io/name": "y"}}}`)
	east.AwaitCondition("argo", "SettingsIgnored True MisplacedOrUnknownKey,TopologyMode,OwnershipKey")
	east.ExpectCLI(0, "explain argo",
		`"clusterset.local/prefer" in metadata.annotations is ignored: it belongs in the ServiceExport's spec.exportedAnnotations`,
		`"clusterset.local/endpoints" in exportedAnnotations is ignored: it belongs in the ServiceExport's metadata.annotations`,
		`"clusterset.local/perfer" in exportedAnnotations is ignored: there is no such setting`,
		`"clusterset.local/endpoints" in the Service's annotations`, "topology-mode does not hold",
		`"app.kubernetes.io/instance" in exportedLabels is dropped`, "applyset.kubernetes.io/part-of", "fluxcd.io/name")
	west.Kubectl("wait", "--for=jsonpath={.metadata.annotations.kept}=yes", "serviceimport/argo")
	bed.Must(t, bed.Equal("the import's labels", fmt.Sprint(west.GetImport("argo").Labels), "map["+marks.ManagedBy+":"+marks.Controller+"]"))
	west.PatchImport("argo", `{"metadata":{"annotations":{"clusterset.local/alocate":"false"}}}`)
	west.AwaitEvent("argo", "SettingIgnored")
	west.ExpectCLI(1, "diagnose", `ignoring the annotation "clusterset.local/alocate": there is no such setting`)

	bed.Step(t, "An export that waits for a finalizer is withdrawn")
	east.Kubectl("patch", "serviceexport", "argo", "--type=merge", "-p", `{"metadata":{"finalizers":["example.test/old"]}}`)
	east.Kubectl("delete", "serviceexport", "argo", "--wait=false")
	east.AwaitCondition("argo", "Ready False Failed: The export is withdrawn")
	west.awaitImport("argo", "")

	bed.Step(t, "East's endpoints have addresses that west uses too")
	east.Export(bed.Service("listed"), "10.2.1.77")
	east.Export(bed.HeadlessService("bare"), "10.2.1.78")
	west.PutSlices(bed.OwnSlice("other", 0, bed.Endpoints("10.2.1.77", 0, 1)...))
	west.CreateRunningPod("job", "node", "10.2.1.78")
	for _, m := range []*member{east, west} {
		m.Export(bed.Service("outside"), "192.0.2.5")
	}
	second.awaitCLI("status --no-headers", `listed .* Overlapping\n(?s:.*)outside .* east:1,west:1 +Serving`)
	west.ExpectCLI(0, "explain listed", "Warning: 10.2.1.77, an endpoint from east, is also an endpoint of the Service default/other")
	west.ExpectCLI(0, "explain bare", "Warning: 10.2.1.78, an endpoint from east, is also the pod default/job")
	west.ExpectCLI(1, "diagnose", "PROBLEM .* affects default/bare, default/listed\n")

	bed.Step(t, "After an uninstall, no export says that it is ready")
	second.controller.Stop()
	second.dns.Stop()
	west.ExpectCLI(0, "uninstall --yes", "update the status of ServiceExport default/mixed")
	west.AwaitCondition("mixed", "Ready False Pending: The service is not exported")
	west.ExpectCLI(0, "uninstall --yes", "Nothing to change")
}

// randomSlices returns a headless Service's slices, which vary in all that either plugin looks at.
func randomSlices(random *rand.Rand, service string, number int) (all []*discoveryv1.EndpointSlice) {
	for part := range 1 + random.IntN(4) {
		first := fmt.Sprintf("10.1.%d.%d", number, 10*part+1)
		if random.IntN(3) == 0 {
			first = fmt.Sprintf("fd00:1:%d::%d1", number, part)
		}
		slice := bed.OwnSlice(service, part, bed.Endpoints(first, 10*part, 1+random.IntN(3))...)
		switch random.IntN(4) {
		case 0:
			slice.Ports = nil
		case 1:
			slice.Ports[0].Name = new("other")
		}
		for i := range slice.Endpoints {
			endpoint := &slice.Endpoints[i]
			endpoint.Conditions.Ready = []*bool{nil, new(true), new(true), new(false)}[random.IntN(4)]
			endpoint.Conditions.Terminating = new(random.IntN(4) == 0)
		}
		all = append(all, slice)
	}
	return all
}

func TestHeadlessAnswersAreThoseOfTheKubernetesPlugin(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	source := "kubeconfig " + cluster.Kubeconfig
	server := bed.StartCoreDNS(t, bed.Block(bed.Plugin(source, "cluster_id east"), "kubernetes cluster.local {\n"+source+"\n}"))
	cluster.StartController("--cluster-id", "east")

	random := rand.New(rand.NewPCG(1, 2))
	// names maps each of the kubernetes plugin's names to ours.
	names := map[string]string{}
	for number := range 30 {
		name := fmt.Sprint("svc-", number)
		service := bed.HeadlessService(name)
		if random.IntN(4) == 0 {
			service.Spec.Ports = nil
		}
		cluster.CreateService(service)
		names[name+".default.svc.cluster.local."] = bed.Domain(name)
		for _, slice := range randomSlices(random, name, number) {
			cluster.PutSlices(slice)
			for _, endpoint := range slice.Endpoints {
				names[*endpoint.Hostname+"."+name+".default.svc.cluster.local."] = *endpoint.Hostname + ".east." + bed.Domain(name)
			}
		}
		cluster.CreateExport(name)
	}
	addresses := func(qtype uint16, name string) string {
		var found []string
		for _, record := range server.Ask(bed.Question{Type: qtype, Name: name, TCP: true}).Answer {
			found = append(found, dns.Field(record, 1))
		}
		return cases.Sorted(found...)
	}
	server.AwaitMetric(30, "imports")
	answered := 0
	for theirs, ours := range names {
		for _, qtype := range []uint16{dns.TypeA, dns.TypeAAAA} {
			bed.Eventually(t, func() error { return bed.Equal(ours, addresses(qtype, ours), addresses(qtype, theirs)) })
			answered += min(1, len(addresses(qtype, ours)))
		}
	}
	if answered < len(names)/2 {
		t.Errorf("only %d of %d names have an address", answered, len(names))
	}
}
