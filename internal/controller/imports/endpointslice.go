package imports

import (
	"context"
	"regexp"
	"slices"

	"github.com/clusterset/clusterset/internal/controller/merge"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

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
	ownPorts    []exported.Port
	ports       []exported.Port
	portsLost   bool
	sum         exported.Sum
	ready       int
	labelsRight bool
}

// says reports whether the slice has the endpoints and the member's own ports that another has.
func (s *importedSlice) says(other *hub.Object) bool {
	return s.sum == other.SliceSum && slices.Equal(s.ownPorts, other.Slice.Ports)
}

// follows reports whether the slice has what the routes make of the member's own ports.
func (s *importedSlice) follows(routes *merge.Routes) bool {
	return s.portsLost == routes.AllLost && slices.Equal(s.ports, routes.Apply(s.ownPorts))
}

var slicesByService = kube.Index[importedSlice]{
	Name:   "service",
	Values: func(slice *importedSlice) []string { return []string{slice.service.String()} },
}

// IsOurSlice reports whether the controller made a slice.
func IsOurSlice(slice metav1.Object) bool { return sliceName.MatchString(slice.GetName()) }

func sliceLabels(service, member string) labels.Set {
	return labels.Set{
		mcs.LabelServiceName:       service,
		mcs.LabelSourceCluster:     member,
		discoveryv1.LabelManagedBy: marks.Controller,
		marks.ManagedBy:            marks.Controller,
	}
}

func readSlice(object *discoveryv1.EndpointSlice) *importedSlice {
	name := sliceName.FindStringSubmatch(object.Name)
	if name == nil {
		return nil
	}
	content, _ := exported.SliceOf(object)
	origin, readable := hub.OriginOf(object)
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
		ownPorts:    origin.Ports,
		ports:       content.Ports,
		portsLost:   hub.HasLostItsPorts(object),
		sum:         content.Sum(),
		ready:       content.CountReady(),
		labelsRight: sliceLabels(name[1], name[2]).AsSelectorPreValidated().Matches(labels.Set(object.Labels)),
	}
}

type (
	sliceWriter = reconcile.SliceWriter[*discoveryv1.EndpointSlice, importedSlice]
	wantedSlice = reconcile.Wanted[*discoveryv1.EndpointSlice, importedSlice]
)

func (i *Importer) writer() sliceWriter {
	api := i.local.Cluster.SliceAPI
	return sliceWriter{
		API:   api,
		Cache: i.slices,
		RefOf: func(slice *importedSlice) kube.Ref { return slice.Ref },
		// Its name shows that it is ours, and that an edit has removed the label.
		Unwatched: func(ctx context.Context, wanted *discoveryv1.EndpointSlice) error {
			_, err := api(wanted.Namespace).Update(ctx, wanted, metav1.UpdateOptions{})
			return err
		},
	}
}

func (i *Importer) slicesOf(key model.Key) []*importedSlice {
	return i.slices.ByIndex(slicesByService, key.String())
}

// syncSlices makes the service's slices the fresh and the kept ones, with the ports that the merge leaves each member.
func (i *Importer) syncSlices(ctx context.Context, found gathered, result merge.Result) error {
	routes := map[string]*merge.Routes{}
	for member, source := range found.sources {
		routes[member] = result.RoutesTo(source.Export)
	}
	var wanted []wantedSlice
	for _, from := range found.fresh {
		wanted = append(wanted, wantFresh(from, routes[from.Member]))
	}
	for _, slice := range found.kept {
		wanted = append(wanted, i.wantKept(ctx, slice, routes[slice.member]))
	}
	return i.writer().Apply(ctx, wanted, found.imported)
}

func (i *Importer) deleteSlices(ctx context.Context, key model.Key) error {
	return i.writer().Apply(ctx, nil, i.slicesOf(key))
}

func wantFresh(from *hub.Object, routes *merge.Routes) wantedSlice {
	return wantedSlice{Key: sliceKey(from), Build: func(existing *importedSlice) (*discoveryv1.EndpointSlice, error) {
		if existing != nil && existing.labelsRight && existing.says(from) && existing.follows(routes) {
			return nil, reconcile.ErrUpToDate
		}
		return sliceFor(from, routes), nil
	}}
}

// wantKept keeps the ports right in a slice whose endpoints cannot be had from the hub. routes is nil if its export is not known.
func (i *Importer) wantKept(ctx context.Context, slice *importedSlice, routes *merge.Routes) wantedSlice {
	if routes == nil || slice.follows(routes) {
		return wantedSlice{Key: slice.Key}
	}
	return wantedSlice{Key: slice.Key, Build: func(*importedSlice) (*discoveryv1.EndpointSlice, error) {
		object, err := i.local.Cluster.DiscoveryV1().EndpointSlices(slice.Namespace).Get(ctx, slice.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		routed := exported.Slice{Ports: routes.Apply(slice.ownPorts)}
		object.Ports = routed.Object().Ports
		hub.Origin{Stamp: slice.stamp, Source: slice.source, Ports: slice.ownPorts}.Annotate(object, routes.AllLost)
		return object, nil
	}}
}

func sliceKey(from *hub.Object) model.Key {
	return model.Key{Namespace: from.Service.Namespace, Name: from.Service.Name + "." + from.Member + "." + from.ID + ".clusterset"}
}

// sliceFor returns the imported slice for one of a member's.
func sliceFor(from *hub.Object, routes *merge.Routes) *discoveryv1.EndpointSlice {
	content := *from.Slice
	content.Ports = routes.Apply(from.Slice.Ports)
	key := sliceKey(from)
	object := content.Object()
	object.ObjectMeta = metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: sliceLabels(from.Service.Name, from.Member)}
	hub.Origin{Stamp: from.Stamp, Source: from.Source, Ports: from.Slice.Ports}.Annotate(object, routes.AllLost)
	return object
}
