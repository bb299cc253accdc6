package model

import (
	"encoding/json"
	"maps"
	"net/netip"
)

// MaxFrontendAddrs is how many addresses a cluster can publish in place of its pods'.
const MaxFrontendAddrs = 64

// Frontend describes one cluster's Service as a whole, as opposed to its pods.
type Frontend struct {
	// Addrs is empty if the Service is reached on other ports than its own, such as its node ports.
	Addrs []netip.Addr `json:"addrs,omitempty"`
	Ports []Port       `json:"ports,omitempty"`
	// Pods is about how many ready pods stand behind the cluster's endpoints, or 0 if that is not known.
	Pods int `json:"pods,omitempty"`
}

func (f Frontend) valid() bool {
	return len(f.Addrs)+f.Pods > 0 && f.Pods >= 0 && len(f.Addrs) <= MaxFrontendAddrs && all(f.Addrs, usable) && all(f.Ports, Port.valid)
}

// Frontends maps a cluster's ID to its Frontend.
type Frontends map[string]Frontend

// ParseFrontends reads what String writes, and leaves out what cannot be used.
func ParseFrontends(text string) (frontends Frontends) {
	if text == "" || json.Unmarshal([]byte(text), &frontends) != nil {
		return nil
	}
	maps.DeleteFunc(frontends, func(cluster string, frontend Frontend) bool { return !IsClusterID(cluster) || !frontend.valid() })
	return frontends
}

func (f Frontends) String() string {
	// The value has only plain types, so encoding cannot fail.
	encoded, _ := json.Marshal(f)
	return string(encoded)
}

// Frontends returns the frontends that our controller has noted on the import.
// For other clusters it takes the Service IPs in Lighthouse's slices, ready or not.
func (s Service) Frontends() Frontends {
	if s.Import.Headless {
		return nil
	}
	frontends := Frontends{}
	maps.Copy(frontends, s.Import.Frontends)
	for _, slice := range s.Slices {
		if _, noted := s.Import.Frontends[slice.Cluster]; noted || !isLighthouses(slice) || len(slice.Endpoints) == 0 {
			continue
		}
		frontend := Frontend{Addrs: frontends[slice.Cluster].Addrs, Ports: slice.Ports}
		for _, endpoint := range slice.Endpoints {
			frontend.Addrs = append(frontend.Addrs, endpoint.Addr)
		}
		frontends[slice.Cluster] = frontend
	}
	return frontends
}

// ChangesPorts reports whether a cluster's Service is reached on other ports than its own, such as its node ports.
func (f Frontends) ChangesPorts(cluster string) bool {
	frontend, isFrontend := f[cluster]
	return isFrontend && len(frontend.Addrs) == 0
}
