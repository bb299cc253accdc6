package imported

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/hub/merge"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// sliceName is SERVICE.MEMBER.ID.clusterset. A slice is recognised by its name, which unlike its labels cannot be edited.
var sliceName = regexp.MustCompile(`^([^.]+)\.(.+)\.([0-9a-f]{20})\.clusterset$`)

// Slice is a summary of an imported EndpointSlice. It has no endpoints, but enough to tell whether the slice needs writing.
type Slice struct {
	kube.Ref
	hub.Origin
	Service    model.Key
	Member, ID string
	Family     model.Family

	// RoutedPorts are the ports that the slice has. They are those of the Origin that have not lost a conflict with another export.
	RoutedPorts []exported.Port
	PortsLost   bool

	// Sum describes the endpoints as they were exported.
	Sum exported.Sum
	// Ready counts the endpoints that were exported as ready and that no check has taken out, even while the slice is shown as left out.
	Ready     int
	Endpoints int
	Addresses int
	// Pods has a few of the ready endpoints, each on another node, for probes.
	Pods []Pod
	// Checked has the addresses to check, if the slice has a CheckPort.
	Checked []netip.Addr
	Failing Failing

	Shown          kube.Showing
	HasRightLabels bool
}

// Pod is an endpoint that runs on a node. A load balancer's address is none, and may well outlive its cluster.
type Pod struct {
	Addr  netip.Addr
	Place model.Place
}

func somePods(endpoints []exported.Endpoint) (pods []Pod) {
	const most = 3
	for _, endpoint := range endpoints {
		isOnItsNode := func(pod Pod) bool { return pod.Place.Node() == endpoint.Node }
		if len(pods) == most || !endpoint.Ready || endpoint.Node == "" || slices.ContainsFunc(pods, isOnItsNode) {
			continue
		}
		if addr, err := model.ParseAddr(endpoint.Addresses[0]); err == nil {
			pods = append(pods, Pod{addr, model.PlaceOf(endpoint.Node, "")})
		}
	}
	return pods
}

// IsOurSlice reports whether the controller made a slice.
func IsOurSlice(slice metav1.Object) bool { return sliceName.MatchString(slice.GetName()) }

// SourceOf returns the service and the member that an imported slice's name gives. It reports false for any other slice.
func SourceOf(slice model.Key) (service model.Key, member string, isOurs bool) {
	name := sliceName.FindStringSubmatch(slice.Name)
	if name == nil {
		return model.Key{}, "", false
	}
	return model.Key{Namespace: slice.Namespace, Name: name[1]}, name[2], true
}

// ReadSlice summarises an EndpointSlice, or returns nil if the controller did not make it.
func ReadSlice(object *discoveryv1.EndpointSlice) *Slice {
	name := sliceName.FindStringSubmatch(object.Name)
	if name == nil {
		return nil
	}
	origin, readable := hub.OriginOf(object)
	asExported, failing := AsExported(object)
	if origin.Region != "" {
		asExported = asExported.DeepCopy()
		RequalifyZones(asExported, origin.Region, "")
	}
	content, _ := exported.SliceOf(asExported)
	if !readable {
		origin.Ports = content.Ports
	}
	var checked []netip.Addr
	if origin.CheckPort != 0 {
		checked = Checkable(&content)
	}
	return &Slice{
		Ref:            kube.RefOf(object),
		Origin:         origin,
		Service:        model.Key{Namespace: object.Namespace, Name: name[1]},
		Member:         name[2],
		ID:             name[3],
		Family:         content.Family,
		RoutedPorts:    content.Ports,
		PortsLost:      hub.HasLostItsPorts(object),
		Sum:            content.Sum(),
		Ready:          content.CountReady() - failing.CountUnready(),
		Checked:        checked,
		Failing:        failing,
		Endpoints:      len(content.Endpoints),
		Addresses:      CountAddresses(content.Endpoints),
		Pods:           somePods(content.Endpoints),
		Shown:          kube.ShowingOf(object),
		HasRightLabels: SliceLabels(name[1], name[2]).AsSelectorPreValidated().Matches(labels.Set(object.Labels)),
	}
}

// CountAddresses adds up the endpoints' addresses. An endpoint may have several.
func CountAddresses(endpoints []exported.Endpoint) (count int) {
	for _, endpoint := range endpoints {
		count += len(endpoint.Addresses)
	}
	return count
}

// IsCopyOf reports whether the slice has the same endpoints and exported ports as a slice on the hub.
func (s *Slice) IsCopyOf(onHub *hub.Object) bool {
	return s.Sum == onHub.SliceSum && slices.Equal(s.Ports, onHub.Slice.Ports)
}

// ModelPorts returns the routed ports' names and protocols, which is all that the traffic decision reads of them.
func (s *Slice) ModelPorts() (ports []model.Port) {
	for _, port := range s.RoutedPorts {
		ports = append(ports, model.Port{Name: port.Name, Protocol: port.Protocol})
	}
	return ports
}

// SliceLabels returns the labels of a member's imported slices of a service.
func SliceLabels(service, member string) labels.Set {
	return labels.Set{
		mcs.LabelServiceName:         service,
		mcs.LabelSourceCluster:       member,
		discoveryv1.LabelServiceName: marks.UnboundServiceName(service, member),
		discoveryv1.LabelManagedBy:   marks.Controller,
		marks.ManagedBy:              marks.Controller,
		corev1.IsHeadlessService:     "", // This label keeps the slice out of kube-proxy's watch.
	}
}

// SliceKey names the imported copy of a slice on the hub.
func SliceKey(from *hub.Object) model.Key {
	return model.Key{Namespace: from.Service.Namespace, Name: from.Service.Name + "." + from.Member + "." + from.ID + ".clusterset"}
}

// SliceFor returns the imported copy of a slice on the hub. A region other than "" is put before the name of each zone.
func SliceFor(from *hub.Object, routes *merge.Routes, region string, checkPort uint16) *discoveryv1.EndpointSlice {
	content := *from.Slice
	content.Ports = routes.Apply(from.Slice.Ports)
	key := SliceKey(from)
	object := content.Object()
	object.ObjectMeta = metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: SliceLabels(from.Service.Name, from.Member)}
	RequalifyZones(object, "", region)
	origin := hub.Origin{Stamp: from.Stamp, Source: from.Source, Ports: from.Slice.Ports, Region: region, CheckPort: checkPort}
	origin.Annotate(object, routes.AllLost)
	return object
}

// RequalifyZones replaces the region before each zone's name. Either region may be "" for none.
func RequalifyZones(slice *discoveryv1.EndpointSlice, from, to string) {
	for n, endpoint := range slice.Endpoints {
		if endpoint.Zone == nil || from == to {
			continue
		}
		zone := *endpoint.Zone
		if from != "" {
			zone = strings.TrimPrefix(zone, from+"/")
		}
		if to != "" {
			zone = to + "/" + zone
		}
		slice.Endpoints[n].Zone = &zone
	}
}
