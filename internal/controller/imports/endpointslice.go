package imports

import (
	"regexp"
	"slices"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// sliceName is SERVICE.MEMBER.ID.clusterset. A slice is known by its name, which unlike its labels cannot be edited.
var sliceName = regexp.MustCompile(`^([^.]+)\.(.+)\.([0-9a-f]{20})\.clusterset$`)

// importedSlice is what is kept of one of our slices: enough to tell whether it needs writing.
type importedSlice struct {
	kube.Ref
	service    model.Key
	member, id string
	family     model.Family

	stamp       hub.Stamp
	source      string
	region      string
	ownPorts    []exported.Port
	ports       []exported.Port
	portsLost   bool
	sum         exported.Sum
	ready       int // as exported
	endpoints   int
	size        int // size is what it counts as within its member's limit.
	shown       kube.Showing
	labelsRight bool
}

// says reports whether the slice has the endpoints and the member's own ports that another has.
func (s *importedSlice) says(other *hub.Object) bool {
	return s.sum == other.SliceSum && slices.Equal(s.ownPorts, other.Slice.Ports)
}

// follows reports whether the slice is as planned in all but its endpoints: in its labels, its ports, its region and its stage.
func (s *importedSlice) follows(plan slicePlan) bool {
	routed := plan.routes == nil || (s.portsLost == plan.routes.AllLost && slices.Equal(s.ports, plan.routes.Apply(s.ownPorts)))
	return routed && s.labelsRight && s.region == plan.region && s.shown.Stage == plan.shown.Stage
}

var slicesByService = kube.Index[importedSlice]{
	Name:   "service",
	Values: func(slice *importedSlice) []string { return []string{slice.service.String()} },
}

// IsOurSlice reports whether the controller made a slice.
func IsOurSlice(slice metav1.Object) bool { return sliceName.MatchString(slice.GetName()) }

func sliceLabels(service, member string) labels.Set {
	return labels.Set{
		mcs.LabelServiceName:         service,
		mcs.LabelSourceCluster:       member,
		discoveryv1.LabelServiceName: marks.UnboundServiceName(service, member),
		discoveryv1.LabelManagedBy:   marks.Controller,
		marks.ManagedBy:              marks.Controller,
		corev1.IsHeadlessService:     "", // This label keeps the slice out of kube-proxy's watch.
	}
}

func readSlice(object *discoveryv1.EndpointSlice) *importedSlice {
	name := sliceName.FindStringSubmatch(object.Name)
	if name == nil {
		return nil
	}
	origin, readable := hub.OriginOf(object)
	asExported := kube.AsExported(object)
	if origin.Region != "" {
		asExported = asExported.DeepCopy()
		requalifyZones(asExported, origin.Region, "")
	}
	content, _ := exported.SliceOf(asExported)
	if !readable {
		origin.Ports = content.Ports
	}
	return &importedSlice{
		Ref:         kube.RefOf(object),
		service:     model.Key{Namespace: object.Namespace, Name: name[1]},
		member:      name[2],
		id:          name[3],
		family:      content.Family,
		stamp:       origin.Stamp,
		source:      origin.Source,
		region:      origin.Region,
		ownPorts:    origin.Ports,
		ports:       content.Ports,
		portsLost:   hub.HasLostItsPorts(object),
		sum:         content.Sum(),
		ready:       content.CountReady(),
		endpoints:   len(content.Endpoints),
		size:        sliceSize(content.Endpoints, origin.Ports),
		shown:       kube.ShowingOf(object),
		labelsRight: sliceLabels(name[1], name[2]).AsSelectorPreValidated().Matches(labels.Set(object.Labels)),
	}
}
