package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/controller"
	"github.com/clusterset/clusterset/internal/kube"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const exportSuffix = "-export"

// runExport checks the way from a ServiceExport to an answer, if the cluster has our controller.
func (v *verifier) runExport(ctx context.Context, probe *probe) (err error) {
	running, err := survey.ReadController(ctx, v.Cluster)
	if err != nil || !running.HasRun {
		return err
	}
	key := probe.key(exportSuffix)
	defer func() {
		cleanErr := probe.removeExport(ctx)
		if cleanErr != nil {
			err = errors.Join(err, fmt.Errorf("delete the Service, slice and ServiceExport %s by hand: %w", key, cleanErr))
		}
	}()
	if err := probe.createExport(ctx); err != nil {
		return err
	}
	err = v.await(ctx, "an export reaches the hub", func(ctx context.Context) (string, error) {
		export, err := v.Cluster.Exports.Get(ctx, key)
		if err != nil {
			return "", kube.Cause(err)
		}
		if controller.StateOf(export) != controller.StateReady {
			return "", errors.New(survey.StatusOfExport(export).String())
		}
		return key.String(), nil
	})
	if err != nil {
		return err
	}
	if err := v.await(ctx, "the export is answered", v.asker(question{name: v.domain(key), qtype: dns.TypeA, want: probeAddrs})); err != nil {
		return err
	}
	if err := probe.removeExport(ctx); err != nil {
		return err
	}
	return v.await(ctx, "a deleted export is gone", v.asker(question{name: v.domain(key), qtype: dns.TypeA}))
}

// createExport exports a headless Service, which takes no address from any cluster's pool.
func (p *probe) createExport(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTimeout)
	defer cancel()
	key := p.key(exportSuffix)
	meta := metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}
	service := &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}
	if _, err := p.client.CoreV1().Services(key.Namespace).Create(ctx, service, metav1.CreateOptions{}); err != nil {
		return err
	}
	slice := &discoveryv1.EndpointSlice{ObjectMeta: meta, AddressType: discoveryv1.AddressTypeIPv4}
	slice.Labels = map[string]string{discoveryv1.LabelServiceName: key.Name}
	slice.Endpoints = []discoveryv1.Endpoint{{Addresses: probeAddrs[:1]}}
	if _, err := p.client.DiscoveryV1().EndpointSlices(key.Namespace).Create(ctx, slice, metav1.CreateOptions{}); err != nil {
		return err
	}
	export := &kube.ServiceExport{}
	export.ObjectMeta = meta
	export.Spec.ExportedLabels = p.labels
	_, err := p.client.Exports.Create(ctx, export)
	return err
}

// removeExport is safe to repeat.
func (p *probe) removeExport(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTimeout)
	defer cancel()
	key := p.key(exportSuffix)
	return errors.Join(
		unlessGone(p.client.Exports.Delete(ctx, key, metav1.DeleteOptions{})),
		unlessGone(p.client.DiscoveryV1().EndpointSlices(key.Namespace).Delete(ctx, key.Name, metav1.DeleteOptions{})),
		unlessGone(p.client.CoreV1().Services(key.Namespace).Delete(ctx, key.Name, metav1.DeleteOptions{})),
	)
}

func unlessGone(err error) error {
	if kube.Gone(err) {
		return nil
	}
	return err
}
