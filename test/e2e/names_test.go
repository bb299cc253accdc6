package e2e

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
)

func TestLongNamesFitKubeProxysCommentAndAStoredServiceKeepsItsAddress(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	namespace, portName := strings.Repeat("n", 40), "http-"+strings.Repeat("p", 57)
	stored, fresh := namespace+"/"+strings.Repeat("s", 50), namespace+"/"+strings.Repeat("f", 50)
	cluster.CreateNamespace(namespace)
	for _, name := range []string{stored, fresh} {
		imp, slice := bed.Import(name), bed.Slice(name, "west", 0, bed.Endpoints("10.2.0.1", 0, 1)...)
		imp.Spec.Ports[0].Name, slice.Ports[0].Name = portName, &portName
		cluster.CreateImports(imp)
		cluster.PutSlices(slice)
	}
	sum := sha256.Sum256([]byte(bed.Key(stored).Name))
	old := bed.Service(fmt.Sprintf("%s/clusterset-%.40s-%x", namespace, bed.Key(stored).Name, sum[:5]))
	old.Labels = map[string]string{marks.ManagedBy: marks.Manager, marks.Import: bed.Key(stored).Name}
	old.Spec.ClusterIP, old.Spec.Ports[0].Name = "10.96.0.77", portName
	cluster.CreateService(old)

	server := cluster.Serve("allocate service")
	server.Await(stored, "10.96.0.77")
	cluster.AwaitIPs(fresh, 1)
	bed.Must(t, bed.Equal("the Service that gateways are shown", cluster.GetImport(stored).Annotations[marks.GatewayService], old.Name))
	services, err := kube.List[*corev1.Service](t.Context(), cluster.Core("services", marks.Derived))
	bed.Must(t, errors.Join(err, bed.Equal("Services", len(services), 2)))
	for _, service := range services {
		port := service.Spec.Ports[0].Name
		copies, err := kube.List[*discoveryv1.EndpointSlice](t.Context(), cluster.Slices(discoveryv1.LabelServiceName+"="+service.Name))
		bed.Must(t, errors.Join(err, bed.Equal("copies", len(copies), 1)))
		bed.Must(t, errors.Join(
			bed.Equal("the comment fits", len(service.Namespace+"/"+service.Name+":"+port) <= marks.MaxPortID, true),
			bed.Equal("the port has the import's name", port == portName, service.Name != old.Name),
			bed.Equal("the port's name still says HTTP", strings.HasPrefix(port, "http-"), true),
			bed.Equal("the copy's port", *copies[0].Ports[0].Name, port),
		))
	}
}
