package bed

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// Key reads "name", which is in the default namespace, or "namespace/name".
func Key(text string) model.Key {
	namespace, name, found := strings.Cut(text, "/")
	if found {
		return model.Key{Namespace: namespace, Name: name}
	}
	return model.Key{Namespace: metav1.NamespaceDefault, Name: text}
}

// Domain returns the DNS name of the service with that Key.
func Domain(service string) string {
	key := Key(service)
	return key.Name + "." + key.Namespace + ".svc.clusterset.local."
}

// Import returns a ClusterSetIP import with the port http.
func Import(service string, ips ...string) *mcs.ServiceImport {
	key := Key(service)
	return &mcs.ServiceImport{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name},
		Spec: mcs.ServiceImportSpec{
			Type:  mcs.ClusterSetIP,
			IPs:   ips,
			Ports: []mcs.ServicePort{{Name: "http", Port: 80, Protocol: corev1.ProtocolTCP}},
		},
	}
}

// Headless returns a headless import with the port http.
func Headless(service string) *mcs.ServiceImport {
	imp := Import(service)
	imp.Spec.Type = mcs.Headless
	return imp
}

// Slice returns a slice of a service from a source cluster, with the port http. part tells several such apart.
func Slice(service, cluster string, part int, endpoints ...discoveryv1.Endpoint) *discoveryv1.EndpointSlice {
	key := Key(service)
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: key.Namespace, Name: fmt.Sprintf("%s-%s-%d", key.Name, cluster, part),
			Labels: map[string]string{mcs.LabelServiceName: key.Name, mcs.LabelSourceCluster: cluster},
		},
		AddressType: discoveryv1.AddressTypeIPv4, Endpoints: endpoints,
		Ports: []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(8080)), Protocol: new(corev1.ProtocolTCP)}},
	}
	if len(endpoints) > 0 && strings.Contains(endpoints[0].Addresses[0], ":") {
		slice.AddressType = discoveryv1.AddressTypeIPv6
	}
	return slice
}

// Endpoints returns count ready endpoints at consecutive addresses, named pod-0 onwards from the offset.
func Endpoints(first string, offset, count int) []discoveryv1.Endpoint {
	endpoints, addr := make([]discoveryv1.Endpoint, count), netip.MustParseAddr(first)
	for i := range endpoints {
		endpoints[i] = discoveryv1.Endpoint{
			Addresses:  []string{addr.String()},
			Hostname:   new(fmt.Sprint("pod-", offset+i)),
			Conditions: discoveryv1.EndpointConditions{Ready: new(true)},
		}
		addr = addr.Next()
	}
	return endpoints
}

// Unready returns an endpoint, named pod-0, that is not ready.
func Unready(addr string) discoveryv1.Endpoint {
	endpoint := Endpoints(addr, 0, 1)[0]
	endpoint.Conditions.Ready = new(false)
	return endpoint
}

// Placed returns a ready endpoint on a node in a zone. The zone may be "".
func Placed(addr, node, zone string) discoveryv1.Endpoint {
	endpoint := discoveryv1.Endpoint{Addresses: []string{addr}, NodeName: &node}
	if zone != "" {
		endpoint.Zone = &zone
	}
	return endpoint
}

// InParallel calls job for 0 to count-1 on a number of goroutines, and returns their errors.
func InParallel(count, goroutines int, job func(i int) error) error {
	var next atomic.Int64
	var running sync.WaitGroup
	errs := make([]error, goroutines)
	for g := range goroutines {
		running.Go(func() {
			for i := int(next.Add(1)) - 1; i < count && errs[g] == nil; i = int(next.Add(1)) - 1 {
				errs[g] = job(i)
			}
		})
	}
	running.Wait()
	return errors.Join(errs...)
}

// CreateNamespace makes a namespace with labels given as key, value, key, value.
func (c *Cluster) CreateNamespace(name string, labels ...string) {
	c.t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: pairs(labels)}}
	_, err := c.CoreV1().Namespaces().Create(c.t.Context(), namespace, metav1.CreateOptions{})
	Must(c.t, err)
}

// CreateImports makes imports, in order.
func (c *Cluster) CreateImports(imports ...*mcs.ServiceImport) {
	c.t.Helper()
	for _, imp := range imports {
		Must(c.t, c.CreateImport(imp))
	}
}

// CreateImport makes an import. Unlike CreateImports, it may be called from any goroutine.
func (c *Cluster) CreateImport(imp *mcs.ServiceImport) error {
	_, err := c.Imports.Create(c.t.Context(), &kube.ServiceImport{ServiceImport: *imp})
	return err
}

// DeleteImport removes an import.
func (c *Cluster) DeleteImport(service string) {
	c.t.Helper()
	Must(c.t, c.Imports.Delete(c.t.Context(), Key(service), metav1.DeleteOptions{}))
}

// PatchImport applies a JSON merge patch.
func (c *Cluster) PatchImport(service, patch string) {
	c.t.Helper()
	key := Key(service)
	Must(c.t, c.Discovery().RESTClient().Patch(types.MergePatchType).
		AbsPath(
			"/apis",
			mcs.GroupName,
			"v1alpha1",
			"namespaces",
			key.Namespace,
			mcs.ServiceImportPluralName,
			key.Name,
		).Body([]byte(patch)).Do(c.t.Context()).Error())
}

// PutSlices creates or replaces slices.
func (c *Cluster) PutSlices(all ...*discoveryv1.EndpointSlice) {
	c.t.Helper()
	for _, slice := range all {
		api := c.DiscoveryV1().EndpointSlices(slice.Namespace)
		_, err := api.Create(c.t.Context(), slice, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			_, err = api.Update(c.t.Context(), slice, metav1.UpdateOptions{})
		}
		Must(c.t, err)
	}
}

// GetImport reads an import.
func (c *Cluster) GetImport(service string) *mcs.ServiceImport {
	c.t.Helper()
	imp, err := c.Imports.Get(c.t.Context(), Key(service))
	Must(c.t, err)
	return &imp.ServiceImport
}

// IPs returns an import's spec.ips, with commas between.
func (c *Cluster) IPs(service string) string {
	c.t.Helper()
	return strings.Join(c.GetImport(service).Spec.IPs, ",")
}

// AwaitIPs waits until an import has count addresses, and returns them as IPs does.
func (c *Cluster) AwaitIPs(service string, count int) string {
	c.t.Helper()
	Eventually(c.t, func() error { return Equal("addresses of "+service, len(c.GetImport(service).Spec.IPs), count) })
	return c.IPs(service)
}

func (c *Cluster) listImports() ([]*kube.ServiceImport, error) {
	return kube.List[*kube.ServiceImport](c.t.Context(), c.Imports.Collection())
}

// AllIPs returns IPs for every import.
func (c *Cluster) AllIPs() map[model.Key]string {
	c.t.Helper()
	imports, err := c.listImports()
	Must(c.t, err)
	all := map[model.Key]string{}
	for _, imp := range imports {
		all[kube.KeyOf(imp)] = strings.Join(imp.Spec.IPs, ",")
	}
	return all
}

// Claims returns each claim as "owner state", by address.
func (c *Cluster) Claims() map[string]string {
	c.t.Helper()
	objects, err := kube.List[*networkingv1.IPAddress](c.t.Context(), c.IPAddresses(ledger.OurClaims))
	Must(c.t, err)
	claims := map[string]string{}
	for _, object := range objects {
		claim := ledger.ReadClaim(object, object.Labels[marks.Hub])
		claims[object.Name] = fmt.Sprint(claim.Owner, " ", claim.State)
	}
	return claims
}

// AwaitClaim waits until an address's claim is as Claims would give it, or, for "", is gone.
func (c *Cluster) AwaitClaim(addr, want string) {
	c.t.Helper()
	Eventually(c.t, func() error { return Equal("the claim on "+addr, c.Claims()[addr], want) })
}

// AwaitEvent waits until an import has an Event with the reason.
func (c *Cluster) AwaitEvent(service, reason string) {
	c.t.Helper()
	key := Key(service)
	Eventually(c.t, func() error {
		events, err := c.CoreV1().Events(key.Namespace).List(c.t.Context(), metav1.ListOptions{
			FieldSelector: "involvedObject.kind=ServiceImport,involvedObject.name=" + key.Name + ",reason=" + reason,
		})
		if err == nil && len(events.Items) == 0 {
			err = fmt.Errorf("%s has no %s Event", service, reason)
		}
		return err
	})
}

// Metrics returns the API server's own.
func (c *Cluster) Metrics() string {
	c.t.Helper()
	text, err := c.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(c.t.Context())
	Must(c.t, err)
	return string(text)
}

// Writes counts the write requests that the API server has had for the plugin's kinds of object, whatever came of them.
func (c *Cluster) Writes() float64 {
	c.t.Helper()
	return c.WritesButConfigMaps() + c.writesOf("configmaps")
}

// WritesButConfigMaps is Writes for a member that is not the hub, without the cluster state, which every new leader writes.
func (c *Cluster) WritesButConfigMaps() float64 {
	c.t.Helper()
	return c.writesOf("serviceimports", "serviceexports", "ipaddresses", "services", "endpointslices", "events")
}

func (c *Cluster) writesOf(resources ...string) (total float64) {
	c.t.Helper()
	text := c.Metrics()
	for _, resource := range resources {
		for _, verb := range []string{"POST", "PUT", "PATCH", "DELETE"} {
			total += SumMetric(text, "apiserver_request_total", `resource="`+resource+`"`, `verb="`+verb+`"`)
		}
	}
	return total
}

// LeaseWrites is Writes for Leases, of which the API server renews one itself.
func (c *Cluster) LeaseWrites() float64 {
	c.t.Helper()
	return SumMetric(c.Metrics(), "apiserver_request_total", `resource="leases"`, `verb="PUT"`)
}

// CreateNode makes a node in a zone, with addresses.
func (c *Cluster) CreateNode(name, zone string, addrs ...string) {
	c.t.Helper()
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelTopologyZone: zone}}}
	for _, addr := range addrs {
		node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: addr})
	}
	_, err := c.CoreV1().Nodes().Create(c.t.Context(), node, metav1.CreateOptions{})
	Must(c.t, err)
}

// CreateRunningPod makes a pod object that is running on a node at an address. Nothing runs.
func (c *Cluster) CreateRunningPod(service, node, addr string, labels ...string) {
	c.t.Helper()
	key := Key(service)
	pods := c.CoreV1().Pods(key.Namespace)
	pod, err := pods.Create(c.t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: key.Name, Labels: pairs(labels)},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "main", Image: "none"}}},
	}, metav1.CreateOptions{})
	Must(c.t, err)
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, PodIP: addr, PodIPs: []corev1.PodIP{{IP: addr}}}
	_, err = pods.UpdateStatus(c.t.Context(), pod, metav1.UpdateOptions{})
	Must(c.t, err)
}

func pairs(keysAndValues []string) map[string]string {
	all := map[string]string{}
	for pair := range slices.Chunk(keysAndValues, 2) {
		all[pair[0]] = pair[1]
	}
	return all
}
