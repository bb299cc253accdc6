package verify

import (
	"context"
	"fmt"

	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// These addresses are reserved for documentation, so nothing real has them.
const presetAddr = "192.0.2.1"

var podAddrs = []string{"192.0.2.10", "192.0.2.11"}

func (v *Verifier) importLabels() map[string]string { return labels.Merge(marks.Labels(), v.Labels) }

func (v *Verifier) createImport(ctx context.Context, key model.Key, kind mcs.ServiceImportType, ips ...string) error {
	imp := &kube.ServiceImport{}
	imp.Namespace, imp.Name = key.Namespace, key.Name
	imp.Labels = v.importLabels()
	imp.Annotations = map[string]string{marks.Allocate: "true"}
	imp.Spec = mcs.ServiceImportSpec{Type: kind, IPs: ips, Ports: []mcs.ServicePort{{Name: "http", Protocol: corev1.ProtocolTCP, Port: 80}}}
	return createCustom(ctx, &v.made, "ServiceImport", v.Cluster.Imports, imp)
}

// createHeadlessImport makes an import in which each of podAddrs comes from a different cluster.
func (v *Verifier) createHeadlessImport(ctx context.Context, key model.Key) error {
	if err := v.createImport(ctx, key, mcs.Headless); err != nil {
		return err
	}
	for i, addr := range podAddrs {
		cluster := fmt.Sprint("verify-", i)
		imported := labels.Merge(marks.Labels(), labels.Set{
			mcs.LabelServiceName:         key.Name,
			mcs.LabelSourceCluster:       cluster,
			discoveryv1.LabelServiceName: marks.UnboundServiceName(key.Name, cluster),
		})
		if err := v.createSlice(ctx, fmt.Sprint(v.name, "-", i), imported, addr); err != nil {
			return err
		}
	}
	return nil
}

func (v *Verifier) createSlice(ctx context.Context, name string, set labels.Set, addr string) error {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: name, Labels: set},
		AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{addr}, Hostname: new("pod")}},
	}
	return createBuiltIn(ctx, &v.made, "EndpointSlice", v.Cluster.DiscoveryV1().EndpointSlices(v.Cluster.Namespace), slice)
}

// createExport exports a headless Service, which takes no address from any cluster's pool.
func (v *Verifier) createExport(ctx context.Context, key model.Key) error {
	meta := metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}
	service := &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}
	if err := createBuiltIn(ctx, &v.made, "Service", v.Cluster.CoreV1().Services(key.Namespace), service); err != nil {
		return err
	}
	if err := v.createSlice(ctx, key.Name, labels.Set{discoveryv1.LabelServiceName: key.Name}, podAddrs[0]); err != nil {
		return err
	}
	export := &kube.ServiceExport{}
	export.ObjectMeta = meta
	export.Spec.ExportedLabels = v.importLabels()
	return createCustom(ctx, &v.made, "ServiceExport", v.Cluster.Exports, export)
}

// cleanUp deletes what has been made so far, and frees the import's address.
// That address needs no quarantine, since no client has been given it.
func (v *Verifier) cleanUp(ctx context.Context) error {
	if len(v.made) == 0 {
		return nil
	}
	if err := v.made.deleteAll(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	// An address that cannot be freed here goes through quarantine, which is harmless.
	claims, _ := ledger.ListClaims(ctx, v.Cluster, "")
	for _, claim := range claims {
		if claim.Owner == v.key("") {
			_ = v.Cluster.NetworkingV1().IPAddresses().Delete(ctx, claim.Addr.String(), *metav1.NewPreconditionDeleteOptions(claim.UID))
		}
	}
	return nil
}
