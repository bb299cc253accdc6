package imports

import (
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
)

// droppedFor is how long a field is left alone once the CRD has dropped it. It is then tried again, as the CRD may have been upgraded.
const droppedFor = 10 * time.Minute

// newerField is a field that older ServiceImport CRDs lack.
type newerField struct {
	isSet func(imp *kube.ServiceImport) bool
	take  func(to, from *kube.ServiceImport)
}

var newerFields = map[string]newerField{
	"spec.ipFamilies": {
		isSet: func(imp *kube.ServiceImport) bool { return len(imp.Spec.IPFamilies) > 0 },
		take:  func(to, from *kube.ServiceImport) { to.Spec.IPFamilies = from.Spec.IPFamilies },
	},
	"spec.internalTrafficPolicy": {
		isSet: func(imp *kube.ServiceImport) bool { return imp.Spec.InternalTrafficPolicy != nil },
		take:  func(to, from *kube.ServiceImport) { to.Spec.InternalTrafficPolicy = from.Spec.InternalTrafficPolicy },
	},
	"spec.trafficDistribution": {
		isSet: func(imp *kube.ServiceImport) bool { return imp.Spec.TrafficDistribution != nil },
		take:  func(to, from *kube.ServiceImport) { to.Spec.TrafficDistribution = from.Spec.TrafficDistribution },
	},
	"status.conditions": {
		isSet: func(imp *kube.ServiceImport) bool { return len(imp.Status.Conditions) > 0 },
		take:  func(to, from *kube.ServiceImport) { to.Status.Conditions = from.Status.Conditions },
	},
	"status.endpointSliceObjects": {
		isSet: func(imp *kube.ServiceImport) bool { return imp.Status.EndpointSliceObjects != "" },
		take:  func(to, from *kube.ServiceImport) { to.Status.EndpointSliceObjects = from.Status.EndpointSliceObjects },
	},
}

// crd is what is known of the cluster's ServiceImport CRD. An old one silently drops
// the newer fields, so that an import would never look right and every sync would patch it.
type crd struct {
	log logs.Logger

	mu sync.Mutex
	// dropped has the time at which the CRD last dropped each field.
	dropped map[string]time.Time
}

// noteWrite compares what was sent with what the API server stored.
func (c *crd) noteWrite(sent, stored *kube.ServiceImport) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, field := range newerFields {
		switch {
		case !field.isSet(sent):
		case field.isSet(stored):
			delete(c.dropped, name)
		default:
			if c.dropped[name].IsZero() {
				c.log.Warningf("The ServiceImport CRD drops %s, so imports lack it: upgrade the CRD to that of mcs-api v0.5.2", name)
			}
			c.dropped[name] = time.Now()
		}
	}
}

// fillIn returns the stored import as it would be had the CRD kept the wanted one's fields.
func (c *crd) fillIn(stored, wanted *kube.ServiceImport) *kube.ServiceImport {
	filled := *stored
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, seen := range c.dropped {
		field := newerFields[name]
		if time.Since(seen) < droppedFor && !field.isSet(stored) {
			field.take(&filled, wanted)
		}
	}
	return &filled
}
