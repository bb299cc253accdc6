package corefile

import (
	"slices"

	"github.com/clusterset/clusterset/internal/dns/config"
	"github.com/clusterset/clusterset/internal/model"
)

// Domains returns the forward zones that the kubernetes plugin answers for the cluster's own Services.
func (f *File) Domains() (domains []string) {
	for _, block := range f.Blocks {
		kubernetes := block.Find("kubernetes")
		if kubernetes == nil {
			continue
		}
		zones := block.zones()
		if len(kubernetes.arguments()) > 0 {
			zones = Block{Keys: kubernetes.arguments()}.zones()
		}
		multicluster := Block{Keys: f.option(*kubernetes, "multicluster")}.zones()
		zones = slices.DeleteFunc(zones, func(zone string) bool {
			return zone == "." || model.IsReverseZone(zone) || slices.Contains(multicluster, zone)
		})
		for i, zone := range zones {
			// clusterset.local after the first zone is not the cluster's domain, but a zone that our plugin is to take over.
			if i == 0 || zone != config.DefaultZone {
				domains = append(domains, zone)
			}
		}
	}
	return domains
}

// AnswersBeside reports whether the block that has the kubernetes plugin gets the queries for some zones too.
func (f *File) AnswersBeside(zones []string) bool {
	home := f.home()
	return home != nil && home.Find("kubernetes") != nil && home.receives(zones)
}

// Zones returns the zones of every server block.
func (f *File) Zones() (zones []string) {
	for _, block := range f.Blocks {
		if !block.isSnippet() {
			zones = append(zones, block.zones()...)
		}
	}
	return zones
}
