package model

import (
	"encoding/json"
	"net/netip"
	"slices"
	"unique"
)

// MaxEndpoints is how many endpoint addresses one service may have.
const MaxEndpoints = 50_000

// Slice is an imported EndpointSlice.
type Slice struct {
	Key
	Service string `json:"service"`
	// Cluster is the source-cluster label in lower case. It may be unusable in a DNS name.
	Cluster string `json:"cluster,omitempty"`
	Family  Family `json:"family"`
	// ServiceIPs is true for Lighthouse's slices, which for a ClusterSetIP import hold a cluster's Service IPs and not its pods.
	ServiceIPs bool `json:"serviceIPs,omitempty"`
	// AllReady is true if the unready endpoints of a headless import count as ready.
	AllReady bool `json:"allReady,omitempty"`
	// Globalnet is true if the pods have addresses that only other clusters can reach.
	Globalnet bool `json:"globalnet,omitempty"`
	// Karmada is true if the slice has Karmada's labels and lacks the standard one.
	Karmada bool `json:"karmada,omitempty"`
	// PortsLost is true if our controller has marked the slice as serving none of the import's ports.
	PortsLost bool       `json:"portsLost,omitempty"`
	Ports     []Port     `json:"ports,omitempty"`
	Endpoints []Endpoint `json:"endpoints,omitempty"`
	Dropped   []Drop     `json:"dropped,omitempty"`
	// Failing has the addresses that fail our controller's check. It is not saved, since answers go by the endpoints' conditions alone.
	Failing []netip.Addr `json:"-"`
}

// ServiceKey names the import that the slice belongs to.
func (s *Slice) ServiceKey() Key { return Key{s.Namespace, s.Service} }

// In reports whether the slice comes from the named cluster. It is always false for the name "".
func (s *Slice) In(cluster string) bool { return cluster != "" && s.Cluster == cluster }

// Equal reports whether two slices say the same.
func (s *Slice) Equal(other *Slice) bool {
	return s.Key == other.Key && s.Service == other.Service && s.Cluster == other.Cluster && s.Family == other.Family &&
		s.ServiceIPs == other.ServiceIPs && s.AllReady == other.AllReady && s.Karmada == other.Karmada &&
		s.PortsLost == other.PortsLost && s.Globalnet == other.Globalnet && slices.Equal(s.Ports, other.Ports) &&
		slices.Equal(s.Endpoints, other.Endpoints) && slices.Equal(s.Dropped, other.Dropped) && slices.Equal(s.Failing, other.Failing)
}

// Endpoint is one address of a slice's endpoint.
type Endpoint struct {
	Addr        netip.Addr `json:"addr"`
	Hostname    string     `json:"hostname,omitempty"`
	Place       Place      `json:"place,omitzero"`
	Ready       bool       `json:"ready,omitempty"`
	Serving     bool       `json:"serving,omitempty"`
	Terminating bool       `json:"terminating,omitempty"`
	// PodName is true if Hostname is only the pod's name. The endpoint's main name is then made from its address.
	PodName bool `json:"podName,omitempty"`
	// Secondary is true for any address after an endpoint's first. Proxies ignore such addresses.
	Secondary bool `json:"secondary,omitempty"`
}

// Host returns the label that SRV and PTR records know the endpoint by.
func (e Endpoint) Host() string {
	if e.Hostname == "" || e.PodName {
		return Dashed(e.Addr)
	}
	return e.Hostname
}

// Place is a node and a zone, either of which may be unknown. It is interned, as thousands of endpoints share each.
type Place struct{ handle unique.Handle[[2]string] }

// PlaceOf returns the place with that node and zone.
func PlaceOf(node, zone string) Place {
	if node == "" && zone == "" {
		return Place{}
	}
	return Place{unique.Make([2]string{node, zone})}
}

// Node returns the node's name, or "".
func (p Place) Node() string { return p.names()[0] }

// Zone returns the zone's name, or "".
func (p Place) Zone() string { return p.names()[1] }

func (p Place) names() [2]string {
	if p == (Place{}) {
		return [2]string{}
	}
	return p.handle.Value()
}

// MarshalJSON writes the place as [node, zone].
func (p Place) MarshalJSON() ([]byte, error) { return json.Marshal(p.names()) }

// UnmarshalJSON reads what MarshalJSON writes.
func (p *Place) UnmarshalJSON(data []byte) error {
	var names [2]string
	err := json.Unmarshal(data, &names)
	*p = PlaceOf(names[0], names[1])
	return err
}
