package controller

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
)

// object is an API object of any kind.
type object = *unstructured.Unstructured

var kinds = map[string]metav1.TypeMeta{
	"namespaces":        {APIVersion: "v1", Kind: "Namespace"},
	"services":          {APIVersion: "v1", Kind: "Service"},
	"configmaps":        {APIVersion: "v1", Kind: "ConfigMap"},
	"servicecidrs":      {APIVersion: "networking.k8s.io/v1", Kind: "ServiceCIDR"},
	"clusterproperties": {APIVersion: "about.k8s.io/v1beta1", Kind: "ClusterProperty"},
	"events":            {APIVersion: "v1", Kind: "Event"},
	"endpointslices":    {APIVersion: "discovery.k8s.io/v1", Kind: "EndpointSlice"},
	"leases":            {APIVersion: "coordination.k8s.io/v1", Kind: "Lease"},
	"serviceexports":    {APIVersion: "multicluster.x-k8s.io/v1beta1", Kind: "ServiceExport"},
	"serviceimports":    {APIVersion: "multicluster.x-k8s.io/v1beta1", Kind: "ServiceImport"},
}

// apiServer is as much of an API server as the simulation needs, in memory so that it runs in virtual time:
// conditional writes, merge patches, lists, and watches that resume. It has one namespace, and keeps objects by resource and name.
type apiServer struct {
	mu      sync.Mutex
	objects map[objectKey]object
	// history has every change. A resourceVersion is a position in it.
	history []change
	changed chan struct{}
	// epoch counts the restores. A watch ends when it changes.
	epoch int

	// referee sees each write that a controller makes. old or next is nil for a create or a delete.
	referee func(writer, resource string, old, next object)
}

type objectKey struct{ resource, name string }

type change struct {
	resource string
	Type     watch.EventType `json:"type"`
	Object   object          `json:"object"`
}

func newAPIServer() *apiServer {
	return &apiServer{objects: map[objectKey]object{}, changed: make(chan struct{}), history: []change{{}}}
}

// put stores an object, or deletes it if next is nil. The caller has the lock.
func (s *apiServer) put(key objectKey, next object) {
	old := s.objects[key]
	event := change{resource: key.resource, Type: watch.Modified, Object: next}
	switch {
	case old == nil && next == nil:
		return
	case next == nil:
		event.Type = watch.Deleted
		event.Object = old.DeepCopy()
		delete(s.objects, key)
	case old == nil:
		event.Type = watch.Added
		next.SetUID(types.UID(fmt.Sprint(s.epoch, "-", len(s.history))))
		next.SetCreationTimestamp(metav1.Now())
	default:
		next.SetUID(old.GetUID())
		next.SetCreationTimestamp(old.GetCreationTimestamp())
	}
	if next != nil {
		next.SetAPIVersion(kinds[key.resource].APIVersion)
		next.SetKind(kinds[key.resource].Kind)
		s.objects[key] = next
	}
	event.Object.SetResourceVersion(strconv.Itoa(len(s.history) + 1))
	s.history = append(s.history, event)
	s.notify()
}

func (s *apiServer) notify() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// set is a user's write. A nil value deletes.
func (s *apiServer) set(resource, name string, value runtime.Object) {
	var next object
	if value != nil {
		content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(value)
		next = &unstructured.Unstructured{Object: content}
		next.SetName(name)
	}
	if next != nil && resource != "namespaces" {
		next.SetNamespace(metav1.NamespaceDefault)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.put(objectKey{resource, name}, next)
}

func (s *apiServer) list(resource string) (found []object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, stored := range s.objects {
		if key.resource == resource {
			found = append(found, stored)
		}
	}
	slices.SortFunc(found, func(a, b object) int { return strings.Compare(a.GetName(), b.GetName()) })
	return found
}

// backUp returns a function that takes the server back to now, resourceVersion and all.
func (s *apiServer) backUp() (restore func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	objects, history := maps.Clone(s.objects), slices.Clone(s.history)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.objects, s.history = maps.Clone(objects), slices.Clone(history)
		s.epoch++
		s.notify()
	}
}

func (s *apiServer) currentEpoch() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.epoch
}

// serve answers a controller's request. A watch passes each event through the gate first.
func (s *apiServer) serve(writer string, r *http.Request, gate func(context.Context) error) *http.Response {
	if r.URL.Path == "/version" {
		return reply(http.StatusOK, &metav1.Status{})
	}
	path := strings.Split(strings.Replace(r.URL.Path, "/namespaces/default/", "/", 1), "/")
	at := slices.IndexFunc(path, func(step string) bool { return kinds[step].Kind != "" })
	key := objectKey{path[at], append(path, "")[at+1]}
	selector, _ := labels.Parse(r.URL.Query().Get("labelSelector"))
	switch {
	case r.URL.Query().Has("sendInitialEvents"):
		return refusal(apierrors.NewBadRequest("no streaming lists"))
	case r.URL.Query().Has("watch"):
		from, _ := strconv.Atoi(r.URL.Query().Get("resourceVersion"))
		return s.watch(r.Context(), key.resource, selector, from, gate)
	case r.Method == http.MethodGet && key.name == "":
		byName, _ := fields.ParseSelector(r.URL.Query().Get("fieldSelector"))
		return s.serveList(key.resource, selector, byName)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	result, err := s.serveObject(writer, key, r)
	if err != nil {
		return refusal(err)
	}
	return reply(http.StatusOK, result)
}

func (s *apiServer) serveList(resource string, selector labels.Selector, byName fields.Selector) *http.Response {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := &unstructured.UnstructuredList{}
	list.SetAPIVersion(kinds[resource].APIVersion)
	list.SetKind(kinds[resource].Kind + "List")
	list.SetResourceVersion(strconv.Itoa(len(s.history)))
	for key, stored := range s.objects {
		if key.resource == resource && selector.Matches(labels.Set(stored.GetLabels())) && byName.Matches(fields.Set{"metadata.name": key.name}) {
			list.Items = append(list.Items, *stored)
		}
	}
	return reply(http.StatusOK, list)
}

func (s *apiServer) serveObject(writer string, key objectKey, r *http.Request) (object, *apierrors.StatusError) {
	resource := schema.GroupResource{Resource: key.resource}
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body)
	}
	if r.Header.Get("Content-Type") == runtime.ContentTypeProtobuf {
		typed, _, _ := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
		body, _ = json.Marshal(typed)
	}
	old := s.objects[key]
	if old == nil && r.Method != http.MethodPost {
		return nil, apierrors.NewNotFound(resource, key.name)
	}
	if r.Method == http.MethodGet {
		return old, nil
	}
	if r.Method == http.MethodPatch {
		stored, _ := json.Marshal(old)
		body, _ = jsonpatch.MergePatch(stored, body)
	}
	next := &unstructured.Unstructured{}
	_ = json.Unmarshal(body, &next.Object)
	version := next.GetResourceVersion()
	switch r.Method {
	case http.MethodPost:
		key.name = next.GetName() + next.GetGenerateName()
		if s.objects[key] != nil && key.resource != "events" {
			return nil, apierrors.NewAlreadyExists(resource, key.name)
		}
	case http.MethodDelete:
		version, _, _ = unstructured.NestedString(next.Object, "preconditions", "resourceVersion")
		next = nil
	}
	// Only the operator may write without a resourceVersion precondition.
	mayBeUnconditional := writer == operator && version == ""
	if old != nil && version != old.GetResourceVersion() && !mayBeUnconditional {
		return nil, apierrors.NewConflict(resource, key.name, io.EOF)
	}
	s.referee(writer, key.resource, old, next)
	if next == nil {
		s.put(key, nil)
		return old, nil
	}
	next.SetNamespace(metav1.NamespaceDefault)
	// The commands judge a member by the time at which the server took its renewal.
	if key.resource == "leases" {
		renewal := metav1.NewFieldsV1(`{"f:spec":{"f:renewTime":{}}}`)
		next.SetManagedFields([]metav1.ManagedFieldsEntry{{Time: new(metav1.Now()), FieldsV1: renewal}})
	}
	s.put(key, next)
	return next, nil
}

// watch, like a real one, stays silent if it is asked to start in the future.
func (s *apiServer) watch(
	ctx context.Context,
	resource string,
	selector labels.Selector,
	from int,
	gate func(context.Context) error,
) *http.Response {
	reader, writer := io.Pipe()
	epoch := s.currentEpoch()
	go func() {
		defer writer.Close()
		for {
			s.mu.Lock()
			pending, changed, restored := s.history[min(from, len(s.history)):], s.changed, s.epoch != epoch
			s.mu.Unlock()
			if restored || gate(ctx) != nil {
				return
			}
			for _, event := range pending {
				if event.resource == resource && selector.Matches(labels.Set(event.Object.GetLabels())) {
					_ = json.NewEncoder(writer).Encode(event)
				}
			}
			from += len(pending)
			select {
			case <-changed:
			// A real client's pings would notice a partition after about this long.
			case <-time.After(3 * time.Second):
			case <-ctx.Done():
				return
			}
		}
	}()
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}, Body: reader}
}

func refusal(err *apierrors.StatusError) *http.Response {
	status := err.ErrStatus
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	return reply(int(status.Code), &status)
}

func reply(code int, body runtime.Object) *http.Response {
	encoded, _ := json.Marshal(body)
	header := http.Header{"Content-Type": {runtime.ContentTypeJSON}, "Date": {time.Now().UTC().Format(http.TimeFormat)}}
	return &http.Response{StatusCode: code, Header: header, Body: io.NopCloser(bytes.NewReader(encoded))}
}
