package model

import (
	"slices"
	"strings"
)

// Adoption says how DNS answers for an import while it passes from Lighthouse to our controller. The answers stay as Lighthouse gave them.
type Adoption string

// These are the two ways in which Lighthouse may have been answering.
const (
	// AdoptingSlices answers from Lighthouse's slices, or with Lighthouse's clusterset IP.
	AdoptingSlices Adoption = "slices"
	// AdoptingServiceIPs answers with the clusters' Service IPs, whatever address the import gets meanwhile.
	AdoptingServiceIPs Adoption = "service-ips"
)

func isLighthouses(slice *Slice) bool { return slice.ServiceIPs }

// HasLighthouses reports whether any of the service's slices is Lighthouse's.
func (s Service) HasLighthouses() bool {
	return len(s.Outgoing) > 0 || slices.ContainsFunc(s.Slices, isLighthouses)
}

// Superseding moves Lighthouse's slices from Slices to Outgoing. During an adoption it moves all of them.
// Afterwards it moves only those of the clusters that also have slices from another controller.
func (s Service) Superseding() Service {
	if s.Import == nil || (!s.Import.Ours && s.Import.Adopting == "") || !s.HasLighthouses() {
		return s
	}
	replaced := map[string]bool{}
	for _, slice := range s.Slices {
		replaced[slice.Cluster] = replaced[slice.Cluster] || !isLighthouses(slice)
	}
	all := s.Slices
	s.Slices = nil
	for _, slice := range all {
		if isLighthouses(slice) && (s.Import.Adopting != "" || replaced[slice.Cluster]) {
			s.Outgoing = append(s.Outgoing, slice)
		} else {
			s.Slices = append(s.Slices, slice)
		}
	}
	return s
}

// AsAnswered returns the service as DNS sees it in a cluster.
func (s Service) AsAnswered(clusterID string) Service {
	if s.Import.Adopting != "" && len(s.Outgoing) > 0 {
		s.Slices = s.Outgoing
		s.Import = new(*s.Import)
		s.Import.Weights = nil
		if s.Import.Adopting == AdoptingServiceIPs {
			s.Import.Addrs = nil
			s.Claims = nil
		}
	}
	if len(s.Own) > 0 {
		s.Slices = s.withOwnPods(clusterID)
	}
	return s
}

// withOwnPods replaces this cluster's Globalnet slices, whose addresses it cannot reach, by the slices of its own Service.
func (s Service) withOwnPods(clusterID string) []*Slice {
	isHidden := func(slice *Slice) bool { return slice.Globalnet && slice.In(clusterID) }
	first := slices.IndexFunc(s.Slices, isHidden)
	if first < 0 {
		return s.Slices
	}
	all := slices.DeleteFunc(slices.Clone(s.Slices), isHidden)
	for _, own := range s.Own {
		standIn := *own
		standIn.Cluster = clusterID
		standIn.AllReady = s.Slices[first].AllReady
		all = append(all, &standIn)
	}
	slices.SortFunc(all, func(a, b *Slice) int { return strings.Compare(a.Name, b.Name) })
	return all
}
