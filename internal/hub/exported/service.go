// Package exported is what one cluster tells the others of a service. The JSON tags are the hub's format.
// A value is never changed once it has been published.
package exported

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// MaxServiceBytes bounds a Service's JSON. An import keeps every exporter's Service in one annotation, which has room for 256 KiB.
const MaxServiceBytes = 32 << 10

// Service is the part of a Service and its ServiceExport that shapes the import.
type Service struct {
	Headless bool           `json:"headless,omitempty"`
	Ports    []Port         `json:"ports,omitempty"`
	Families []model.Family `json:"families,omitempty"`
	// AffinitySeconds is 0 unless the Service has ClientIP session affinity.
	AffinitySeconds       int32             `json:"affinitySeconds,omitempty"`
	InternalTrafficPolicy string            `json:"internalTrafficPolicy,omitempty"`
	TrafficDistribution   string            `json:"trafficDistribution,omitempty"`
	Labels                map[string]string `json:"labels,omitempty"`
	Annotations           map[string]string `json:"annotations,omitempty"`
}

// Equal reports whether two services say the same, in the same order.
func (s *Service) Equal(other *Service) bool {
	return s.Headless == other.Headless && s.AffinitySeconds == other.AffinitySeconds &&
		s.InternalTrafficPolicy == other.InternalTrafficPolicy && s.TrafficDistribution == other.TrafficDistribution &&
		slices.Equal(s.Ports, other.Ports) && slices.Equal(s.Families, other.Families) &&
		maps.Equal(s.Labels, other.Labels) && maps.Equal(s.Annotations, other.Annotations)
}

// Port is a port of a Service or of a slice.
type Port struct {
	Name        string `json:"name,omitempty"`
	Protocol    string `json:"protocol"`
	Number      int32  `json:"number"`
	AppProtocol string `json:"appProtocol,omitempty"`
}

func (p Port) String() string {
	text := fmt.Sprintf("%s=%d/%s", p.Name, p.Number, p.Protocol)
	if p.AppProtocol != "" {
		text += " (" + p.AppProtocol + ")"
	}
	return strings.TrimPrefix(text, "=")
}

// ServiceOf reads a Service. It sets no labels or annotations, since those come from the ServiceExport.
func ServiceOf(object *corev1.Service) Service {
	spec := &object.Spec
	service := Service{
		Headless:              spec.ClusterIP == corev1.ClusterIPNone,
		InternalTrafficPolicy: string(ptr.Deref(spec.InternalTrafficPolicy, "")),
		TrafficDistribution:   ptr.Deref(spec.TrafficDistribution, ""),
	}
	for _, port := range spec.Ports {
		service.Ports = append(service.Ports, Port{port.Name, string(port.Protocol), port.Port, ptr.Deref(port.AppProtocol, "")})
	}
	for _, name := range spec.IPFamilies {
		var family model.Family
		if family.UnmarshalText([]byte(name)) == nil {
			service.Families = append(service.Families, family)
		}
	}
	if spec.SessionAffinity == corev1.ServiceAffinityClientIP {
		config := ptr.Deref(ptr.Deref(spec.SessionAffinityConfig, corev1.SessionAffinityConfig{}).ClientIP, corev1.ClientIPConfig{})
		service.AffinitySeconds = ptr.Deref(config.TimeoutSeconds, corev1.DefaultClientIPServiceAffinitySeconds)
	}
	return service
}

// Validate says why an import could not be made from the service, if it could not.
func (s *Service) Validate() error {
	encoded, _ := json.Marshal(s) // Encoding plain values cannot fail.
	if len(encoded) > MaxServiceBytes {
		return fmt.Errorf("its ports, exportedLabels and exportedAnnotations take %d bytes, past the limit of %d", len(encoded), MaxServiceBytes)
	}
	faults := slices.Concat(
		metavalidation.ValidateLabels(s.Labels, field.NewPath("exportedLabels")),
		apivalidation.ValidateAnnotations(s.Annotations, field.NewPath("exportedAnnotations")),
	)
	// The same fault is returned each time, so that the export's status does not keep changing.
	if len(faults) > 0 {
		return slices.MinFunc(faults, func(a, b *field.Error) int { return strings.Compare(a.Error(), b.Error()) })
	}
	if len(s.Families) > 2 || (len(s.Families) == 2 && s.Families[0] == s.Families[1]) {
		return fmt.Errorf("it has the IP families %v", s.Families)
	}
	if s.AffinitySeconds < 0 {
		return fmt.Errorf("it has a session affinity of %d seconds", s.AffinitySeconds)
	}
	return validatePorts(s.Ports)
}

func validatePorts(ports []Port) error {
	names := map[string]bool{}
	for _, port := range ports {
		knownProtocol := slices.Contains([]string{"TCP", "UDP", "SCTP"}, port.Protocol)
		goodName := (port.Name == "" || model.IsLabel(port.Name)) && !names[port.Name]
		goodAppProtocol := port.AppProtocol == "" || len(validation.IsQualifiedName(port.AppProtocol)) == 0
		if !knownProtocol || !goodName || !goodAppProtocol || len(validation.IsValidPortNum(int(port.Number))) > 0 {
			return fmt.Errorf("the port %s is not one that a Service can have", model.Quote(port.String()))
		}
		names[port.Name] = true
	}
	return nil
}
