package kube

import (
	"context"
	"encoding/json"
	"time"

	"github.com/clusterset/clusterset/internal/model"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
)

// Ref names one version of one object. Every write is conditional on the version that its writer read.
type Ref struct {
	model.Key
	UID, Version string
}

// RefOf returns the Ref of an object as it was read.
func RefOf(object metav1.Object) Ref {
	return Ref{KeyOf(object), string(object.GetUID()), object.GetResourceVersion()}
}

// IfUnchanged returns the options that delete the object only if it is still at that version.
func (r Ref) IfUnchanged() metav1.DeleteOptions { return IfUnchanged(r.UID, r.Version) }

// IfUnchanged returns the options that delete an object only if it still has this UID and resourceVersion.
func IfUnchanged(uid, version string) metav1.DeleteOptions {
	options := metav1.NewPreconditionDeleteOptions(uid)
	options.Preconditions.ResourceVersion = &version
	return *options
}

// API is the part of client-go's client for one kind that writes.
type API[O metav1.Object] interface {
	Create(ctx context.Context, object O, options metav1.CreateOptions) (O, error)
	Update(ctx context.Context, object O, options metav1.UpdateOptions) (O, error)
	Delete(ctx context.Context, name string, options metav1.DeleteOptions) error
}

// SliceAPI returns the API for a namespace's EndpointSlices.
func (c *Client) SliceAPI(namespace string) API[*discoveryv1.EndpointSlice] {
	return c.DiscoveryV1().EndpointSlices(namespace)
}

// Save creates an object that has no resourceVersion, and updates one that has.
func Save[O metav1.Object](ctx context.Context, api API[O], object O) (O, error) {
	if object.GetResourceVersion() == "" {
		return api.Create(ctx, object, metav1.CreateOptions{})
	}
	return api.Update(ctx, object, metav1.UpdateOptions{})
}

// Delete removes one of the collection's objects, provided that it is unchanged.
func (c Collection) Delete(ctx context.Context, object Ref) error {
	return c.delete(ctx, object.Key, object.IfUnchanged())
}

func (c Collection) delete(ctx context.Context, key model.Key, options metav1.DeleteOptions) error {
	request := func(client rest.Interface) *rest.Request { return client.Delete().Name(key.Name).Body(&options) }
	return c.send(ctx, key.Namespace, request).Error()
}

// send makes a request about one object, in the version that is served. The namespace is "" for a cluster-scoped object.
func (c Collection) send(ctx context.Context, namespace string, request func(rest.Interface) *rest.Request) (result rest.Result) {
	// The error is dropped here because the result has it too.
	_ = c.versions.tryServed(func(version rest.Interface) error {
		result = request(version).NamespaceIfScoped(namespace, namespace != "").Resource(c.Resource).Do(ctx)
		return result.Error()
	})
	return result
}

// MetadataPatch is the metadata of a merge patch. ResourceVersion makes the patch conditional, and a nil label or annotation is removed.
type MetadataPatch struct {
	ResourceVersion string             `json:"resourceVersion,omitempty"`
	Labels          map[string]*string `json:"labels,omitempty"`
	Annotations     map[string]*string `json:"annotations,omitempty"`
}

// MergePatch encodes a change to the metadata and to one other top-level field, such as spec or status.
func MergePatch[T any](metadata MetadataPatch, field string, value T) json.RawMessage {
	return encode(map[string]json.RawMessage{"metadata": encode(metadata), field: encode(value)})
}

// Encode returns a merge patch that changes only the metadata.
func (m MetadataPatch) Encode() json.RawMessage {
	return encode(map[string]MetadataPatch{"metadata": m})
}

func encode[T any](value T) json.RawMessage {
	// API types always encode, so there can be no error.
	encoded, _ := json.Marshal(value)
	return encoded
}

// RetryLostRaces repeats a read and the write that depends on it, for some seconds, while another writer comes between them.
func RetryLostRaces(readAndWrite func() error) error {
	pauses := wait.Backoff{Steps: 12, Duration: 10 * time.Millisecond, Factor: 1.6, Jitter: 0.5}
	return retry.OnError(pauses, LostRace, readAndWrite)
}

// SetCondition sets a condition for an object's generation, and reports whether that is a change.
// It is no change if the stored condition differs only by lacking observedGeneration, since some CRDs drop that field from every write.
func SetCondition(conditions *[]metav1.Condition, wanted metav1.Condition, generation int64) (changed bool) {
	stored := meta.FindStatusCondition(*conditions, wanted.Type)
	if stored != nil && stored.ObservedGeneration == 0 &&
		stored.Status == wanted.Status && stored.Reason == wanted.Reason && stored.Message == wanted.Message {
		return false
	}
	wanted.ObservedGeneration = generation
	return meta.SetStatusCondition(conditions, wanted)
}
