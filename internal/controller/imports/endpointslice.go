package imports

import (
	"context"
	"encoding/json"
	"errors"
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
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// sliceName is SERVICE.MEMBER.ID.clusterset. A slice is known by its name, which unlike its labels cannot be edited.
var sliceName = regexp.MustCompile(`^([^.]+)\.(.+)\.([0-9a-f]{20})\.clusterset$`)

// sliceOrigin is an annotation that says what an imported slice was made from.
type sliceOrigin struct {
	Stamp  hub.Stamp       `json:"stamp,omitempty"`
	Source string          `json:"source,omitempty"`
	Ports  []exported.Port `json:"ports,omitempty"` // as the member has them, so that they can be routed anew without the hub
}

// importedSlice is what is kept of one of our slices: enough to tell whether it needs writing.
type importedSlice struct {
	key, service model.Key
	member, id   string
	uid, version string

	stamp       hub.Stamp
	source      string
	ownPorts    []exported.Port
	ports       []exported.Port
	sum         exported.Sum
	ready       int
	labelsRight bool
}

// says reports whether the slice has the endpoints and the member's own ports that another has.
func (s *importedSlice) says(other *hub.Object) bool {
	return s.sum == other.SliceSum && slices.Equal(s.ownPorts, other.Slice.Ports)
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
	var origin sliceOrigin
	if json.Unmarshal([]byte(object.Annotations[marks.Origin]), &origin) != nil {
		origin = sliceOrigin{Ports: content.Ports}
	}
	return &importedSlice{
		key:         kube.KeyOf(object),
		service:     model.Key{Namespace: object.Namespace, Name: name[1]},
		member:      name[2],
		id:          name[3],
		uid:         string(object.UID),
		version:     object.ResourceVersion,
		stamp:       origin.Stamp,
		source:      origin.Source,
		ownPorts:    origin.Ports,
		ports:       content.Ports,
		sum:         content.Sum(),
		ready:       content.CountReady(),
		labelsRight: sliceLabels(name[1], name[2]).AsSelectorPreValidated().Matches(labels.Set(object.Labels)),
	}
}

// syncSlices writes new endpoints before it deletes old ones. A slice that the API server refuses holds up no other.
func (i *Importer) syncSlices(ctx context.Context, found gathered, result merge.Result) (refusals error) {
	routes := map[string]merge.Routes{}
	for member, source := range found.sources {
		routes[member] = result.RoutesTo(source.Export)
	}
	var batch reconcile.Batch
	var writes []func() error
	for _, slice := range found.fresh {
		writes = append(writes, func() error { return i.writeSlice(ctx, &batch, slice, routes[slice.Member]) })
	}
	for _, slice := range found.kept {
		if routes[slice.member] != nil {
			writes = append(writes, func() error { return i.reroute(ctx, &batch, slice, routes[slice.member]) })
		}
	}
	for _, slice := range found.surplus {
		writes = append(writes, func() error { return i.deleteSlice(ctx, &batch, slice) })
	}
	for _, write := range writes {
		if batch.Full() {
			return batch.Finish(ctx, reconcile.ErrMore)
		}
		err := write()
		if kube.Refused(err) {
			refusals = errors.Join(refusals, err)
		} else if err != nil {
			return batch.Finish(ctx, err)
		}
	}
	return batch.Finish(ctx, refusals)
}

func (i *Importer) deleteSlices(ctx context.Context, key model.Key) error {
	return i.syncSlices(ctx, gathered{surplus: i.slices.ByIndex(slicesByService, key.String())}, merge.Result{})
}

func (i *Importer) writeSlice(ctx context.Context, batch *reconcile.Batch, slice freshSlice, routes merge.Routes) (err error) {
	from, existing := slice.Object, slice.replaces
	key := model.Key{Namespace: from.Service.Namespace, Name: from.Service.Name + "." + from.Member + "." + from.ID + ".clusterset"}
	content := *from.Slice
	content.Ports = routes.Apply(from.Slice.Ports)
	if existing != nil && existing.labelsRight && existing.says(from) && slices.Equal(existing.ports, content.Ports) {
		return nil
	}
	origin, _ := json.Marshal(sliceOrigin{from.Stamp, from.Source, from.Slice.Ports}) // it has only plain values
	object := content.Object()
	object.ObjectMeta = metav1.ObjectMeta{
		Name:        key.Name,
		Labels:      sliceLabels(from.Service.Name, from.Member),
		Annotations: map[string]string{marks.Origin: string(origin)},
	}
	api := i.local.Cluster.DiscoveryV1().EndpointSlices(key.Namespace)
	if existing == nil {
		_, err = api.Create(ctx, object, metav1.CreateOptions{})
	} else {
		object.ResourceVersion = existing.version
		_, err = api.Update(ctx, object, metav1.UpdateOptions{})
	}
	if apierrors.IsAlreadyExists(err) && i.slices.Lacks(ctx, key) { // an edit has removed the label that we watch by
		_, err = api.Update(ctx, object, metav1.UpdateOptions{})
	}
	if err == nil {
		reconcile.ExpectChange(batch, i.slices, key, existing)
	}
	return err
}

// reroute keeps the ports right in a slice whose endpoints cannot be had from the hub.
func (i *Importer) reroute(ctx context.Context, batch *reconcile.Batch, slice *importedSlice, routes merge.Routes) error {
	routed := exported.Slice{Ports: routes.Apply(slice.ownPorts)}
	if slices.Equal(routed.Ports, slice.ports) {
		return nil
	}
	api := i.local.Cluster.DiscoveryV1().EndpointSlices(slice.key.Namespace)
	object, err := api.Get(ctx, slice.key.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	object.ResourceVersion = slice.version
	object.Ports = routed.Object().Ports
	if _, err := api.Update(ctx, object, metav1.UpdateOptions{}); err != nil {
		return err
	}
	reconcile.ExpectChange(batch, i.slices, slice.key, slice)
	return nil
}

func (i *Importer) deleteSlice(ctx context.Context, batch *reconcile.Batch, slice *importedSlice) error {
	api := i.local.Cluster.DiscoveryV1().EndpointSlices(slice.key.Namespace)
	if err := api.Delete(ctx, slice.key.Name, kube.IfUnchanged(slice.uid, slice.version)); err != nil {
		return err
	}
	reconcile.ExpectChange(batch, i.slices, slice.key, slice)
	return nil
}
