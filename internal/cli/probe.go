package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

const (
	headlessSuffix = "-headless"
	probeTimeout   = 20 * time.Second
)

// These addresses are reserved for documentation, so nothing real has them.
const presetAddr = "192.0.2.1"

var probeAddrs = []string{"192.0.2.10", "192.0.2.11"}

// probe is verify's throwaway objects. Its writes ignore an interrupt: one that was cut off could still land after the clean-up.
type probe struct {
	client *kube.Client
	name   string
	labels map[string]string
	tried  bool
}

func (p *probe) key(suffix string) model.Key {
	return model.Key{Namespace: p.client.Namespace, Name: p.name + suffix}
}

func (p *probe) sliceName(i int) string { return fmt.Sprint(p.name, "-", i) }

func (p *probe) create(ctx context.Context, allocates bool) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTimeout)
	defer cancel()
	imp := &kube.ServiceImport{ServiceImport: mcs.ServiceImport{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   p.client.Namespace,
			Name:        p.name,
			Labels:      p.labels,
			Annotations: map[string]string{marks.Allocate: "true"},
		},
		Spec: mcs.ServiceImportSpec{
			Type:  mcs.ClusterSetIP,
			Ports: []mcs.ServicePort{{Name: "http", Protocol: corev1.ProtocolTCP, Port: 80}},
		},
	}}
	if !allocates {
		imp.Spec.IPs = []string{presetAddr}
	}
	_, err := p.client.Imports.Create(ctx, imp)
	p.tried = !kube.Denied(err) && !apierrors.IsNotFound(err)
	if err != nil {
		return err
	}
	imp.Name, imp.Spec.Type, imp.Spec.IPs = p.name+headlessSuffix, mcs.Headless, nil
	if _, err := p.client.Imports.Create(ctx, imp); err != nil {
		return err
	}
	for i, addr := range probeAddrs {
		labels := map[string]string{mcs.LabelServiceName: imp.Name, mcs.LabelSourceCluster: fmt.Sprint("verify-", i)}
		maps.Copy(labels, marks.Labels())
		slice := &discoveryv1.EndpointSlice{
			ObjectMeta:  metav1.ObjectMeta{Name: p.sliceName(i), Labels: labels},
			AddressType: discoveryv1.AddressTypeIPv4,
			Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{addr}, Hostname: new("pod")}},
		}
		_, err := p.client.DiscoveryV1().EndpointSlices(imp.Namespace).Create(ctx, slice, metav1.CreateOptions{})
		if err != nil {
			return err
		}
	}
	return nil
}

// remove is safe to repeat.
func (p *probe) remove(ctx context.Context) (problems error) {
	if !p.tried {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTimeout)
	defer cancel()
	note := func(err error) { problems = errors.Join(problems, unlessGone(err)) }
	note(p.client.Imports.Delete(ctx, p.key(""), metav1.DeleteOptions{}))
	note(p.client.Imports.Delete(ctx, p.key(headlessSuffix), metav1.DeleteOptions{}))
	for i := range probeAddrs {
		note(p.client.DiscoveryV1().EndpointSlices(p.client.Namespace).Delete(ctx, p.sliceName(i), metav1.DeleteOptions{}))
	}
	if problems != nil {
		return problems
	}
	// Nobody else has seen the address, so it need not rest. If it cannot be freed here, it does so, which is harmless.
	claims, _ := ledger.ListClaims(ctx, p.client, "")
	for _, claim := range claims {
		if claim.Owner == p.key("") {
			_ = p.client.NetworkingV1().IPAddresses().Delete(ctx, claim.Addr.String(), *metav1.NewPreconditionDeleteOptions(claim.UID))
		}
	}
	return nil
}
