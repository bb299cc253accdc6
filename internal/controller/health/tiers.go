package health

import (
	"fmt"

	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/source"
)

// isUnmatched reports whether it is certain that no member is in a tier. A tier is one entry of the prefer annotation, and selects
// clusters by a property. If the tier has no value, this only checks that some member has its key.
func (m *Members) isUnmatched(tier model.Tier) bool {
	matches := func(member string) bool {
		properties, _ := m.hub.PropertiesOf(member)
		value := properties[tier.Key]
		if tier.Key == model.ClusterProperty {
			value = member
		}
		return value != "" && (tier.Value == "" || value == tier.Value)
	}
	for member, memberHealth := range m.All() {
		_, known := m.hub.PropertiesOf(member)
		if matches(member) || (!known && !memberHealth.Silent) {
			return false
		}
	}
	return true
}

// PropertiesFor returns some clusters' values for the keys that the tiers name. A key that no member has maps to nil.
// While a member's properties are not known, its earlier values stay.
func (m *Members) PropertiesFor(tiers []model.Tier, clusters []string, earlier model.Properties) model.Properties {
	found := model.Properties{}
	for _, tier := range tiers {
		if tier.Key == model.ClusterProperty {
			continue
		}
		values := map[string]string{}
		for _, cluster := range clusters {
			properties, known := m.hub.PropertiesOf(cluster)
			if !known {
				properties = map[string]string{tier.Key: earlier[tier.Key][cluster]}
			}
			if properties[tier.Key] != "" {
				values[cluster] = properties[tier.Key]
			}
		}
		previous, lookedUp := earlier[tier.Key]
		// A key that no member had before a hub outage stays unmatched throughout the outage.
		lacked := lookedUp && previous == nil && m.hub.Err() != nil
		if len(values) == 0 && (lacked || m.isUnmatched(model.Tier{Key: tier.Key})) {
			values = nil
		}
		found[tier.Key] = values
	}
	return found
}

// SteeringFaults describes the parts of a service's steering annotations that have no effect.
func (m *Members) SteeringFaults(annotations map[string]string) (faults []string) {
	tiers, _ := model.ParseTiers(annotations[marks.Prefer])
	// ReadSteering knows an import of our controller's by the annotation marks.Exports.
	relevant := map[string]string{marks.Exports: "", marks.Properties: m.PropertiesFor(tiers, nil, nil).String()}
	for _, key := range marks.Steering {
		if value, isSet := annotations[key]; isSet {
			relevant[key] = value
		}
	}
	var imp model.Import
	for _, bad := range source.ReadSteering(&imp, relevant) {
		faults = append(faults, bad.String())
	}
	for _, tier := range imp.Traffic.Tiers() {
		if m.isUnmatched(tier) {
			fault := fmt.Sprintf("the tier %s in %s, as no member is in it", tier, marks.Prefer)
			if imp.Traffic.Manual {
				fault += "; failover is manual, so no later tier gets traffic until it is removed"
			}
			faults = append(faults, fault)
		}
	}
	return faults
}
