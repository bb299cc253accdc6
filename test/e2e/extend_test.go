package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/dns/cases"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// awaitBehind waits until a Service's slices, its own and the added ones, have these ready endpoints.
func (m *member) awaitBehind(service, want string) {
	m.t.Helper()
	bed.Eventually(m.t, func() error { return m.checkBehind(service, want) })
}

func (m *member) checkBehind(service, want string) error {
	ready := m.Kubectl("get", "endpointslices", "-l", discoveryv1.LabelServiceName+"="+service, "-o", readyAddrs)
	return bed.Equal("the ready endpoints behind "+service, cases.Sorted(strings.Fields(ready)...), want)
}

func (m *member) awaitAdded(want int) {
	m.t.Helper()
	bed.Eventually(m.t, func() error {
		return bed.Equal("the added slices", len(strings.Fields(m.Kubectl("get", "endpointslices", "-l", marks.Added, "-o", "name"))), want)
	})
}

func (m *member) awaitServiceEvent(service, text string) {
	m.t.Helper()
	bed.Eventually(m.t, func() error {
		events := m.Kubectl("get", "events", "--field-selector", "involvedObject.kind=Service,involvedObject.name="+service)
		return bed.Equal(text+" is in\n"+events, strings.Contains(events, text), true)
	})
}

func extending(service *corev1.Service, value string) *corev1.Service {
	service.Annotations = map[string]string{marks.Extend: value}
	return service
}

// East's controller runs with the chart's own access and admission policy.
func TestAServiceFailsOverUnderItsOwnName(t *testing.T) {
	t.Parallel()
	east := &member{Cluster: bed.StartCluster(t, bed.ClusterOptions{}), t: t, id: "east"}
	east.CreateNamespace(bed.ChartNamespace)
	install := func(value string) {
		if east.controller != nil {
			east.controller.Stop()
		}
		east.InstallChart("controller.enabled=true", "clusterID=east", "allocate.mode=none", "controller.extendServices="+value)
		east.controller = east.RunChartController("")
	}
	install("false")
	west := startMember(t, bed.StartCluster(t, bed.ClusterOptions{}), "west", east.KubeconfigFor(bed.Login{Namespace: bed.ChartNamespace}))
	west.Export(bed.Service("web"), "10.2.0.1")
	east.Export(extending(bed.Service("web"), " Fallback"), "10.1.0.1")
	versions := func() string {
		return east.Kubectl("get", "service/web", "-o", "jsonpath={.metadata.resourceVersion}")
	}
	untouched := versions()

	bed.Step(t, "Nothing is added until the chart allows it")
	east.awaitServiceEvent("web", "controller.extendServices=true")
	east.ExpectCLI(1, "diagnose", "Service default/web gets no other cluster's endpoints, as the controller may not extend Services")
	account, err := kube.Connect(kube.Target{Kubeconfig: east.AccountKubeconfig(bed.ChartNamespace, "clusterset-controller")})
	bed.Must(t, err)
	forge := func(name, service string) error {
		slice := bed.OwnSlice(service, 0, bed.Endpoints("10.9.0.1", 0, 1)...)
		slice.Name, slice.OwnerReferences = name, []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: service, UID: "1"}}
		_, err := account.SliceAPI("default").Create(t.Context(), slice, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	expectError(t, forge("web.west.1.clusterset-extend", "web"), "may put no slice behind a Service")
	install("true")
	bed.Eventually(t, func() error { return forge("web.west.1.clusterset-extend", "web") })
	expectError(t, forge("web.west.1.clusterset-extend", "kubernetes"), "only behind the Service that its name begins with")
	expectError(t, forge("web.west.1.clusterset", "web"), "only behind the Service that its name begins with")
	expectError(t, forge("web-1", "web"), "only its own slices")

	bed.Step(t, "It falls back while it has no ready pod")
	east.awaitAdded(1)
	east.awaitBehind("web", "10.1.0.1")
	east.ExpectCLI(0, "explain web.default.svc.cluster.local", "is Extended, and has these ready: east:1", `west .* 0% +own_pods`)
	east.PutSlices(bed.OwnSlice("web", 0, bed.Unready("10.1.0.1")))
	east.awaitBehind("web", "10.2.0.1")
	east.ExpectCLI(0, "status", `default +web +fallback +east:0,west:1 +Extended`)
	west.PutSlices(bed.OwnSlice("web", 0, bed.Endpoints("10.2.0.2", 0, 1)...))
	east.awaitBehind("web", "10.2.0.2")
	east.PutSlices(bed.OwnSlice("web", 0, bed.Endpoints("10.1.0.1", 0, 1)...))
	east.awaitBehind("web", "10.1.0.1")
	bed.Must(t, bed.Equal("the Service's version", versions(), untouched))

	bed.Step(t, "It falls back below min-ready, and what is added is not exported")
	for _, m := range []*member{east, west} {
		m.steer("web", marks.MinReady, "2")
	}
	east.awaitBehind("web", "10.1.0.1, 10.2.0.2")
	west.awaitRouted("10.1.0.1, 10.2.0.2")
	onHub := east.Kubectl("get", "configmaps", "-n", bed.ChartNamespace, "-l", marks.Member+"=east,"+marks.Exported+"=slice", "-o", "name")
	bed.Must(t, bed.Equal("east's slices on the hub", len(strings.Fields(onHub)), 1))

	bed.Step(t, "A drain waits for it, and accept-from holds")
	east.Kubectl("annotate", "--overwrite", "service", "web", marks.Extend+"=always")
	east.ExpectCLI(0, "drain west --yes", "Done")
	bed.Must(t, east.checkBehind("web", "10.1.0.1"))
	east.ExpectCLI(0, "undrain west --yes", "Done")
	bed.Must(t, east.checkBehind("web", "10.1.0.1, 10.2.0.2"))
	east.Kubectl("annotate", "namespace", "default", marks.AcceptFrom+"=east")
	east.awaitAdded(0)
	east.Kubectl("annotate", "namespace", "default", marks.AcceptFrom+"-")
	east.awaitAdded(1)

	bed.Step(t, "A restart writes nothing, and an edit is undone")
	added := func() string {
		return east.Kubectl("get", "endpointslices", "-l", marks.Added, "-o", "jsonpath={.items[*].metadata.resourceVersion}")
	}
	before := added()
	install("true")
	bed.Eventually(t, func() error {
		synced := bed.SumMetric(east.controller.Metrics(), "clusterset_controller_syncs_total", `stage="extend"`, `result="done"`)
		return bed.Equal("the Service was synced", synced > 0, true)
	})
	bed.Must(t, bed.Equal("the added slice's version", added(), before))
	name := strings.TrimSpace(east.Kubectl("get", "endpointslices", "-l", marks.Added, "-o", "name"))
	east.Kubectl("patch", name, "--type=merge", "-p", `{"endpoints": [{"addresses": ["10.9.0.1"]}]}`)
	east.awaitBehind("web", "10.1.0.1, 10.2.0.2")

	bed.Step(t, "What was added goes with the annotation, the import, the Service, the chart's value and the install")
	extend := func() { east.Kubectl("annotate", "service", "web", marks.Extend+"=always") }
	east.DeleteExport("web")
	for _, step := range []struct{ remove, restore func() }{
		{func() { east.Kubectl("annotate", "service", "web", marks.Extend+"-") }, extend},
		{func() { west.DeleteExport("web") }, func() { west.CreateExport("web") }},
		{func() { east.Kubectl("delete", "service", "web") }, func() { east.CreateService(extending(bed.Service("web"), "always")) }},
		{func() { install("false") }, func() { install("true") }},
	} {
		step.remove()
		east.awaitAdded(0)
		step.restore()
		east.awaitAdded(1)
	}
	east.controller.Stop()
	east.Kubectl("annotate", "service", "web", marks.Extend+"-")
	east.ExpectCLI(1, "diagnose", "Service default/web still has other clusters' endpoints")
	east.ExpectCLI(0, "uninstall --yes --cluster-id east", `delete EndpointSlice default/web\.west\.\w+\.clusterset-extend`)
	east.awaitAdded(0)
	east.awaitBehind("web", "10.1.0.1")
}

func TestAServiceIsToldWhyItIsNotExtended(t *testing.T) {
	t.Parallel()
	east := startMember(t, bed.StartCluster(t, bed.ClusterOptions{}), "east", "", "--extend-services")
	west := startMember(t, bed.StartCluster(t, bed.ClusterOptions{}), "west", east.Kubeconfig, "--extend-services")
	tests := map[string]struct {
		change func(*corev1.Service)
		event  string
	}{
		"value":   {func(s *corev1.Service) { s.Annotations[marks.Extend] = "true" }, `extend is "true": write fallback or always`},
		"label":   {func(s *corev1.Service) { s.Labels, s.Annotations = s.Annotations, nil }, "is misspelt, or is a label"},
		"missing": {func(*corev1.Service) {}, "has made no import of this name"},
		"port":    {func(s *corev1.Service) { s.Spec.Ports[0].Name = "web" }, `name its ports as the import does, which has "http"/TCP`},
		"family":  {func(s *corev1.Service) { s.Spec.IPFamilies = []corev1.IPFamily{"IPv6"} }, "is [IPv6], and the import's is [IPv4]"},
		"alias": {
			func(s *corev1.Service) { s.Spec.Type, s.Spec.ExternalName = corev1.ServiceTypeExternalName, "web.test" }, "of type ExternalName",
		},
	}
	for name, test := range tests {
		if name != "missing" {
			east.Export(bed.Service(name), "10.1.0.1")
		}
		service := extending(bed.Service(name), "always")
		test.change(service)
		west.CreateService(service)
	}
	for name, test := range tests {
		west.awaitServiceEvent(name, test.event)
	}
	west.awaitAdded(0)
	west.ExpectCLI(0, "status", `port +always +west:0 +NotExtended`)
	west.ExpectCLI(0, "explain port.default.svc.cluster.local", "none of its ports has the name and protocol")

	bed.Step(t, "A Service without pods gets the ports that match, and is told of weights")
	east.Export(bed.Service("gateway"), "10.1.0.2")
	east.steer("gateway", marks.Weight, "10")
	gateway := extending(bed.Service("gateway"), "always")
	gateway.Spec.Ports = append(gateway.Spec.Ports, corev1.ServicePort{Name: "admin", Port: 81})
	west.CreateService(gateway)
	west.awaitBehind("gateway", "10.1.0.2")
	west.awaitServiceEvent("gateway", "no port with the name and protocol of [admin=81/TCP]")
	west.awaitServiceEvent("gateway", "weights do not hold for it")

	bed.Step(t, "gather collects the added slices")
	archive := filepath.Join(t.TempDir(), "all.tar.gz")
	west.ExpectCLI(0, "gather -f "+archive, "Wrote ")
	gathered := bed.Run(t, exec.Command("tar", "-xzOf", archive, "clusterset-gather/objects/added-slices.yaml"))
	bed.Must(t, bed.Equal("the archive has east's pod", strings.Contains(gathered, "10.1.0.2"), true))

	bed.Step(t, "leave removes them where no controller runs")
	west.controller.Stop()
	west.awaitAdded(1)
	west.ExpectCLI(0, "leave --yes --local-only --cluster-id west --install-namespace default", "the imports and slices from east")
	west.awaitAdded(0)
}
