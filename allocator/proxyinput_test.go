package allocator

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
)

const (
	services       = "services"
	endpointSlices = "endpointslices"
)

var kinds = map[string]schema.GroupVersionKind{
	services:       corev1.SchemeGroupVersion.WithKind("Service"),
	endpointSlices: discoveryv1.SchemeGroupVersion.WithKind("EndpointSlice"),
}

var errQuota = apierrors.NewForbidden(schema.GroupResource{}, "object",
	errors.New("exceeded quota: tight, requested: count/slices=1, used: count/slices=2, limited: count/slices=2"))

type object interface {
	metav1.Object
	runtime.Object
}

// proxyInput is the Services and EndpointSlices of the world's one cluster, which are all that kube-proxy reads.
// It serves them as an http.RoundTripper, so the real clients and informers run against it. The world's lock guards it.
type proxyInput struct {
	*world
	objects map[string]map[string]object // They are by resource, and then by name.
	history []change
	changed chan struct{} // It is closed at the next change.
	created map[string]time.Time

	quotaIsFull bool
	// drainsAreChecked turns on the promise about drains, which needs one leader whose writes all land in order.
	drainsAreChecked bool
	// writes has the resource of each write that a replica has made, in order.
	writes []string
}

type change struct {
	resource string
	version  int
	due      time.Time
	event    []byte
}

func newProxyInput(w *world) *proxyInput {
	objects := map[string]map[string]object{services: {}, endpointSlices: {}}
	return &proxyInput{world: w, objects: objects, changed: make(chan struct{}), created: map[string]time.Time{}}
}

// RoundTrip implements http.RoundTripper.
func (p *proxyInput) RoundTrip(r *http.Request) (*http.Response, error) {
	path := strings.Split(r.URL.Path, "/")
	at := slices.IndexFunc(path, func(step string) bool { return p.objects[step] != nil })
	// An informer asks for other paths only to check that the server still answers.
	if at < 0 {
		return respond(&metav1.Status{}, nil)
	}
	resource, name := path[at], append(path, "")[at+1]
	switch query := r.URL.Query(); {
	case query.Has("sendInitialEvents"):
		return respond(nil, apierrors.NewBadRequest("no streaming lists"))
	case query.Has("watch"):
		from, _ := strconv.Atoi(query.Get("resourceVersion"))
		return p.watch(r.Context(), resource, from), nil
	case r.Method == http.MethodGet && name == "":
		return respond(p.list(resource, strings.TrimPrefix(query.Get("fieldSelector"), "metadata.name=")), nil)
	}
	var sent runtime.Object
	if r.Body != nil {
		body, _ := io.ReadAll(r.Body)
		sent, _, _ = scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	}
	served := make(chan object, 1)
	err := p.call(func() error {
		result, err := p.serve(r.Method, resource, name, strings.HasSuffix(r.URL.Path, "/status"), sent)
		served <- result
		return err
	})
	if err != nil {
		return respond(nil, err)
	}
	return respond(<-served, nil)
}

// respond turns an injected fault into a broken connection.
func respond(body runtime.Object, err error) (*http.Response, error) {
	code := http.StatusOK
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		status := refusal.ErrStatus
		status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		body, code = &status, int(status.Code)
	} else if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(body)
	return response(code, io.NopCloser(bytes.NewReader(encoded))), err
}

func response(code int, body io.ReadCloser) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}, Body: body}
}

// list returns all the objects of a resource, or only the one with the name if that is not "".
func (p *proxyInput) list(resource, name string) runtime.Object {
	p.mu.Lock()
	defer p.mu.Unlock()
	list := &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: p.nextVersion()}}
	list.SetGroupVersionKind(kinds[resource].GroupVersion().WithKind(kinds[resource].Kind + "List"))
	for _, stored := range p.objects[resource] {
		if name == "" || name == stored.GetName() {
			list.Items = append(list.Items, runtime.RawExtension{Object: stored})
		}
	}
	return list
}

func (p *proxyInput) watch(ctx context.Context, resource string, from int) *http.Response {
	reader, writer := io.Pipe()
	go func() {
		defer writer.Close()
		for sent := 0; ; {
			p.mu.Lock()
			pending, changed := p.history[sent:], p.changed
			p.mu.Unlock()
			for _, next := range pending {
				if next.resource == resource && next.version > from {
					time.Sleep(time.Until(next.due))
					_, _ = writer.Write(next.event)
				}
			}
			sent += len(pending)
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
		}
	}()
	return response(http.StatusOK, reader)
}

// serve handles a request for one object. It refuses any update or deletion that lacks a resourceVersion precondition.
func (p *proxyInput) serve(method, resource, name string, isStatus bool, sent runtime.Object) (object, error) {
	next, _ := sent.(object)
	if method == http.MethodPost {
		return next, p.create(resource, next)
	}
	old := p.objects[resource][name]
	options, isDeletion := sent.(*metav1.DeleteOptions)
	switch {
	case old == nil:
		return nil, errGone
	case method == http.MethodGet:
		return old, nil
	case isDeletion && *options.Preconditions.ResourceVersion == old.GetResourceVersion():
		p.write(resource, name, nil)
		return old, nil
	case isDeletion || next.GetResourceVersion() != old.GetResourceVersion():
		return nil, errConflict
	}
	if service, isService := next.(*corev1.Service); isService && !isStatus {
		service.Status = old.(*corev1.Service).Status
	}
	next.SetUID(old.GetUID())
	p.write(resource, name, next)
	return next, nil
}

func (p *proxyInput) create(resource string, next object) error {
	service, isService := next.(*corev1.Service)
	switch {
	case p.objects[resource][next.GetName()] != nil:
		return errExists
	case !isService && p.quotaIsFull:
		return errQuota
	case isService:
		// An address is never given twice, so one that is asked for again is still free.
		if service.Spec.ClusterIP == "" {
			service.Spec.ClusterIP = fmt.Sprintf("10.96.%d.%d", p.version/250, 1+p.version%250)
			p.created[service.Spec.ClusterIP] = time.Now()
		}
		service.Spec.ClusterIPs, service.Spec.IPFamilies = []string{service.Spec.ClusterIP}, []corev1.IPFamily{corev1.IPv4Protocol}
	}
	next.SetUID(types.UID(p.nextVersion()))
	p.write(resource, next.GetName(), next)
	return nil
}

// write is put for a replica.
func (p *proxyInput) write(resource, name string, next object) {
	p.writes = append(p.writes, resource)
	p.put(resource, name, next)
	p.checkDrains()
}

// put stores an object, or deletes it if next is nil.
func (p *proxyInput) put(resource, name string, next object) {
	old, kind := p.objects[resource][name], apiwatch.Modified
	p.objects[resource][name] = next
	switch {
	case old == nil:
		kind = apiwatch.Added
	case next == nil:
		kind, next = apiwatch.Deleted, old.DeepCopyObject().(object)
		delete(p.objects[resource], name)
	}
	next.SetResourceVersion(p.nextVersion())
	next.GetObjectKind().SetGroupVersionKind(kinds[resource])
	event, _ := json.Marshal(metav1.WatchEvent{Type: string(kind), Object: runtime.RawExtension{Object: next}})
	p.history = append(p.history, change{resource, p.version, time.Now().Add(p.lag()), event})
	close(p.changed)
	p.changed = make(chan struct{})
}

// readyMembers lists the members to which kube-proxy sends a Service's new connections.
func (p *proxyInput) readyMembers(service string) (members []string) {
	for _, stored := range p.objects[endpointSlices] {
		for _, endpoint := range stored.(*discoveryv1.EndpointSlice).Endpoints {
			if stored.GetLabels()[discoveryv1.LabelServiceName] == service && *endpoint.Conditions.Ready {
				members = append(members, simMembers[model.SplitAddrs(endpoint.Addresses[0])[0].As4()[1]])
			}
		}
	}
	slices.Sort(members)
	return slices.Compact(members)
}
