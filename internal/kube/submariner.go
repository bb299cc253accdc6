package kube

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// SubmarinerGateway is the part of Submariner's Gateway that says which tunnels are up.
type SubmarinerGateway struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Status struct {
		HAStatus      string         `json:"haStatus"`
		LocalEndpoint tunnelEndpoint `json:"localEndpoint"`
		Connections   []struct {
			Status string `json:"status"`
			// UsingIP is the address of the tunnel's far end, and so shows the tunnel's IP family.
			UsingIP  string         `json:"usingIP"`
			Endpoint tunnelEndpoint `json:"endpoint"`
		} `json:"connections"`
	} `json:"status"`
}

type tunnelEndpoint struct {
	ClusterID string `json:"cluster_id"`
}

var submarinerGateways = customResource[*SubmarinerGateway]{
	group:    "submariner.io",
	versions: []string{"v1"},
	plural:   "gateways",
	kind:     "Gateway",
	object:   &SubmarinerGateway{},
}

// DeepCopyObject implements runtime.Object.
func (g *SubmarinerGateway) DeepCopyObject() runtime.Object {
	copied := *g
	g.DeepCopyInto(&copied.ObjectMeta)
	copied.Status.Connections = slices.Clone(g.Status.Connections)
	return &copied
}
