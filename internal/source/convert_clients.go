package source

import (
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
)

func convertPod(object *corev1.Pod) *model.Client {
	// A finished pod's address may already be someone else's.
	phase := object.Status.Phase
	if object.Spec.NodeName == "" || phase == corev1.PodSucceeded || phase == corev1.PodFailed {
		return nil
	}
	client := &model.Client{Node: interned(object.Spec.NodeName), Created: created(object)}
	addClientAddr(client, object.Status.PodIP)
	for _, ip := range object.Status.PodIPs {
		addClientAddr(client, ip.IP)
	}
	return client
}

func convertNode(object *corev1.Node) *model.Client {
	client := &model.Client{Node: object.Name, Zone: object.Labels[corev1.LabelTopologyZone], Created: created(object)}
	for _, address := range object.Status.Addresses {
		addClientAddr(client, address.Address)
	}
	return client
}

func addClientAddr(client *model.Client, text string) {
	addr, err := netip.ParseAddr(text)
	if err == nil && !slices.Contains(client.Addrs, addr.Unmap()) {
		client.Addrs = append(client.Addrs, addr.Unmap())
	}
}
